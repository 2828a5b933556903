// Package place chooses the clusters that may run a job, says why not for the others, and works out
// how the job must be fitted to each. It does no I/O.
package place

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/schemas"
)

// Rules are the settings that placement goes by.
type Rules struct {
	config     *config.Config
	names      []string
	clusters   map[string]*config.Cluster
	routes     []*route
	runtimes   []launch.Runtime // the pluggable ones
	attributes []string         // all that the config names
	configured []string         // those of them that it gives a value
}

// NewRules compiles checked settings. The runtimes come after those of the settings.
func NewRules(c *config.Config, runtimes ...launch.Runtime) *Rules {
	r := &Rules{config: c, clusters: map[string]*config.Cluster{}, attributes: slices.Collect(maps.Keys(c.AttributeTypes))}
	for i, cluster := range c.Clusters {
		r.names, r.clusters[cluster.Name] = append(r.names, cluster.Name), &c.Clusters[i]
		for _, attributes := range configuredNodes(&cluster) {
			r.configured = slices.AppendSeq(r.configured, maps.Keys(attributes))
		}
	}
	r.configured = slices.Compact(slices.Sorted(slices.Values(r.configured)))
	r.attributes = slices.Compact(slices.Sorted(slices.Values(append(r.attributes, r.configured...))))
	for _, route := range c.Routes {
		r.routes = append(r.routes, compileRoute(route, c.AttributeTypes))
	}
	if len(r.routes) == 0 {
		r.routes = []*route{{Route: config.Route{To: r.names}}}
	}
	for _, runtime := range c.Runtimes {
		r.runtimes = append(r.runtimes, launchedit.NewCommandRuntime(runtime.Name, runtime.When, runtime.Needs, runtime.Command))
	}
	r.runtimes = append(r.runtimes, runtimes...)
	return r
}

// A Cluster is what is known of one cluster at one moment. What has never been learnt is nil, and rules nothing out.
type Cluster struct {
	Name                string
	Up                  bool
	NeedsKerberosConfig bool // and the gateway is not set up to log in there
	NeedsAuthentication bool // it takes only the jobs of clients who have authenticated
	Settling            bool // its RM has just replaced another, and nodes may still be registering
	State               State
	Release             *schemas.Release
	Unsupported         error // what the submission needs of the RM that it does not have
	SchedulerKnown      bool  // the scheduler's address is known
	Setting             func(key string) string
	// NodeSetting reads the settings of one of its NMs.
	NodeSetting func(key string) string
	Snapshot    *cache.Snapshot
	Inventory   *Inventory
	Runtimes    *NodeRuntimes
	Files       map[string]File // the configured resources, by path
	Relay       error           // why the relay cannot be used there. It wraps yarn.ErrUnavailable while that may pass
	MaySubmit   map[string]bool // by queue, for the job's user
	Waiting     int             // jobs that it has and has not started
}

// A State is what an operator has made of a cluster.
type State string

// The states.
const (
	Active  State = "active"
	Drained State = "drained" // it takes no new jobs
	Paused  State = "paused"  // its jobs are queued
)

// A File is the outcome of looking one up.
type File struct {
	files.Info
	Err error
}

// A Eligibility is where a cluster stands with a job.
type Eligibility string

// The standings.
const (
	Eligible   Eligibility = "in"
	Waiting    Eligibility = "waits" // it does not fit yet
	Ineligible Eligibility = "out"
)

// A Verdict is the judgement on one cluster.
type Verdict struct {
	Cluster     string
	Eligibility Eligibility
	Reason      string   // why it is not in
	Notes       []string // what will be done to the job there
	Warnings    []string // what may go wrong with it there
	Up          bool
	Score       float64

	doubt     doubt
	doubtText string
	passing   bool // it is out for something that may come back
	live      bool // it is out on the word of a survey
	bySize    bool
}

// A doubt keeps a cluster in only while there is none with a lesser one.
type doubt int

const (
	noDoubt doubt = iota
	noNode
	mayRefuse
	// lacking is for a cluster without something that the job most likely needs. It is worth waiting for another.
	lacking
)

// A Decision has a verdict on every cluster: those that are in first, the best of them at the front.
type Decision struct {
	Verdicts []Verdict
	Eligible []string // those that are in, in the route's order, whether or not they are up
	// Refusal is set if no cluster is in or worth waiting for. It has every reason.
	Refusal    error
	BySize     bool // some cluster is out for what the AM asks of the scheduler
	MayBeStale bool // a fresher survey might have given another refusal, or none
}

