package place

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/constraint"
	"github.com/yarngate/yarngate/schemas"
)

// maxPinnedHosts keeps a submission small. The AM needs only one of them.
const maxPinnedHosts = 100

// satisfying returns a new set of the index's nodes that satisfy all of the job's constraints.
func (r *Request) satisfying(index *constraint.Index) constraint.Set {
	set := index.Match(nil)
	for _, expression := range r.constraints {
		set.Keep(index.Match(expression))
	}
	return set
}

// checkNodes looks for a live node that satisfies the job's constraints, is in the AM's partition and is large
// enough for the AM.
func (e *evaluation) checkNodes() {
	inventory := e.cluster.Inventory
	if inventory == nil {
		if len(e.constraints) > 0 {
			e.wait("has not told its nodes yet")
		}
		return
	}
	label := strings.TrimSpace(e.Label)
	if label == "" && e.queue != nil {
		label = e.queue.DefaultLabel
	}
	if len(e.constraints) > 0 {
		e.checkConstraints(label)
		return
	}
	if reason := inventory.NoLiveNodeReason(label); reason != "" && e.AM != nil {
		// The cluster stays eligible, since one that grows on demand must see the demand.
		e.penalize(noLiveNode, "%s", reason)
	}
}

func (e *evaluation) checkConstraints(label string) {
	inventory := e.cluster.Inventory
	all := inventory.attributes.Match(nil)
	matching := e.satisfying(inventory.attributes)

	// If the job names no label and its queue is not known, that queue may have a default label. The AM is then
	// taken to go to the default partition, unless only labelled nodes match.
	partition := inventory.partitions[label]
	partitionKnown := label != "" || e.queue != nil
	if partitionKnown || matching.Overlaps(partition) {
		all.Keep(partition)
		matching.Keep(partition)
	} else if matching.Len() > 0 {
		e.penalize(mayReject, "satisfies %s only on labelled nodes, "+
			"which the AM gets only if its queue has that label by default", e.constraintText())
	}

	usable := slices.Clone(matching).Keep(inventory.live)
	if usable.Len() == 0 {
		e.judgeWithoutUsableNode(label, all, matching)
		return
	}
	if !inventory.anyHasRoom(usable, e.AM) {
		e.wait("has no node that satisfies %s and is large enough for the AM", e.constraintText())
	}
	// Nodes that are not live count too, since one may come back before the AM starts. So may a new one join.
	mixed := matching.Len() < all.Len()
	if e.AM != nil && (mixed || e.nodesMayDiffer()) {
		e.pinAM(usable, all.Len(), mixed)
	}
}

// judgeWithoutUsableNode decides on a cluster where no live node satisfies the constraints, by whether one may come.
// all has the nodes of the AM's partition, and matching has those of them that satisfy the constraints.
func (e *evaluation) judgeWithoutUsableNode(label string, all, matching constraint.Set) {
	inventory := e.cluster.Inventory
	noneLive := !all.Overlaps(inventory.live)
	kinds := inventory.configured.Match(nil).Len()
	matchingKinds := e.satisfying(inventory.configured).Len()

	nodesExpected := noneLive || e.cluster.Settling
	switch {
	case matching.Len() > 0:
		e.wait("has no live node that satisfies %s; those that do are unhealthy or lost", e.constraintText())
	case noneLive && matchingKinds == kinds: // any node that joins will do
		e.penalize(noLiveNode, "%s", cmp.Or(inventory.NoLiveNodeReason(label), "has no live node for the queue"))
	case nodesExpected && (matchingKinds > 0 || e.cluster.reportsAttributes()):
		e.wait("has no node yet that satisfies %s", e.constraintText())
	default:
		e.excludeForNow("has no node that satisfies %s", e.constraintText())
	}
}

// pinAM confines the AM to the usable nodes. mixed means that some of the partition's present nodes do not satisfy
// the constraints. Otherwise only a node that joins later may not.
func (e *evaluation) pinAM(usable constraint.Set, total int, mixed bool) {
	canPin := e.cluster.Release.Has(schemas.PinsAM) && !e.OwnHosts
	if canPin {
		e.edits.pinned = usable
	}
	if !mixed {
		// An AM that cannot be pinned may run too: the relay ends an attempt that starts on an unsuitable node.
		if canPin {
			e.note("a node that joins may not satisfy " + e.constraintText() +
				"; the AM is pinned to those that it has")
		}
		return
	}
	onlySome := fmt.Sprintf("only %d of its %d nodes satisfy %s", usable.Len(), total, e.constraintText())
	switch {
	case canPin:
		e.note(onlySome + "; the AM is pinned to them")
	case e.OwnHosts:
		e.exclude("cannot start the AM both on the hosts that it asks for and by its constraint: %s", onlySome)
	default:
		e.excludeForNow("runs Hadoop %s, which cannot pin an AM to hosts, and %s", e.cluster.Release, onlySome)
	}
}

// nodesMayDiffer tells whether some of the cluster's nodes may satisfy the constraints and others not, now or later.
func (e *evaluation) nodesMayDiffer() bool {
	for _, name := range e.attributeNames {
		for _, hosts := range e.config.Hosts {
			if _, set := hosts.Attributes[name]; set {
				return true
			}
		}
	}
	return e.testsReportedAttribute()
}

// testsReportedAttribute tells whether a constraint tests an attribute that nodes report, or that only they could give.
func (e *evaluation) testsReportedAttribute() bool {
	if e.cluster.Inventory == nil || !e.cluster.reportsAttributes() {
		return false
	}
	return slices.ContainsFunc(e.attributeNames, func(name string) bool {
		return slices.Contains(e.cluster.Inventory.reported, name) || !slices.Contains(e.rules.configured, name)
	})
}

// reportsAttributes tells whether the cluster's release has node attributes. The release must be known.
func (c *Cluster) reportsAttributes() bool {
	return c.Release.HasField("NodeReport", "node_attributes")
}

// PinnedTo returns the nodes on which the AM must start, those with the most free memory first, or nil.
func (e *Edits) PinnedTo() (nodes []Node) {
	for i := range e.pinned.All() {
		if node := e.inventory.nodes[i]; node.Capacity.HasRoomFor(e.request.AM) {
			nodes = append(nodes, node)
		}
	}
	slices.SortStableFunc(nodes, func(a, b Node) int { return cmp.Compare(b.FreeMemory, a.FreeMemory) })
	return nodes[:min(len(nodes), maxPinnedHosts)]
}
