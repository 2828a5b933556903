// Package cache says what container a cluster will grant, from a snapshot of its scheduler's settings,
// and shares replies between identical reads. It does no I/O: the gateway feeds it.
package cache

import (
	"fmt"
	"maps"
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
	// The RM places a job before it checks its size. Mapped means that it may move any job to another queue,
	// and DefaultMapped that it may move those which name the default one.
	Mapped        bool `json:"mapped,omitempty"`
	DefaultMapped bool `json:"default_mapped,omitempty"`
	// Unconfirmed means that no RM was asked, so defaults and the list of types may be wrong.
	Unconfirmed bool `json:"unconfirmed,omitempty"`

	Assumed []string `json:"assumed,omitempty"`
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

// Patched returns a copy with what in tells for sure, for when the settings cannot be read again:
// the operator's word, and if the RM was asked, its nodes, its types and any higher maximum.
func (s *Snapshot) Patched(in Inputs) *Snapshot {
	fresh := *s
	fresh.Types = slices.Clone(s.Types)
	if in.Scheduler != "" {
		fresh.Scheduler = Setting[Rule]{in.Scheduler, fromConfig}
	}
	if in.Calculator != "" && fresh.Scheduler.Value == Capacity {
		fresh.Calculator = Setting[string]{in.Calculator, fromConfig}
	}
	if in.Maximum == nil {
		return &fresh
	}
	for _, name := range slices.Sorted(maps.Keys(in.Units)) {
		if fresh.Type(name) == nil {
			fresh.Types = append(fresh.Types, ResourceType{Name: name, Unit: in.Units[name], Maximum: Setting[int64]{0, fromLive}})
		}
	}
	for i := range fresh.Types {
		t := &fresh.Types[i]
		if t.readNodes(in.Nodes); in.Maximum[t.Name].in(t.Unit) > t.Maximum.Value {
			t.Maximum = Setting[int64]{in.Maximum[t.Name].in(t.Unit), fromLive}
		}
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
func (s *Snapshot) AboveNodes(size Resources) string {
	for _, t := range s.Types {
		// A scheduler that ignores vcores is held to the nodes' only where its RM checks them.
		if node := (Quantity{t.LargestNode.Value, t.Unit}); t.LargestNode.Source != "" && size[t.Name].exceeds(node) &&
			(t.Name == yarn.Memory || s.schema().Has(schemas.NodeBoundMaximum)) {
			return fmt.Sprintf("%s of %s is above the largest live node, %s", t.Name, size[t.Name], node)
		}
	}
	return ""
}
