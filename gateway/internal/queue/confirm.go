package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	confirmEvery = 200 * time.Millisecond
	// While an RM saves nothing, it is asked only about a few of its jobs, and about all of them every askAllEvery.
	fewJobs, askAllEvery = 4, 10 * time.Second
	// callTimeout bounds a question to an RM. It is also how long the answer is trusted.
	callTimeout = 5 * time.Second
	// resendPause lets a submit whose reply was lost arrive first. On an alpha RM, two at once can fail the job.
	// It doubles with each send, up to maxResendDoublings times, in case the RM keeps hanging up on this job.
	resendPause, maxResendDoublings = time.Second, 6
	// clockSkew allows for the RM's clock when its finish times are compared with the time of a send.
	clockSkew = time.Minute
)

// A confirmResult is what an RM says of a job that was sent to its cluster.
type confirmResult int

const (
	unanswered confirmResult = iota
	unsaved                  // it has the job, and would lose it in a restart
	settled                  // the job has left the stage "sent"
	missing                  // it does not know the id
)

// confirm asks the RM about a sent job, and records the job as saved once it is.
func (q *Queue) confirm(ctx context.Context, rm RM, a *journal.Application) confirmResult {
	call, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	report, err := reportOf(call, rm, a)
	switch {
	case yarn.IsNotFound(err):
		if report = q.unstoredEnd(a); report == nil {
			return missing
		}
	case errors.Is(err, hrpc.ErrBusy):
		q.mu.Lock()
		defer q.mu.Unlock()
		q.clusterQueue(a.Cluster).pace.answered(err)
		return unanswered
	case err != nil:
		return unanswered
	}
	if !isTheJob(report, a) || !yarn.Unsaved(report.GetYarnApplicationState()) {
		q.settle(ctx, a, report)
		return settled
	}
	if s := q.setup.Load(); s.isUnwanted(a) {
		_, why := q.whyUnwanted(s, a)
		if rm.Kill(call, a.Owner(), a.ID, yarn.DiagnosticsPrefix+why) == nil {
			q.endUnwanted(ctx, s, a)
			return settled
		}
	}
	return unsaved
}

// confirmSent settles the jobs that a cluster was sent and has not been seen to save, until ctx ends. It takes those
// of a replica that died, and those of this gateway's last run, like any others.
func (q *Queue) confirmSent(ctx, sends context.Context, c *clusterQueue) {
	var rm RM
	hasWork := func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		rm = c.rm()
		return rm != nil && q.Leading() && (len(c.unsaved) > 0 || c.confirmed != rm)
	}
	var askedAll time.Time
	for c.changed.Until(ctx, hasWork) {
		if time.Since(askedAll) >= askAllEvery || !q.savesNothing(ctx, c, rm) {
			askedAll = time.Now()
			q.confirmRound(ctx, sends, c, rm)
		}
		q.mu.Lock()
		pause := max(confirmEvery, time.Until(c.pace.resumeAt))
		q.mu.Unlock()
		if !wait.For(ctx, pause) {
			return
		}
	}
}

// savesSlowly tells whether following a job closely would only add to an RM's load.
func (q *Queue) savesSlowly(c *clusterQueue) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(c.unsaved) > workers && c.slow(stuckAfter)
}

