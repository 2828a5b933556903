package gateway

import (
	"context"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// nodes filters again itself: an RM that lacks a state drops it from the filter, and an empty filter means all.
func (g *gateway) nodes(ctx context.Context, c *call) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.GetClusterNodesRequest](c.request)
	if err != nil {
		return nil, err
	}
	replies, err := gather[yarnpb.GetClusterNodesResponse](ctx, g, c)
	if err != nil {
		return nil, err
	}
	var running, others []*yarnpb.NodeReport
	for _, reply := range replies {
		for _, node := range reply.GetNodeReports() {
			switch states := request.GetNodeStates(); {
			case len(states) > 0 && !slices.Contains(states, node.GetNodeState()):
			case node.GetNodeState() == yarnpb.NodeState_NS_RUNNING:
				running = append(running, node)
			default:
				others = append(others, node)
			}
		}
	}
	// A node that has moved to another cluster is still listed by the old one, as lost. The live entry wins.
	nodes := merge.Union(nil, append(running, others...), func(n *yarnpb.NodeReport) merge.NodeKey { return merge.KeyOfNode(n.GetNodeId()) }, nil)
	return yarn.Encode(&yarnpb.GetClusterNodesResponse{NodeReports: nodes}), nil
}
