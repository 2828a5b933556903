package rmrest

import (
	"cmp"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// An appInfo is an application as Hadoop's class of that name shows it.
type appInfo struct {
	ID                  string  `json:"id"`
	User                string  `json:"user"`
	Name                string  `json:"name"`
	Queue               string  `json:"queue"`
	State               string  `json:"state"`
	FinalStatus         string  `json:"finalStatus"`
	Progress            float32 `json:"progress"`
	TrackingUI          string  `json:"trackingUI"`
	TrackingURL         string  `json:"trackingUrl,omitempty"`
	Diagnostics         string  `json:"diagnostics"`
	ClusterID           int64   `json:"clusterId"`
	Type                string  `json:"applicationType"`
	Tags                string  `json:"applicationTags"`
	Priority            int32   `json:"priority"`
	StartedTime         int64   `json:"startedTime"`
	LaunchTime          int64   `json:"launchTime"`
	FinishedTime        int64   `json:"finishedTime"`
	ElapsedTime         int64   `json:"elapsedTime"`
	AMRPCAddress        string  `json:"amRPCAddress,omitempty"`
	AllocatedMB         int64   `json:"allocatedMB"`
	AllocatedVCores     int32   `json:"allocatedVCores"`
	ReservedMB          int64   `json:"reservedMB"`
	ReservedVCores      int32   `json:"reservedVCores"`
	RunningContainers   int32   `json:"runningContainers"`
	MemorySeconds       int64   `json:"memorySeconds"`
	VcoreSeconds        int64   `json:"vcoreSeconds"`
	QueueUsage          float32 `json:"queueUsagePercentage"`
	ClusterUsage        float32 `json:"clusterUsagePercentage"`
	Unmanaged           bool    `json:"unmanagedApplication"`
	AppLabel            string  `json:"appNodeLabelExpression,omitempty"`
	AMLabel             string  `json:"amNodeLabelExpression,omitempty"`
	LogAggregationState string  `json:"logAggregationStatus,omitempty"`
	Timeouts            object  `json:"timeouts"`
}

func appInfoOf(report *yarnpb.ApplicationReport) *appInfo {
	id := yarn.IDOf(report.GetApplicationId())
	usage := report.GetAppResource_Usage()
	a := &appInfo{
		ID:                id.String(),
		User:              report.GetUser(),
		Name:              report.GetName(),
		Queue:             report.GetQueue(),
		State:             report.GetYarnApplicationState().String(),
		FinalStatus:       yarn.FinalStatusName(report.GetFinalApplicationStatus()),
		Progress:          percent(report.GetProgress()),
		TrackingURL:       Link(report.GetTrackingUrl()),
		Diagnostics:       report.GetDiagnostics(),
		ClusterID:         id.Timestamp,
		Type:              report.GetApplicationType(),
		Tags:              strings.Join(report.GetApplicationTags(), ","),
		Priority:          report.GetPriority().GetPriority(),
		StartedTime:       report.GetStartTime(),
		LaunchTime:        report.GetLaunchTime(),
		FinishedTime:      report.GetFinishTime(),
		ElapsedTime:       max(cmp.Or(report.GetFinishTime(), time.Now().UnixMilli())-report.GetStartTime(), 0),
		AllocatedMB:       usage.GetUsedResources().GetMemory(),
		AllocatedVCores:   usage.GetUsedResources().GetVirtualCores(),
		ReservedMB:        usage.GetReservedResources().GetMemory(),
		ReservedVCores:    usage.GetReservedResources().GetVirtualCores(),
		RunningContainers: usage.GetNumUsedContainers(),
		MemorySeconds:     usage.GetMemorySeconds(),
		VcoreSeconds:      usage.GetVcoreSeconds(),
		QueueUsage:        percent(usage.GetQueueUsagePercentage() / 100),
		ClusterUsage:      percent(usage.GetClusterUsagePercentage() / 100),
		Unmanaged:         report.GetUnmanagedApplication(),
		AppLabel:          report.GetAppNodeLabelExpression(),
		AMLabel:           report.GetAmNodeLabelExpression(),
		Timeouts:          object{"timeout": []object{lifetimeOf(report)}},
	}
	a.TrackingUI = trackingUI(a.TrackingURL, report.GetYarnApplicationState())
	if host := report.GetHost(); host != "" && host != yarn.NotAvailable {
		a.AMRPCAddress = net.JoinHostPort(host, strconv.Itoa(int(report.GetRpcPort())))
	}
	if report.LogAggregationStatus != nil {
		a.LogAggregationState = strings.TrimPrefix(report.GetLogAggregationStatus().String(), "LOG_")
	}
	return a
}

func lifetimeOf(report *yarnpb.ApplicationReport) object {
	lifetime := object{"type": "LIFETIME", "expiryTime": "UNLIMITED", "remainingTimeInSeconds": -1}
	for _, entry := range report.GetAppTimeouts() {
		lifetime["expiryTime"] = entry.GetApplicationTimeout().GetExpireTime()
		lifetime["remainingTimeInSeconds"] = entry.GetApplicationTimeout().GetRemainingTime()
	}
	return lifetime
}

func trackingUI(tracking string, state yarnpb.YarnApplicationState) string {
	switch {
	case tracking != "" && yarn.Ended(state):
		return "History"
	case tracking != "" && state == yarnpb.YarnApplicationState_RUNNING:
		return "ApplicationMaster"
	}
	return "UNASSIGNED"
}
