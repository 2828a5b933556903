package place

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/constraint"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// mostLenient stands in for a cluster that has never been reached.
var mostLenient = schemas.Embedded().Releases()[0]

var plainVersion = regexp.MustCompile(`^[\w.+-]{1,100}$`)

// A Edits is what must be done to a job for one cluster.
type Edits struct {
	Plan         launchedit.Plan
	Runtime      launch.Preparation
	Moved        []config.LargeVariable // those that go into files
	Quoted       map[string]string      // variables that are text to the gateway, and that bash would stumble on
	NoWrapReason string                 // why the command must stay as it is, if it must
	Warnings     []string
	Relay        relayplan.Need // when the AM's container starts the relay; zero if never

	question      *Request
	runtimes      *NodeRuntimes
	site          *Inventory
	nodes         constraint.Set // those that satisfy the constraint; nil if all do
	pin           bool
	alwaysRelayed bool
	rule          *constraint.Rule // if nodes may differ on the constraint
	reported      bool             // the rule rests on what they report
}

// Edits works out the edits for the cluster that was chosen. An error that may pass wraps [yarn.ErrUnavailable].
func (c *Request) Edits(cluster *Cluster) (*Edits, error) {
	t := c.try(cluster, fitting)
	switch t.fit.Warnings, t.fit.question, t.fit.site = t.Warnings, c, cluster.Inventory; {
	case t.Eligibility == Eligible:
		return &t.fit, nil
	case t.Eligibility == Waiting || t.passing:
		return nil, fmt.Errorf("what the job needs is %w: %s", yarn.ErrUnavailable, t.Reason)
	}
	return nil, errors.New(t.Reason)
}

// Moved returns the job's variables that go into files, and their size.
func (c *Request) Moved() (moved []config.LargeVariable, size int) {
	for _, variable := range c.rules.config.LargeVariables {
		if value := c.env[variable.Name]; len(value) > int(variable.Over) && c.AM != nil {
			moved, size = append(moved, variable), size+len(value)
		}
	}
	return moved, size
}

// quoted has the job's wishes that hold quotes, and the values that its runtimes take as data.
func (t *trial) quoted() map[string]string {
	quoted := t.fit.Runtime.Env
	for _, name := range []string{clusterVariable, constraintVariable, affinityVariable, antiAffinityVariable, relayVariable, perNodeVariable} {
		if strings.Contains(t.env[name], `"`) {
			quoted = overlaid(quoted, map[string]string{name: launchedit.Unescape(t.env[name])})
		}
	}
	return quoted
}

func (t *trial) launch() {
	if t.AM == nil {
		return
	}
	env := overlaid(t.config.Env, t.route.Env)
	t.fit.Moved, _ = t.Moved()
	t.fit.Quoted = t.quoted()
	if t.inspection.OwnLoader {
		t.fit.NoWrapReason = "the job replaces Java's system class loader"
	}
	for _, variable := range t.fit.Moved {
		t.Notes = append(t.Notes, fmt.Sprintf("%s is moved to a file, whose path is in %s", variable.Name, variable.PathIn))
	}
	if err := t.cluster.Files[t.config.Staging].Err; len(t.fit.Moved) > 0 && errors.Is(err, yarn.ErrUnavailable) {
		t.waits("cannot reach its staging folder: %v", err)
	}
	release, known := t.cluster.Release, t.cluster.Release != nil
	settings, warnings, err := t.inspection.On(launchedit.Node{
		Release: cmp.Or(release, mostLenient),
		Setting: func(key string) string {
			if !known { // it may yet have the key
				return key
			}
			// Settings may hold secrets under any name, so only a version is taken from them.
			if value := t.cluster.Setting(key); env[key] == "" && strings.HasSuffix(key, ".version") && plainVersion.MatchString(value) {
				return value
			}
			return env[key]
		},
		Quoted: func(name string) bool { return t.fit.Quoted[name] != "" },
		Moves: func(name string) bool {
			return slices.ContainsFunc(t.fit.Moved, func(v config.LargeVariable) bool { return v.Name == name })
		},
	})
	if err != nil {
		t.out("cannot launch the AM: %v", err)
		return
	}
	if t.Warnings = append(t.Warnings, t.inspection.Warnings...); !known {
		return
	}
	for _, warning := range warnings {
		t.doubts(lacking, "may not launch the AM: %s", warning)
	}
	t.fit.Plan.Settings = settings
	for name, value := range env {
		if launchedit.IsSetting(name) {
			t.fit.Plan.Settings = overlaid(t.fit.Plan.Settings, map[string]string{name: value})
		} else if t.fit.Plan.Env == nil {
			t.fit.Plan.Env = map[string]string{name: value}
		} else {
			t.fit.Plan.Env[name] = value
		}
	}
	if t.inspection.Unexpanded(release) {
		t.Notes = append(t.Notes, "markers that its NodeManagers do not know are expanded")
	}
	switch {
	case !t.cluster.SchedulerKnown:
		t.Notes = append(t.Notes, "its scheduler's address is not known, so the AM goes by its own settings")
	case t.fit.NoWrapReason != "" && len(t.Candidates) > 1:
		t.out("cannot point the AM at its scheduler, because %s; it takes such a job only if the route or %s names no other cluster",
			t.fit.NoWrapReason, clusterVariable)
	case t.fit.NoWrapReason != "":
		t.Notes = append(t.Notes, "the AM goes by its own settings, because "+t.fit.NoWrapReason)
	}
}

// resourcesOn returns the cluster's and the route's resources that the job has no entry for.
func (c *Request) resourcesOn(cluster string) map[string]config.Resource {
	resources := overlaid(c.rules.clusters[cluster].Resources, c.route.Resources)
	if c.AM == nil || len(resources) == 0 {
		return nil
	}
	resources = maps.Clone(resources)
	maps.DeleteFunc(resources, func(name string, _ config.Resource) bool { return launchedit.HasResource(c.Launch, name) })
	return resources
}

func (t *trial) resources() {
	resources := t.resourcesOn(t.Cluster)
	names := slices.Sorted(maps.Keys(resources))
	for _, name := range names {
		resource := resources[name]
		switch file, looked := t.cluster.Files[resource.Path]; {
		case !looked:
			t.waits("has a resource %q that has not been looked up yet", name)
		case errors.Is(file.Err, yarn.ErrUnavailable):
			t.waits("cannot reach its resource %q: %v", name, file.Err)
		case file.Err != nil:
			t.outForNow("lacks its resource %q: %v", name, file.Err)
			return
		default:
			t.fit.Plan.Resources = append(t.fit.Plan.Resources, launchedit.Resource{
				Name: name, URL: files.Split(resource.Path).URL(), Size: file.Size, Timestamp: file.Timestamp,
				Archive: resource.Type == "archive", ClassPath: resource.ClassPath,
			})
		}
	}
	if len(names) > 0 {
		t.Notes = append(t.Notes, "it gets the resources "+strings.Join(names, ", "))
	}
}

// Paths lists every resource that a job on a cluster may be given, by path, with one of its names.
func (r *Rules) Paths(cluster string) map[string]string {
	paths := map[string]string{}
	add := func(resources map[string]config.Resource) {
		for name, resource := range resources {
			paths[resource.Path] = max(paths[resource.Path], name)
		}
	}
	add(r.clusters[cluster].Resources)
	for _, route := range r.routes {
		if slices.Contains(route.To, cluster) {
			add(route.Resources)
		}
	}
	return paths
}
