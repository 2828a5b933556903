package place

import (
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/constraint"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/spelling"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A job gives its hints to the gateway in these variables of its AM's environment.
const (
	ClusterVariable      = "YARNGATE_CLUSTER"
	constraintVariable   = "YARNGATE_CONSTRAINT"
	affinityVariable     = "YARNGATE_AFFINITY"
	antiAffinityVariable = "YARNGATE_ANTI_AFFINITY"
	relayVariable        = "YARNGATE_RELAY"
	perNodeVariable      = "YARNGATE_MAX_WORKERS_PER_NODE"
)

var hintVariables = []string{
	ClusterVariable, constraintVariable, affinityVariable, antiAffinityVariable, relayVariable, perNodeVariable,
}

// These bound each list among a job's hints.
const (
	maxNames     = 100
	maxListBytes = 16 << 10
)

// A Job is what placement knows of a submission or a reservation.
type Job struct {
	User, Name, Queue, Type string
	Tags                    []string
	Label                   string
	ViewACL, ModifyACL      string
	Unauthenticated         bool            // its client has not authenticated
	Tokens                  []Token         // those that it carries, less the gateway's own
	AM                      cache.Resources // nil if the cluster starts none
	Unmanaged               bool            // its client starts the AM
	OwnHosts                bool            // the AM asks for hosts or racks itself
	Launch                  *yarnpb.ContainerLaunchContext
	Client                  *schemas.Release // the oldest release that could have sent it
	Reserved                []string         // the clusters that may have its reservation, if it has one
	Reserves                bool             // it is a reservation, which goes to a plan's queue and not to a leaf
	// Accepted marks a job that the gateway has already accepted. If its clusters are all excluded, it waits for
	// those whose reason is transient, where a new job would be refused.
	Accepted     bool
	LastEligible []string // the clusters that were eligible for it when it was last placed
	Acknowledged bool     // its client has left its submit call
	RejectedBy   []string // the clusters whose RMs have rejected it
	// JustRejected means that it fails unless another cluster can be expected to take it.
	JustRejected bool
	// Runtimes, if it is set, names the runtimes that the job requests. An outline lacks the variables that show it.
	Runtimes []string
	// QueuesOn gives a cluster's model, for routes. It may be nil.
	QueuesOn func(cluster string) *scheduler.Model
}

// A Token is what placement needs to know of a delegation token.
type Token struct {
	Kind    string
	Renewer string // who alone can renew it, if an RM would try to and that can be read
}

// A Request is a job whose route has been found and whose hints have been parsed.
// Before [Request.Decide], the caller tells it where the job's peers run, with [Peers.Add], and sets its Moves.
type Request struct {
	Job
	Candidates             []string // in the route's order
	Affinity, AntiAffinity Peers
	Moves                  []Move // those that leave one of the candidates

	named          []string // the clusters in its hint
	rules          *Rules
	route          *route
	env            map[string]string
	constraints    []*constraint.Expression
	attributeNames []string               // the attributes that the constraints test
	inspection     *launchedit.Inspection // nil if nothing is launched
	runtimes       []launch.Runtime       // those that the job requests, in order
	relayMode      string                 // empty if the job does not say
	perNode        int                    // the most workers on one node; zero for any number
	services       []string               // the HDFS name services that its local resources are on
	barred         []string               // the clusters that its client or its tokens count against
	byName         []string               // the queues that mappings give it for its name
}

// ErrNoRoute is part of the error for a job that no route is for.
var ErrNoRoute = errors.New("no route of the gateway matches")

// Read finds a job's route, and checks all that does not depend on a cluster.
func (r *Rules) Read(job Job) (*Request, error) {
	i := slices.IndexFunc(r.routes, func(route *route) bool { return route.matches(&job) })
	if i < 0 {
		return nil, fmt.Errorf("%w user %.100q, queue %.100q, name %.100q, type %.100q and tags %.100q",
			ErrNoRoute, job.User, job.Queue, job.Name, job.Type, job.Tags)
	}
	request := &Request{Job: job, rules: r, route: r.routes[i], env: launchedit.Environment(job.Launch)}
	steps := []func() error{
		request.readCandidates,
		request.checkUnmanaged,
		request.readConstraints,
		request.readPeers,
		request.readLaunch,
		request.readRelay,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return request, nil
}

// Route returns the index of the job's route.
func (r *Request) Route() int { return slices.Index(r.rules.routes, r.route) }

// readList splits a hint that is a list of names.
func (r *Request) readList(variable string) ([]string, error) {
	if size := len(r.env[variable]); size > maxListBytes {
		return nil, fmt.Errorf("%s has %d bytes, over the limit of %d", variable, size, maxListBytes)
	}
	names := strings.FieldsFunc(r.env[variable], func(c rune) bool { return strings.ContainsRune(", \t\r\n\"'", c) })
	if len(names) > maxNames {
		return nil, fmt.Errorf("%s has %d names, over the limit of %d", variable, len(names), maxNames)
	}
	return names, nil
}

// readCandidates applies the job's choice of clusters, which can only narrow its route.
func (r *Request) readCandidates() error {
	chosen, err := r.readList(ClusterVariable)
	if err != nil {
		return err
	}
	if len(chosen) == 0 {
		r.Candidates = r.route.To
		return nil
	}
	for _, name := range chosen {
		if r.rules.clusters[name] == nil {
			return fmt.Errorf("%s names %.100q, but no cluster is called that; the nearest is %q",
				ClusterVariable, name, spelling.Nearest(name, r.rules.names))
		}
	}
	r.named = chosen
	for _, name := range r.route.To {
		if slices.Contains(chosen, name) {
			r.Candidates = append(r.Candidates, name)
		}
	}
	if len(r.Candidates) == 0 {
		return fmt.Errorf("%s asks for %.200q, but this job's route leads only to %s",
			ClusterVariable, r.env[ClusterVariable], strings.Join(r.route.To, ", "))
	}
	return nil
}

// checkUnmanaged requires a single candidate for an unmanaged AM. Its client starts it, so the gateway cannot point it
// at a cluster, and it calls the one scheduler that its settings name.
func (r *Request) checkUnmanaged() error {
	if !r.Unmanaged || len(r.Candidates) == 1 {
		return nil
	}
	// A job that was accepted with one candidate keeps that cluster if a reload has widened its route.
	if r.Accepted && len(r.LastEligible) == 1 && slices.Contains(r.Candidates, r.LastEligible[0]) {
		r.Candidates = r.LastEligible
		return nil
	}
	return fmt.Errorf("an unmanaged AM calls the scheduler that its own settings name, "+
		"and this job may go to any of %s; give it a route to one cluster, or set %s in its launch context",
		strings.Join(r.Candidates, ", "), ClusterVariable)
}

// readConstraints lists the route's constraint and then the job's own. Either may be absent.
func (r *Request) readConstraints() error {
	// A framework that escapes values for the shell has escaped any quotes in it.
	own, err := constraint.Parse(launchedit.Unescape(r.env[constraintVariable]), r.rules.config.AttributeTypes)
	if err != nil {
		return fmt.Errorf("%s: %w", constraintVariable, err)
	}
	for _, expression := range []*constraint.Expression{r.route.constraint, own} {
		if expression != nil {
			r.constraints = append(r.constraints, expression)
			r.attributeNames = append(r.attributeNames, expression.Names()...)
		}
	}
	return nil
}

// constraintText describes, for a message, all that a node must satisfy. The job must have a constraint.
func (r *Request) constraintText() string {
	if len(r.constraints) == 1 {
		return fmt.Sprintf("`%.200s`", r.constraints[0])
	}
	return fmt.Sprintf("both the route's `%.200s` and the job's `%.200s`", r.constraints[0], r.constraints[1])
}

// checkAttributeNames refuses a new job whose constraint tests an attribute that no cluster has: most likely a typo.
func (r *Request) checkAttributeNames(clusters []Cluster) error {
	if len(r.constraints) == 0 || r.Accepted {
		return nil
	}
	known := slices.Clone(r.rules.attributes)
	for _, cluster := range clusters {
		if cluster.Inventory != nil {
			known = append(known, cluster.Inventory.reported...)
		}
	}
	for _, expression := range r.constraints {
		err := expression.CheckNames(known)
		if err == nil {
			continue
		}
		if expression == r.route.constraint {
			return fmt.Errorf("the constraint of this job's route: %w", err)
		}
		return fmt.Errorf("%s: %w", constraintVariable, err)
	}
	return nil
}

func (r *Request) readLaunch() error {
	if r.AM == nil {
		return nil
	}
	inspection, err := launchedit.Inspect(r.Launch)
	if err != nil {
		return fmt.Errorf("the AM cannot be launched: %w", err)
	}
	r.inspection = inspection
	r.runtimes = r.rules.requestedRuntimes(r.env)
	r.recallRuntimes()
	return nil
}

// PlacementHash is a hash of all that decides where a job may go, besides its user and its queue. Jobs that share it
// can wait in one lane. Call it after [Request.Decide], which finds the name services.
//
// The journal stores it. A change in its values would split each lane in two until the older jobs have left, so even
// the grouping of the operands matters: Fprint puts a space between two that are not strings.
func (r *Request) PlacementHash() uint64 {
	hash := fnv.New64a()
	fmt.Fprint(hash, r.Candidates, r.constraints, r.Affinity.Names, r.AntiAffinity.Names,
		r.Label, r.AM, r.Reserved, r.Client, r.relayMode, r.perNode)
	fmt.Fprint(hash, frameworks[r.Type], r.services)
	for _, cluster := range r.barred {
		fmt.Fprint(hash, "not ", cluster)
	}
	for _, runtime := range r.runtimes {
		fmt.Fprint(hash, runtime.Name())
	}
	for _, path := range r.byName {
		fmt.Fprint(hash, path)
	}
	for _, move := range r.Moves {
		if move.Chosen {
			fmt.Fprint(hash, "to ", move.To)
		}
	}
	return hash.Sum64()
}

// wantsRuntime tells whether the job asks for another runtime than the default.
func (r *Request) wantsRuntime() bool { return len(r.runtimes) > 0 }
