package queue

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/polls"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	watchEvery = time.Second
	// watchShare keeps the watcher to a tenth of the time, on an RM whose list is slow to make.
	watchShare = 10
	// pausePerLive paces the lists of a large cluster: one of 4,000 jobs is read every 20 s.
	pausePerLive = 5 * time.Millisecond
	// killRetryTime is how long after a kill, or after an RM's start, a submission may still turn up there.
	killRetryTime = 2 * time.Minute
)

// A watcher follows the live jobs of one run of an RM.
//
// It takes in their list the less often the longer that is, and in between only the jobs that have not started, since
// that is where nearly all news is. If a list has just been read for clients' polls, it asks the RM nothing.
type watcher struct {
	rm                   RM
	allDue, unstartedDue time.Time
	recorded             time.Time // when the latest list that it has taken in was asked for
	agreed               map[yarn.AppID]agreement
	seed                 maphash.Seed
}

// An agreement spares the decoding of a report that has no news for this version of its record.
type agreement struct {
	version int64
	digest  uint64
}

// watch records the last state of every job on a cluster, whoever submitted it, until ctx ends.
// A new run of the RM is polled at once.
func (q *Queue) watch(ctx context.Context, c *clusterQueue) {
	w := &watcher{}
	var next time.Time
	logged := ""
	for ctx.Err() == nil {
		changed := c.rmChanged.Changed()
		rm := c.rm()
		if rm == nil {
			wait.ForChange(ctx, changed, wait.Forever)
			continue
		}
		if rm == w.rm && time.Now().Before(next) {
			wait.ForChange(ctx, changed, time.Until(next))
			continue
		}
		if rm != w.rm {
			w = &watcher{rm: rm, seed: maphash.MakeSeed(), agreed: map[yarn.AppID]agreement{}}
		}
		began := time.Now()
		err := q.pollCluster(ctx, c, w)
		next = time.Now().Add(min(max(watchEvery, watchShare*time.Since(began)), time.Minute))
		if err == nil {
			logged = ""
		} else if ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			q.log.Warn("cannot follow the cluster's jobs", "cluster", c.name, "cause", err)
		}
	}
}

func (q *Queue) pollCluster(ctx context.Context, c *clusterQueue, w *watcher) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	rm := w.rm
	markPolled := func() { q.update(c, func() { c.polled = rm }) }
	defer markPolled()
	// A list that is slow or never comes must not keep jobs from being sent.
	defer time.AfterFunc(callTimeout, markPolled).Stop()
	var work errgroup.Group
	if q.Leading() {
		work.Go(func() error { return q.recordJobs(ctx, w) })
		work.Go(func() error { return q.retryKills(ctx, rm) })
	}
	return work.Wait()
}

func dueAfter(asked time.Time, listed int) time.Time {
	return asked.Add(min(time.Duration(listed)*pausePerLive, time.Minute))
}

func (q *Queue) recordJobs(ctx context.Context, w *watcher) (err error) {
	if time.Now().Before(w.allDue) {
		return q.recordUnstarted(ctx, w)
	}
	list := w.polledList()
	if list == nil {
		if list, err = w.rm.Watch().Live(ctx); err != nil {
			return err
		}
	}
	defer list.Return()
	w.takeIn(list)
	w.allDue = dueAfter(list.Asked, len(list.Apps))
	maps.DeleteFunc(w.agreed, func(id yarn.AppID, _ agreement) bool { return q.journal.Known(id) == nil })
	return q.recordList(ctx, w, list, yarnpb.YarnApplicationState_RUNNING)
}

// takeIn notes a list that has at least the unstarted jobs.
func (w *watcher) takeIn(list *polls.List) {
	unstarted := 0
	for _, app := range list.Apps {
		if app.State < yarnpb.YarnApplicationState_RUNNING {
			unstarted++
		}
	}
	w.recorded = list.Asked
	w.unstartedDue = dueAfter(list.Asked, unstarted)
}

