package scheduler

import (
	"maps"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/spelling"
)

const (
	root       = "root"
	rootPrefix = root + "."
)

// A Layout is what has been read of a scheduler. Its JSON form is stored.
type Layout struct {
	Queues []Queue `json:"queues,omitempty"` // parents too; the root may be left out
	Rules  Rules   `json:"rules,omitzero"`
}

// A Queue is one of a scheduler's queues.
type Queue struct {
	Path    string   `json:"path"` // from "root"
	Parent  bool     `json:"parent,omitempty"`
	Creates Creation `json:"creates,omitempty"`
	// Absolute means that it is sized in amounts of resources. Its share is then nothing while there is no node.
	Absolute bool `json:"absolute,omitempty"`
	// Limit is nil if it is not known, or if the scheduler keeps jobs waiting where others would fail them.
	Limit *Limit `json:"limit,omitempty"`
	// MaxShare is the largest part of the cluster's memory that it may use, from 0 to 1. It is 0 if that is not known.
	MaxShare float64 `json:"max_share,omitempty"`

	// The rest comes only from a running RM.
	Stopped      bool     `json:"-"` // it or a queue above it is stopped or draining
	Labels       []string `json:"-"` // those that it may use; nil if its scheduler does not say
	DefaultLabel string   `json:"-"`
}

// A Creation is a way in which the CapacityScheduler creates a parent's children on demand.
type Creation string

// The ways, as Hadoop calls them.
const (
	Legacy   Creation = "legacy"   // only for a mapping
	Flexible Creation = "flexible" // also for a job that names the queue, and up to two levels deep
)

// A Limit is how many unfinished jobs a leaf queue takes. Beyond that, the RM fails a job and its id is used up.
type Limit struct {
	Max        int `json:"max"`
	MaxPerUser int `json:"max_per_user,omitempty"` // 0 if it is not known
	Used       int `json:"-"`                      // by the scheduler's own count
}

// Rooted returns the path that a name spells for the FairScheduler.
func Rooted(name string) string {
	if name == root || strings.HasPrefix(name, rootPrefix) {
		return name
	}
	return rootPrefix + name
}

// short drops "root." from a path.
func short(name string) string { return strings.TrimPrefix(name, rootPrefix) }

// isUnder is also true of the parent itself.
func isUnder(path, parent string) bool { return strings.HasPrefix(path+".", parent+".") }

// LeafName returns the last part of a path.
func LeafName(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

// ChildPath returns the path of a queue that an RM lists under a parent, by its name or by its own path.
func ChildPath(parent, name string) string {
	if strings.HasPrefix(name, parent+".") {
		return name
	}
	return parent + "." + name
}

// parentOf is empty for a name of one part.
func parentOf(path string) string { return path[:max(strings.LastIndexByte(path, '.'), 0)] }

// Merge returns the queues that an RM lists over RPC, with the details that only its scheduler page or its files have.
func Merge(listed, detailed []Queue) []Queue {
	if len(listed) == 0 {
		return slices.Clone(detailed)
	}
	details := make(map[string]*Queue, len(detailed))
	for i := range detailed {
		details[detailed[i].Path] = &detailed[i]
	}
	merged := slices.Clone(listed)
	for i := range merged {
		queue := &merged[i]
		if known := details[queue.Path]; known != nil {
			queue.Parent = queue.Parent || known.Parent // over RPC, a parent with no child looks like a leaf
			queue.Creates = known.Creates
			queue.Absolute = known.Absolute
			queue.Limit = known.Limit
			queue.MaxShare = known.MaxShare
		}
	}
	return merged
}

// A tree indexes queues.
type tree struct {
	byPath  map[string]*Queue
	byName  map[string][]*Queue // by [tree.nameOf]
	managed []string            // the paths of the parents that create queues in the legacy way
	leaves  int
	grows   bool // some parent creates queues
	used    int  // the scheduler's count of all its jobs
	// shadowed has the well-formed paths whose metrics a malformed queue has taken; see [placement.create].
	shadowed []string
}

func newTree(queues []Queue) tree {
	t := tree{byPath: make(map[string]*Queue, len(queues)), byName: make(map[string][]*Queue, len(queues))}
	for _, queue := range queues {
		if queue.Creates == Legacy {
			t.managed = append(t.managed, queue.Path)
		}
	}
	for i := range queues {
		t.add(&queues[i])
	}
	for i := range queues {
		for path := t.parentOf(queues[i].Path); path != "" && t.byPath[path] == nil; path = parentOf(path) {
			t.add(&Queue{Path: path, Parent: true})
		}
	}
	return t
}

// parentOf allows for a managed parent's child that is named after a user with dots in their name.
func (t *tree) parentOf(path string) string {
	for _, parent := range t.managed {
		if rest, under := strings.CutPrefix(path, parent); under && strings.HasPrefix(rest, ".") {
			return parent
		}
	}
	return parentOf(path)
}

func (t *tree) nameOf(path string) string {
	return strings.TrimPrefix(path[len(t.parentOf(path)):], ".")
}

func (t *tree) add(queue *Queue) {
	t.byPath[queue.Path] = queue
	name := t.nameOf(queue.Path)
	t.byName[name] = append(t.byName[name], queue)
	t.grows = t.grows || queue.Creates != ""
	if isMalformed(queue.Path) {
		t.shadowed = append(t.shadowed, strings.Join(splitList(queue.Path, "."), "."))
	}
	if !queue.Parent {
		t.leaves++
	}
	if queue.Limit != nil {
		t.used += queue.Limit.Used
	}
}

func (t *tree) byUniqueName(name string) *Queue {
	if name == root {
		return t.byPath[root]
	}
	if queues := t.byName[name]; len(queues) == 1 {
		return queues[0]
	}
	return nil
}

// byFlatName is for the releases in which no two leaves share a name, though a parent may share one with a leaf.
func (t *tree) byFlatName(name string) (found *Queue) {
	for _, queue := range t.byName[name] {
		if found == nil || !queue.Parent {
			found = queue
		}
	}
	return found
}

// At returns the queue at a path, or nil.
func (m *Model) At(path string) *Queue {
	if m == nil {
		return nil
	}
	return m.byPath[path]
}

// Leaves lists the queues that take jobs, by path.
func (m *Model) Leaves() (leaves []*Queue) {
	if m == nil {
		return nil
	}
	for _, path := range slices.Sorted(maps.Keys(m.byPath)) {
		if !m.byPath[path].Parent {
			leaves = append(leaves, m.byPath[path])
		}
	}
	return leaves
}

// AllStopped tells whether it is known that no queue takes jobs, and that none can be created.
func (m *Model) AllStopped() bool {
	if m == nil || m.leaves == 0 {
		return false
	}
	for _, queue := range m.byPath {
		if !queue.Stopped && (!queue.Parent || queue.Creates != "") {
			return false
		}
	}
	return true
}

// HasOneQueue tells whether there is one leaf and can be no other, so that no rule could move a job.
func (m *Model) HasOneQueue() bool { return m != nil && m.kind != Fair && m.leaves == 1 && !m.grows }

// Used is the scheduler's own count of its unfinished jobs.
func (m *Model) Used() int {
	if m == nil {
		return 0
	}
	return m.used
}

// Nearest returns the leaf queue that a mistyped name most likely means. Its cost grows with the number of queues.
func (m *Model) Nearest(name string) string {
	var names []string
	for _, leaf := range m.Leaves() {
		names = append(names, m.Names(leaf.Path)...)
	}
	return spelling.Nearest(short(name), names)
}
