package queue

import (
	"context"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
)

// The pause before a job is fitted to a cluster again is as long as its setback has lasted, within these bounds.
const firstSetbackPause, maxSetbackPause = time.Second, 10 * time.Second

// A setback is a time in which a queued job cannot be fitted to one cluster, as when its staging folder is down.
type setback struct {
	since time.Time
	until time.Time // before this, the job goes elsewhere or waits
	cause string
}

// setBack follows a failure of [Job.Prepare] that may pass. At the first, the job keeps its slot for a moment, and so
// its turn. After that it keeps back only its lane, and may go to another cluster.
func (q *Queue) setBack(ctx context.Context, d *delivery, cause error) {
	id := d.record.ID
	summary := summarize(cause.Error())
	var last setback
	q.update(d.to, func() {
		last = d.to.setbacks[id]
		next := setback{since: time.Now(), cause: summary}
		if !last.since.IsZero() {
			next.since = last.since
			next.until = time.Now().Add(min(max(time.Since(last.since), firstSetbackPause), maxSetbackPause))
		}
		// The entry is dropped when the job's record changes, so none is made for a record that has changed already.
		if q.isInLane(d.record) {
			d.to.setbacks[id] = next
		}
	})
	if last.cause != summary {
		q.log.WarnContext(ctx, "cannot fit a job to its cluster yet",
			"application", id.String(), "cluster", d.to.name, "cause", cause)
	}
	if last.since.IsZero() {
		wait.For(ctx, firstSetbackPause)
	}
}

// setbackReason is empty unless the job must not be tried on this cluster now. The caller holds the lock.
func (c *clusterQueue) setbackReason(a *journal.Application) string {
	if s, found := c.setbacks[a.ID]; found && time.Now().Before(s.until) {
		return "cannot be sent the job yet: " + s.cause
	}
	return ""
}

// dropSetbacks is for a job that leaves its lane. The caller holds the lock.
func (q *Queue) dropSetbacks(a *journal.Application) {
	for _, name := range a.Pending.Eligible {
		if c := q.clusters[name]; c != nil {
			delete(c.setbacks, a.ID)
		}
	}
}
