package relay

import (
	"fmt"
	"slices"

	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A nodeFilter says which nodes may run another worker. Where the RM has a blacklist, it keeps that in step, so that
// few containers have to be returned. The AM's own list is a part of it.
type nodeFilter struct {
	plan         *relayplan.Plan
	hasBlacklist bool
	satisfies    func(host string) bool
	workers      map[nodeKey]int
	// These are by host. The AM's list may also name racks.
	fit, unfit, full, byAM map[string]bool
	sent, changed          map[string]bool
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
		plan: plan, hasBlacklist: hasBlacklist, satisfies: satisfies, fit: setOf(nil), workers: map[nodeKey]int{},
		unfit: setOf(plan.IneligibleHosts), full: setOf(nil), byAM: setOf(nil), sent: setOf(nil), changed: setOf(plan.IneligibleHosts),
	}
}

// objection is empty if a node may run another worker.
func (f *nodeFilter) objection(node *yarnpb.NodeId) string {
	host := node.GetHost()
	if !f.fit[host] && !f.unfit[host] {
		f.fit[host] = f.satisfies(host)
		f.unfit[host] = !f.fit[host]
		f.changed[host] = true
	}
	switch {
	case f.unfit[host]:
		return "its node is not known to satisfy the job's constraint"
	case f.plan.PerNode > 0 && f.workers[keyOfNode(node)] >= f.plan.PerNode:
		return fmt.Sprintf("its node already has %d of the job's workers", f.plan.PerNode)
	case f.byAM[host] && !f.hasBlacklist:
		return "the AM has blacklisted its node"
	}
	return ""
}

func (f *nodeFilter) count(node *yarnpb.NodeId, change int) {
	if key := keyOfNode(node); f.plan.PerNode > 0 {
		if f.workers[key] += change; !slices.Contains(f.plan.SharedHosts, key.host) {
			f.full[key.host], f.changed[key.host] = f.workers[key] >= f.plan.PerNode, true
		}
	}
}

// blacklist returns a way to forget the additions, if the RM refuses them.
func (f *nodeFilter) blacklist(request *yarnpb.ResourceBlacklistRequest) (undo func()) {
	added := slices.DeleteFunc(slices.Clone(request.GetBlacklistAdditions()), func(name string) bool { return f.byAM[name] })
	for _, name := range added {
		f.byAM[name], f.changed[name] = true, true
	}
	for _, name := range request.GetBlacklistRemovals() {
		f.byAM[name], f.changed[name] = false, true
	}
	return func() {
		for _, name := range added {
			delete(f.byAM, name)
		}
	}
}

func (f *nodeFilter) barred(name string) bool { return f.unfit[name] || f.full[name] || f.byAM[name] }

// changes returns what the RM has yet to be told, or nil.
func (f *nodeFilter) changes() *yarnpb.ResourceBlacklistRequest {
	if !f.hasBlacklist {
		return nil
	}
	request := &yarnpb.ResourceBlacklistRequest{}
	for name := range f.changed {
		if barred := f.barred(name); barred && !f.sent[name] {
			request.BlacklistAdditions = append(request.BlacklistAdditions, name)
		} else if !barred && f.sent[name] {
			request.BlacklistRemovals = append(request.BlacklistRemovals, name)
		}
	}
	return request
}

func (f *nodeFilter) noteSent() {
	for name := range f.changed {
		f.sent[name] = f.barred(name)
	}
	f.changed = setOf(nil)
}

// forgetSent is for a new RM.
func (f *nodeFilter) forgetSent() {
	for name := range f.sent {
		f.changed[name] = true
	}
	clear(f.sent)
}
