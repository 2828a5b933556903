package forecast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/migration"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/recurring"
	"github.com/yarngate/yarngate/gateway/internal/submission"
	"github.com/yarngate/yarngate/internal/constraint"
)

// afterwardsTimeout bounds how long the reply to a change that has been made waits for what it has stranded.
const afterwardsTimeout = 30 * time.Second

// StrandedNow is [Stranded] for the reply to a change. It is nil if nothing is stranded. A failure is given in
// its Error.
func StrandedNow(ctx context.Context, planner *submission.Planner, without ...string) *api.Stranded {
	ctx, cancel := context.WithTimeout(ctx, afterwardsTimeout)
	defer cancel()
	stranded, err := Stranded(ctx, planner, api.WhatIf{Without: without})
	if err != nil {
		stranded.Error = fmt.Sprintf("not all of the recurring jobs could be judged: %v", err)
	} else if stranded.Jobs+len(stranded.Routes) == 0 {
		return nil
	}
	return stranded
}

// Stranded returns the routes and recurring jobs that would have nowhere to go. With an error, it has those that it
// had found. A cluster that is paused or down is still somewhere to go, since jobs wait for it.
func Stranded(ctx context.Context, planner *submission.Planner, whatIf api.WhatIf) (*api.Stranded, error) {
	stranded := &api.Stranded{Routes: []string{}, Causes: []api.Cause{}}
	w := &world{planner: planner, whatIf: whatIf, routes: planner.Config.AllRoutes(), rules: planner.Rules}
	if len(whatIf.Routes) > 0 {
		if err := w.useRoutes(); err != nil {
			return stranded, err
		}
	}
	for i, route := range w.routes {
		if !slices.ContainsFunc(route.To, w.leadsOn) {
			stranded.Routes = append(stranded.Routes, describeRoute(i, route))
		}
	}
	var causes recurring.Causes
	now := time.Now()
	err := planner.Journal.EachRecurring(ctx, "", func(job *journal.Recurring) bool {
		if !recurring.UsesGateway(job, now) {
			return true
		}
		if why := w.whyNowhere(ctx, job); why != "" && ctx.Err() == nil {
			stranded.Jobs++
			causes.Add(why, "", recurring.Name(job, recurring.CountRuns(job, now).Through))
		}
		return ctx.Err() == nil
	})
	stranded.Causes = causes.List()
	return stranded, cmp.Or(err, ctx.Err())
}

// A world is the gateway as it would be.
type world struct {
	planner *submission.Planner
	whatIf  api.WhatIf
	routes  []config.Route
	rules   *place.Rules
}

// WhatIfUnder describes settings to a gateway that runs under others. It leaves out all that could be a secret.
func WhatIfUnder(settings *config.Config) (whatIf api.WhatIf) {
	for _, cluster := range settings.Clusters {
		whatIf.Clusters = append(whatIf.Clusters, cluster.Name)
	}
	for _, route := range settings.AllRoutes() {
		described := api.Route{Match: map[string][]string{}, To: route.To, Constraint: route.Constraint}
		for key, patterns := range route.Match.Lists() {
			if len(*patterns) > 0 {
				described.Match[key] = *patterns
			}
		}
		whatIf.Routes = append(whatIf.Routes, described)
	}
	return whatIf
}

// useRoutes takes the rest of each route, such as its variables, from the gateway's route for the same jobs.
func (w *world) useRoutes() error {
	present := w.routes
	w.routes = nil
	for i, given := range w.whatIf.Routes {
		var route config.Route
		for key, patterns := range given.Match {
			list := route.Match.Lists()[key]
			if list == nil {
				return badRoute(i, fmt.Errorf("a match has no key %.50q", key))
			}
			*list = patterns
		}
		isSame := func(other config.Route) bool { return reflect.DeepEqual(other.Match, route.Match) }
		if same := slices.IndexFunc(present, isSame); same >= 0 {
			route = present[same]
		}
		route.To = given.To
		route.Constraint = given.Constraint
		if _, err := constraint.Parse(route.Constraint, w.planner.Config.AttributeTypes); err != nil {
			return badRoute(i, err)
		}
		if len(route.To) == 0 {
			return badRoute(i, errors.New("name at least one cluster"))
		}
		w.routes = append(w.routes, route)
	}
	w.rules = w.rules.WithRoutes(w.routes)
	return nil
}

func badRoute(i int, err error) error {
	return &api.Error{Status: http.StatusBadRequest, Field: "routes", Message: fmt.Sprintf("routes[%d]: %v", i, err)}
}

func (w *world) state(cluster string, now place.State) place.State {
	dropped := len(w.whatIf.Clusters) > 0 && !slices.Contains(w.whatIf.Clusters, cluster)
	if dropped || slices.Contains(w.whatIf.Without, cluster) {
		return place.Drained
	}
	return now
}

func (w *world) isNew(cluster string) bool { return w.planner.Members.Get(cluster) == nil }

func (w *world) takesJobs(cluster string) bool {
	return w.isNew(cluster) || w.state(cluster, w.planner.Members.Get(cluster).State()) != place.Drained
}

// leadsOn tells whether a cluster takes jobs, or a migration takes them all to one that does.
func (w *world) leadsOn(cluster string) bool {
	return w.takesJobs(cluster) || slices.ContainsFunc(w.planner.Migrations.Current(), func(m *migration.Chooser) bool {
		movesAll := m.Percent == 100 && m.CoversAll()
		return m.From == cluster && movesAll && !w.isNew(m.To) && w.takesJobs(m.To)
	})
}

func describeRoute(i int, route config.Route) string {
	return fmt.Sprintf("routes[%d], for %s, leads only to %s",
		i, cmp.Or(route.Match.String(), "all other jobs"), strings.Join(route.To, " and "))
}

func (w *world) whyNowhere(ctx context.Context, job *journal.Recurring) string {
	outlined, request, err := read(ctx, w.planner, w.rules, job)
	switch {
	case errors.Is(err, errNoNeeds):
		return ""
	case errors.Is(err, place.ErrNoRoute):
		return place.ErrNoRoute.Error() + " it"
	case err != nil:
		return err.Error()
	case slices.ContainsFunc(request.Candidates, w.isNew):
		return ""
	}
	request.Moves = w.planner.Migrations.Current().Moves(request.Candidates, recurring.KeyOfJob(job), nil)
	return outlined.Decide(ctx, request, w.state).Nowhere(hasRunOn(job))
}