// polledList returns nil unless a list has just been read for polls, and has not been taken in.
func (w *watcher) polledList() *polls.List {
	since := time.Now().Add(-2 * watchEvery)
	if w.recorded.After(since) {
		since = w.recorded
	}
	return w.rm.Watch().Borrow(since)
}

func (q *Queue) recordUnstarted(ctx context.Context, w *watcher) (err error) {
	if time.Now().Before(w.unstartedDue) {
		return nil
	}
	list := w.polledList()
	if list == nil {
		if !w.rm.RunInfo().FiltersByState {
			return nil
		}
		list = &polls.List{Asked: time.Now()}
		if list.Apps, err = w.rm.List(ctx, yarn.UnstartedStates); err != nil {
			return err
		}
	}
	defer list.Return()
	w.takeIn(list)
	return q.recordList(ctx, w, list, yarnpb.YarnApplicationState_ACCEPTED)
}

// recordList brings the records up to a list of the jobs in the states up to last, and asks by id for those that have
// left it. It skips a record that has changed since the list was asked for, which may know better.
func (q *Queue) recordList(ctx context.Context, w *watcher, list *polls.List, last yarnpb.YarnApplicationState) error {
	home := w.rm.Name()
	listed := map[yarn.AppID]bool{}
	var work errgroup.Group
	work.SetLimit(workers)
	for _, app := range list.Apps {
		if app.State > last {
			continue
		}
		listed[app.ID] = true
		if report := q.newsIn(w, app, list.Asked); report != nil {
			work.Go(func() error { return q.record(ctx, w.rm, report) })
		}
	}
	hasLeft := func(a *journal.Application) bool {
		return a.Cluster == home && a.Stage == journal.Saved && a.Last.State <= last && !listed[a.ID] &&
			!isLater(a.Changed, list.Asked)
	}
	for _, a := range q.journal.Unfinished(hasLeft) {
		work.Go(func() error { return q.recordUnlisted(ctx, w.rm, a) })
	}
	return work.Wait()
}

// isLater is false of a change that is still to come, which is one by another replica's clock.
func isLater(changed, asked time.Time) bool {
	return changed.After(asked) && !changed.After(time.Now())
}

// newsIn returns a listed job's report if its record needs it. The change is tried on a copy, so that a job with no
// news costs no transaction.
func (q *Queue) newsIn(w *watcher, app yarn.Listed, asked time.Time) *yarnpb.ApplicationReport {
	a := q.journal.Known(app.ID)
	var now agreement
	if a != nil && a.Kill == "" {
		now = agreement{a.Version, w.digestOf(app.Report)}
		if w.agreed[app.ID] == now || a.Stage == journal.Saved && isLater(a.Changed, asked) {
			return nil
		}
	}
	report, err := app.Decode()
	if err != nil {
		return nil
	}
	if a == nil || a.Kill != "" {
		return report
	}
	tried := *a
	if q.follow(&tried, w.rm.Name(), report) {
		return report
	}
	if a.Stage == journal.Saved && tried.Trail.DiagnosedAt == a.Trail.DiagnosedAt { // else a write is yet to be due
		w.agreed[app.ID] = now
	}
	return nil
}

// digestOf sums up the fields of a report that a live job's record keeps.
func (w *watcher) digestOf(report []byte) uint64 {
	var digest maphash.Hash
	digest.SetSeed(w.seed)
	field := wire.Scan(report)
	for field.Next() {
		switch field.Number {
		case yarn.ReportQueue, yarn.ReportHost, yarn.ReportRPCPort, yarn.ReportState, yarn.ReportTrackingURL,
			yarn.ReportStartTime, yarn.ReportFinishTime, yarn.ReportFinalStatus, yarn.ReportAttempt,
			yarn.ReportLaunchTime:
			_, _ = digest.Write(field.Raw) // it never fails
		case yarn.ReportDiagnostics:
			_, _ = digest.Write(yarn.Gist(field.Bytes))
		}
	}
	return digest.Sum64()
}

