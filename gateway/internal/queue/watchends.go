package queue

import (
	"context"
	"errors"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	// An RM is asked for its latest ends at most and at least this often, or less while it has no jobs.
	minEndsPause, maxEndsPause, idleEndsPause = 10 * time.Millisecond, time.Second, 10 * time.Second
	// endsMargin is how many times faster than in the last round jobs can end before the RM drops one unseen.
	endsMargin = 8
	// pausePerReport paces an RM that can give only all of its ends: 10,000 of them are read every 50 s.
	pausePerReport = 5 * time.Millisecond
	// endsOverlap is how far each question reaches back. An RM takes a job's finish time before it saves the end,
	// and shows the end only after. A job that is later still is found by the watcher, when it leaves the live ones.
	endsOverlap = 2 * time.Second
	// storeCursorEvery bounds what is read again after a restart.
	storeCursorEvery = time.Minute
)

// An endsCursor is how far a cluster's ends have been read.
type endsCursor struct {
	rm       RM
	finished int64               // the latest finish time, by the RM's clock
	recorded map[yarn.AppID]bool // the ends in the last answer
	asked    time.Time
	advanced time.Time // when an answer last had a later end
	stored   time.Time
	pause    time.Duration
}

// watchEnds records every end on a cluster before its RM forgets it, until ctx ends.
func (q *Queue) watchEnds(ctx context.Context, c *clusterQueue) {
	var cursor endsCursor
	var rm RM
	canAsk := func() bool {
		rm = c.rm()
		return rm != nil && q.Leading()
	}
	for c.changed.Until(ctx, canAsk) {
		pause := maxEndsPause
		live, _ := q.Jobs(c.name)
		due := live > 0 || rm != cursor.rm || time.Since(cursor.asked) >= idleEndsPause
		// A failure is not logged here. The watcher reports an RM that does not answer, and finds the ends itself.
		if due && q.readEnds(ctx, rm, &cursor, live) == nil {
			pause = cursor.pause
		}
		if !wait.For(ctx, pause) {
			return
		}
	}
}

func (q *Queue) readEnds(ctx context.Context, rm RM, cursor *endsCursor, live int) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	note := q.journal.ClusterEnds(rm.Name())
	if rm != cursor.rm {
		stored, _, err := note.Get(ctx)
		if err != nil {
			return err
		}
		*cursor = endsCursor{rm: rm, finished: stored - clockSkew.Milliseconds(), pause: maxEndsPause}
	}
	run := rm.RunInfo()
	q.recent.keep(rm.Name(), run.MaxCompleted)
	asked := time.Now()
	overlap := endsOverlap
	if cursor.asked.Sub(cursor.advanced) > endsOverlap { // or the last burst of ends would be read again for ever
		overlap = 0
	}
	since := max(cursor.finished-overlap.Milliseconds(), asked.Add(-q.setup.Load().retention).UnixMilli(), 0)
	reports, err := rm.EndedSince(ctx, since)
	if err != nil {
		return err
	}
	finished := cursor.finished
	recorded := map[yarn.AppID]bool{}
	var news []yarn.Listed
	for _, report := range reports {
		id := report.ID
		if report.FinishTime < since && q.journal.Known(id) == nil {
			continue
		}
		recorded[id] = true
		// A clock that was once far ahead must not hide the ends that follow.
		finished = max(finished, min(report.FinishTime, asked.Add(clockSkew).UnixMilli()))
		if !cursor.recorded[id] {
			news = append(news, report)
		}
	}
	if err := q.RecordEnds(ctx, rm, news); err != nil {
		return err
	}
	if finished > cursor.finished && asked.Sub(cursor.stored) >= storeCursorEvery && note.Put(ctx, finished) == nil {
		cursor.stored = asked
	}
	cursor.pause = endsPause(cursor.pause, len(news), live, run.MaxCompleted)
	if !run.FiltersByFinish {
		cursor.pause = max(cursor.pause, time.Duration(len(reports))*pausePerReport)
	}
	if finished > cursor.finished || cursor.advanced.IsZero() {
		cursor.advanced = time.Now()
	}
	cursor.finished = finished
	cursor.recorded = recorded
	cursor.asked = asked
	return nil
}

// endsPause returns the pause before the next question, given how many jobs ended during the last one.
func endsPause(last time.Duration, ended, live, remembered int) time.Duration {
	pause := min(2*last, maxEndsPause)
	if live > remembered { // they could push each other out with no warning
		pause = min(pause, max(time.Duration(remembered)*time.Millisecond, maxEndsPause/10))
	}
	if ended > 0 {
		pause = min(pause, last*time.Duration(remembered)/time.Duration(endsMargin*ended))
	}
	return max(pause, minEndsPause)
}

// reportOf asks as the job's owner, who sees all of it. The gateway may not be allowed to act for a user who has
// submitted straight to the cluster, but an RM shows the state of a job to anyone.
func reportOf(ctx context.Context, rm RM, a *journal.Application) (*yarnpb.ApplicationReport, error) {
	report, err := rm.Report(ctx, a.Owner(), a.ID)
	_, thrown := errors.AsType[*hrpc.Error](err)
	cannotAct := errors.Is(err, cluster.ErrProxyRefused) || errors.Is(err, auth.ErrUndecided)
	if cannotAct || thrown && !yarn.IsNotFound(err) {
		return rm.Report(ctx, rm.OwnUser(), a.ID)
	}
	return report, err
}
