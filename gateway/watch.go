package gateway

import (
	"context"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	watchEvery = time.Second
	// watchShare keeps the watcher to a tenth of the time, on an RM whose list is slow to make.
	watchShare = 10
	// watchWorkers lets the records of one round share their syncs.
	watchWorkers = 32
	// maxDiagnostics bounds the text that a record keeps, which can be a stack trace per attempt.
	maxDiagnostics = 4096
)

var liveStates = []yarnpb.YarnApplicationState{
	yarnpb.YarnApplicationState_NEW, yarnpb.YarnApplicationState_NEW_SAVING, yarnpb.YarnApplicationState_SUBMITTED,
	yarnpb.YarnApplicationState_ACCEPTED, yarnpb.YarnApplicationState_RUNNING,
}

// watch records the last state of every job on a cluster, whoever submitted it, for when the cluster cannot be asked.
func (g *gateway) watch(ctx context.Context, c *cluster.Cluster) {
	for reported := ""; ctx.Err() == nil; {
		pause := watchEvery
		if session, err := c.Session(ctx); err == nil {
			started := time.Now()
			err = g.watchOnce(ctx, c, session)
			if err == nil {
				reported, pause = "", max(pause, watchShare*time.Since(started))
			} else if ctx.Err() == nil && err.Error() != reported {
				reported = err.Error()
				g.log.Warn("cannot record the state of jobs", "cluster", c.Name, "cause", err)
			}
		}
		select {
		case <-time.After(min(pause, time.Minute)):
		case <-ctx.Done():
		}
	}
}

func (g *gateway) watchOnce(ctx context.Context, c *cluster.Cluster, s *cluster.Session) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := g.noteLimits(ctx, c, s.Profile()); err != nil {
		return err
	}
	self := cluster.User{Name: g.config.User}
	unlisted := map[yarn.AppID]*journal.Application{}
	for _, record := range g.journal.Unfinished(c.Name) {
		unlisted[record.ID] = record
	}
	live, err := g.listOn(ctx, s, filter{&yarnpb.GetApplicationsRequest{ApplicationStates: liveStates}, self})
	if err != nil {
		return err
	}
	var work errgroup.Group
	work.SetLimit(watchWorkers)
	for _, encoded := range live {
		report, err := yarn.Decode[yarnpb.ApplicationReport](encoded)
		if err != nil {
			continue
		}
		id := yarn.IDOf(report.GetApplicationId())
		if record := unlisted[id]; record == nil || observe(new(*record), c.Name, report) {
			work.Go(func() error { return g.record(ctx, c.Name, report) })
		}
		delete(unlisted, id)
	}
	for _, record := range unlisted {
		work.Go(func() error {
			// As its owner, who may see the diagnostics of its end.
			report, err := reportOf(ctx, s, cluster.User{Name: record.User}, record.ID)
			switch {
			case err == nil:
				return g.record(ctx, c.Name, report)
			case notFound(err) && record.Stage == journal.Sent:
				return nil
			case notFound(err):
				_, err = g.forgotten(ctx, record)
			}
			return err
		})
	}
	return work.Wait()
}

func (g *gateway) record(ctx context.Context, home string, report *yarnpb.ApplicationReport) error {
	_, err := g.journal.Update(ctx, yarn.IDOf(report.GetApplicationId()), func(a *journal.Application) bool {
		if a.Stage != "" && a.Cluster != home && g.byName[a.Cluster] != nil {
			return false // another job under the same id
		}
		return observe(a, home, report)
	})
	return err
}

// observe brings a record up to a report, and tells whether that is worth a write.
func observe(a *journal.Application, home string, report *yarnpb.ApplicationReport) bool {
	was := *a
	if a.Stage == "" {
		a.User, a.Name, a.Type, a.Tags = report.GetUser(), report.GetName(), report.GetApplicationType(), report.GetApplicationTags()
	}
	a.Stage, a.Cluster, a.Queue = journal.Saved, home, report.GetQueue()
	a.Last = journal.Status{
		State: report.GetYarnApplicationState(), FinalStatus: report.GetFinalApplicationStatus(),
		Attempt: report.GetCurrentApplicationAttemptId().GetAttemptId(),
		Host:    report.GetHost(), RPCPort: report.GetRpcPort(), TrackingURL: report.GetTrackingUrl(),
		StartTime: report.GetStartTime(), FinishTime: report.GetFinishTime(),
	}
	if yarn.Ended(a.Last.State) { // a live job's diagnostics change with every scheduling pass
		text := report.GetDiagnostics()
		a.Stage, a.Last.Diagnostics = journal.Ended, strings.ToValidUTF8(text[:min(len(text), maxDiagnostics)], "")
	}
	return a.Stage != was.Stage || a.Cluster != was.Cluster || a.Queue != was.Queue || a.Last != was.Last
}

// prune forgets jobs that ended longer ago than the retention. If a cluster still knows one, a search finds it.
func (g *gateway) prune(ctx context.Context) {
	for {
		if err := g.journal.Prune(ctx, time.Now().Add(-g.config.Retention)); err != nil && ctx.Err() == nil {
			g.log.Warn("cannot prune the journal", "cause", err)
		}
		select {
		case <-time.After(min(g.config.Retention, 10*time.Minute)):
		case <-ctx.Done():
			return
		}
	}
}
