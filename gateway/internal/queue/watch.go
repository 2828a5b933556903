package queue

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	watchEvery = time.Second
	// watchShare keeps the watcher to a tenth of the time, on an RM whose list is slow to make.
	watchShare = 10
	// pageEvery paces the scheduler page while no job waits for room.
	pageEvery = 30 * time.Second
	// maxDiagnostics bounds the text that a record keeps, which can be a stack trace per attempt.
	maxDiagnostics = 4096
)

func cut(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxDiagnostics)], "") }

// watch records the last state of every job on a cluster, whoever submitted it, and reads its queues' limits.
func (q *Queue) watch(ctx context.Context, o *outlet) {
	var watched *cluster.Session
	var next time.Time
	for reported := ""; wait.For(ctx, dispatchEvery); {
		session := o.cluster.Load().ResponsiveOrNil()
		if session == nil || session == watched && time.Now().Before(next) {
			continue
		}
		started := time.Now()
		err := q.survey(ctx, o, session, session != watched)
		watched, next = session, time.Now().Add(min(max(watchEvery, watchShare*time.Since(started)), time.Minute))
		if err == nil {
			reported = ""
		} else if ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			q.Log.Warn("cannot follow the cluster's jobs and queues", "cluster", session.Name(), "cause", err)
		}
	}
}

func (q *Queue) survey(ctx context.Context, o *outlet, session *cluster.Session, isNew bool) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	q.mu.Lock()
	waiting := len(q.turns) > 0
	readPage := isNew || waiting || time.Since(o.limitsAt) > pageEvery
	if isNew && (waiting || len(o.unsaved) > 0) {
		o.rampStart, o.rampSent = time.Now(), 0
	}
	q.mu.Unlock()

	var work errgroup.Group
	if readPage {
		work.Go(func() error { return q.readLimits(ctx, o, session) })
	}
	// A list that is slow or never comes must not keep jobs from being sent.
	open := func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		o.surveyed = session
		q.nudge()
	}
	defer open()
	defer time.AfterFunc(askTimeout, open).Stop()
	if q.leading() {
		work.Go(func() error { return q.recordJobs(ctx, session) })
		work.Go(func() error { return q.chaseKills(ctx, session) })
	}
	return work.Wait()
}

func (q *Queue) readLimits(ctx context.Context, o *outlet, session *cluster.Session) error {
	limits, err := session.QueueLimits(ctx)
	q.mu.Lock()
	defer q.mu.Unlock()
	if err == nil || o.limits == nil { // else the last good ones stand
		o.limits, o.limitsAt = limits, time.Now()
		clear(o.sentSince)
	}
	return err
}

// list returns a cluster's live applications, or its ended ones.
func (q *Queue) list(ctx context.Context, session *cluster.Session, ended bool) ([]*yarnpb.ApplicationReport, error) {
	request := &yarnpb.GetApplicationsRequest{}
	for state := yarnpb.YarnApplicationState_NEW; state <= killed; state++ {
		if yarn.Ended(state) == ended {
			request.ApplicationStates = append(request.ApplicationStates, state)
		}
	}
	body, err := session.Call(ctx, auth.User{Name: q.config().User}, yarn.GetApplications, yarn.Encode(request), nil)
	if err != nil {
		return nil, err
	}
	reply, err := yarn.Decode[yarnpb.GetApplicationsResponse](body)
	// RMs before 2.2.0 have no such filter.
	return slices.DeleteFunc(reply.GetApplications(), func(r *yarnpb.ApplicationReport) bool {
		return yarn.Ended(r.GetYarnApplicationState()) != ended
	}), err
}

func (q *Queue) recordJobs(ctx context.Context, session *cluster.Session) error {
	unlisted := map[yarn.AppID]*journal.Application{}
	for _, a := range q.Journal.Unfinished(func(a *journal.Application) bool { return a.Stage == journal.Saved && a.Cluster == session.Name() }) {
		unlisted[a.ID] = a
	}
	live, err := q.list(ctx, session, false)
	if err != nil {
		return err
	}
	var work errgroup.Group
	work.SetLimit(workers)
	for _, report := range live {
		id := yarn.IDOf(report.GetApplicationId())
		delete(unlisted, id)
		if a := q.Journal.Known(id); a == nil || a.Kill != "" || q.follow(new(*a), session.Name(), report) {
			work.Go(func() error { return q.record(ctx, session, report) })
		}
	}
	for _, a := range unlisted {
		work.Go(func() error {
			// As its owner, who may see the diagnostics of its end.
			report, err := session.Report(ctx, auth.User{Name: a.User}, a.ID)
			if err == nil {
				return q.record(ctx, session, report)
			}
			if yarn.Threw(err, yarn.ApplicationNotFoundException) {
				_, err = q.MarkLost(ctx, a)
			}
			return err
		})
	}
	return work.Wait()
}

