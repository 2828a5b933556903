package scheduler

import (
	"slices"
	"strings"

	"github.com/yarngate/yarngate/schemas"
)

// create answers for a queue that the RM would have to create.
//
// An RM names a queue's metrics by the parts of its path, trimmed, and leaves out empty ones. If two queues get the
// same name in that way, the scheduler throws on a thread whose failure ends the RM. A malformed queue that does no
// harm at once would do so when the well-formed one is next asked for. From 2.8 the FairScheduler checks the name,
// but from 3.3 that check throws on the same thread.
func (p *placement) create(path string) {
	isOnTheWay := func(other string) bool { return p.byPath[other] == nil && isUnder(path, other) }
	switch {
	case slices.ContainsFunc(p.shadowed, isOnTheWay):
		p.fatal("it has a queue whose name differs from %.100q only by spaces or dots", path)
	case !isMalformed(path):
		p.Path = path
	case p.survivesMalformed():
		p.rejectMalformed(path)
	default:
		p.fatal("the queue's name %.100q has an empty part, or space around one", path)
	}
}

func (p *placement) survivesMalformed() bool {
	return p.kind == Fair && p.release.Has(schemas.FairChecksNames) && !p.release.Has(schemas.FairPlacesEarly)
}

func (p *placement) rejectMalformed(name string) {
	p.reject("takes no queue name with an empty part or with space around one, such as %.100q", name)
}

func (p *placement) fatal(format string, args ...any) {
	p.reject("has a ResourceManager that may exit if it is sent this job: "+format, args...)
	p.Fatal = true
}

// MayBeFatal tells whether a job that names this queue could end some RM, so that it must not be sent unjudged.
func MayBeFatal(name string) bool { return isMalformed(name) }

func isMalformed(path string) bool {
	for part := range strings.SplitSeq(path, ".") {
		if part == "" || strings.TrimSpace(part) != part {
			return true
		}
	}
	return false
}

func hasBadEnds(name string) bool {
	return strings.TrimSpace(name) != name || strings.Trim(name, ".") != name || name == ""
}

// nearestAbove returns the last queue on the way to a path. It walks down, so that a long name costs no more than
// the tree is deep.
func (t *tree) nearestAbove(path string) *Queue {
	nearest := t.byPath[root]
	for end := len(rootPrefix); end < len(path); end++ {
		if path[end] != '.' {
			continue
		}
		queue := t.byPath[path[:end]]
		if queue == nil {
			break
		}
		nearest = queue
	}
	return nearest
}
