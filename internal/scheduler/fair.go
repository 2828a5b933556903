package scheduler

import (
	"github.com/yarngate/yarngate/schemas"
)

// The FairScheduler's placement rules.
const (
	specifiedRule = "specified"
	userRule      = "user"
	primaryRule   = "primaryGroup"
	secondaryRule = "secondaryGroupExistingQueue"
	nestedRule    = "nestedUserQueue"
	defaultRule   = "default"
	rejectRule    = "reject"
)

func (p *placement) placeFair() {
	policy := p.rules.Policy
	if len(policy) == 0 {
		policy = defaultPolicy(true, true)
	}
	for _, rule := range policy {
		if rule.Name == rejectRule {
			break
		}
		if rule.Name == specifiedRule && p.release.Has(schemas.FairPlacesEarly) && hasBadEnds(p.job.Queue) {
			p.rejectMalformed(p.job.Queue)
			return
		}
		if path := p.applyFairRule(rule); path != "" {
			p.admitFair(path)
			return
		}
	}
	p.reject("has a placement policy that rejects the job")
	if policy[len(policy)-1].Name != rejectRule && !p.release.Has(schemas.FairChecksNames) {
		p.fatal("none of its placement rules applies to the job")
	}
}

// defaultPolicy is what the FairScheduler goes by if its allocation file has no policy.
func defaultPolicy(undeclaredPools, userAsDefault bool) []FairRule {
	policy := []FairRule{{Name: specifiedRule, Creates: undeclaredPools}}
	if userAsDefault {
		policy = append(policy, FairRule{Name: userRule, Creates: undeclaredPools})
	}
	return append(policy, FairRule{Name: defaultRule, Creates: true})
}

// applyFairRule returns a path, or nothing if the next rule is to be tried.
func (p *placement) applyFairRule(rule FairRule) (path string) {
	switch rule.Name {
	case specifiedRule:
		if p.job.Queue == DefaultQueue {
			return ""
		}
		path = Rooted(p.job.Queue)
		if path == root && !p.release.Has(schemas.FairPlacesEarly) {
			path = rootPrefix + root
		}
	case defaultRule:
		path = Rooted(rule.Queue)
		if rule.Queue == "" {
			path = Rooted(DefaultQueue)
		}
	case userRule, nestedRule:
		path = p.userQueue(rule)
	default:
		p.Basis = Undecided
	}
	if rule.Creates || p.isDeclared(path) {
		return path
	}
	return ""
}

func (p *placement) userQueue(rule FairRule) string {
	parent := root
	if rule.Parent != nil && (rule.Name == nestedRule || p.release.Has(schemas.FairPlacesEarly)) {
		parent = p.applyFairRule(*rule.Parent)
		queue := p.byPath[parent]
		isLeaf := queue != nil && !queue.Parent && (p.isDeclared(parent) || p.release.Has(schemas.FairPlacesEarly))
		if parent == "" || isLeaf {
			return ""
		}
	}
	if p.release.Has(schemas.FairEscapesDots) {
		return parent + "." + escapeDots(p.job.User)
	}
	return parent + "." + p.job.User
}

// isDeclared takes every queue for declared if the allocation file has not been read.
func (p *placement) isDeclared(path string) bool {
	if p.rules.Source == "" {
		return p.byPath[path] != nil
	}
	return p.rules.Declared[path]
}

func (p *placement) admitFair(path string) {
	if queue := p.byPath[path]; queue != nil {
		p.admit(queue)
		p.hideUnusedName()
		return
	}
	if above := p.nearestAbove(path); !above.Parent {
		p.reject("cannot create %.100q, since %q is a leaf queue", path, above.Path)
	} else {
		p.create(path)
	}
	p.hideUnusedName()
}

// hideUnusedName keeps a malformed name from the RM where the rules pass over it. They may be out of date, and the
// name would then end the RM. The rules pass over "default" in the same way.
func (p *placement) hideUnusedName() {
	named := Rooted(p.job.Queue)
	if p.Path != "" && p.Path != named && isMalformed(named) && !p.survivesMalformed() {
		p.Spelling = DefaultQueue
	}
}
