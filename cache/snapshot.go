// Package cache says what container a cluster will grant, from a snapshot of its scheduler's settings,
// and shares replies between identical reads. It does no I/O: the gateway feeds it.
package cache

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// A Rule is a scheduler's way of rounding requests.
type Rule string

// The rules. Unknown is that of a scheduler class which is none of Hadoop's.
const (
	Capacity Rule = "capacity"
	Fair     Rule = "fair"
	Fifo     Rule = "fifo"
	Unknown  Rule = "unknown"
)

// The CapacityScheduler's calculators.
const (
	DefaultCalculator  = "default"  // memory alone
	DominantCalculator = "dominant" // every resource
)

// A Setting is a value and where it came from.
type Setting[T any] struct {
	Value  T      `json:"value"`
	Source string `json:"source"`
}

// A Snapshot is what decides a cluster's grants. It is never changed once built, and its JSON form is stored.
type Snapshot struct {
	Release    string          `json:"release"`
	Taken      time.Time       `json:"taken"`
	Class      string          `json:"class"`
	Scheduler  Setting[Rule]   `json:"scheduler"`
	Calculator Setting[string] `json:"calculator,omitzero"`
	Types      []ResourceType  `json:"types"` // memory first
	// Queues holds the leaf queues by path, without "root.". Other names are taken only if OpenQueues is set.
	Queues     map[string]Queue `json:"queues,omitempty"`
	OpenQueues bool             `json:"open_queues"`
	Assumed    []string         `json:"assumed,omitempty"`
}

// A ResourceType has one resource's limits, all in its unit.
type ResourceType struct {
	Name    string         `json:"name"`
	Unit    string         `json:"unit,omitempty"`
	Minimum Setting[int64] `json:"minimum"`
	Maximum Setting[int64] `json:"maximum"`
	// Increment is the FairScheduler's step. The others step by the minimum.
	Increment Setting[int64] `json:"increment,omitzero"`
	// LargestNode is the most that any live node has. It has no source if there is no node.
	LargestNode Setting[int64] `json:"largest_node,omitzero"`
}

// A Queue has the maxima, by resource type, that the RM enforces for it.
type Queue struct {
	Maximum map[string]Setting[int64] `json:"maximum,omitempty"`
}

// Type returns nil if the cluster has no such resource type.
func (s *Snapshot) Type(name string) *ResourceType {
	if i := slices.IndexFunc(s.Types, func(t ResourceType) bool { return t.Name == name }); i >= 0 {
		return &s.Types[i]
	}
	return nil
}

// queue finds a queue by its path, or by its last name where only one has that.
func (s *Snapshot) queue(name string) (queue Queue, found bool) {
	name = yarn.ShortQueue(name)
	if queue, found = s.Queues[name]; found || s.Scheduler.Value == Fair {
		return queue, found
	}
	for path, leaf := range s.Queues {
		if strings.HasSuffix(path, "."+name) {
			if found {
				return Queue{}, false
			}
			queue, found = leaf, true
		}
	}
	return queue, found
}

// WithNodes returns a copy in which the largest node is that of these live ones.
func (s *Snapshot) WithNodes(nodes []Resources) *Snapshot {
	fresh := *s
	fresh.Types = slices.Clone(s.Types)
	for i := range fresh.Types {
		fresh.Types[i].readNodes(nodes)
	}
	return &fresh
}

func (t *ResourceType) readNodes(nodes []Resources) {
	t.LargestNode = Setting[int64]{}
	for _, node := range nodes {
		t.LargestNode = Setting[int64]{max(t.LargestNode.Value, node[t.Name].in(t.Unit)), fromNodes}
	}
}

// AboveNodes says what no live node has enough of, or is empty. With no node at all, the RM takes any job and lets it wait.
func (s *Snapshot) AboveNodes(size func(resource string) Quantity) string {
	for _, t := range s.Types {
		// A scheduler that ignores vcores is held to the nodes' only where its RM checks them.
		if node := (Quantity{t.LargestNode.Value, t.Unit}); t.LargestNode.Source != "" && size(t.Name).exceeds(node) &&
			(t.Name == yarn.Memory || s.schema().Has(schemas.NodeBoundMaximum)) {
			return fmt.Sprintf("%s of %s is above the largest live node, %s", t.Name, size(t.Name), node)
		}
	}
	return ""
}
