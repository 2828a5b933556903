// Package yarn has the vocabulary of YARN's protocols, as its newest release spells it: names, identifiers and errors,
// and how to read an RM's lists and rejections.
package yarn

import (
	"strings"

	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// The methods of the client protocol.
const (
	GetNewApplication           = "getNewApplication"
	SubmitApplication           = "submitApplication"
	GetApplicationReport        = "getApplicationReport"
	ForceKillApplication        = "forceKillApplication"
	FailApplicationAttempt      = "failApplicationAttempt"
	MoveApplicationAcrossQueues = "moveApplicationAcrossQueues"
	UpdateApplicationPriority   = "updateApplicationPriority"
	UpdateApplicationTimeouts   = "updateApplicationTimeouts"
	GetApplicationAttemptReport = "getApplicationAttemptReport"
	GetApplicationAttempts      = "getApplicationAttempts"
	GetContainerReport          = "getContainerReport"
	GetContainers               = "getContainers"
	SignalToContainer           = "signalToContainer"
	GetApplications             = "getApplications"
	GetClusterMetrics           = "getClusterMetrics"
	GetClusterNodes             = "getClusterNodes"
	GetQueueInfo                = "getQueueInfo"
	GetQueueUserAcls            = "getQueueUserAcls"
	GetDelegationToken          = "getDelegationToken"
	RenewDelegationToken        = "renewDelegationToken"
	CancelDelegationToken       = "cancelDelegationToken"
	GetNewReservation           = "getNewReservation"
	SubmitReservation           = "submitReservation"
	UpdateReservation           = "updateReservation"
	DeleteReservation           = "deleteReservation"
	ListReservations            = "listReservations"
	GetNodeToLabels             = "getNodeToLabels"
	GetLabelsToNodes            = "getLabelsToNodes"
	GetClusterNodeLabels        = "getClusterNodeLabels"
	GetResourceProfiles         = "getResourceProfiles"
	GetResourceProfile          = "getResourceProfile"
	GetResourceTypeInfo         = "getResourceTypeInfo"
	GetClusterNodeAttributes    = "getClusterNodeAttributes"
	GetAttributesToNodes        = "getAttributesToNodes"
	GetNodesToAttributes        = "getNodesToAttributes"
)

// The methods that an AM calls and that are more than passed on.
const (
	RegisterApplicationMaster = "registerApplicationMaster"
	Allocate                  = "allocate"
	FinishApplicationMaster   = "finishApplicationMaster"
	StartContainers           = "startContainers"
	StopContainers            = "stopContainers"
	GetContainerStatuses      = "getContainerStatuses"
)

// Exception classes. Clients retry an IOException for a quarter of an hour and no YarnException,
// so a final error must be one of the latter.
const (
	Exception                       = "org.apache.hadoop.yarn.exceptions.YarnException"
	ApplicationNotFoundException    = "org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException"
	AttemptNotFoundException        = "org.apache.hadoop.yarn.exceptions.ApplicationAttemptNotFoundException"
	ContainerNotFoundException      = "org.apache.hadoop.yarn.exceptions.ContainerNotFoundException"
	InvalidResourceRequestException = "org.apache.hadoop.yarn.exceptions.InvalidResourceRequestException"
	FeatureNotEnabledException      = "org.apache.hadoop.yarn.exceptions.YARNFeatureNotEnabledException"
	NotRegisteredException          = "org.apache.hadoop.yarn.exceptions.ApplicationMasterNotRegisteredException"
	// AlphaException is the only class that an alpha client can unwrap.
	AlphaException = "org.apache.hadoop.yarn.exceptions.impl.pb.YarnRemoteExceptionPBImpl"
	// RetryException is the only class that every later client retries with pauses, with HA or without.
	RetryException = "java.net.ConnectException"
)

// The two resource types that every cluster has.
const (
	Memory = "memory-mb"
	VCores = "vcores"
)

// Hadoop's default limits of a container, in MiB and vcores.
const (
	DefaultMinimumMemory = 1024
	DefaultMaximumMemory = 8192
	DefaultMaximumVCores = 4
)

// NotAvailable is what an RM reports in place of a detail that does not exist, or that the caller may not see.
const NotAvailable = "N/A"

// DiagnosticsPrefix opens the messages and diagnostics that the gateway writes, to tell them from an RM's.
// Such diagnostics hold nothing that only a job's owner may see.
const DiagnosticsPrefix = "yarngate: "

// AnyHost is the resource name of a request that any node may serve.
const AnyHost = "*"

// ShortQueue drops the "root." with which some schedulers and releases spell a queue's name.
func ShortQueue(name string) string { return strings.TrimPrefix(name, "root.") }

// BuiltInTypes describes the two resource types, for a release that cannot.
func BuiltInTypes() []*yarnpb.ResourceTypeInfo {
	return []*yarnpb.ResourceTypeInfo{
		{Name: new(Memory), Units: new("Mi"), Type: yarnpb.ResourceTypes_COUNTABLE.Enum()},
		{Name: new(VCores), Units: new(""), Type: yarnpb.ResourceTypes_COUNTABLE.Enum()},
	}
}

// OnlyReads tells whether a method can change nothing.
func OnlyReads(method string) bool {
	isGetter := strings.HasPrefix(method, "get") || strings.HasPrefix(method, "list")
	return isGetter && method != GetDelegationToken
}
