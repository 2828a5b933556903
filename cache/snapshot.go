// Package cache says what container a cluster will grant, from a snapshot of its scheduler's settings,
// and shares replies between identical reads. It does no I/O: the gateway feeds it.
//
// It is no API: it serves yarngate's own programs, and any of its names may change in any release.
package cache

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/internal/scheduler"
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

func (s Setting[T]) isSet() bool { return s.Source != "" }

// isDefault tells whether the value is the release's default. The source is all that a stored snapshot has to go by.
func (s Setting[T]) isDefault() bool { return strings.HasPrefix(s.Source, fromDefault) }

// A Snapshot is what decides a cluster's grants. It is never changed once built, and its JSON form is stored.
type Snapshot struct {
	Release    string          `json:"release"`
	Taken      time.Time       `json:"taken"`
	Class      string          `json:"class"`
	Scheduler  Setting[Rule]   `json:"scheduler"`
	Calculator Setting[string] `json:"calculator,omitzero"`
	Types      []ResourceType  `json:"types"` // memory first
	// Queues has the maxima of the leaf queues by path, without "root.".
	Queues map[string]Queue `json:"queues,omitempty"`
	Layout scheduler.Layout `json:"layout,omitzero"`
	// Unconfirmed means that no RM was asked, so defaults and the list of types may be wrong.
	Unconfirmed bool `json:"unconfirmed,omitempty"`

	Assumed []string `json:"assumed,omitempty"` // what could not be read, in sentences for the operator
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

// Patched returns an updated copy, for when the cluster's settings cannot be read again. It takes from in only what is
// certain without them: the gateway's config and, if the RM was asked, its nodes, its types and any higher maximum.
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
			added := ResourceType{Name: name, Unit: in.Units[name], Maximum: Setting[int64]{0, fromLive}}
			fresh.Types = append(fresh.Types, added)
		}
	}
	for i := range fresh.Types {
		t := &fresh.Types[i]
		t.readNodes(in.Nodes)
		if reported := in.Maximum[t.Name].in(t.Unit); reported > t.Maximum.Value {
			t.Maximum = Setting[int64]{reported, fromLive}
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

// aboveLargestNode returns the most that a live node has, and whether q is more. It is false if there is no node.
func (t *ResourceType) aboveLargestNode(q Quantity) (node Quantity, above bool) {
	node = Quantity{t.LargestNode.Value, t.Unit}
	return node, t.LargestNode.isSet() && q.exceeds(node)
}

// AboveNodes says which resource no live node has enough of, or is empty.
// It is also empty if there is no node at all, since the RM then takes any job and lets it wait.
func (s *Snapshot) AboveNodes(size Resources) string {
	for _, t := range s.Types {
		node, above := t.aboveLargestNode(size[t.Name])
		// A scheduler may ignore all but memory, so the other types count only where the RM checks them.
		if above && (t.Name == yarn.Memory || s.Schema().Has(schemas.NodeBoundMaximum)) {
			return fmt.Sprintf("%s of %s is above the largest live node, %s", t.Name, size[t.Name], node)
		}
	}
	return ""
}
