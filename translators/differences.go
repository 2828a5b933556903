package translators

import (
	"strings"

	"github.com/yarngate/yarngate/internal/yarn"
)

// A class says what becomes of one difference between a release and the newest schema.
type class uint8

const (
	unclassed class = iota // only imported schemas have these; they count as needed in a request
	mapped                 // the meaning travels in another form
	filled                 // a value is supplied for the side that relies on one
	harmless               // it can be dropped
	needed                 // a request that uses it can go only to a cluster that has it
)

// A change is a way in which the newest schema differs from a release.
type change string

const (
	addedMethod change = "added method"
	addedField  change = "added field"
	addedValue  change = "added enum value"
	removed     change = "removed field"
	retyped     change = "changed type"
	relabelled  change = "changed between optional, required and repeated"
	newDefault  change = "changed default"
)

// differences gives a class to each difference that the tables below do not cover. A field or an enum value that kept
// its name and changed only its number needs no entry. A test fails if a difference is missing here, or if an entry
// applies to no release.
var differences = []struct {
	change change
	class  class
	owner  string // a message or an enum
	names  string
}{
	// Submissions.
	{addedField, needed, "ApplicationSubmissionContext", `unmanaged_am maxAppAttempts
		keep_containers_across_application_attempts attempt_failures_validity_interval log_aggregation_context
		reservation_id node_label_expression application_timeouts application_scheduling_properties`},
	// The journal keeps these two.
	{addedField, harmless, "ApplicationSubmissionContext", "applicationType applicationTags"},
	{addedField, mapped, "ApplicationSubmissionContext", "am_container_resource_request"},
	{relabelled, mapped, "ApplicationSubmissionContext", "am_container_resource_request"},
	{removed, filled, "ApplicationSubmissionContext", "user"},
	{addedField, needed, "ContainerLaunchContext", "container_retry_context tokens_conf"},
	{removed, filled, "ContainerLaunchContext", "user"},
	{removed, mapped, "ContainerLaunchContext", "resource"},
	{removed, filled, "ContainerLaunchContext", "container_id"}, // for an AM's own, by the RM
	{addedField, needed, "ContainerRetryContext", "failures_validity_interval"},
	{addedField, needed, "LocalResource", "pattern should_be_uploaded_to_shared_cache"},
	{addedValue, needed, "LocalResourceType", "PATTERN"},
	{addedField, needed, "URL", "userInfo"},
	{addedField, needed, "LogAggregationContext", `log_aggregation_policy_class_name
		log_aggregation_policy_parameters`},
	{addedField, needed, "Resource", "virtual_cores resource_value_map"},
	{retyped, mapped, "Resource", "memory"},
	{addedField, needed, "ResourceInformation", "tags attributes"},
	{addedField, needed, "ResourceRequest", "execution_type_request relax_locality node_label_expression"},
	// The relay emulates this one, and an AM's own container needs none.
	{addedField, mapped, "ResourceRequest", "allocation_request_id"},
	{newDefault, harmless, "ResourceRequest", "allocation_request_id"},
	{removed, filled, "GetNewApplicationResponse", "minimumCapability"},

	// Applications.
	{addedField, filled, "ApplicationReport", "currentApplicationAttemptId applicationType applicationTags"},
	{addedField, harmless, "ApplicationReport", `progress am_rm_token log_aggregation_status unmanaged_application
		priority appNodeLabelExpression amNodeLabelExpression appTimeouts launchTime submitTime rmClusterId`},
	{removed, harmless, "ApplicationReport", "status masterContainer"}, // no RM sets them
	{retyped, mapped, "ApplicationReport", "client_to_am_token"},
	{addedField, harmless, "ApplicationResourceUsageReport", `memory_seconds vcore_seconds queue_usage_percentage
		cluster_usage_percentage preempted_memory_seconds preempted_vcore_seconds application_resource_usage_map
		application_preempted_resource_usage_map`},
	{addedField, mapped, "GetApplicationsRequest", `application_types application_states users queues limit
		start_begin start_end finish_begin finish_end applicationTags scope name`}, // the gateway filters
	{addedField, harmless, "KillApplicationRequest", "diagnostics"},
	{addedField, filled, "KillApplicationResponse", "is_kill_completed"}, // by the gateway, from a report
	{addedField, harmless, "ApplicationAttemptReport", "original_tracking_url startTime finishTime"},
	{addedField, harmless, "ContainerReport", "node_http_address executionType exposed_ports"},
	{retyped, needed, "ContainerId", "id"}, // a cut id would name another container
	{addedMethod, filled, "", "getApplicationAttemptReport getApplicationAttempts"},
	{addedMethod, needed, "", `moveApplicationAcrossQueues failApplicationAttempt updateApplicationPriority
		updateApplicationTimeouts getContainerReport getContainers signalToContainer`},

	// Nodes and queues.
	{addedField, filled, "YarnClusterMetrics", "num_active_nms"},
	{addedField, harmless, "YarnClusterMetrics", `num_decommissioned_nms num_lost_nms num_unhealthy_nms
		num_rebooted_nms num_decommissioning_nms num_shutdown_nms`},
	{addedField, mapped, "GetClusterNodesRequest", "nodeStates"}, // the gateway filters
	{addedField, harmless, "NodeReport", `node_labels containers_utilization node_utilization
		decommissioning_timeout node_update_type node_attributes`},
	{removed, filled, "NodeReport", "node_health_status"},
	{addedField, harmless, "ResourceUtilization", "customResources"},
	{addedField, mapped, "GetQueueInfoRequest", "subClusterId"}, // it names a cluster of the gateway
	{addedField, harmless, "QueueInfo", `accessibleNodeLabels defaultNodeLabelExpression queueStatistics
		preemptionDisabled queueConfigurationsMap intraQueuePreemptionDisabled weight queuePath maxParallelApps
		schedulerType minResourceVCore minResourceMemory maxResourceVCore maxResourceMemory reservedResourceVCore
		reservedResourceMemory steadyFairShareVCore steadyFairShareMemory subClusterId maxRunningApp`},
	{addedField, harmless, "QueueConfigurations", `effectiveMinCapacity effectiveMaxCapacity
		configuredMinCapacity configuredMaxCapacity`},
	{addedField, filled, "GetClusterNodeLabelsResponse", "nodeLabels"},
	{addedMethod, filled, "", `getNodeToLabels getLabelsToNodes getClusterNodeLabels getResourceTypeInfo
		getResourceProfiles getResourceProfile getClusterNodeAttributes getAttributesToNodes getNodesToAttributes`},

	// Reservations.
	{addedField, needed, "ReservationSubmissionRequest", "reservation_id"},
	{removed, mapped, "ReservationSubmissionResponse", "reservation_id"},
	{addedField, needed, "ReservationDefinition", "recurrence_expression priority"},
	{addedMethod, needed, "", "submitReservation updateReservation deleteReservation listReservations"},

	// An AM and its RM.
	{removed, filled, "RegisterApplicationMasterRequest", "application_attempt_id"},
	{addedField, needed, "RegisterApplicationMasterRequest", "placement_constraints"},
	{removed, filled, "RegisterApplicationMasterResponse", "minimumCapability"},
	{addedField, filled, "RegisterApplicationMasterResponse", "queue resource_types"}, // the queue by the relay
	{addedField, harmless, "RegisterApplicationMasterResponse", `client_to_am_token_master_key scheduler_resource_types
		containers_from_previous_attempts nm_tokens_from_previous_attempts resource_profiles`},
	{removed, filled, "AllocateRequest", "application_attempt_id"},
	{addedField, mapped, "AllocateRequest", "blacklist_request"}, // the relay returns the containers
	{addedField, needed, "AllocateRequest", "update_requests scheduling_requests"},
	{addedField, harmless, "AllocateRequest", "tracking_url"},
	{removed, harmless, "AllocateRequest", "increase_request"}, // no RM ever acted on it
	{addedField, needed, "UpdateContainerRequest", "execution_type"},
	{addedValue, needed, "ContainerUpdateType", "PROMOTE_EXECUTION_TYPE DEMOTE_EXECUTION_TYPE"},
	{addedField, needed, "SimplePlacementConstraint", "attributeOpCode"},
	{removed, mapped, "AllocateResponse", "AM_response"},
	{addedField, mapped, "AllocateResponse", "a_m_command"},
	{addedField, filled, "AllocateResponse", "nm_tokens am_rm_token"}, // the relay holds the real ones
	{addedField, harmless, "AllocateResponse", `preempt application_priority collector_info update_errors
		updated_containers containers_from_previous_attempts rejected_scheduling_requests enhanced_headroom`},
	{removed, harmless, "AllocateResponse", "increased_containers decreased_containers"},
	{addedField, harmless, "UpdateContainerError", "current_container_version"},
	{removed, filled, "Container", "state container_status"},
	{addedField, filled, "Container", "allocation_request_id"},
	{addedField, harmless, "Container", "execution_type version allocation_tags exposed_ports"},
	{addedField, harmless, "ContainerStatus", "capability executionType container_attributes container_sub_state"},
	{removed, filled, "FinishApplicationMasterRequest", "application_attempt_id"},
	{addedField, filled, "FinishApplicationMasterResponse", "isUnregistered"},

	// An AM and NodeManagers. The alphas take one container to a call, and throw where a batch lists a failure.
	{addedField, mapped, "StartContainerRequest", "container_token"},
	{addedField, filled, "StartContainersResponse", "succeeded_requests"},
	{addedField, mapped, "StartContainersResponse", "failed_requests"},
	{relabelled, mapped, "StopContainersRequest", "container_id"},
	{addedField, filled, "StopContainersResponse", "succeeded_requests"},
	{addedField, mapped, "StopContainersResponse", "failed_requests"},
	{relabelled, mapped, "GetContainerStatusesRequest", "container_id"},
	{relabelled, mapped, "GetContainerStatusesResponse", "status"},
	{addedField, mapped, "GetContainerStatusesResponse", "failed_requests"},
	{addedMethod, needed, "", `increaseContainersResource updateContainer localize reInitializeContainer
		restartContainer rollbackLastReInitialization commitLastReInitialization getLocalizationStatuses`},

	// The gateway answers these itself.
	{addedMethod, filled, "", "getNewReservation renewDelegationToken cancelDelegationToken"},
	{relabelled, filled, "Token", "identifier password kind service"},
	{relabelled, filled, "GetDelegationTokenRequest", "renewer"},
}

