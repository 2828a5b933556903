package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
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
	answers := askAll(ctx, clusters, func(ctx context.Context, s *cluster.Session) (*yarnpb.QueueInfo, error) {
		reply, err := askFor[yarnpb.GetQueueInfoResponse](ctx, s, c.user, c.method, request)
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
		case yarn.IsRetriable(a.err) && clusters[i].LongDown() && slices.ContainsFunc(answers, answered):
			// A mistyped name must not hang for as long as some cluster is away.
			failures = append(failures, fmt.Errorf("no cluster that answers has the queue %.100q, and %s", request.GetQueueName(), a.err.Error()))
		case a.err != nil:
			failures = append(failures, a.err)
		case queue == nil:
			queue = a.value
		case a.value != nil:
			joinQueue(queue, a.value)
		}
	}
	if queue == nil && len(failures) > 0 { // the queue may be on a cluster that did not answer
		return nil, mostTelling(failures)
	}
	return yarn.Encode(&yarnpb.GetQueueInfoResponse{QueueInfo: queue}), nil
}

func answered[T any](a answer[T]) bool { return a.err == nil }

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

// joinQueue adds counts and joins lists. Capacities are fractions of one cluster, so the first cluster's stand.
func joinQueue(queue, other *yarnpb.QueueInfo) {
	if other.State != nil && other.GetState() == yarnpb.QueueState_Q_RUNNING {
		queue.State = other.State
	}
	if queue.GetQueueStatistics() == nil {
		queue.QueueStatistics = other.GetQueueStatistics()
	} else {
		addCounts(queue.GetQueueStatistics(), other.GetQueueStatistics())
	}
	queue.AccessibleNodeLabels = union(queue.GetAccessibleNodeLabels(), other.GetAccessibleNodeLabels(), itself, nil)
	queue.Applications = union(queue.GetApplications(), other.GetApplications(),
		func(a *yarnpb.ApplicationReport) yarn.AppID { return yarn.IDOf(a.GetApplicationId()) }, nil)
	queue.ChildQueues = union(queue.GetChildQueues(), other.GetChildQueues(),
		func(q *yarnpb.QueueInfo) string { return yarn.ShortQueue(q.GetQueueName()) }, joinQueue)
}
