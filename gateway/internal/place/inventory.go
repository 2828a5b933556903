package place

import (
	"maps"
	"strings"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/constraint"
)

// A ClusterReport is what an RM tells of its nodes, queues and labels.
type ClusterReport struct {
	Nodes  []Node
	Queues []Queue // the leaves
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

// A Queue is a leaf queue.
type Queue struct {
	Path         string // without "root."
	Running      bool
	Labels       []string // those that it may use; nil if its scheduler does not say
	DefaultLabel string
}

// A Inventory is a survey, indexed so that no decision visits every node. It is never changed.
type Inventory struct {
	Memory, FreeMemory int64 // of the live nodes

	nodes      []Node
	live       constraint.Set
	partitions map[string]constraint.Set // by label
	attributes *constraint.Index
	configured *constraint.Index // a node of each kind that the config describes
	reported   []string          // the names of the attributes that come from nodes
	labels     []string
	queues     map[string]*Queue
	byLeaf     map[string]*Queue // nil where several share a last name
}

// configuredNodes has the attributes of a node that fits no pattern, and of one that fits each.
func configuredNodes(c *config.Cluster) []map[string]string {
	nodes := []map[string]string{c.Attributes}
	for _, hosts := range c.Hosts {
		nodes = append(nodes, overlaid(c.Attributes, hosts.Attributes))
	}
	return nodes
}

// overlaid returns under itself if over is empty.
func overlaid[V any](under, over map[string]V) map[string]V {
	if len(over) == 0 {
		return under
	}
	both := make(map[string]V, len(under)+len(over))
	maps.Copy(both, under)
	maps.Copy(both, over)
	return both
}

// NewInventory indexes a survey, with the attributes that the config gives its nodes.
func (r *Rules) NewInventory(cluster string, survey ClusterReport) *Inventory {
	c, count := r.clusters[cluster], len(survey.Nodes)
	s := &Inventory{
		nodes: survey.Nodes, labels: survey.Labels, live: constraint.NewSet(count), partitions: map[string]constraint.Set{},
		configured: constraint.NewIndex(configuredNodes(c), r.config.AttributeTypes), queues: map[string]*Queue{}, byLeaf: map[string]*Queue{},
	}
	describe := constraint.NewDescriber(c.Attributes, c.Hosts)
	attributes, reported := make([]map[string]string, count), map[string]bool{}
	for i, node := range survey.Nodes {
		own := constraint.WithShortNames(node.Attributes)
		for name := range own {
			if !reported[name] {
				reported[name], s.reported = true, append(s.reported, name)
			}
		}
		attributes[i] = describe(node.Host, own)
		if s.partitions[node.Label] == nil {
			s.partitions[node.Label] = constraint.NewSet(count)
		}
		if s.partitions[node.Label].Add(i); node.Live {
			s.live.Add(i)
			s.Memory, s.FreeMemory = s.Memory+node.Capacity.Memory(), s.FreeMemory+node.FreeMemory
		}
		s.nodes[i].Attributes = nil // the index has them
	}
	s.attributes = constraint.NewIndex(attributes, r.config.AttributeTypes)
	for i, queue := range survey.Queues {
		_, shared := s.byLeaf[leafName(queue.Path)]
		if s.queues[queue.Path], s.byLeaf[leafName(queue.Path)] = &survey.Queues[i], &survey.Queues[i]; shared {
			s.byLeaf[leafName(queue.Path)] = nil
		}
	}
	return s
}

func leafName(path string) string { return path[strings.LastIndexByte(path, '.')+1:] }

func (s *Inventory) queue(name string) *Queue {
	if queue := s.queues[name]; queue != nil {
		return queue
	}
	return s.byLeaf[name]
}

// NoLiveNodeReason says why a cluster can start nothing that has this label, or is empty.
func (s *Inventory) NoLiveNodeReason(label string) string {
	switch {
	case s.Memory == 0:
		return "has no live node"
	case label != "" && s.attributes.Match(nil).Keep(s.live).Keep(s.partitions[label]).Len() == 0:
		return `has no live node with the label "` + label + `"`
	}
	return ""
}
