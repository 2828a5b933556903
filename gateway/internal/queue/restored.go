package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
)

const askEvery = time.Second

func (q *Queue) askAboutHeld(ctx context.Context) {
	_ = q.askAbout(ctx, q.Journal.Unfinished(func(a *journal.Application) bool { // the next round tries again
		return a.Pending != nil && a.Pending.Restored && !a.Pending.RestoreChecked
	}))
}

// askAbout asks every cluster about jobs from a backup. One that a cluster knows is followed there from then on.
func (q *Queue) askAbout(ctx context.Context, held []*journal.Application) error {
	if len(held) == 0 {
		return nil
	}
	var sessions []*cluster.Session
	var away error
	for _, c := range q.setup.Load().clusters {
		session, err := c.AwaitResponsive(ctx)
		if away = errors.Join(away, err); err == nil {
			sessions = append(sessions, session)
		}
	}
	if away != nil {
		return away
	}
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(workers)
	for _, a := range held {
		work.Go(func() error { return q.search(ctx, sessions, a) })
	}
	return work.Wait()
}

func (q *Queue) search(ctx context.Context, sessions []*cluster.Session, a *journal.Application) error {
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	found := func(a *journal.Application) { a.Pending.RestoreChecked = true }
	for _, session := range sessions {
		report, err := session.Report(asking, loginOf(a), a.ID)
		if yarn.Threw(err, yarn.ApplicationNotFoundException) || err == nil && !isTheJob(report, a) {
			continue
		} else if err != nil {
			return err
		}
		if yarn.Unsaved(report.GetYarnApplicationState()) {
			return fmt.Errorf("cluster %q is %w: it has %s, but has not saved it yet", session.Name(), yarn.ErrUnavailable, a.ID)
		}
		found = func(a *journal.Application) { observe(a, session.Name(), report) }
		if !yarn.QueueWasFull(report) { // after that, it may have moved on to another
			break
		}
	}
	q.swap(ctx, a, found)
	return nil
}

// Release lets jobs from a backup be sent: those given, or all if none is. Every cluster must have been asked
// about them. It returns how many were released; the others were found on a cluster, or have ended.
func (q *Queue) Release(ctx context.Context, ids []yarn.AppID) (int, error) {
	q.Journal.Refresh(ctx)
	held := func(asked bool) []*journal.Application {
		return q.Journal.Unfinished(func(a *journal.Application) bool {
			return a.Pending != nil && a.Pending.Restored && a.Pending.RestoreChecked == asked && (len(ids) == 0 || slices.Contains(ids, a.ID))
		})
	}
	if err := q.askAbout(ctx, held(false)); err != nil {
		return 0, fmt.Errorf("every cluster must be asked first, but %w", err)
	}
	jobs, now := held(true), time.Now().Round(0)
	slices.SortFunc(jobs, journal.ByAcceptance)
	var released atomic.Int64
	var work errgroup.Group
	work.SetLimit(workers)
	for i, a := range jobs {
		// max_wait starts over, and they keep their order.
		accepted := now.Add(time.Duration(i-len(jobs)) * time.Microsecond)
		work.Go(func() error {
			if q.swap(ctx, a, func(a *journal.Application) {
				a.Stage, a.Cluster = journal.Queued, ""
				a.Pending.Restored, a.Pending.RestoreChecked, a.Pending.Sends = false, false, 0
				a.Pending.Accepted, a.Pending.AnswerBy = accepted, accepted
			}) != nil {
				released.Add(1)
			}
			return nil
		})
	}
	_ = work.Wait() // no task fails
	q.Log.Info("released jobs from a backup", "count", released.Load())
	if left := len(held(true)) + len(held(false)); left > 0 {
		return int(released.Load()), fmt.Errorf("%d jobs were released, and %d could not be; the journal is %w", released.Load(), left, yarn.ErrUnavailable)
	}
	return int(released.Load()), nil
}
