package translators

import "strings"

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

// differences classes all that the tables below do not. A field or an enum value that kept its name and
// changed only its number is mapped with no entry. A test fails on a difference that is missing here,
// and on an entry that no release calls for.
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
	{addedField, harmless, "ApplicationSubmissionContext", "applicationType applicationTags"}, // the journal keeps them
	{addedField, mapped, "ApplicationSubmissionContext", "am_container_resource_request"},
	{relabelled, mapped, "ApplicationSubmissionContext", "am_container_resource_request"},
	{removed, filled, "ApplicationSubmissionContext", "user"},
	{addedField, needed, "ContainerLaunchContext", "container_retry_context tokens_conf"},
	{removed, filled, "ContainerLaunchContext", "user"},
	{removed, mapped, "ContainerLaunchContext", "resource"},
	{removed, harmless, "ContainerLaunchContext", "container_id"}, // the RM sets it at launch
	{addedField, needed, "ContainerRetryContext", "failures_validity_interval"},
	{addedField, needed, "LocalResource", "pattern should_be_uploaded_to_shared_cache"},
	{addedValue, needed, "LocalResourceType", "PATTERN"},
	{addedField, needed, "URL", "userInfo"},
	{addedField, needed, "LogAggregationContext", "log_aggregation_policy_class_name log_aggregation_policy_parameters"},
	{addedField, needed, "Resource", "virtual_cores resource_value_map"},
	{retyped, mapped, "Resource", "memory"},
	{addedField, needed, "ResourceInformation", "tags attributes"},
	// An RM makes every AM a guaranteed container, and nobody matches that container to a request id.
	{addedField, harmless, "ResourceRequest", "execution_type_request allocation_request_id"},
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

	// The gateway answers these itself.
	{addedMethod, filled, "", "getNewReservation renewDelegationToken cancelDelegationToken"},
	{relabelled, filled, "Token", "identifier password kind service"},
	{relabelled, filled, "GetDelegationTokenRequest", "renewer"},
}

// formerNames holds what a method or a field was called before.
var formerNames = map[string]string{
	"getApplications":                                   "getAllApplications",
	"ApplicationReport.client_to_am_token":              "client_token",
	"ContainerLaunchContext.tokens":                     "container_tokens",
	"ContainerReport.creation_time":                     "start_time",
	"GetDelegationTokenResponse.token":                  "application_token",
	"GetClusterNodeLabelsResponse.deprecatedNodeLabels": "nodeLabels",
}

// formerHolders names the nested message in which the alpha family keeps a field.
var formerHolders = map[string]string{
	"ApplicationSubmissionContext.resource": "am_container_spec",
	"NodeReport.health_report":              "node_health_status",
	"NodeReport.last_health_report_time":    "node_health_status",
}

// nearestValues maps an enum value for a release that lacks it, where Java would read null.
var nearestValues = map[string]string{
	"YarnApplicationState.NEW_SAVING":  "NEW",
	"YarnApplicationState.ACCEPTED":    "SUBMITTED",
	"FinalApplicationStatus.APP_ENDED": "APP_FAILED", // as those RMs record it
	"NodeState.NS_DECOMMISSIONING":     "NS_RUNNING", // it still runs containers
	"NodeState.NS_SHUTDOWN":            "NS_DECOMMISSIONED",
	"QueueState.Q_DRAINING":            "Q_STOPPED",
}

// widerValues gives the value that a release means when it lacks that one. 2.0.0-alpha says SUBMITTED
// until the AM registers, and clients from 2.7 would wait in submitApplication all that time.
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
			classes[difference{row.change, strings.TrimPrefix(row.owner+"."+name, ".")}] = row.class
		}
	}
	for name := range nearestValues {
		classes[difference{addedValue, name}] = mapped
	}
	return classes
}()