// formerNames holds what a method or a field was called before.
var formerNames = map[string]string{
	"getApplications":                                   "getAllApplications",
	"startContainers":                                   "startContainer",
	yarn.StopContainers:                                 "stopContainer",
	yarn.GetContainerStatuses:                           "getContainerStatus",
	"ResourceRequest.resource_name":                     "host_name",
	"StartContainersResponse.services_meta_data":        "service_response",
	"ApplicationReport.client_to_am_token":              "client_token",
	"ContainerLaunchContext.tokens":                     "container_tokens",
	"ContainerReport.creation_time":                     "start_time",
	"GetDelegationTokenResponse.token":                  "application_token",
	"GetClusterNodeLabelsResponse.deprecatedNodeLabels": "nodeLabels",
}

// formerHolders names, for a field that has moved, the nested message in which the alpha releases keep it.
var formerHolders = map[string]string{
	"ApplicationSubmissionContext.resource":         "am_container_spec",
	"AllocateResponse.response_id":                  "AM_response",
	"AllocateResponse.allocated_containers":         "AM_response",
	"AllocateResponse.completed_container_statuses": "AM_response",
	"AllocateResponse.limit":                        "AM_response",
	"AllocateResponse.updated_nodes":                "AM_response",
	"NodeReport.health_report":                      "node_health_status",
	"NodeReport.last_health_report_time":            "node_health_status",
}

