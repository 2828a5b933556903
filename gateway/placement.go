package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// secondLook bounds the fresh surveys that come before a refusal.
const secondLook = 2 * time.Second

// place decides from memory. Only before it refuses a job does it look again, since the queue, label or
// node that the job needs may have been added a moment ago.
func (g *gateway) place(ctx context.Context, request *queue.Request) (_ *queue.Placement, err error) {
	ctx, span := telemetry.Start(ctx, "place")
	defer func() { telemetry.End(span, err) }()
	began := time.Now()
	question, decision, err := g.decide(ctx, request)
	if err == nil && decision.Refusal != nil && decision.MayBeStale {
		g.lookAgain(ctx, question.Candidates, request.User, began)
		_, decision, err = g.decide(ctx, request)
	}
	if err == nil && span.IsRecording() {
		span.SetAttributes(telemetry.Eligible.StringSlice(decision.Eligible),
			telemetry.Reasons.String(strings.Trim(decision.Reasons(place.Ineligible)+"; "+decision.Reasons(place.Waiting), "; ")))
	}
	switch {
	case err != nil:
		return nil, err
	case decision.Refusal != nil && decision.BySize:
		return nil, yarn.Throw(yarn.InvalidResourceRequestException, "Invalid resource request. yarngate: %v", decision.Refusal)
	case decision.Refusal != nil:
		return nil, decision.Refusal
	}
	placed := &queue.Placement{Eligible: decision.Eligible, Waits: decision.Reasons(place.Waiting), Likeness: question.PlacementHash()}
	for _, verdict := range decision.Verdicts {
		if verdict.Eligibility == place.Waiting {
			placed.Awaited = append(placed.Awaited, verdict.Cluster)
		}
	}
	return placed, nil
}

func (g *gateway) lookAgain(ctx context.Context, clusters []string, user auth.User, since time.Time) {
	ctx, cancel := context.WithTimeout(ctx, secondLook)
	defer cancel()
	var looking sync.WaitGroup
	for _, name := range clusters {
		g.surveyors[name].forget(user)
		looking.Go(func() { g.surveyors[name].refresh(ctx, since) })
		looking.Go(func() { g.depots[name].lookUp(ctx) })
	}
	looking.Wait()
}

// decide serves the queue and the dry run alike. Its error is for a job that fails before any cluster is looked at.
func (g *gateway) decide(ctx context.Context, request *queue.Request) (*place.Request, *place.Decision, error) {
	given, job, err := readSubmission(request)
	if id := given.GetReservationId(); id != nil && err == nil {
		job.Reserved, err = g.reservationHomes(ctx, request.User, id, job.Queue)
	}
	if err == nil {
		_, _, err = g.readTokens(ctx, request, job.Launch)
	}
	if err != nil {
		return nil, nil, err
	}
	question, err := g.rules.Read(job)
	if err != nil {
		return nil, nil, err
	}
	g.findPeers(ctx, question, request)
	return question, question.Decide(g.views(ctx, question, request.User, yarn.SubmitApplication, request.Body)), nil
}

// findPeers goes by the journal, which also has the jobs that were submitted straight to a cluster.
func (g *gateway) findPeers(ctx context.Context, question *place.Request, request *queue.Request) {
	if len(question.Affinity.Names)+len(question.AntiAffinity.Names) == 0 {
		return
	}
	g.journal.Refresh(ctx)
	self := &journal.Application{ID: request.ID, Pending: &journal.Pending{Accepted: request.Accepted}}
	for _, a := range g.journal.Unfinished(func(a *journal.Application) bool {
		// Of two that are both queued, only the later waits for the other.
		return a.ID != request.ID && (a.Cluster != "" || request.Accepted.IsZero() || journal.ByAcceptance(a, self) < 0)
	}) {
		question.Affinity.Add(a.ID, a.Tags, a.Cluster)
		question.AntiAffinity.Add(a.ID, a.Tags, a.Cluster)
	}
	// A job may follow one that has ended, to where its output is.
	for _, id := range question.Affinity.IDs {
		if a, _ := g.journal.Get(ctx, id); a != nil && a.Cluster != "" {
			question.Affinity.Add(id, nil, a.Cluster)
		}
	}
}

// views has all that is known of each cluster. Just after a start, it waits briefly for what a job's candidates have yet to tell.
func (g *gateway) views(ctx context.Context, question *place.Request, user auth.User, method string, request []byte) []place.Cluster {
	views := make([]place.Cluster, len(g.clusters))
	_, spared := question.Moved()
	var asking sync.WaitGroup // only a user's first job on a cluster waits for an answer
	defer asking.Wait()
	for i, c := range g.clusters {
		if !slices.Contains(question.Candidates, c.Name) {
			views[i] = g.view(c)
			continue
		}
		g.keepers[c.Name].current(ctx)
		g.surveyors[c.Name].await(ctx)
		g.depots[c.Name].await(ctx)
		views[i] = g.view(c)
		views[i].Unsupported = unfit(c, method, request, spared)
		if views[i].MaySubmit = g.surveyors[c.Name].maySubmit(ctx, user); views[i].MaySubmit == nil {
			asking.Go(func() { views[i].MaySubmit = g.surveyors[c.Name].askACLs(ctx, user) })
		}
	}
	return views
}

// view reads only memory.
func (g *gateway) view(c *cluster.Cluster) place.Cluster {
	view := place.Cluster{
		Name: c.Name, Up: c.ResponsiveOrNil() != nil, NeedsKerberosConfig: c.NeedsKerberosConfig(), NeedsAuthentication: c.NeedsAuthentication(), State: g.states.of(c.Name),
		Setting:  func(string) string { return "" },
		Snapshot: g.keepers[c.Name].latest.Load().Snapshot, Inventory: g.surveyors[c.Name].site(), Runtimes: g.surveyors[c.Name].runtimes.Load(),
		Files: g.depots[c.Name].known(), Relay: g.relayFault(c),
	}
	if node := g.surveyors[c.Name].sample.Load(); node != nil {
		view.NodeSetting = node.conf.Get
	}
	_, view.Waiting, _ = g.queue.Jobs(c.Name)
	if session := c.ResponsiveOrNil(); session != nil {
		view.Settling = session.Settling()
	}
	if profile := c.Profile(); profile != nil {
		view.Release, view.SchedulerKnown, view.Setting = profile.Adapter.Release(), len(g.rmsOf(c, profile)) > 0, profile.Setting
		if c.UsesKerberos() && !view.Release.Has(schemas.AlwaysTokens) {
			view.Relay = errors.New("the relay cannot log in to a Kerberized alpha cluster")
		}
	}
	return view
}

func (g *gateway) score(name string, waiting int) float64 {
	if g.byName[name] == nil { // a reload has just dropped it
		return 0
	}
	return g.rules.Score(name, g.surveyors[name].site(), waiting)
}
