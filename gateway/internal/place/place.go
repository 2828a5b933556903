// Package place chooses the clusters that may run a job, says why not for the others, and works out
// how the job must be fitted to each. It does no I/O.
package place

import (
	"maps"
	"slices"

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
