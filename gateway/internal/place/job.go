package place

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/constraint"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/spelling"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A job's wishes, in its AM's environment.
const (
	clusterVariable      = "YARNGATE_CLUSTER"
	constraintVariable   = "YARNGATE_CONSTRAINT"
	affinityVariable     = "YARNGATE_AFFINITY"
	antiAffinityVariable = "YARNGATE_ANTI_AFFINITY"
	relayVariable        = "YARNGATE_RELAY"
	perNodeVariable      = "YARNGATE_MAX_WORKERS_PER_NODE"
)

// These bound each list among a job's wishes.
const maxNames, maxListBytes = 100, 16 << 10

// A Job is what placement knows of a submission or a reservation.
type Job struct {
	User, Name, Queue, Type string
	Tags                    []string
	Label                   string
	ViewACL, ModifyACL      string
	Unauthenticated         bool            // its client has not authenticated
	AM                      cache.Resources // nil if the cluster starts none
	Unmanaged               bool            // its client starts the AM
	OwnHosts                bool            // the AM asks for hosts or racks itself
	Launch                  *yarnpb.ContainerLaunchContext
	Client                  *schemas.Release // the oldest that could have sent it
	Reserved                []string         // the clusters that may hold its reservation, if it has one
	Reserves                bool             // it is a reservation, which goes to a plan's queue and not to a leaf
	// Accepted marks a job that fitted when it came. It then waits for what may come back, and is not refused for it.
	Accepted     bool
	LastEligible []string // the clusters that it was last found fit for
}

// A Request is a job with its route and its wishes read. The caller fills in where its peers are.
type Request struct {
	Job
	Candidates             []string // in the route's order
	Affinity, AntiAffinity Peers

	rules          *Rules
	route          *route
	env            map[string]string
	constraints    []*constraint.Expression
	attributeNames []string               // that they test
	inspection     *launchedit.Inspection // nil if nothing is launched
	runtimes       []launch.Runtime       // those that it requests, in order
	relayMode      string
	perNode        int
	// services are the HDFS name services that its local resources are on.
	services []string
}

// Peers are the applications that a job wants to be with, or away from.
type Peers struct {
	Names    []string          // tags and ids
	IDs      []yarn.AppID      // those of them that are ids
	On       map[string]string // one of them, by each cluster that has any
	Unplaced string            // one that came earlier and has no cluster yet

	tags map[string]bool // the names in lower case, as YARN keeps tags
}