// Decide depends only on the case and on all the clusters.
func (c *Request) Decide(clusters []Cluster) *Decision {
	if err := c.checkNames(clusters); err != nil {
		return &Decision{Refusal: err, MayBeStale: true}
	}
	c.findNameServices(clusters)
	d := &Decision{Verdicts: make([]Verdict, 0, len(clusters))}
	least := lacking
	for i := range clusters {
		t := c.try(&clusters[i], filters)
		d.Verdicts = append(d.Verdicts, t.Verdict)
		switch {
		case t.cluster.Inventory == nil:
		case t.Eligibility == Eligible:
			least = min(least, t.doubt)
		case t.Eligibility == Waiting:
			least = min(least, max(t.doubt, mayRefuse))
		}
	}
	hope := slices.ContainsFunc(d.Verdicts, func(v Verdict) bool { return v.Eligibility != Ineligible })
	for i := range d.Verdicts {
		switch v := &d.Verdicts[i]; {
		case v.Eligibility == Eligible && v.doubt > least:
			v.Eligibility, v.Reason = Ineligible, v.doubtText+", and another cluster suits the job better"
		case v.passing && c.Accepted && !hope:
			v.Eligibility = Waiting
		}
	}
	order := func(v Verdict) int { return int(uint16(slices.Index(c.Candidates, v.Cluster))) } // the others last
	slices.SortStableFunc(d.Verdicts, func(a, b Verdict) int { return order(a) - order(b) })
	for _, v := range d.Verdicts {
		if d.BySize, d.MayBeStale = d.BySize || v.bySize, d.MayBeStale || v.live; v.Eligibility == Eligible {
			d.Eligible = append(d.Eligible, v.Cluster)
		}
	}
	slices.SortStableFunc(d.Verdicts, func(a, b Verdict) int { return cmp.Or(a.class()-b.class(), cmp.Compare(b.Score, a.Score)) })
	if len(d.Eligible) == 0 && d.Reasons(Waiting) == "" {
		d.Refusal = errors.New("no cluster can run this job: " + d.Reasons(Ineligible) + ". Change the job, or route it to a cluster that can")
	}
	return d
}

func (v Verdict) class() int {
	if v.Eligibility == Eligible && v.Up {
		return 0
	}
	return 1 + slices.Index([]Eligibility{Eligible, Waiting, Ineligible}, v.Eligibility)
}

// Reasons joins those of the clusters that have a standing.
func (d *Decision) Reasons(standing Eligibility) string {
	var reasons []string
	for _, v := range d.Verdicts {
		if v.Eligibility == standing {
			reasons = append(reasons, v.Reason)
		}
	}
	return strings.Join(reasons, "; ")
}

// Score ranks the clusters that can take a job: the higher the better, and the route's order breaks ties.
// A hundredth of all memory counts as free, so that full clusters still share jobs by size and weight.
func (r *Rules) Score(cluster string, site *Inventory, waiting int) float64 {
	free := 1.0
	if site != nil {
		free += float64(site.FreeMemory) + float64(site.Memory)/100
	}
	return float64(*r.clusters[cluster].Weight) * free / float64(1+waiting)
}

// A trial holds a case against one cluster.
type trial struct {
	*Request
	Verdict
	cluster *Cluster
	config  *config.Cluster
	queue   *Queue // nil if it is not known which will take the job
	fit     Edits
}

// filters run in this order, until one puts the cluster out. The last ones also work out the fit.
var (
	fitting = []func(*trial){
		(*trial).findQueue, (*trial).runtime,
		(*trial).launch, (*trial).resources, (*trial).framework, (*trial).nodes, (*trial).relay,
	}
	filters = slices.Concat([]func(*trial){
		(*trial).routed, (*trial).state, (*trial).security, (*trial).features, (*trial).size,
		(*trial).fileSystems, (*trial).nameServices, (*trial).affinity,
	}, fitting[:1], []func(*trial){(*trial).queueAdmits, (*trial).label}, fitting[1:])
)

func (c *Request) try(cluster *Cluster, filters []func(*trial)) *trial {
	t := &trial{Request: c, cluster: cluster, config: c.rules.clusters[cluster.Name], Verdict: Verdict{Cluster: cluster.Name, Eligibility: Eligible, Up: cluster.Up}}
	for _, filter := range filters {
		if filter(t); t.Eligibility == Ineligible {
			t.Notes, t.Warnings = nil, nil
			return t
		}
	}
	t.Score = c.rules.Score(cluster.Name, cluster.Inventory, cluster.Waiting)
	return t
}

func (t *trial) says(format string, args ...any) string {
	return `cluster "` + t.Cluster + `" ` + fmt.Sprintf(format, args...)
}

func (t *trial) out(format string, args ...any) {
	t.Eligibility, t.Reason = Ineligible, t.says(format, args...)
}

// outForNow is out for something that the cluster could have again at any moment.
func (t *trial) outForNow(format string, args ...any) {
	t.out(format, args...)
	t.passing, t.live = true, true
}

func (t *trial) waits(format string, args ...any) {
	if t.Eligibility == Eligible {
		t.Eligibility, t.Reason = Waiting, t.says(format, args...)
	}
}

func (t *trial) doubts(level doubt, format string, args ...any) {
	text := t.says(format, args...)
	if level > t.doubt {
		t.doubt, t.doubtText = level, text
	}
	if level < lacking { // the RM will have the last word, and the job's report will show it
		t.Notes = append(t.Notes, text)
	} else {
		t.Warnings = append(t.Warnings, text)
	}
}