// savesNothing tells whether an RM's store seems to hang. It asks about the first job, the last, and some between.
func (q *Queue) savesNothing(ctx context.Context, c *clusterQueue, rm RM) bool {
	q.mu.Lock()
	jobs := slices.SortedFunc(maps.Values(c.unsaved), journal.ByAcceptance)
	isUnwanted := slices.ContainsFunc(jobs, func(a *journal.Application) bool { return a.Kill != "" })
	isKnown := c.confirmed == rm
	q.mu.Unlock()
	if len(jobs) <= workers || isUnwanted || !isKnown {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for i := range fewJobs {
		report, err := reportOf(ctx, rm, jobs[i*(len(jobs)-1)/(fewJobs-1)])
		if err != nil || !yarn.Unsaved(report.GetYarnApplicationState()) {
			return false
		}
	}
	return true
}

func (q *Queue) confirmRound(ctx, sends context.Context, c *clusterQueue, rm RM) {
	q.mu.Lock()
	jobs := slices.SortedFunc(maps.Values(c.unsaved), journal.ByAcceptance)
	q.mu.Unlock()
	results := q.confirmEach(ctx, rm, jobs)

	// Just after an RM's start, later jobs wait behind one that it may have lost, and so keep their order.
	run := rm.RunInfo()
	justStarted := time.Since(run.Opened) < 2*callTimeout
	keptBack := false
	var finished finishedApps // read after the answers above, so it has any job that had pushed these out by then
	var lost []*journal.Application
	for i, a := range jobs {
		if results[i] == missing {
			lost = append(lost, a)
		}
	}
	lacksRoom := q.holdsLost(c, rm, lost)
	for i, a := range jobs {
		switch {
		case results[i] == unanswered && justStarted && a.Pending.RMTimestamp != run.Timestamp:
			keptBack = true
		case results[i] == missing && keptBack:
			q.unclaim(a.ID)
		case results[i] == missing && !q.setup.Load().isUnwanted(a) && !a.Pending.Unmanaged && lacksRoom(a):
			q.unclaim(a.ID)
		case results[i] == missing:
			d := &delivery{setup: q.setup.Load(), to: c, rm: rm, record: a, reason: a.PlacementReason}
			keptBack = !q.settleMissing(ctx, sends, d, &finished)
		}
	}
	if !keptBack || !justStarted {
		q.update(c, func() { c.confirmed = rm })
	}
}

// confirmEach asks about each job that no other task has claimed. Those that are missing stay claimed.
func (q *Queue) confirmEach(ctx context.Context, rm RM, jobs []*journal.Application) []confirmResult {
	results := make([]confirmResult, len(jobs))
	var asking errgroup.Group
	asking.SetLimit(workers)
	for i, a := range jobs {
		if !q.claim(a.ID) {
			continue
		}
		asking.Go(func() error {
			// This is decided before the question: only an answer from after the pause shows that the job is lost.
			pause := resendPause << min(a.Pending.Sends-1, maxResendDoublings)
			mayStillArrive := a.Pending.RMTimestamp == rm.RunInfo().Timestamp && time.Since(a.Pending.SentAt) <= pause
			results[i] = q.confirm(ctx, rm, a)
			if results[i] == missing && mayStillArrive {
				results[i] = unsaved
			}
			if results[i] != missing {
				q.unclaim(a.ID)
			}
			return nil
		})
	}
	_ = asking.Wait() // no task fails
	return results
}

// settleMissing sends a claimed job again if its RM cannot have run it and forgotten it, and otherwise ends it.
// It returns false if it can do neither yet. Either way, it sees to it that the claim ends.
func (q *Queue) settleMissing(ctx, sends context.Context, d *delivery, finished *finishedApps) bool {
	a := d.record
	how, err := mayHaveRun(ctx, d.rm, a, finished)
	unwanted := d.setup.isUnwanted(a)
	switch {
	case clientHasLeft(a):
		q.refuse(ctx, a, fmt.Errorf(
			"cluster %q lost this unmanaged AM, which is never queued; submit it again under a new id", a.Cluster))
	case err == nil && how != "" && (unwanted || !d.setup.ResendUnknown):
		q.log.WarnContext(ctx, "a job's outcome is unknown",
			"application", a.ID.String(), "cluster", a.Cluster, "cause", how)
		q.compareAndSet(ctx, a, func(a *journal.Application) {
			endUnknown(a, fmt.Sprintf("It was sent to cluster %q, which does not know it, and %s. "+
				"It may have run, so it was not sent again", a.Cluster, how))
		})
	case err == nil && unwanted:
		q.endUnwanted(ctx, d.setup, a)
	case err == nil && q.awaitSlot(ctx, d):
		q.tasks.Go(func() { q.resend(sends, d) })
		return true
	default:
		q.unclaim(a.ID)
		return false
	}
	q.unclaim(a.ID)
	return true
}

// resend does not place the job again: a sent job never goes to another cluster.
func (q *Queue) resend(ctx context.Context, d *delivery) {
	defer q.unclaim(d.record.ID)
	defer q.endSubmit(d.to, d.record.ID)
	ctx, span := q.resumeTrace(ctx, d.record, "deliver again")
	defer span.End()
	if bytes := q.workOn(d.setup, d.record); bytes > 0 {
		if !q.memory.TryAcquire(bytes) {
			return // during a wait, the RM's answer about the job would grow old; the next round asks again
		}
		defer q.memory.Release(bytes)
	}
	if job := q.loadJob(ctx, d.setup, d.record); job != nil {
		q.send(ctx, d, job)
	}
}

// awaitSlot takes a slot for a delivery. It gives up after a while, since the RM's answer about the job grows old.
func (q *Queue) awaitSlot(ctx context.Context, d *delivery) bool {
	c := d.to
	giveUp := time.Now().Add(callTimeout)
	for {
		changed := c.changed.Changed()
		now := time.Now()
		if c.rm() != d.rm || !q.Leading() || !now.Before(giveUp) {
			return false
		}
		q.mu.Lock()
		free := c.polled == d.rm && c.hasSlot(d.setup) && c.pace.allows(d.record, d.setup) && c.inOrder(d.record)
		free = free && c.room.isRead(d.rm) && c.noRoomReason(d.record, d.rm) == ""
		if free {
			c.beginSubmit(d.record, d.setup)
		}
		next := c.nextDeadline(d.setup, now, giveUp)
		q.mu.Unlock()
		if free || !wait.ForChange(ctx, changed, time.Until(next)) {
			return free
		}
	}
}

// finishedApps has the finish time of each ended application that an RM remembers. It is read when first needed.
type finishedApps struct {
	read  bool
	times []int64
}

func (f *finishedApps) countSince(ctx context.Context, rm RM, since time.Time) (count int, err error) {
	if !f.read {
		ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
		defer cancel()
		reports, err := rm.List(ctx, yarn.EndedStates)
		if err != nil {
			return 0, err
		}
		f.read = true
		for _, report := range reports {
			f.times = append(f.times, report.FinishTime)
		}
	}
	for _, finished := range f.times {
		if finished >= since.UnixMilli() {
			count++
		}
	}
	return count, nil
}

// filteredList is why the ends that may have pushed a job out of an RM's memory cannot be counted.
const filteredList = "it hides other users' jobs from the gateway, whose user is not among its admins"

// mayHaveRun says how a cluster that does not know a sent job might yet have run it. It is empty if it cannot have.
// An RM forgets a job in two ways: by a restart without recovery, or when enough later applications have ended.
func mayHaveRun(ctx context.Context, rm RM, a *journal.Application, finished *finishedApps) (string, error) {
	run := rm.RunInfo()
	restarted := a.Pending.RMTimestamp != run.Timestamp
	if run.StoreUnread && (run.ConfPending() || restarted) {
		return "", yarn.ErrUnavailable
	}
	if restarted && (!a.Pending.RMKeepsJobs || !run.KeepsJobs) {
		return "its ResourceManager has restarted and is not known to recover all its applications", nil
	}
	if !rm.SeesAll(ctx) {
		return filteredList, nil
	}
	later, err := finished.countSince(ctx, rm, a.Pending.SentAt.Add(-clockSkew))
	if err != nil || later < run.MaxCompleted {
		return "", err
	}
	return fmt.Sprintf("it remembers only %d ended applications, and that many have ended since", run.MaxCompleted), nil
}