// Read finds a job's route, and checks all that does not depend on a cluster.
func (r *Rules) Read(job Job) (*Request, error) {
	c := &Request{Job: job, rules: r, env: launchedit.Environment(job.Launch)}
	i := slices.IndexFunc(r.routes, func(route *route) bool { return route.matches(&job) })
	if i < 0 {
		return nil, fmt.Errorf("no route of the gateway matches user %.100q, queue %.100q, name %.100q, type %.100q and tags %.100q",
			job.User, job.Queue, job.Name, job.Type, job.Tags)
	}
	c.route = r.routes[i]
	for _, read := range []func() error{c.readCandidates, c.checkUnmanaged, c.readConstraints, c.readPeers, c.readLaunch, c.readRelay} {
		if err := read(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

func (c *Request) names(variable string) ([]string, error) {
	if size := len(c.env[variable]); size > maxListBytes {
		return nil, fmt.Errorf("%s has %d bytes, over the limit of %d", variable, size, maxListBytes)
	}
	names := strings.FieldsFunc(c.env[variable], func(r rune) bool { return strings.ContainsRune(", \t\r\n\"'", r) })
	if len(names) > maxNames {
		return nil, fmt.Errorf("%s has %d names, over the limit of %d", variable, len(names), maxNames)
	}
	return names, nil
}

// readCandidates applies the job's wish, which can only narrow its route.
func (c *Request) readCandidates() error {
	wished, err := c.names(clusterVariable)
	if c.Candidates = c.route.To; len(wished) == 0 {
		return err
	}
	for _, name := range wished {
		if c.rules.clusters[name] == nil {
			return fmt.Errorf("%s names %.100q, but no cluster is called that; the nearest is %q", clusterVariable, name, spelling.Nearest(name, c.rules.names))
		}
	}
	c.Candidates = slices.DeleteFunc(slices.Clone(c.route.To), func(name string) bool { return !slices.Contains(wished, name) })
	if len(c.Candidates) == 0 {
		return fmt.Errorf("%s asks for %.200q, but this job's route leads only to %s", clusterVariable, c.env[clusterVariable], strings.Join(c.route.To, ", "))
	}
	return nil
}

// checkUnmanaged is for an AM that its client starts, beyond our reach. It calls the one scheduler that its settings name.
// A job that was accepted with one candidate keeps its cluster if the routes widen.
func (c *Request) checkUnmanaged() error {
	switch {
	case !c.Unmanaged || len(c.Candidates) == 1:
	case c.Accepted && len(c.LastEligible) == 1 && slices.Contains(c.Candidates, c.LastEligible[0]):
		c.Candidates = c.LastEligible
	default:
		return fmt.Errorf("an unmanaged AM calls the scheduler that its own settings name, and this job may go to any of %s; "+
			"give it a route to one cluster, or set %s in its launch context", strings.Join(c.Candidates, ", "), clusterVariable)
	}
	return nil
}

func (c *Request) readConstraints() error {
	// A framework that escapes values for the shell has escaped any quotes in it.
	own, err := constraint.Parse(launchedit.Unescape(c.env[constraintVariable]), c.rules.config.AttributeTypes)
	if err != nil {
		return fmt.Errorf("%s: %w", constraintVariable, err)
	}
	c.constraints = slices.DeleteFunc([]*constraint.Expression{c.route.constraint, own}, func(e *constraint.Expression) bool { return e == nil })
	for _, expression := range c.constraints {
		c.attributeNames = append(c.attributeNames, expression.Names()...)
	}
	return nil
}

// constraint is all that a node must satisfy, as text.
func (c *Request) constraint() string {
	if len(c.constraints) == 1 {
		return fmt.Sprintf("`%.200s`", c.constraints[0])
	}
	return fmt.Sprintf("both the route's `%.200s` and the job's `%.200s`", c.constraints[0], c.constraints[1])
}

// checkNames looks at every cluster, so that a name is unknown only if it is nowhere.
func (c *Request) checkNames(clusters []Cluster) error {
	if len(c.constraints) == 0 || c.Accepted {
		return nil
	}
	known := c.rules.attributes
	for _, cluster := range clusters {
		if cluster.Inventory != nil {
			known = append(slices.Clip(known), cluster.Inventory.reported...)
		}
	}
	for _, e := range c.constraints {
		if err := e.CheckNames(known); err != nil && e == c.route.constraint {
			return fmt.Errorf("the constraint of this job's route: %w", err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", constraintVariable, err)
		}
	}
	return nil
}

func (c *Request) readPeers() (err error) {
	if c.Affinity.Names, err = c.names(affinityVariable); err != nil {
		return err
	}
	c.AntiAffinity.Names, err = c.names(antiAffinityVariable)
	for _, peers := range []*Peers{&c.Affinity, &c.AntiAffinity} {
		peers.tags = map[string]bool{}
		for _, name := range peers.Names {
			peers.tags[strings.ToLower(name)] = true
			if id, err := yarn.ParseID(name); err == nil {
				peers.IDs = append(peers.IDs, id)
			}
		}
	}
	for _, name := range c.Affinity.Names {
		if c.AntiAffinity.hasTag(name) {
			return fmt.Errorf("%.100q is in both %s and %s", name, affinityVariable, antiAffinityVariable)
		}
	}
	return err
}

func (p *Peers) hasTag(tag string) bool { return p.tags[strings.ToLower(tag)] }

// Add notes an application if the names include it. One with no cluster is still to be placed.
func (p *Peers) Add(id yarn.AppID, tags []string, cluster string) {
	switch {
	case !slices.Contains(p.IDs, id) && !slices.ContainsFunc(tags, p.hasTag):
	case cluster == "":
		p.Unplaced = max(p.Unplaced, id.String())
	case p.On == nil:
		p.On = map[string]string{cluster: id.String()}
	default:
		p.On[cluster] = max(p.On[cluster], id.String())
	}
}

func (c *Request) readLaunch() (err error) {
	if c.AM == nil {
		return nil
	}
	c.runtimes = c.rules.requested(c.env)
	if c.inspection, err = launchedit.Inspect(c.Launch); err != nil {
		return fmt.Errorf("the AM cannot be launched: %w", err)
	}
	return nil
}

// PlacementHash is a hash of all that decides where a job may go, beside its user and its queue. Jobs that share it can wait in one line.
func (c *Request) PlacementHash() uint64 {
	hash := fnv.New64a()
	fmt.Fprint(hash, c.Candidates, c.constraints, c.Affinity.Names, c.AntiAffinity.Names, c.Label, c.AM, c.Reserved, c.Client, c.relayMode, c.perNode)
	fmt.Fprint(hash, frameworks[c.Type], c.services)
	for _, runtime := range c.runtimes {
		fmt.Fprint(hash, runtime.Name())
	}
	return hash.Sum64()
}

// wantsRuntime tells whether the job asks for another runtime than the default.
func (c *Request) wantsRuntime() bool { return len(c.runtimes) > 0 }
