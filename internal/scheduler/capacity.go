package scheduler

import (
	"slices"
	"strings"

	"github.com/yarngate/yarngate/schemas"
)

// The variables of a mapping.
const (
	userVariable        = "%user"
	applicationVariable = "%application"
	specifiedVariable   = "%specified"
	defaultVariable     = "%default"
	primaryVariable     = "%primary_group"
	secondaryVariable   = "%secondary_group"
)

// userTag opens the tag with which a job asks to be placed as another user's.
const userTag = "userid="

// A mappingIndex has positions among the mappings. Large sites map each of their users by name.
type mappingIndex struct {
	byUser map[string][]int
	others []int
}

func indexMappings(mappings []Mapping) mappingIndex {
	index := mappingIndex{byUser: map[string][]int{}}
	for i, mapping := range mappings {
		if mapping.Type == userMapping && mapping.Source != userVariable {
			index.byUser[mapping.Source] = append(index.byUser[mapping.Source], i)
		} else {
			index.others = append(index.others, i)
		}
	}
	return index
}

// mappingsFor returns, in their order, the mappings that are not for some other user.
func (m *Model) mappingsFor(user string) []*Mapping {
	positions := slices.Concat(m.mappings.byUser[user], m.mappings.others)
	slices.Sort(positions)
	mappings := make([]*Mapping, len(positions))
	for i, at := range positions {
		mappings[i] = &m.rules.Mappings[at]
	}
	return mappings
}

func (p *placement) placeCapacity() {
	var mapped string
	switch {
	case !p.release.Has(schemas.QueueMappings):
		p.Basis = Observed
	case p.release.Has(schemas.MappingRules):
		mapped = p.applyMappingRules()
	default:
		mapped = p.applyMappings()
	}
	switch {
	case p.Rejection != "":
	case mapped != "":
		p.admitMapped(mapped)
	default:
		p.admitNamed()
	}
	if p.rules.Foreign || p.rules.ByTag && slices.ContainsFunc(p.job.Tags, isUserTag) {
		p.Basis = Undecided
	}
}

func isUserTag(tag string) bool { return strings.HasPrefix(strings.ToLower(tag), userTag) }

func (p *placement) mayBeMapped() bool { return p.job.Queue == DefaultQueue || p.rules.Override }

// admitMapped takes a path at which there is a queue or may be one, or else a name that no queue has.
func (p *placement) admitMapped(path string) {
	switch queue := p.byPath[path]; {
	case queue != nil:
		p.admit(queue)
	case strings.HasPrefix(path, rootPrefix):
		p.create(path)
	default:
		p.reject("maps the job to %.100q, and has no such leaf queue", path)
	}
}

// admitNamed is for a job that no mapping has placed.
func (p *placement) admitNamed() {
	name := p.job.Queue
	queue := p.Lookup(name)
	switch {
	case queue == nil:
		p.createNamed(name)
	case p.isManaged(p.byPath[p.parentOf(queue.Path)]):
		p.reject("takes a job into the queue %.100q only by a mapping", queue.Path)
	default:
		p.admit(queue)
	}
}

func (p *placement) isManaged(parent *Queue) bool { return parent != nil && parent.Creates == Legacy }

func (p *placement) createNamed(name string) {
	path := p.anchor(name)
	if !p.release.Has(schemas.MappingRules) || p.creationAt(path) != Flexible {
		p.rejectUnknown(name)
		return
	}
	if queue := p.byPath[path]; queue != nil {
		p.admit(queue)
	} else {
		p.create(path)
	}
	// Given less than the full path, the RM accepts the job and then cannot find its queue, so it never starts.
	p.Spelling = path
}

// anchor returns the path that a name of several parts stands for, whose first part is any queue's name.
func (p *placement) anchor(name string) string {
	first, rest, found := strings.Cut(name, ".")
	start := p.Lookup(first)
	if !found || start == nil || slices.Contains(strings.Split(rest, "."), "") {
		return ""
	}
	return start.Path + "." + rest
}

// creationAt tells how a queue at a path would be created, and is empty if it would not be.
func (p *placement) creationAt(path string) Creation {
	if parent := p.byPath[parentOf(path)]; parent != nil {
		return parent.Creates
	}
	if above := p.byPath[parentOf(parentOf(path))]; above != nil && above.Creates == Flexible {
		return Flexible
	}
	return ""
}

