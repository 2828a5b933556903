package httpapi

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/forecast"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/migration"
	"github.com/yarngate/yarngate/gateway/internal/place"
)

// readSides returns the two clusters of a path, which must be configured and differ.
func (a *API) readSides(r *http.Request) (from, to string, err error) {
	from, to = r.PathValue("from"), r.PathValue("to")
	for _, name := range []string{from, to} {
		if a.Members.Get(name) == nil {
			return "", "", a.noSuchCluster(name, http.StatusNotFound)
		}
	}
	if from == to {
		return "", "", refuse(http.StatusBadRequest, "a migration needs two clusters, and both are %q", from)
	}
	return from, to, nil
}

// findMigration also finds one whose cluster has left the settings.
func (a *API) findMigration(r *http.Request) (*migration.Chooser, error) {
	m, err := a.Migrations.Find(r.Context(), r.PathValue("from"), r.PathValue("to"))
	if m == nil {
		_, _, mistyped := a.readSides(r)
		return nil, cmp.Or(mistyped, err)
	}
	return m, nil
}

func (a *API) describeMigration(m *journal.Migration) api.Migration {
	described := migration.Describe(m)
	described.Warnings = a.warnOf(m)
	return described
}

// hasRouteTo tells whether some one route leads to all of the clusters.
func (a *API) hasRouteTo(clusters ...string) bool {
	return slices.ContainsFunc(a.Config.AllRoutes(), func(route config.Route) bool {
		return !slices.ContainsFunc(clusters, func(name string) bool { return !slices.Contains(route.To, name) })
	})
}

// warnOf says what keeps a migration from doing what its state and share suggest.
func (a *API) warnOf(m *journal.Migration) (warnings []string) {
	warn := func(holds bool, format string, args ...any) {
		if holds {
			warnings = append(warnings, fmt.Sprintf(format, args...))
		}
	}
	from, to := a.Members.Get(m.From), a.Members.Get(m.To)
	if from == nil || to == nil || !a.hasRouteTo(m.From) {
		warn(true, "it decides nothing, since %q is not in the settings or no route leads to %q; "+
			"`yarngate migrate rollback --forget` removes it", m.To, m.From)
		return warnings
	}
	warn(m.State == journal.Stopped, "its share still goes to %q; `yarngate migrate rollback` takes that back, "+
		"and `set --auto` goes on", m.To)
	warn(m.Percent > 0 && !isOpen(to), "%q is down, paused or drained, so jobs do not move now", m.To)
	warn(m.Percent < 100 && from.State() == place.Drained,
		"%q is drained, so the jobs that do not move may be refused; `yarngate cluster resume` mends that", m.From)
	warn(m.Percent < 100 && a.hasRouteTo(m.From, m.To),
		"a route has both clusters; its jobs that do not move wait for %q while that is down", m.From)
	return warnings
}

func isOpen(m *fleet.Member) bool { return m.State() == place.Active && m.ResponsiveOrNil() != nil }

// checkRouted refuses to begin what could move no job.
func (a *API) checkRouted(from string) error {
	if !a.hasRouteTo(from) {
		return refuse(http.StatusConflict, "no route leads to cluster %q, so it has no jobs to move", from)
	}
	return nil
}

func (a *API) listMigrations(r *http.Request) (any, error) {
	err := a.Migrations.Refresh(r.Context())
	list := api.Migrations{Migrations: []api.Migration{}}
	for _, m := range a.Migrations.Current() {
		list.Migrations = append(list.Migrations, a.describeMigration(m.Migration))
	}
	return list, err
}

func (a *API) showMigration(r *http.Request) (any, error) {
	m, err := a.findMigration(r)
	if err != nil {
		return nil, err
	}
	status, err := a.Migrations.Status(r.Context(), m)
	if err != nil {
		return nil, err
	}
	status.Migration.Warnings = a.warnOf(m.Migration)
	if status.Jobs == 0 {
		status.Migration.Warnings = append(status.Migration.Warnings,
			fmt.Sprintf("no recurring job in its scope has run on %q", m.From))
	}
	return status, nil
}

