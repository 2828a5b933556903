package gateway

import (
	"context"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/internal/yarn"
)

// gather returns the replies of those clusters that gave one. It fails only if none did.
func gather[T any, M yarn.Message[T]](ctx context.Context, g *gateway, c *call) ([]M, error) {
	var replies []M
	var failures []error
	for _, a := range cluster.FanOutAll(ctx, g.clusters, decoded[T, M](c)) {
		if a.Err == nil {
			replies = append(replies, a.Value)
		} else {
			failures = append(failures, a.Err)
		}
	}
	if len(replies) == 0 {
		return nil, cluster.BestError(failures)
	}
	return replies, nil
}

func decoded[T any, M yarn.Message[T]](c *call) func(context.Context, *cluster.Session) (M, error) {
	return func(ctx context.Context, s *cluster.Session) (M, error) {
		reply, err := s.Call(ctx, c.user, c.method, c.request, nil)
		if err != nil {
			return nil, err
		}
		return yarn.Decode[T, M](reply)
	}
}

// merged makes the handler of a method whose replies are joined, one after another, into the first.
func merged[T any, M yarn.Message[T]](join func(union, reply M)) handler {
	return func(g *gateway, ctx context.Context, c *call) ([]byte, error) {
		replies, err := gather[T, M](ctx, g, c)
		if err != nil {
			return nil, err
		}
		for _, reply := range replies[1:] {
			join(replies[0], reply)
		}
		return yarn.Encode(replies[0]), nil
	}
}
