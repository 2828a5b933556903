package relay

import (
	"fmt"
	"maps"
	"slices"

	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A nodeFilter says which nodes may run another worker. Where the RM has a blacklist, the filter keeps it up to date,
// so that few containers have to be returned. That list is the union of the filter's own and the AM's.
type nodeFilter struct {
	plan         *relayplan.Plan
	hasBlacklist bool
	satisfies    func(host string) bool
	workers      map[nodeKey]int

	// These are sets of hosts. The AM's blacklist may also name racks.
	eligible   map[string]bool // known to satisfy the job's constraint
	ineligible map[string]bool // known not to
	full       map[string]bool // at the job's limit of workers for a node
	byAM       map[string]bool // on the AM's own blacklist
	sent       map[string]bool // on the RM's blacklist
	changed    map[string]bool // may differ from what the RM was last sent
}

type nodeKey struct {
	host string
	port int32
}

func keyOfNode(id *yarnpb.NodeId) nodeKey { return nodeKey{id.GetHost(), id.GetPort()} }

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

func newNodeFilter(plan *relayplan.Plan, hasBlacklist bool, satisfies func(host string) bool) *nodeFilter {
	return &nodeFilter{
		plan:         plan,
		hasBlacklist: hasBlacklist,
		satisfies:    satisfies,
		workers:      map[nodeKey]int{},
		eligible:     map[string]bool{},
		ineligible:   setOf(plan.IneligibleHosts),
		full:         map[string]bool{},
		byAM:         map[string]bool{},
		sent:         map[string]bool{},
		changed:      setOf(plan.IneligibleHosts),
	}
}

// rejectReason says why a node may not run another worker, and is empty if it may.
func (f *nodeFilter) rejectReason(node *yarnpb.NodeId) string {
	host := node.GetHost()
	if !f.eligible[host] && !f.ineligible[host] {
		f.eligible[host] = f.satisfies(host)
		f.ineligible[host] = !f.eligible[host]
		f.changed[host] = true
	}
	switch {
	case f.ineligible[host]:
		return "its node is not known to satisfy the job's constraint"
	case f.plan.PerNode > 0 && f.workers[keyOfNode(node)] >= f.plan.PerNode:
		return fmt.Sprintf("its node already has %d of the job's workers", f.plan.PerNode)
	case f.byAM[host] && !f.hasBlacklist:
		return "the AM has blacklisted its node"
	}
	return ""
}

// count notes that a node has gained or lost a worker.
func (f *nodeFilter) count(node *yarnpb.NodeId, change int) {
	if f.plan.PerNode <= 0 {
		return
	}
	key := keyOfNode(node)
	f.workers[key] += change
	// A blacklist names hosts, and so would also shut out the other NMs of a shared one.
	if !slices.Contains(f.plan.SharedHosts, key.host) {
		f.full[key.host] = f.workers[key] >= f.plan.PerNode
		f.changed[key.host] = true
	}
}

// blacklist applies the AM's changes to its list. It returns a way to forget them, if the RM refuses the heartbeat.
func (f *nodeFilter) blacklist(request *yarnpb.ResourceBlacklistRequest) (undo func()) {
	earlier := map[string]bool{}
	set := func(names []string, listed bool) {
		for _, name := range names {
			if _, noted := earlier[name]; !noted {
				earlier[name] = f.byAM[name]
			}
			f.byAM[name] = listed
			f.changed[name] = true
		}
	}
	set(request.GetBlacklistAdditions(), true)
	set(request.GetBlacklistRemovals(), false)
	return func() { maps.Copy(f.byAM, earlier) }
}

func (f *nodeFilter) blacklisted(name string) bool {
	return f.ineligible[name] || f.full[name] || f.byAM[name]
}

// changes returns what the RM has yet to be told, or nil if it has no blacklist.
func (f *nodeFilter) changes() *yarnpb.ResourceBlacklistRequest {
	if !f.hasBlacklist {
		return nil
	}
	request := &yarnpb.ResourceBlacklistRequest{}
	for name := range f.changed {
		if blacklisted := f.blacklisted(name); blacklisted && !f.sent[name] {
			request.BlacklistAdditions = append(request.BlacklistAdditions, name)
		} else if !blacklisted && f.sent[name] {
			request.BlacklistRemovals = append(request.BlacklistRemovals, name)
		}
	}
	return request
}

func (f *nodeFilter) noteSent() {
	for name := range f.changed {
		f.sent[name] = f.blacklisted(name)
	}
	f.changed = map[string]bool{}
}

// forgetSent has the whole list sent again, which a new RM needs.
func (f *nodeFilter) forgetSent() {
	for name := range f.sent {
		f.changed[name] = true
	}
	clear(f.sent)
}
