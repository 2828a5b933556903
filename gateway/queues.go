package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// queueInfo shows the queues of one name as one queue.
func (g *gateway) queueInfo(ctx context.Context, c *call) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.GetQueueInfoRequest](c.request)
	if err != nil {
		return nil, err
	}
	clusters := g.clusters
	if name := request.GetSubClusterId(); name != "" {
		if g.byName[name] == nil {
			return nil, fmt.Errorf("no cluster is called %.100q", name)
		}
		clusters, request.SubClusterId = []*cluster.Cluster{g.byName[name]}, nil
	}
	answers := cluster.FanOutAll(ctx, clusters, func(ctx context.Context, s *cluster.Session) (*yarnpb.QueueInfo, error) {
		reply, err := cluster.CallTyped[yarnpb.GetQueueInfoResponse](ctx, s, c.user, c.method, request)
		if err != nil && strings.Contains(err.Error(), "Unknown queue") { // the first alphas throw, the rest say nothing
			return nil, nil
		}
		if err == nil && reply.GetQueueInfo() != nil {
			err = g.completeQueueApplications(ctx, s, reply.GetQueueInfo())
		}
		return reply.GetQueueInfo(), err
	})
	var queue *yarnpb.QueueInfo
	var failures []error
	for i, a := range answers {
		switch {
		case yarn.IsRetriable(a.Err) && clusters[i].LongDown() && slices.ContainsFunc(answers, answered):
			// A mistyped name must not hang for as long as some cluster is away.
			failures = append(failures, fmt.Errorf("no cluster that answers has the queue %.100q, and %s", request.GetQueueName(), a.Err.Error()))
		case a.Err != nil:
			failures = append(failures, a.Err)
		case queue == nil:
			queue = a.Value
		case a.Value != nil:
			merge.Queue(queue, a.Value)
		}
	}
	if queue == nil && len(failures) > 0 { // the queue may be on a cluster that did not answer
		return nil, cluster.BestError(failures)
	}
	return yarn.Encode(&yarnpb.GetQueueInfoResponse{QueueInfo: queue}), nil
}

func answered[T any](a cluster.Answer[T]) bool { return a.Err == nil }

func (g *gateway) completeQueueApplications(ctx context.Context, s *cluster.Session, queue *yarnpb.QueueInfo) (err error) {
	if keepsTags(s) {
		return nil
	}
	for i, report := range queue.GetApplications() {
		if record, _ := g.journal.Get(ctx, yarn.IDOf(report.GetApplicationId())); record != nil && err == nil {
			queue.Applications[i], err = yarn.Decode[yarnpb.ApplicationReport](g.completed(yarn.Encode(report), record, s))
		}
	}
	return err
}
