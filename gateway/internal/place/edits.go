package place

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/constraint"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// mostLenient stands in for the release of a cluster that has never been reached.
var mostLenient = schemas.Embedded().Releases()[0]

var plainVersion = regexp.MustCompile(`^[\w.+-]{1,100}$`)

// Edits are what must be done to a job for one cluster.
type Edits struct {
	Plan         launchedit.Plan
	Runtime      launch.Preparation
	Moved        []config.LargeVariable // the variables whose values are moved to files
	Quoted       map[string]string      // variables that are plain text, and that bash would misread unless quoted
	NoWrapReason string                 // why the command must stay as it is, if it must
	Notes        []string               // the above, in words
	Warnings     []string
	Relay        relayplan.Need // when the AM's container starts the relay; zero if never

	request       *Request
	runtimes      *NodeRuntimes
	inventory     *Inventory
	pinned        constraint.Set   // the nodes on which the AM must start; nil if it may start on any
	alwaysRelayed bool             // the relay's mode is "always"
	rule          *constraint.Rule // set if some nodes may satisfy the job's constraint and others not
	usesReported  bool             // the rule tests attributes that nodes report
}

// Edits works out the edits for the cluster that was chosen. A transient error wraps [yarn.ErrUnavailable].
func (r *Request) Edits(cluster *Cluster) (*Edits, error) {
	e := r.evaluate(cluster, editFilters)
	if e.Eligibility == Waiting || e.transient {
		return nil, fmt.Errorf("what the job needs is %w: %s", yarn.ErrUnavailable, e.Reason)
	}
	if e.Eligibility == Ineligible {
		return nil, errors.New(e.Reason)
	}
	e.edits.Notes = e.Notes
	e.edits.Warnings = e.Warnings
	e.edits.request = r
	e.edits.inventory = cluster.Inventory
	return &e.edits, nil
}

// Moved returns the job's variables whose values are moved to files, and the size of those values.
func (r *Request) Moved() (moved []config.LargeVariable, size int) {
	if r.AM == nil {
		return nil, 0
	}
	for _, variable := range r.rules.config.LargeVariables {
		if value := r.env[variable.Name]; len(value) > int(variable.Over) {
			moved = append(moved, variable)
			size += len(value)
		}
	}
	return moved, size
}

// quoted returns the variables that the job's runtime sets, and those of the job's hints that contain quotes.
func (e *evaluation) quoted() map[string]string {
	quoted := e.edits.Runtime.Env
	for _, name := range hintVariables {
		if strings.Contains(e.env[name], `"`) {
			quoted = overlaid(quoted, map[string]string{name: launchedit.Unescape(e.env[name])})
		}
	}
	return quoted
}

// planLaunch checks that the cluster's NMs can run the AM's launch context, and works out the edits to it.
func (e *evaluation) planLaunch() {
	if e.AM == nil {
		return
	}
	e.moveLargeVariables()
	e.edits.Quoted = e.quoted()
	if e.inspection.OwnLoader {
		e.edits.NoWrapReason = "the job replaces Java's system class loader"
	}

	env := overlaid(e.config.Env, e.route.Env)
	settings, warnings, err := e.inspection.On(launchedit.Node{
		Release: cmp.Or(e.cluster.Release, mostLenient),
		Setting: func(key string) string { return e.launchSetting(env, key) },
		Quoted:  func(name string) bool { return e.edits.Quoted[name] != "" },
		Moves: func(name string) bool {
			return slices.ContainsFunc(e.edits.Moved, func(v config.LargeVariable) bool { return v.Name == name })
		},
	})
	if err != nil {
		e.exclude("cannot launch the AM: %v", err)
		return
	}
	e.Warnings = append(e.Warnings, e.inspection.Warnings...)
	if e.cluster.Release == nil { // the rest depends on the release
		return
	}

	for _, warning := range warnings {
		e.penalizeLack("may not launch the AM: %s", warning)
	}
	e.edits.Plan.Settings = settings
	e.addEnv(env)
	if e.inspection.Unexpanded(e.cluster.Release) {
		e.note("markers that its NodeManagers do not know are expanded")
	}
	e.checkSchedulerAddress()
}

func (e *evaluation) moveLargeVariables() {
	e.edits.Moved, _ = e.Moved()
	for _, variable := range e.edits.Moved {
		e.note(fmt.Sprintf("%s is moved to a file, whose path is in %s", variable.Name, variable.PathIn))
	}
	err := e.cluster.Files[e.config.Staging].Err
	if len(e.edits.Moved) > 0 && errors.Is(err, yarn.ErrUnavailable) {
		e.wait("cannot reach its staging folder: %v", err)
	}
}

// launchSetting returns the value for a reference such as ${hdp.version} in the launch context.
// env is the `env` of the cluster and of the route.
func (e *evaluation) launchSetting(env map[string]string, key string) string {
	if e.cluster.Release == nil {
		return key // the cluster was never reached and may well have the key, so any value will do
	}
	// The cluster's own settings may hold secrets under any name, so only a version is taken from them.
	if env[key] == "" && strings.HasSuffix(key, ".version") {
		if value := e.cluster.Setting(key); plainVersion.MatchString(value) {
			return value
		}
	}
	return env[key]
}

// addEnv adds the configured `env` to the plan. A name in it is either a Hadoop setting or a variable.
func (e *evaluation) addEnv(env map[string]string) {
	plan := &e.edits.Plan
	for name, value := range env {
		if launchedit.IsSetting(name) {
			plan.Settings = overlaid(plan.Settings, map[string]string{name: value})
			continue
		}
		if plan.Env == nil {
			plan.Env = map[string]string{}
		}
		plan.Env[name] = value
	}
}

// checkSchedulerAddress looks whether the AM can be pointed at this cluster's scheduler. One that cannot be calls the
// scheduler that its own settings name, which is safe only if the job has no other cluster to go to.
func (e *evaluation) checkSchedulerAddress() {
	noWrapReason := e.edits.NoWrapReason
	switch {
	case e.isGuest && !e.cluster.SchedulerKnown:
		e.remedy = "set `web` or `scheduler` for the cluster"
		e.exclude("has not told its scheduler's address, so the AM would call the one that its own settings name")
	case e.isGuest && noWrapReason != "":
		e.remedy = "point the job's own settings at the cluster, and give it a route"
		e.exclude("cannot point the AM at its scheduler, because %s", noWrapReason)
	case !e.cluster.SchedulerKnown:
		e.note("its scheduler's address is not known, so the AM goes by its own settings")
	case noWrapReason != "" && len(e.Candidates) > 1:
		e.exclude("cannot point the AM at its scheduler, because %s; "+
			"it takes such a job only if the route or %s names no other cluster", noWrapReason, ClusterVariable)
	case noWrapReason != "":
		e.note("the AM goes by its own settings, because " + noWrapReason)
	}
}
