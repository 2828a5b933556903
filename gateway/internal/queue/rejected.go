package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A job that an RM has rejected never ran, so another cluster may have it. That is safe only after a single send,
// when no other copy can be on its way.

// movesOn takes the report of a job that an RM has saved, and learns from it what it can of the cluster's queues.
// If the job was rejected it gives it another cluster, or ends it with the reasons of both. It tells whether it has.
func (q *Queue) movesOn(ctx context.Context, a *journal.Application, report *yarnpb.ApplicationReport) bool {
	if c := q.configured(a.Cluster); c != nil {
		q.mu.Lock()
		c.learnFrom(a, report)
		q.mu.Unlock()
	}
	if !yarn.Rejected(report) {
		return false
	}
	defer q.awaitMemory(ctx, q.setup.Load(), a)()
	if q.requeueElsewhere(ctx, a, report.GetDiagnostics()) {
		return true
	}
	if a.Pending.Rejection == "" {
		return false
	}
	// The first cluster suited the job best, so its reason is the one that the user most likely needs.
	q.compareAndSet(ctx, a, func(a *journal.Application) {
		a.Warning = a.Pending.Rejection
		adoptReport(a, a.Cluster, report)
		a.Last.Diagnostics = truncate(a.Last.Diagnostics + "\n" + yarn.DiagnosticsPrefix + a.Warning + ".")
	})
	return true
}

// movesOnAfter is movesOn for a job whose submit call has failed. An RM throws a YarnException only before it has
// let a job start.
func (q *Queue) movesOnAfter(ctx context.Context, a *journal.Application, err error) bool {
	thrown, ok := errors.AsType[*hrpc.Error](err)
	if !ok || !yarn.IsRejection(thrown) {
		return false
	}
	if c := q.configured(a.Cluster); c != nil && yarn.IsAboutQueue(thrown.Text()) {
		c.source().Queues().Model.LearnRejection(a.ForScheduler())
	}
	return q.requeueElsewhere(ctx, a, thrown.Text())
}

// requeueElsewhere is false if no other cluster is worth a try. It is true also if the job has yet to be decided on,
// and is then still "sent".
func (q *Queue) requeueElsewhere(ctx context.Context, a *journal.Application, why string) bool {
	s := q.setup.Load()
	if a.Pending.Sends != 1 || len(s.clusters) < 2 {
		return false
	}
	job := q.loadJob(ctx, s, a)
	if job == nil {
		return true
	}
	placed, err := q.placeBeside(ctx, job, a, a.Cluster)
	if err != nil {
		return errors.Is(err, yarn.ErrUnavailable)
	}
	if len(placed.Eligible)+len(placed.WaitingOn) == 0 {
		return false
	}
	q.log.InfoContext(ctx, "a cluster rejected a job; it moves on",
		"application", a.ID.String(), "cluster", a.Cluster, "cause", truncate(why))
	q.compareAndSet(ctx, a, func(a *journal.Application) {
		if a.Pending.Rejection == "" {
			a.Pending.Rejection = truncate(fmt.Sprintf("cluster %q had rejected it first: %s", a.Cluster, why))
		}
		a.Trail.Add(time.Now(), journal.TurnedDown, summarize(fmt.Sprintf("cluster %q: %s", a.Cluster, why)))
		a.Trail.Edits = nil
		a.Stage = journal.Queued
		a.Pending.RejectedBy = append(slices.Clone(a.Pending.RejectedBy), a.Cluster)
		a.Cluster = ""
		a.Warning = ""
		a.Pending.Sends = 0
		placed.store(a.Pending)
	})
	return true
}

// placeBeside places a job as if one more cluster had rejected it.
func (q *Queue) placeBeside(ctx context.Context, job Job, a *journal.Application, cluster string) (*Placement, error) {
	rejected := *a
	rejected.Pending = new(*a.Pending)
	rejected.Pending.RejectedBy = append(slices.Clone(a.Pending.RejectedBy), cluster)
	placed, err := job.Place(ctx, &rejected, q.Waiting())
	if err != nil {
		return nil, err
	}
	placed.leaveOut(rejected.Pending.RejectedBy)
	return placed, nil
}

func (p *Placement) leaveOut(clusters []string) {
	isListed := func(name string) bool { return slices.Contains(clusters, name) }
	p.Eligible = slices.DeleteFunc(p.Eligible, isListed)
	p.WaitingOn = slices.DeleteFunc(p.WaitingOn, isListed)
}

// learnFrom notes where a job has landed, or which limit it has met. The caller holds the lock.
func (c *clusterQueue) learnFrom(a *journal.Application, report *yarnpb.ApplicationReport) {
	model := c.queues().Model
	if !yarn.Rejected(report) {
		model.Learn(a.ForScheduler(), report.GetQueue())
		path := pathOf(model.Find(report.GetQueue()))
		c.room.heardOf[path] = time.Now()
		delete(c.room.rejections, path)
		return
	}
	obstacle, found := yarn.ObstacleIn(report.GetDiagnostics())
	if !found {
		if yarn.IsAboutQueue(report.GetDiagnostics()) {
			model.LearnRejection(a.ForScheduler())
		}
		return
	}
	if obstacle.Queue != "" {
		model.Learn(a.ForScheduler(), obstacle.Queue)
	}
	r := &c.room
	queue := model.At(obstacle.Queue)
	r.heardOf[pathOf(queue)] = time.Now()
	r.rejections[pathOf(queue)]++
	switch {
	case obstacle.Stopped:
	case obstacle.WholeCluster:
		r.learned[limitKey{}] = max(c.unfinished-len(r.lost)-1, r.saved[countKey{}]) // the job itself is not among them
		r.learnedAt = time.Now()
	case obstacle.Count == 0:
		r.needsNodes = r.needsNodes || !c.source().HasNodes()
	case queue != nil && queue.Limit == nil:
		r.learned[limitKey{queue.Path, obstacle.PerUser}] = obstacle.Count
		r.learnedAt = time.Now()
	}
}
