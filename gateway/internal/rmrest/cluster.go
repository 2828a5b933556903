package rmrest

import (
	"cmp"
	"strings"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func (r *request) info() (any, error) {
	started := r.rm.Started.UnixMilli()
	release := schemas.Newest().String()
	return object{"clusterInfo": object{
		"id":                            started,
		"startedOn":                     started,
		"state":                         "STARTED",
		"haState":                       "ACTIVE",
		"rmStateStoreName":              "yarngate",
		"resourceManagerVersion":        release,
		"resourceManagerBuildVersion":   release + " by yarngate",
		"resourceManagerVersionBuiltOn": "",
		"hadoopVersion":                 release,
		"hadoopBuildVersion":            release + " by yarngate",
		"hadoopVersionBuiltOn":          "",
	}}, nil
}

// metricNames are in every answer, even where they count nothing.
var metricNames = []string{
	"appsCompleted", "appsPending", "appsRunning", "appsFailed", "appsKilled",
	"totalMB", "allocatedMB", "reservedMB", "totalVirtualCores", "allocatedVirtualCores", "reservedVirtualCores",
	"containersAllocated", "containersReserved",
	"activeNodes", "lostNodes", "unhealthyNodes", "decommissioningNodes", "decommissionedNodes", "rebootedNodes",
	"shutdownNodes",
}

// appMetrics has the metric that counts each state. Any other state is pending.
var appMetrics = map[yarnpb.YarnApplicationState]string{
	yarnpb.YarnApplicationState_RUNNING:  "appsRunning",
	yarnpb.YarnApplicationState_FINISHED: "appsCompleted",
	yarnpb.YarnApplicationState_FAILED:   "appsFailed",
	yarnpb.YarnApplicationState_KILLED:   "appsKilled",
}

// metrics counts from the lists, since RMs before 2.8 give no counts over RPC.
func (r *request) metrics() (any, error) {
	nodes, err := r.nodeReports(nil)
	if err != nil {
		return nil, err
	}
	var apps yarnpb.GetApplicationsResponse
	if err := r.call(yarn.GetApplications, &yarnpb.GetApplicationsRequest{}, &apps); err != nil {
		return nil, err
	}
	counts := map[string]int64{"appsSubmitted": int64(len(apps.GetApplications())), "totalNodes": int64(len(nodes))}
	for _, name := range metricNames {
		counts[name] = 0
	}
	for _, report := range apps.GetApplications() {
		counts[cmp.Or(appMetrics[report.GetYarnApplicationState()], "appsPending")]++
		usage := report.GetAppResource_Usage() // it has -1 for a job that has ended, or that the caller may not view
		counts["reservedMB"] += max(usage.GetReservedResources().GetMemory(), 0)
		counts["reservedVirtualCores"] += int64(max(usage.GetReservedResources().GetVirtualCores(), 0))
		counts["containersReserved"] += int64(max(usage.GetNumReservedContainers(), 0))
	}
	for _, node := range nodes {
		if state := node.GetNodeState(); state != yarnpb.NodeState_NS_RUNNING && state != yarnpb.NodeState_NS_NEW {
			counts[strings.ToLower(nodeState(node))+"Nodes"]++
			continue
		}
		counts["activeNodes"]++
		counts["totalMB"] += node.GetCapability().GetMemory()
		counts["allocatedMB"] += node.GetUsed().GetMemory()
		counts["totalVirtualCores"] += int64(node.GetCapability().GetVirtualCores())
		counts["allocatedVirtualCores"] += int64(node.GetUsed().GetVirtualCores())
		counts["containersAllocated"] += int64(node.GetNumContainers())
	}
	counts["availableMB"] = counts["totalMB"] - counts["allocatedMB"]
	counts["availableVirtualCores"] = counts["totalVirtualCores"] - counts["allocatedVirtualCores"]
	return object{"clusterMetrics": counts}, nil
}