// planMigration heeds the pins of a migration that is under way, and its scope unless another is given.
func (a *API) planMigration(r *http.Request) (any, error) {
	var scope api.Scope
	from, to, err := a.readSides(r)
	if err = cmp.Or(err, readOptionalJSON(r, &scope)); err != nil {
		return nil, err
	}
	if err := cmp.Or(migration.CheckScope(scope), a.checkRouted(from), a.Migrations.Refresh(r.Context())); err != nil {
		return nil, err
	}
	planned := journal.Migration{From: from, To: to}
	started := a.Migrations.Current().Find(from, to)
	if started != nil {
		planned = *started.Migration
	}
	if len(scope.Users)+len(scope.Queues)+len(scope.Types) > 0 || planned.State == journal.RolledBack {
		migration.Narrow(&planned, scope)
	}
	plan, err := forecast.NewPlan(r.Context(), a.Planner, migration.NewChooser(&planned))
	if err != nil {
		return nil, err
	}
	described := plan.Describe(a.describeCluster)
	described.Scope = migration.Describe(&planned).Scope
	return described, nil
}

func (a *API) startMigration(r *http.Request) (any, error) {
	var change api.MigrationChange
	from, to, err := a.readSides(r)
	if err = cmp.Or(err, readOptionalJSON(r, &change)); err != nil {
		return nil, err
	}
	if err := cmp.Or(a.checkRouted(from), a.checkQueueMap(to)); err != nil {
		return nil, err
	}
	m, err := a.Migrations.Start(r.Context(), from, to, change)
	if err != nil {
		return nil, err
	}
	return a.describeMigration(m), nil
}

func (a *API) checkQueueMap(cluster string) error {
	member := a.Members.Get(cluster)
	if member == nil {
		return nil
	}
	if err := member.CheckQueueMap(); err != nil {
		return refuse(http.StatusConflict, "%v", err)
	}
	return nil
}

func (a *API) setMigration(r *http.Request) (any, error) {
	var change api.MigrationChange
	found, err := a.findMigration(r)
	if err = cmp.Or(err, readOptionalJSON(r, &change)); err != nil {
		return nil, err
	}
	// Nothing may keep an operator from sending fewer jobs.
	raises := change.Percent != nil && *change.Percent > found.Percent
	if raises || change.Scope != nil || change.Auto != nil && *change.Auto {
		if err := a.checkQueueMap(found.To); err != nil {
			return nil, err
		}
	}
	m, err := a.Migrations.Set(r.Context(), found.From, found.To, change)
	if err != nil {
		return nil, err
	}
	return a.describeMigration(m), nil
}

func (a *API) rollBackMigration(r *http.Request) (any, error) {
	var rollback api.Rollback
	found, err := a.findMigration(r)
	if err = cmp.Or(err, readOptionalJSON(r, &rollback)); err != nil {
		return nil, err
	}
	m, err := a.Migrations.RollBack(r.Context(), found.From, found.To, rollback.Forget)
	if err != nil {
		return nil, err
	}
	described := a.describeMigration(m)
	if rollback.Forget {
		described.State = "removed"
		described.Warnings = nil
	}
	return described, nil
}

// finishMigration may be repeated, to get the edit again.
func (a *API) finishMigration(r *http.Request) (any, error) {
	var finish api.Finish
	m, err := a.findMigration(r)
	_, _, mistyped := a.readSides(r)
	if err = cmp.Or(mistyped, err, readOptionalJSON(r, &finish)); err != nil {
		return nil, err
	}
	checks := !finish.Force && m.State != journal.Finished
	if m.State == journal.RolledBack || checks && (m.Percent < 100 || m.State == journal.Stopped) {
		return nil, refuse(http.StatusConflict, "the migration is %s, at %d%%; bring it to 100%% first, "+
			"with `yarngate migrate set` or `start`", m.State, m.Percent)
	}
	if checks && !isOpen(a.Members.Get(m.To)) {
		return nil, refuse(http.StatusConflict, "cluster %q is down, paused or drained", m.To)
	}
	plan, err := forecast.NewPlan(r.Context(), a.Planner, m)
	if err != nil {
		return nil, err
	}
	ending := plan.Ending()
	finished := api.Finished{Stranded: ending.Stranded, Warnings: ending.Warnings}
	if checks && len(finished.Stranded) > 0 {
		finished.Error = fmt.Sprintf("jobs would be stranded without cluster %q; mend them, "+
			"give them a route of their own, or give --force", m.From)
		return withStatus{http.StatusUnprocessableEntity, finished}, nil
	}
	judged := *m.Migration
	if m.State != journal.Finished {
		judged.Kept = ending.Kept
	}
	if finished.Edit, err = migration.Edit(a.Config, &judged); err != nil {
		return nil, err
	}
	status, err := a.Migrations.Status(r.Context(), m)
	if err != nil {
		return nil, err
	}
	if status.Untried > 0 {
		finished.Warnings = append(finished.Warnings,
			fmt.Sprintf("some recurring jobs (%d) have yet to run on %q", status.Untried, m.To))
	}
	finished.Finished = true
	return finished, a.Migrations.Finish(r.Context(), &judged)
}
