package place

import (
	"maps"
	"slices"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/constraint"
)

// A ClusterReport is what an RM tells of its nodes and labels.
type ClusterReport struct {
	Nodes  []Node
	Labels []string
}

// A Node is one NodeManager.
type Node struct {
	Host, Rack string
	Live       bool
	Capacity   cache.Resources
	FreeMemory int64
	Label      string
	Attributes map[string]string // those that it reports, by PREFIX/NAME
}

// An Inventory is a [ClusterReport], indexed so that no decision has to visit every node. It is never changed.
type Inventory struct {
	Memory, FreeMemory int64 // of the live nodes
	MostFreeMemory     int64 // on any one of them

	nodes      []Node
	live       constraint.Set
	partitions map[string]constraint.Set // by label
	attributes *constraint.Index
	configured *constraint.Index // not of real nodes, but of the kinds that configuredNodes gives
	reported   []string          // the names of the attributes that come from nodes
	labels     []string
}

// configuredNodes returns the attributes of each kind of node that the config describes:
// one that matches no pattern in `hosts`, and one for each pattern.
func configuredNodes(c *config.Cluster) []map[string]string {
	nodes := []map[string]string{c.Attributes}
	for _, hosts := range c.Hosts {
		nodes = append(nodes, overlaid(c.Attributes, hosts.Attributes))
	}
	return nodes
}

// overlaid merges two maps, of which over wins. It changes neither, but returns under itself if over is empty.
func overlaid[V any](under, over map[string]V) map[string]V {
	if len(over) == 0 {
		return under
	}
	both := make(map[string]V, len(under)+len(over))
	maps.Copy(both, under)
	maps.Copy(both, over)
	return both
}

// NewInventory indexes a report, with the attributes that the config gives its nodes.
// It leaves the report as it is, so that the same one can be indexed again under other settings.
func (r *Rules) NewInventory(cluster string, report ClusterReport) *Inventory {
	settings := r.clusters[cluster]
	inv := &Inventory{
		labels:     report.Labels,
		configured: constraint.NewIndex(configuredNodes(settings), r.config.AttributeTypes),
	}
	inv.indexNodes(report.Nodes, constraint.NewDescriber(settings.Attributes, settings.Hosts), r.config.AttributeTypes)
	return inv
}

func (inv *Inventory) indexNodes(nodes []Node, describe constraint.Describer, types constraint.Types) {
	inv.nodes = slices.Clone(nodes)
	inv.live = constraint.NewSet(len(nodes))
	inv.partitions = map[string]constraint.Set{}
	attributes := make([]map[string]string, len(nodes))
	seen := map[string]bool{}
	for i, node := range nodes {
		reported := constraint.WithShortNames(node.Attributes)
		for name := range reported {
			if !seen[name] {
				seen[name] = true
				inv.reported = append(inv.reported, name)
			}
		}
		attributes[i] = describe(node.Host, reported)
		inv.nodes[i].Attributes = nil // the index has them

		if inv.partitions[node.Label] == nil {
			inv.partitions[node.Label] = constraint.NewSet(len(nodes))
		}
		inv.partitions[node.Label].Add(i)
		if node.Live {
			inv.live.Add(i)
			inv.Memory += node.Capacity.Memory()
			inv.FreeMemory += node.FreeMemory
			inv.MostFreeMemory = max(inv.MostFreeMemory, node.FreeMemory)
		}
	}
	inv.attributes = constraint.NewIndex(attributes, types)
}

// Nodes returns a copy of the list, without attributes. A nil Inventory has none.
func (inv *Inventory) Nodes() []Node {
	if inv == nil {
		return nil
	}
	return slices.Clone(inv.nodes)
}

// anyHasRoom tells whether one of the nodes is large enough for a container.
func (inv *Inventory) anyHasRoom(nodes constraint.Set, container cache.Resources) bool {
	for i := range nodes.All() {
		if inv.nodes[i].Capacity.HasRoomFor(container) {
			return true
		}
	}
	return false
}

func (inv *Inventory) anyDownHasRoom(container cache.Resources) bool {
	return slices.ContainsFunc(inv.nodes, func(n Node) bool { return !n.Live && n.Capacity.HasRoomFor(container) })
}

// MemoryWith returns the memory of the live nodes that have a label. A nil Inventory has none.
func (inv *Inventory) MemoryWith(label string) (memory int64) {
	if inv == nil {
		return 0
	}
	for _, node := range inv.nodes {
		if node.Live && node.Label == label {
			memory += node.Capacity.Memory()
		}
	}
	return memory
}

// NoLiveNodeReason says why a cluster can start nothing that has this label, or is empty.
func (inv *Inventory) NoLiveNodeReason(label string) string {
	switch {
	case inv.Memory == 0:
		return "has no live node"
	case label != "" && !inv.live.Overlaps(inv.partitions[label]):
		return `has no live node with the label "` + label + `"`
	}
	return ""
}
