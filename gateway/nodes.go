package gateway

import (
	"context"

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
	nodes := merge.Nodes(replies, request.GetNodeStates())
	return yarn.Encode(&yarnpb.GetClusterNodesResponse{NodeReports: nodes}), nil
}
