package fleet

import (
	"context"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// readClusterReport asks an RM for its nodes and labels. It also returns the web addresses of some live NMs.
func readClusterReport(ctx context.Context, s *cluster.Session) (report place.ClusterReport, webs []string, err error) {
	nodes, err := s.Nodes(ctx, yarnpb.NodeState_NS_RUNNING, yarnpb.NodeState_NS_UNHEALTHY, yarnpb.NodeState_NS_LOST)
	if err != nil {
		return report, nil, err
	}
	for _, reported := range nodes {
		node := nodeOf(reported)
		report.Nodes = append(report.Nodes, node)
		if node.Live && len(webs) < sampledNodes {
			webs = append(webs, reported.GetHttpAddress())
		}
	}
	labels, err := cluster.CallTyped[yarnpb.GetClusterNodeLabelsResponse](ctx, s, s.OwnUser(),
		yarn.GetClusterNodeLabels, &yarnpb.GetClusterNodeLabelsRequest{})
	if err != nil {
		return report, nil, err
	}
	for _, label := range labels.GetNodeLabels() {
		report.Labels = append(report.Labels, label.GetName())
	}
	return report, webs, nil
}

func nodeOf(report *yarnpb.NodeReport) place.Node {
	return place.Node{
		Host:       report.GetNodeId().GetHost(),
		Rack:       report.GetRackName(),
		Live:       report.GetNodeState() == yarnpb.NodeState_NS_RUNNING,
		Capacity:   cluster.ResourcesOf(report.GetCapability()),
		FreeMemory: max(report.GetCapability().GetMemory()-report.GetUsed().GetMemory(), 0),
		Label:      strings.Join(report.GetNodeLabels(), ","),
		Attributes: yarn.AttributesOf(report),
	}
}
