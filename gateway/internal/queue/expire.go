package queue

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	// expirePause is the least time between two searches for expired jobs, since each visits every unfinished job.
	expirePause = 500 * time.Millisecond
	// maxExpirePause is the most. Timers do not count a suspend of the host or a step of its clock, and ages do.
	maxExpirePause = time.Minute
	pruneEvery     = 10 * time.Minute
)

// deadline returns when a pending job has waited for as long as it may.
func (s *setup) deadline(a *journal.Application) time.Time {
	deadline := a.Pending.Accepted.Add(s.MaxWait)
	if expires := a.Pending.Expires; !expires.IsZero() && expires.Before(deadline) {
		return expires
	}
	return deadline
}

// outlived tells whether a pending job has a lifetime of its own, and that is over.
func outlived(a *journal.Application) bool {
	return !a.Pending.Expires.IsZero() && !time.Now().Before(a.Pending.Expires)
}

// isUnwanted tells whether a pending job must not start any more.
func (s *setup) isUnwanted(a *journal.Application) bool {
	return a.Kill != "" || !time.Now().Before(s.deadline(a))
}

// whyUnwanted returns how such a job ends.
func (q *Queue) whyUnwanted(s *setup, a *journal.Application) (_ yarnpb.YarnApplicationState, why string) {
	if a.Kill != "" {
		return killed, strings.TrimPrefix(a.Kill, yarn.DiagnosticsPrefix)
	}
	if outlived(a) {
		return killed, "killed as it has exceeded the lifetime period while " + q.Why(a)
	}
	return failed, fmt.Sprintf("expired after queue.max_wait (%s) while %s", s.MaxWait, q.Why(a))
}

// endUnwanted is for a job that is known not to have run.
func (q *Queue) endUnwanted(ctx context.Context, s *setup, a *journal.Application) {
	state, why := q.whyUnwanted(s, a)
	ended := q.compareAndSet(ctx, a, func(a *journal.Application) { abort(a, state, why) })
	if ended != nil && a.Kill == "" {
		q.log.Warn("expired", "application", a.ID.String(), "user", a.User, "cause", why)
	}
}

// expireJobs ends the queued jobs whose time is up, until ctx ends. It sleeps until the first is due.
func (q *Queue) expireJobs(ctx context.Context) {
	for wait.For(ctx, expirePause) {
		changed := q.housekeeping.Changed()
		pause := wait.Forever
		if q.Leading() {
			pause = time.Until(q.expire(ctx)) - expirePause
		}
		wait.ForChange(ctx, changed, pause)
	}
}

// expire returns when to look again. A sent job may be running, so it expires only once its RM has been asked about
// it. Jobs from a backup do not expire: they wait for the operator.
func (q *Queue) expire(ctx context.Context) (next time.Time) {
	s := q.setup.Load()
	now := time.Now()
	next = now.Add(maxExpirePause)
	q.setNextExpiry(next) // a job that the search misses then sends a signal
	overdue := q.journal.Unfinished(func(a *journal.Application) bool {
		if a.Stage != journal.Queued || a.Pending.Restored {
			return false
		}
		deadline := s.deadline(a)
		if deadline.Before(next) {
			next = deadline
		}
		return !now.Before(deadline)
	})
	q.setNextExpiry(next)
	_ = forEach(overdue, func(a *journal.Application) error {
		q.endUnwanted(ctx, s, a)
		return nil
	})
	return next
}

func (q *Queue) setNextExpiry(next time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.nextExpiry = next
}

// prune forgets the jobs that ended longer ago than the retention, until ctx ends. If a cluster still knows
// such a job, a search finds it.
func (q *Queue) prune(ctx context.Context) {
	for wait.For(ctx, min(q.setup.Load().retention, pruneEvery)) {
		endedBefore := time.Now().Add(-q.setup.Load().retention)
		if !q.Leading() {
			q.journal.ForgetEnded(endedBefore)
		} else if err := q.journal.Prune(ctx, endedBefore); err != nil && ctx.Err() == nil {
			q.log.Warn("cannot prune the journal", "cause", err)
		}
	}
}