// nearestValues gives a substitute for an enum value that a release lacks. Java would read the value itself as null.
var nearestValues = map[string]string{
	"YarnApplicationState.NEW_SAVING":  "NEW",
	"YarnApplicationState.ACCEPTED":    "SUBMITTED",
	"FinalApplicationStatus.APP_ENDED": "APP_FAILED", // as those RMs record it
	"NodeState.NS_DECOMMISSIONING":     "NS_RUNNING", // it still runs containers
	"NodeState.NS_SHUTDOWN":            "NS_DECOMMISSIONED",
	"QueueState.Q_DRAINING":            "Q_STOPPED",
}

// widerValues gives the meaning of an enum value in a release that lacks the value on the right. 2.0.0-alpha has no
// ACCEPTED, and says SUBMITTED until the AM registers. Clients from 2.7 would wait in submitApplication all that time.
var widerValues = map[string]string{"YarnApplicationState.SUBMITTED": "ACCEPTED"}

// A difference is one change to one method, "Message.field" or "Enum.VALUE".
type difference struct {
	change change
	name   string
}

var classes = func() map[difference]class {
	classes := map[difference]class{}
	for _, row := range differences {
		for name := range strings.FieldsSeq(row.names) {
			if row.owner != "" { // a method has none
				name = row.owner + "." + name
			}
			classes[difference{row.change, name}] = row.class
		}
	}
	for name := range nearestValues {
		classes[difference{addedValue, name}] = mapped
	}
	return classes
}()