// chaseTime is how long after a kill, or after an RM's start, a submission may still turn up there.
const chaseTime = 2 * time.Minute

// chaseKills asks by id for the jobs whose kills are stored, since an RM may keep them out of the gateway's list.
func (q *Queue) chaseKills(ctx context.Context, session *cluster.Session) error {
	var work errgroup.Group
	work.SetLimit(workers)
	for _, a := range q.Journal.EndedByGateway() {
		if a.Kill == "" || a.Cluster != session.Name() || min(time.Since(a.Changed), time.Since(session.Opened)) > chaseTime {
			continue
		}
		work.Go(func() error {
			report, err := session.Report(ctx, auth.User{Name: a.User}, a.ID)
			if err != nil || yarn.Ended(report.GetYarnApplicationState()) {
				return nil // the next round asks again
			}
			return q.record(ctx, session, report)
		})
	}
	return work.Wait()
}

func (q *Queue) record(ctx context.Context, session *cluster.Session, report *yarnpb.ApplicationReport) error {
	a, err := q.Journal.Update(ctx, yarn.IDOf(report.GetApplicationId()), func(a *journal.Application) bool {
		return q.follow(a, session.Name(), report)
	})
	if err != nil || a == nil || a.Kill == "" || a.User != report.GetUser() && a.Name != report.GetName() || yarn.Ended(report.GetYarnApplicationState()) {
		return err
	}
	return applyKill(ctx, session, a)
}

// follow brings a record up to a cluster's report, unless the report is not for it to follow.
func (q *Queue) follow(a *journal.Application, home string, report *yarnpb.ApplicationReport) bool {
	switch {
	case a.Stage == "":
		a.User, a.Name, a.Type, a.Tags = report.GetUser(), report.GetName(), report.GetApplicationType(), report.GetApplicationTags()
	case a.Pending != nil:
		// A sent job is confirmAll's. A queued one that is running already, from before a restore, must not be sent.
		if a.Stage == journal.Sent && !a.Pending.Restored || !isTheJob(report, a) || yarn.Unsaved(report.GetYarnApplicationState()) ||
			slices.Contains(a.Pending.RejectedBy, home) {
			return false
		}
		// Anyone could put a job of that id, user and name on a cluster without Kerberos.
		if !a.Pending.Restored && !slices.Contains(a.Pending.Eligible, home) && !slices.Contains(a.Pending.WaitingOn, home) {
			return false
		}
	case a.Cluster != home && (a.Cluster == "" || q.outlet(a.Cluster) != nil):
		return false // another job under the same id
	case a.Stage == journal.Ended && (!a.EndedByGateway || a.Kill != ""):
		return false // the list is older than the record, or the job is about to be killed
	}
	return observe(a, home, report)
}

// observe makes a record say what a report does, and tells whether that is worth a write.
func observe(a *journal.Application, home string, report *yarnpb.ApplicationReport) bool {
	was := *a
	a.Stage, a.Cluster, a.Queue, a.EndedByGateway = journal.Saved, home, report.GetQueue(), false
	a.Last = journal.Status{
		State: report.GetYarnApplicationState(), FinalStatus: report.GetFinalApplicationStatus(),
		Attempt: report.GetCurrentApplicationAttemptId().GetAttemptId(),
		Host:    report.GetHost(), RPCPort: report.GetRpcPort(), TrackingURL: report.GetTrackingUrl(),
		StartTime: report.GetStartTime(), FinishTime: report.GetFinishTime(),
	}
	if yarn.Ended(a.Last.State) { // a live job's diagnostics change with every scheduling pass
		a.Stage, a.Last.Diagnostics = journal.Ended, cut(report.GetDiagnostics())
	} else if a.Digest != nil && yarn.Unsaved(a.Last.State) {
		a.Last.State = yarnpb.YarnApplicationState_ACCEPTED
	}
	return a.Stage != was.Stage || a.Cluster != was.Cluster || a.Queue != was.Queue || a.Last != was.Last
}
