package web

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func (r *request) info() (any, error) {
	started := r.rm.Started.UnixMilli()
	return object{"clusterInfo": object{
		"id": started, "startedOn": started, "state": "STARTED", "haState": "ACTIVE", "rmStateStoreName": "yarngate",
		"resourceManagerVersion": r.rm.Release, "resourceManagerBuildVersion": r.rm.Release + " by yarngate", "resourceManagerVersionBuiltOn": "",
		"hadoopVersion": r.rm.Release, "hadoopBuildVersion": r.rm.Release + " by yarngate", "hadoopVersionBuiltOn": "",
	}}, nil
}

func (r *request) nodeReports(states []yarnpb.NodeState) ([]*yarnpb.NodeReport, error) {
	var reply yarnpb.GetClusterNodesResponse
	err := r.call(yarn.GetClusterNodes, &yarnpb.GetClusterNodesRequest{NodeStates: states}, &reply)
	return reply.GetNodeReports(), err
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
	for name := range strings.FieldsSeq(`appsCompleted appsPending appsRunning appsFailed appsKilled totalMB allocatedMB reservedMB totalVirtualCores
		allocatedVirtualCores reservedVirtualCores containersAllocated containersReserved activeNodes lostNodes unhealthyNodes
		decommissioningNodes decommissionedNodes rebootedNodes shutdownNodes`) {
		counts[name] = 0
	}
	for _, report := range apps.GetApplications() {
		switch state := report.GetYarnApplicationState(); state {
		case yarnpb.YarnApplicationState_FINISHED:
			counts["appsCompleted"]++
		case yarnpb.YarnApplicationState_FAILED, yarnpb.YarnApplicationState_KILLED, yarnpb.YarnApplicationState_RUNNING:
			counts["apps"+state.String()[:1]+strings.ToLower(state.String()[1:])]++
		default:
			counts["appsPending"]++
		}
		usage := report.GetAppResource_Usage() // which has -1 for what is over or hidden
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
	counts["availableMB"], counts["availableVirtualCores"] = counts["totalMB"]-counts["allocatedMB"], counts["totalVirtualCores"]-counts["allocatedVirtualCores"]
	return object{"clusterMetrics": counts}, nil
}

func nodeName(id *yarnpb.NodeId) string { return fmt.Sprintf("%s:%d", id.GetHost(), id.GetPort()) }

func nodeState(node *yarnpb.NodeReport) string {
	return strings.TrimPrefix(node.GetNodeState().String(), "NS_")
}

func nodeOf(node *yarnpb.NodeReport) object {
	all, used := node.GetCapability(), node.GetUsed()
	return object{
		"id": nodeName(node.GetNodeId()), "nodeHostName": node.GetNodeId().GetHost(), "nodeHTTPAddress": node.GetHttpAddress(),
		"rack": node.GetRackName(), "state": nodeState(node), "nodeLabels": append([]string{}, node.GetNodeLabels()...),
		"lastHealthUpdate": node.GetLastHealthReportTime(), "healthReport": node.GetHealthReport(), "numContainers": node.GetNumContainers(),
		"usedMemoryMB": used.GetMemory(), "availMemoryMB": all.GetMemory() - used.GetMemory(),
		"usedVirtualCores": used.GetVirtualCores(), "availableVirtualCores": all.GetVirtualCores() - used.GetVirtualCores(),
		"totalResource": object{"memory": all.GetMemory(), "vCores": all.GetVirtualCores()},
	}
}

func (r *request) nodes() (any, error) {
	states, err := enums[yarnpb.NodeState](r.list("states"), "node state", "NS_", yarnpb.NodeState_value)
	if err != nil {
		return nil, err
	}
	reports, err := r.nodeReports(states)
	nodes := []object{}
	for _, report := range reports {
		nodes = append(nodes, nodeOf(report))
	}
	return object{"nodes": object{"node": nodes}}, err
}

func (r *request) node() (any, error) {
	reports, err := r.nodeReports(nil)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(reports, func(n *yarnpb.NodeReport) bool { return nodeName(n.GetNodeId()) == r.PathValue("node") })
	if i < 0 {
		return nil, fail(http.StatusNotFound, "nodeId, %.300s, is not found", r.PathValue("node"))
	}
	return object{"node": nodeOf(reports[i])}, nil
}

// scheduler has the CapacityScheduler's form, which is the one that tools read, whatever the clusters run.
func (r *request) scheduler() (any, error) {
	var reply yarnpb.GetQueueInfoResponse
	err := r.call(yarn.GetQueueInfo, &yarnpb.GetQueueInfoRequest{
		QueueName: new("root"), IncludeApplications: new(false), IncludeChildQueues: new(true), Recursive: new(true),
	}, &reply)
	info := queueOf(reply.GetQueueInfo(), "", 1, 1)
	info["type"] = "capacityScheduler"
	return object{"scheduler": object{"schedulerInfo": info}}, err
}

// queueOf is given the parent's share of the cluster, and the most that it may take.
func queueOf(queue *yarnpb.QueueInfo, prefix string, share, most float32) object {
	name, counts, ceiling := queue.GetQueueName(), queue.GetQueueStatistics(), queue.GetMaximumCapacity()
	if ceiling <= 0 { // a scheduler that has no maximum
		ceiling = 1
	}
	name, share, most = name[strings.LastIndexByte(name, '.')+1:], share*queue.GetCapacity(), most*ceiling
	info := object{
		"queueName": name, "queuePath": prefix + name, "state": strings.TrimPrefix(queue.GetState().String(), "Q_"),
		"capacity": percent(queue.GetCapacity()), "usedCapacity": percent(queue.GetCurrentCapacity()), "maxCapacity": percent(ceiling),
		"absoluteCapacity": percent(share), "absoluteUsedCapacity": percent(share * queue.GetCurrentCapacity()), "absoluteMaxCapacity": percent(most),
		"nodeLabels": append([]string{}, queue.GetAccessibleNodeLabels()...),
	}
	if counts != nil {
		info["numApplications"], info["numContainers"] = counts.GetNumAppsRunning()+counts.GetNumAppsPending(), counts.GetAllocatedContainers()
		info["numActiveApplications"], info["numPendingApplications"] = counts.GetNumAppsRunning(), counts.GetNumAppsPending()
		info["resourcesUsed"] = object{"memory": counts.GetAllocatedMemoryMB(), "vCores": counts.GetAllocatedVCores()}
	}
	var children []object
	for _, child := range queue.GetChildQueues() {
		children = append(children, queueOf(child, prefix+name+".", share, most))
	}
	if children == nil {
		info["type"] = "capacitySchedulerLeafQueueInfo"
	} else {
		info["queues"] = object{"queue": children}
	}
	return info
}
