package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

// restoredRetry is the pause before jobs from a backup are looked for again, if some cluster could not be asked.
const restoredRetry = time.Second

// checkRestored looks for each job from a backup on every cluster, until ctx ends. Such a job may have been sent
// after the backup was made, to any of them.
func (q *Queue) checkRestored(ctx context.Context) {
	var unchecked []*journal.Application
	hasWork := func() bool {
		if !q.leading() {
			return false
		}
		unchecked = q.restored(false, nil)
		return len(unchecked) > 0
	}
	for wait.For(ctx, restoredRetry) && q.housekeeping.Until(ctx, hasWork) {
		_ = q.searchAll(ctx, unchecked) // the next round tries again
	}
}

// restored lists the jobs from a backup that have been looked for, or those that have not. No ids means all.
func (q *Queue) restored(checked bool, ids []yarn.AppID) []*journal.Application {
	return q.journal.Unfinished(func(a *journal.Application) bool {
		inState := a.Pending != nil && a.Pending.Restored && a.Pending.RestoreChecked == checked
		return inState && (len(ids) == 0 || slices.Contains(ids, a.ID))
	})
}

// searchAll fails unless every cluster answers.
func (q *Queue) searchAll(ctx context.Context, jobs []*journal.Application) error {
	if len(jobs) == 0 {
		return nil
	}
	var rms []RM
	var down error
	for _, c := range q.setup.Load().clusters {
		rm, err := c.source().AwaitRM(ctx)
		rms = append(rms, rm)
		down = errors.Join(down, err)
	}
	if down != nil {
		return down
	}
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(workers)
	for _, a := range jobs {
		work.Go(func() error { return q.search(ctx, rms, a) })
	}
	return work.Wait()
}

// search records the cluster that has a job, which is followed there from then on, or else that none has it.
func (q *Queue) search(ctx context.Context, rms []RM, a *journal.Application) error {
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	outcome := func(a *journal.Application) { a.Pending.RestoreChecked = true }
	for _, rm := range rms {
		report, err := rm.Report(call, loginOf(a), a.ID)
		switch {
		case yarn.IsNotFound(err) || err == nil && !isTheJob(report, a):
			continue
		case err != nil:
			return err
		case yarn.Unsaved(report.GetYarnApplicationState()):
			return fmt.Errorf("cluster %q is %w: it has %s, but has not saved it yet",
				rm.Name(), yarn.ErrUnavailable, a.ID)
		}
		outcome = func(a *journal.Application) { adoptReport(a, rm.Name(), report) }
		if !yarn.Rejected(report) { // after a full queue, it may have gone on to another cluster
			break
		}
	}
	q.compareAndSet(ctx, a, outcome)
	return nil
}

// Release lets jobs from a backup be sent: those given, or all if none is. Every cluster must have been asked
// about them. It returns how many were released; the others were found on a cluster, or have ended.
func (q *Queue) Release(ctx context.Context, ids []yarn.AppID) (int, error) {
	q.journal.Refresh(ctx)
	if err := q.searchAll(ctx, q.restored(false, ids)); err != nil {
		return 0, fmt.Errorf("every cluster must be asked first, but %w", err)
	}
	jobs := q.restored(true, ids)
	slices.SortFunc(jobs, journal.ByAcceptance)
	// max_wait starts over for them, and they keep their order.
	now := time.Now().Round(0)
	accepted := map[yarn.AppID]time.Time{}
	for i, a := range jobs {
		accepted[a.ID] = now.Add(time.Duration(i-len(jobs)) * time.Microsecond)
	}
	var count atomic.Int64
	_ = forEach(jobs, func(a *journal.Application) error {
		if q.compareAndSet(ctx, a, func(a *journal.Application) { requeueRestored(a, accepted[a.ID]) }) != nil {
			count.Add(1)
		}
		return nil
	})
	released := int(count.Load())
	q.log.Info("released jobs from a backup", "count", released)
	if left := len(q.restored(true, ids)) + len(q.restored(false, ids)); left > 0 {
		return released, fmt.Errorf("%d jobs were released, and %d could not be; the journal is %w",
			released, left, yarn.ErrUnavailable)
	}
	return released, nil
}

func requeueRestored(a *journal.Application, accepted time.Time) {
	a.Stage = journal.Queued
	a.Cluster = ""
	a.Pending.Restored = false
	a.Pending.RestoreChecked = false
	a.Pending.Sends = 0
	a.Pending.Accepted = accepted
	a.Pending.AnswerBy = accepted
}