// RecordStart stores that a job is running. Whoever tells a client so calls it first, so that neither another replica
// nor an outage can take that back.
func (q *Queue) RecordStart(ctx context.Context, rm RM, report *yarnpb.ApplicationReport) {
	_ = q.record(ctx, rm, report) // the watcher tries again
}

func (q *Queue) recordUnlisted(ctx context.Context, rm RM, a *journal.Application) error {
	if q.journal.Known(a.ID) == nil { // its end has been seen meanwhile
		return nil
	}
	report, err := reportOf(ctx, rm, a)
	if err == nil {
		return q.record(ctx, rm, report)
	}
	if yarn.IsNotFound(err) {
		_, err = q.MarkLost(ctx, a)
	}
	return err
}

// retryKills asks by id for the jobs whose kills are stored, since an RM may keep them out of the gateway's list.
func (q *Queue) retryKills(ctx context.Context, rm RM) error {
	opened := rm.RunInfo().Opened
	due := slices.DeleteFunc(q.journal.EndedByGateway(), func(a *journal.Application) bool {
		mayTurnUp := min(time.Since(a.Changed), time.Since(opened)) <= killRetryTime
		return a.Kill == "" || a.Cluster != rm.Name() || !mayTurnUp
	})
	return forEach(due, func(a *journal.Application) error {
		report, err := rm.Report(ctx, a.Owner(), a.ID)
		if err != nil || yarn.Ended(report.GetYarnApplicationState()) {
			return nil // the next round asks again
		}
		return q.record(ctx, rm, report)
	})
}

// record stores what a report says, and applies the job's stored kill if it is live.
func (q *Queue) record(ctx context.Context, rm RM, report *yarnpb.ApplicationReport) error {
	a, err := q.journal.Update(ctx, yarn.IDOf(report.GetApplicationId()), func(a *journal.Application) bool {
		return q.follow(a, rm.Name(), report)
	})
	if err != nil || a == nil || a.Kill == "" {
		return err
	}
	// This is looser than isTheJob, since a saved job no longer has the names under which it was sent.
	anotherJob := a.User != report.GetUser() && a.Name != report.GetName()
	if anotherJob || yarn.Ended(report.GetYarnApplicationState()) {
		return nil
	}
	return applyKill(ctx, rm, a)
}

// follow brings a record up to a cluster's report, if the report is about it, and tells whether it has changed.
func (q *Queue) follow(a *journal.Application, home string, report *yarnpb.ApplicationReport) bool {
	switch {
	case a.Stage == "": // it was submitted straight to the cluster
		a.User = report.GetUser()
		a.Name = report.GetName()
		a.Type = report.GetApplicationType()
		a.Tags = report.GetApplicationTags()
	case a.Pending != nil:
		if !isAlreadyThere(a, home, report) {
			return false
		}
	case a.Cluster != home && (a.Cluster == "" || q.configured(a.Cluster) != nil):
		return false // another job has the same id
	case a.Cluster != home && MayBeRejected(report):
		return false // the job went on from here to a cluster that has since left the config
	case a.HasEnd() && (!a.EndedByGateway || a.Kill != ""):
		return false // the list is older than the record, or the job is about to be killed
	}
	return adoptReport(a, home, report)
}

// isAlreadyThere tells whether a cluster runs a job that the journal has as pending, as after a restore. Such a job
// must not be sent again.
func isAlreadyThere(a *journal.Application, home string, report *yarnpb.ApplicationReport) bool {
	p := a.Pending
	if a.Stage == journal.Sent && !p.Restored {
		return false // confirm settles it
	}
	if !isTheJob(report, a) || yarn.Unsaved(report.GetYarnApplicationState()) || slices.Contains(p.RejectedBy, home) {
		return false
	}
	// Without Kerberos, anyone could put a job of that id, user and name on a cluster that it would never go to.
	return p.Restored || slices.Contains(p.Eligible, home) || slices.Contains(p.WaitingOn, home)
}
