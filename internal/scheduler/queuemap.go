package scheduler

import (
	"cmp"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/glob"
)

// A QueueMap gives a cluster's names for the queues that clients name otherwise. A nil one maps nothing.
type QueueMap struct {
	exact   map[string]*mapEntry // by the clients' name, without "root."
	entries []*mapEntry          // the most specific first
}

// A mapEntry has its names as the operator wrote them. Each * in to stands for what the same * in from has matched.
type mapEntry struct {
	from, to       string
	source, target *regexp.Regexp // nil for a name without wildcards; both go by names without "root."
}

// NewQueueMap takes a cluster's names by those of the clients. It returns nil if there are none.
func NewQueueMap(names map[string]string) *QueueMap {
	if len(names) == 0 {
		return nil
	}
	q := &QueueMap{exact: map[string]*mapEntry{}}
	for _, from := range slices.SortedFunc(maps.Keys(names), bySpecificity) {
		entry := &mapEntry{from: from, to: names[from], source: patternOf(from), target: patternOf(names[from])}
		q.entries = append(q.entries, entry)
		if entry.source == nil {
			q.exact[short(from)] = entry
		}
	}
	return q
}

func patternOf(name string) *regexp.Regexp {
	if !strings.ContainsAny(name, "*?") {
		return nil
	}
	return glob.Capturing(short(name))
}

func bySpecificity(a, b string) int {
	literals := func(name string) int {
		return len([]rune(short(name))) - strings.Count(name, "*") - strings.Count(name, "?")
	}
	return cmp.Or(literals(b)-literals(a), strings.Count(a, "*")-strings.Count(b, "*"), cmp.Compare(short(a), short(b)))
}

// fill puts one of parts in the place of each * of a name.
func fill(name string, parts []string) string {
	pieces := strings.Split(name, "*")
	for i := range min(len(pieces)-1, len(parts)) {
		pieces[i] += parts[i]
	}
	return strings.Join(pieces, "")
}

func (q *QueueMap) apply(name string) (target string, mapped bool) {
	if q == nil || name == root || name == "" { // the root is how clients ask for all queues
		return name, false
	}
	if entry := q.exact[short(name)]; entry != nil {
		return entry.to, true
	}
	for _, entry := range q.entries {
		if entry.source == nil {
			continue
		}
		if match := entry.source.FindStringSubmatch(short(name)); match != nil {
			return fill(entry.to, match[1:]), true
		}
	}
	return name, false
}

// WithMap returns the model for clients whose names go through a map. With a map it is not nil, even if no queue is
// known: see [Model.Known].
func (m *Model) WithMap(names *QueueMap) *Model {
	if names == nil {
		return m
	}
	mapped := *cmp.Or(m, &Model{})
	mapped.queueMap = names
	return &mapped
}

// HasMap tells whether any name is mapped.
func (m *Model) HasMap() bool { return m != nil && m.queueMap != nil }

// Rename returns what the map makes of a client's name. It must not be given a name that comes from the RM.
func (m *Model) Rename(name string) string {
	if m.HasMap() {
		name, _ = m.queueMap.apply(name)
	}
	return name
}

// IsMapped tells whether the map has an entry for a client's name.
func (m *Model) IsMapped(name string) (mapped bool) {
	if m.HasMap() {
		_, mapped = m.queueMap.apply(name)
	}
	return mapped
}

// MapsBelow tells whether the map has an entry for queues that clients have under a name.
func (m *Model) MapsBelow(name string) bool {
	isBelow := func(entry *mapEntry) bool { return strings.HasPrefix(short(entry.from), short(name)+".") }
	return m.HasMap() && slices.ContainsFunc(m.queueMap.entries, isBelow)
}

// Alias returns the queue that a job has named, if the map makes of it the one that the RM reports. Otherwise it
// returns nothing, since the name is not mapped, or a rule or an admin has put the job elsewhere.
func (m *Model) Alias(named, reported string) string {
	if !m.HasMap() {
		return ""
	}
	if target, mapped := m.queueMap.apply(named); mapped && m.PathOf(target) == m.PathOf(reported) {
		return named
	}
	return ""
}

// Aliases returns the clients' names that can be listed: those that the map spells out, and those that can be
// worked back from the paths of queues. The caller gives these, since the RM may have created one a moment ago.
func (m *Model) Aliases(paths iter.Seq[string]) (names []string) {
	if !m.HasMap() {
		return nil
	}
	for _, entry := range m.queueMap.entries {
		switch {
		case entry.source == nil:
			names = append(names, entry.from)
		case strings.Count(entry.from, "*") == strings.Count(entry.to, "*") && !strings.Contains(entry.from, "?"):
			for _, parts := range m.matchesOf(entry.target, paths) {
				names = append(names, fill(entry.from, parts))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// matchesOf returns what a target's stars stand for, in each name of a queue that fits it.
func (m *Model) matchesOf(target *regexp.Regexp, paths iter.Seq[string]) (matches [][]string) {
	for path := range paths {
		for _, name := range m.Names(path) {
			if match := target.FindStringSubmatch(name); match != nil && path != root {
				matches = append(matches, match[1:])
			}
		}
	}
	return matches
}

// IsIn tells whether a job is in the queue that a client names, or under it. reported is the RM's name for the job's
// queue, and alias is the job's [Model.Alias]. Names that are mapped to one queue do not have each other's jobs.
func (m *Model) IsIn(name, reported, alias string) bool {
	if alias != "" && isUnder(Rooted(alias), Rooted(name)) {
		return true
	}
	if alias != "" && m.IsMapped(name) {
		return false
	}
	return isUnder(m.PathOf(reported), m.PathOf(m.Rename(name)))
}
