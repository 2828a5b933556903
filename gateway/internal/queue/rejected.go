package queue

import (
	"context"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// movesOn gives a job another cluster if a scheduler has rejected it, and tells whether it has.
func (q *Queue) movesOn(ctx context.Context, a *journal.Application, report *yarnpb.ApplicationReport) bool {
	if !yarn.QueueWasFull(report) || a.Pending.Sends != 1 || len(otherClusters(a)) == 0 {
		return false
	}
	q.requeueElsewhere(ctx, a)
	return true
}

func otherClusters(a *journal.Application) []string {
	return slices.DeleteFunc(slices.Clone(a.Pending.Eligible), func(name string) bool { return name == a.Cluster })
}

// requeueElsewhere queues a job for its other clusters, after this one has failed it for a full queue. That is safe
// only after a single send: nothing ran, and no other copy can be on its way.
func (q *Queue) requeueElsewhere(ctx context.Context, a *journal.Application) {
	q.log.InfoContext(ctx, "a full queue turned a job down; it moves on",
		"application", a.ID.String(), "cluster", a.Cluster)
	q.compareAndSet(ctx, a, func(a *journal.Application) {
		a.Pending.Eligible = otherClusters(a)
		a.Pending.RejectedBy = append(slices.Clone(a.Pending.RejectedBy), a.Cluster)
		a.Pending.Sends = 0
		a.Stage = journal.Queued
		a.Cluster = ""
	})
}
