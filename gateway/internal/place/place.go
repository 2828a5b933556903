// Package place chooses the clusters that may run a job, says why the others may not, and works out how the job must
// be edited for each. It does no I/O.
//
// [NewRules] compiles the settings. [Rules.Read] turns a [Job] into a [Request]. [Request.Decide] runs the filters
// on a [Cluster] for each cluster, and [Request.Edits] gives the edits for the one that is chosen.
package place

import (
	"cmp"
	"maps"
	"slices"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/schemas"
)

// Rules are the settings that placement goes by.
type Rules struct {
	config      *config.Config
	names       []string
	clusters    map[string]*config.Cluster
	routes      []*route
	runtimes    []launch.Runtime // the pluggable ones
	attributes  []string         // all the node attributes that the config names
	configured  []string         // those of them to which it gives a value on some node
	hasKerberos bool             // some cluster has Kerberos
}

// NewRules compiles checked settings. The given runtimes are tried after those of the settings.
func NewRules(c *config.Config, runtimes ...launch.Runtime) *Rules {
	r := &Rules{config: c, clusters: map[string]*config.Cluster{}}
	attributes := map[string]bool{}
	for i := range c.Clusters {
		cluster := &c.Clusters[i]
		r.names = append(r.names, cluster.Name)
		r.clusters[cluster.Name] = cluster
		r.hasKerberos = r.hasKerberos || cluster.Kerberos.Principal != ""
		for _, node := range configuredNodes(cluster) {
			for name := range node {
				attributes[name] = true
			}
		}
	}
	r.configured = slices.Sorted(maps.Keys(attributes))
	for name := range c.AttributeTypes {
		attributes[name] = true
	}
	r.attributes = slices.Sorted(maps.Keys(attributes))

	for _, route := range c.AllRoutes() {
		r.routes = append(r.routes, compileRoute(route, c.AttributeTypes))
	}

	for _, runtime := range c.Runtimes {
		command := launchedit.NewCommandRuntime(runtime.Name, runtime.When, runtime.Needs, runtime.Command)
		r.runtimes = append(r.runtimes, command)
	}
	r.runtimes = append(r.runtimes, runtimes...)
	return r
}

// WithRoutes returns the rules as they would be under other routes. Those may lead to clusters that are yet to be
// added.
func (r *Rules) WithRoutes(routes []config.Route) *Rules {
	other := *r
	other.clusters = maps.Clone(r.clusters)
	other.routes = nil
	for _, route := range routes {
		other.routes = append(other.routes, compileRoute(route, r.config.AttributeTypes))
		for _, name := range route.To {
			other.clusters[name] = cmp.Or(other.clusters[name], &config.Cluster{Name: name})
		}
	}
	return &other
}

// A Cluster is what is known of one cluster at one moment. What has never been learnt is nil, and rules nothing out.
type Cluster struct {
	Name                string
	Up                  bool
	LongDown            bool // for longer than a failover takes
	NeedsKerberosConfig bool // it needs Kerberos, and the gateway is not set up to log in there
	NeedsAuthentication bool // it takes only the jobs of clients who have authenticated
	UsesKerberos        bool
	RMName              string // its name for its RM's user, if that is known
	Closed              error  // why it takes no calls: its rules cannot be read
	Refusal             error  // of the job's client, by its rules; retriable if they cannot tell yet
	Settling            bool   // its RM has just replaced another, and nodes may still be registering
	JustFound           bool   // the gateway has just connected to its RM, which may have just started
	State               State
	Release             *schemas.Release
	Unsupported         error // what the submission needs of the RM that it does not have
	SchedulerKnown      bool  // the scheduler's address is known

	Setting     func(key string) string // reads the settings of its RM
	NodeSetting func(key string) string // reads the settings of one of its NMs

	Snapshot  *cache.Snapshot
	Queues    *scheduler.Model
	Inventory *Inventory
	Runtimes  *NodeRuntimes
	Files     map[string]File // the configured resources, by path
	Relay     error           // why the relay cannot be used there; it wraps yarn.ErrUnavailable if that is transient
	MaySubmit map[string]bool // by queue, for the job's user
	Waiting   int             // the jobs that were placed on it and have not started
}

// A State says whether an operator lets a cluster take jobs.
type State string

// The states.
const (
	Active  State = "active"
	Drained State = "drained" // it takes no new jobs
	Paused  State = "paused"  // its jobs are queued
)

// A File is the outcome of looking up a configured resource.
type File struct {
	files.Info
	Err error
}
