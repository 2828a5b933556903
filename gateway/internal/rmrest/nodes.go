package rmrest

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func (r *request) nodeReports(states []yarnpb.NodeState) ([]*yarnpb.NodeReport, error) {
	var reply yarnpb.GetClusterNodesResponse
	err := r.call(yarn.GetClusterNodes, &yarnpb.GetClusterNodesRequest{NodeStates: states}, &reply)
	return reply.GetNodeReports(), err
}

func nodeName(id *yarnpb.NodeId) string { return fmt.Sprintf("%s:%d", id.GetHost(), id.GetPort()) }

func nodeState(node *yarnpb.NodeReport) string {
	return strings.TrimPrefix(node.GetNodeState().String(), "NS_")
}

func nodeInfo(node *yarnpb.NodeReport) object {
	all := node.GetCapability()
	used := node.GetUsed()
	return object{
		"id":                    nodeName(node.GetNodeId()),
		"nodeHostName":          node.GetNodeId().GetHost(),
		"nodeHTTPAddress":       node.GetHttpAddress(),
		"rack":                  node.GetRackName(),
		"state":                 nodeState(node),
		"nodeLabels":            append([]string{}, node.GetNodeLabels()...),
		"lastHealthUpdate":      node.GetLastHealthReportTime(),
		"healthReport":          node.GetHealthReport(),
		"numContainers":         node.GetNumContainers(),
		"usedMemoryMB":          used.GetMemory(),
		"availMemoryMB":         all.GetMemory() - used.GetMemory(),
		"usedVirtualCores":      used.GetVirtualCores(),
		"availableVirtualCores": all.GetVirtualCores() - used.GetVirtualCores(),
		"totalResource":         object{"memory": all.GetMemory(), "vCores": all.GetVirtualCores()},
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
		nodes = append(nodes, nodeInfo(report))
	}
	return object{"nodes": object{"node": nodes}}, err
}

func (r *request) node() (any, error) {
	reports, err := r.nodeReports(nil)
	if err != nil {
		return nil, err
	}
	for _, report := range reports {
		if nodeName(report.GetNodeId()) == r.PathValue("node") {
			return object{"node": nodeInfo(report)}, nil
		}
	}
	return nil, fail(http.StatusNotFound, "nodeId, %.300s, is not found", r.PathValue("node"))
}
