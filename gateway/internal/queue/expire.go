package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
)

const (
	// expirePause is the least time between two searches for expired jobs, since each visits every unfinished job.
	expirePause = 500 * time.Millisecond
	// maxExpirePause is the most. Timers do not count a suspend of the host or a step of its clock, and ages do.
	maxExpirePause = time.Minute
	pruneEvery     = 10 * time.Minute
)

// expireJobs fails the jobs that no RM has saved within max_wait, until ctx ends. It sleeps until the oldest is due.
func (q *Queue) expireJobs(ctx context.Context) {
	for wait.For(ctx, expirePause) {
		changed := q.housekeeping.Changed()
		pause := wait.Forever
		if q.leading() {
			pause = min(time.Until(q.expire(ctx))-expirePause, maxExpirePause)
		}
		wait.ForChange(ctx, changed, pause)
	}
}

// expire returns when the next job is due. Jobs from a backup do not expire: they wait for the operator.
func (q *Queue) expire(ctx context.Context) (next time.Time) {
	maxWait := q.setup.Load().MaxWait
	now := time.Now()
	q.coverExpiryFrom(now) // an older job that the search misses then sends a signal
	oldest := now
	overdue := q.journal.Unfinished(func(a *journal.Application) bool {
		if a.Pending == nil || a.Pending.Restored {
			return false
		}
		if a.Pending.Accepted.Before(oldest) {
			oldest = a.Pending.Accepted
		}
		return now.Sub(a.Pending.Accepted) >= maxWait
	})
	q.coverExpiryFrom(oldest)
	_ = forEach(overdue, func(a *journal.Application) error {
		if a.Stage == journal.Sent && !q.confirmAttempted(a) {
			return nil
		}
		why := fmt.Sprintf("expired after queue.max_wait (%s) while %s", maxWait, q.Why(a))
		if q.compareAndSet(ctx, a, func(a *journal.Application) { abort(a, failed, why) }) != nil {
			q.log.Warn("expired", "application", a.ID.String(), "user", a.User, "cause", why)
		}
		return nil
	})
	return oldest.Add(maxWait)
}

func (q *Queue) coverExpiryFrom(accepted time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.expiryCovers = accepted
}

// confirmAttempted is false while a sent job may be running and its RM has yet to be asked, as just after a start.
// Expiring the job then would kill it.
func (q *Queue) confirmAttempted(a *journal.Application) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := q.setup.Load()
	c := s.byName[a.Cluster]
	if c == nil || c.source().LongDown() {
		return true
	}
	rm := c.rm()
	asked := c.confirmed != nil && (rm == nil || rm == c.confirmed)
	return asked && time.Since(a.Pending.SentAt) > min(s.MaxWait, time.Minute)
}

// prune forgets the jobs that ended longer ago than the retention, until ctx ends. If a cluster still knows
// such a job, a search finds it.
func (q *Queue) prune(ctx context.Context) {
	for wait.For(ctx, min(q.setup.Load().retention, pruneEvery)) {
		if !q.leading() {
			continue
		}
		if err := q.journal.Prune(ctx, time.Now().Add(-q.setup.Load().retention)); err != nil && ctx.Err() == nil {
			q.log.Warn("cannot prune the journal", "cause", err)
		}
	}
}
