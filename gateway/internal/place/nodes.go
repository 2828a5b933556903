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

func (c *Request) satisfying(index *constraint.Index) constraint.Set {
	set := index.Match(nil)
	for _, e := range c.constraints {
		set.Keep(index.Match(e))
	}
	return set
}

// nodes looks for one live node that satisfies the whole constraint, in the AM's partition and large enough for it.
func (t *trial) nodes() {
	site, label := t.cluster.Inventory, strings.TrimSpace(t.Label)
	if label == "" && t.queue != nil {
		label = t.queue.DefaultLabel
	}
	switch {
	case site == nil && len(t.constraints) > 0:
		t.waits("has not told its nodes yet")
	case site == nil:
	case len(t.constraints) > 0:
		t.constrain(site, label)
	case t.AM != nil && site.NoLiveNodeReason(label) != "":
		// The RM gets the job all the same: a cluster that grows on demand must see the demand.
		t.doubts(noNode, "%s", site.NoLiveNodeReason(label))
	}
}

func (t *trial) constrain(site *Inventory, label string) {
	known, all := t.satisfying(site.attributes), site.attributes.Match(nil)
	if partition := site.partitions[label]; label != "" || t.queue != nil || slices.Clone(known).Keep(partition).Len() > 0 {
		all.Keep(partition)
		known.Keep(partition)
	} else if known.Len() > 0 {
		t.doubts(mayRefuse, "satisfies %s only on labelled nodes, which the AM gets only if its queue has that label by default", t.constraint())
	}
	fit, configured := slices.Clone(known).Keep(site.live), t.satisfying(site.configured)
	count, idle := fit.Len(), slices.Clone(all).Keep(site.live).Len() == 0
	switch {
	case count > 0:
	case known.Len() > 0:
		t.waits("has no live node that satisfies %s; those that do are unhealthy or lost", t.constraint())
		return
	case idle && configured.Len() == site.configured.Match(nil).Len(): // whatever node comes will do
		t.doubts(noNode, "%s", cmp.Or(site.NoLiveNodeReason(label), "has no live node for the queue"))
		return
	case (idle || t.cluster.Settling) && (configured.Len() > 0 || t.cluster.Release.HasField("NodeReport", "node_attributes")):
		t.waits("has no node yet that satisfies %s", t.constraint())
		return
	default:
		t.outForNow("has no node that satisfies %s", t.constraint())
		return
	}
	if !site.anyHolds(fit, t) {
		t.waits("has no node that satisfies %s and is large enough for the AM", t.constraint())
	}
	// A node that is away counts too, since it may come back before the AM starts. So does one that has yet to join.
	mixed := known.Len() < all.Len()
	if t.AM == nil || !mixed && !t.nodesMayDiffer() {
		return
	}
	t.fit.nodes = fit
	some := fmt.Sprintf("only %d of its %d nodes satisfy %s", count, all.Len(), t.constraint())
	canPin := t.cluster.Release.Has(schemas.PinsAM) && !t.OwnHosts
	switch {
	case canPin && mixed:
		t.fit.pin = true
		t.Notes = append(t.Notes, some+"; the AM is pinned to them")
	case canPin:
		t.fit.pin = true
		t.Notes = append(t.Notes, "a node that joins may not satisfy "+t.constraint()+"; the AM is pinned to those that it has")
	case !mixed: // the relay ends an attempt that starts on a later node which is unfit
	case t.OwnHosts:
		t.out("cannot start the AM both on the hosts that it asks for and by its constraint: %s", some)
	default:
		t.outForNow("runs Hadoop %s, which cannot pin an AM to hosts, and %s", t.cluster.Release, some)
	}
}

// nodesMayDiffer tells whether a constraint can hold for some of the cluster's nodes and not for others, now or later.
func (t *trial) nodesMayDiffer() bool {
	for _, name := range t.attributeNames {
		for _, hosts := range t.config.Hosts {
			if _, set := hosts.Attributes[name]; set {
				return true
			}
		}
	}
	return t.restsOnReports()
}

// restsOnReports tells whether a constraint tests an attribute that nodes report, or that only they could give.
func (t *trial) restsOnReports() bool {
	if t.cluster.Inventory == nil || !t.cluster.Release.HasField("NodeReport", "node_attributes") {
		return false
	}
	return slices.ContainsFunc(t.attributeNames, func(name string) bool {
		return slices.Contains(t.cluster.Inventory.reported, name) || !slices.Contains(t.rules.configured, name)
	})
}

func (s *Inventory) anyHolds(nodes constraint.Set, t *trial) bool {
	for i := range nodes.All() {
		if s.nodes[i].Capacity.Holds(t.AM) {
			return true
		}
	}
	return false
}

// PinnedTo returns the nodes on which the AM must start, those with the most free memory first, or nil.
func (f *Edits) PinnedTo() (nodes []Node) {
	if !f.pin {
		return nil
	}
	for i := range f.nodes.All() {
		if f.site.nodes[i].Capacity.Holds(f.question.AM) {
			nodes = append(nodes, f.site.nodes[i])
		}
	}
	slices.SortStableFunc(nodes, func(a, b Node) int { return cmp.Compare(b.FreeMemory, a.FreeMemory) })
	return nodes[:min(len(nodes), maxPinnedHosts)]
}