// applyMappings follows the releases before 3.4. It returns where the job is mapped to, or nothing.
// Each type of mapping has one chance: the first of that type that matches the job decides.
func (p *placement) applyMappings() string {
	var spent string
	for _, mapping := range p.mappingsFor(p.job.User) {
		if mapping.chain() == spent || !p.matches(mapping) {
			continue
		}
		spent = mapping.chain()
		if p.goesByGroups(mapping.Target) {
			continue
		}
		parent, leaf := p.splitTarget(mapping)
		namesIt := p.job.Queue == leaf && p.release.Has(schemas.ManagedParents)
		if !p.mayBeMapped() && !namesIt {
			continue
		}
		if path := p.mappedPath(parent, leaf); path != "" {
			return path
		}
		if !p.release.Has(schemas.QueuePaths) || mapping.Type == applicationMapping {
			return leaf
		}
	}
	return ""
}

func (p *placement) matches(mapping *Mapping) bool {
	switch mapping.Type {
	case userMapping:
		return mapping.Source == userVariable || mapping.Source == p.job.User
	case applicationMapping:
		matched := mapping.Source == applicationVariable || mapping.Source == p.job.Name
		p.ByName = p.ByName || matched
		return matched
	}
	p.needGroups()
	if p.Basis == Undecided {
		p.Others = append(p.Others, p.Find(mapping.Target))
	}
	return false
}

func (p *placement) goesByGroups(target string) bool {
	needed := strings.Contains(target, primaryVariable) || strings.Contains(target, secondaryVariable)
	if needed {
		p.needGroups()
	}
	return needed
}

// needGroups marks the answer as undecided, unless no mapping could change it.
func (p *placement) needGroups() {
	named := p.Lookup(p.job.Queue)
	staysPut := !p.mayBeMapped() && named != nil && !p.isManaged(p.byPath[p.parentOf(named.Path)])
	if !staysPut {
		p.Basis = Undecided
	}
}

// splitTarget fills in a variable only where the mapping matches everyone, as these releases do.
func (p *placement) splitTarget(mapping *Mapping) (parent, leaf string) {
	leaf = mapping.Target
	if p.release.Has(schemas.ManagedParents) {
		parent = parentOf(leaf)
		leaf = LeafName(leaf)
	}
	switch {
	case leaf != mapping.Source:
	case leaf == userVariable:
		leaf = p.job.User
	case leaf == applicationVariable:
		leaf = p.job.Name
	}
	return parent, leaf
}

// mappedPath is empty if there is no such queue and none would be created.
func (p *placement) mappedPath(parentName, leaf string) string {
	queue := p.Lookup(leaf)
	parent := p.Lookup(parentName)
	if parent != nil && p.release.Has(schemas.QueuePaths) {
		queue = p.byPath[parent.Path+"."+leaf]
	}
	switch {
	case queue != nil:
		return queue.Path
	case p.isManaged(parent):
		return parent.Path + "." + leaf
	}
	return ""
}

// applyMappingRules follows 3.4 and later. It returns the path that the job is mapped to, or nothing.
func (p *placement) applyMappingRules() string {
	if !p.mayBeMapped() {
		return ""
	}
	defaultPath := Rooted(DefaultQueue)
	for _, rule := range p.mappingsFor(p.job.User) {
		if !p.matches(rule) || p.goesByGroups(rule.Target) {
			continue
		}
		if rule.SetsDefault {
			defaultPath = p.fillIn(rule.Target, defaultPath)
			continue
		}
		if path := p.validTarget(p.fillIn(rule.Target, defaultPath), rule.Creates); path != "" {
			return path
		}
		if rule.Fallback == skip {
			continue
		}
		if path := p.validTarget(defaultPath, false); path != "" && rule.Fallback == placeDefault {
			return path
		}
		p.reject("has a mapping rule that rejects the job")
		break
	}
	return ""
}

// fillIn replaces each part of a target that is a variable.
func (p *placement) fillIn(target, defaultPath string) string {
	parts := strings.Split(target, ".")
	for i, part := range parts {
		switch {
		case part == userVariable:
			parts[i] = escapeDots(p.job.User)
		case part == applicationVariable:
			parts[i] = p.job.Name
		case part == defaultVariable:
			parts[i] = defaultPath
		case part == specifiedVariable && p.job.Queue == DefaultQueue:
			parts[i] = ""
		case part == specifiedVariable:
			parts[i] = p.job.Queue
		}
	}
	return strings.Join(parts, ".")
}

func escapeDots(name string) string { return strings.ReplaceAll(name, ".", "_dot_") }

// validTarget returns the path of the leaf that a rule names, or nothing if the rule must fall back.
func (p *placement) validTarget(name string, creates bool) string {
	path := p.anchor(name)
	queue := p.byPath[path]
	if !strings.Contains(name, ".") {
		queue = p.Lookup(name)
	}
	switch {
	case queue != nil && !queue.Parent:
		return queue.Path
	case queue == nil && creates && p.creationAt(path) != "":
		return path
	}
	return ""
}
