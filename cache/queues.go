package cache

import (
	"cmp"
	"maps"
	"regexp"
	"strings"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

const capacityPrefix = "yarn.scheduler.capacity."

// maxima has a queue's maximum allocation, by resource type.
type maxima = map[string]Setting[int64]

func (b *builder) readQueues() {
	s := b.snapshot
	s.Queues = map[string]Queue{}
	switch s.Scheduler.Value {
	case Capacity:
		b.readCapacityQueues()
		b.readPageQueues()
	case Fair:
		b.readFairQueues()
		b.readPageQueues()
	default:
	}
}

const noQueueMaxima = "the queues' own maxima cannot be read, so there are taken to be none"

func (b *builder) readCapacityQueues() {
	if b.CapacitySource != "" {
		b.readCapacityQueue("root", nil, 0)
	} else if b.Release.Has(schemas.QueueMaximum) && !b.pageHasMaxima() {
		b.assume("%s; set `hadoop_conf`", noQueueMaxima)
	}
}

func (b *builder) readFairQueues() {
	if !b.Release.Has(schemas.FairQueueMaximum) {
		return
	}
	if b.Allocations == nil {
		if len(b.PageQueues) == 0 {
			b.assume("%s; set `web`, or put the allocation file in `hadoop_conf`", noQueueMaxima)
		}
		return
	}
	for _, queue := range b.Allocations.Queues {
		if queue.Maximum == "" {
			continue
		}
		found := Setting[string]{queue.Maximum, "maxContainerAllocation of " + queue.Path}
		b.places[found.Source] = b.Allocations.Path + ": " + found.Source
		b.snapshot.Queues[yarn.ShortQueue(queue.Path)] = Queue{b.parseMaxima(found)}
	}
}

// readPageQueues overrides the files with the scheduler page, which shows the queues as they are now.
func (b *builder) readPageQueues() {
	s := b.snapshot
	for path, shown := range b.PageQueues {
		limits := maps.Clone(s.Queues[path].Maximum)
		for _, t := range s.Types {
			amount, found := shown[t.Name]
			limit := amount.in(t.Unit)
			if !found || !b.Release.Has(schemas.QueueMaximum) || limit == limits[t.Name].Value {
				continue
			}
			// For a queue with no maximum of its own, the page shows the cluster's.
			if limit < t.Maximum.Value {
				limits = withLimit(limits, t.Name, Setting[int64]{limit, fromPage})
			} else {
				delete(limits, t.Name)
			}
		}
		s.Queues[path] = Queue{limits}
	}
}

func (b *builder) pageHasMaxima() bool {
	for _, shown := range b.PageQueues {
		if len(shown) > 0 {
			return true
		}
	}
	return false
}

// withLimit sets a limit in a map that may be nil.
func withLimit(limits maxima, name string, limit Setting[int64]) maxima {
	if limits == nil {
		limits = maxima{}
	}
	limits[name] = limit
	return limits
}

// readCapacityQueue adds the leaves at and under path to the snapshot. inherited has the parent's maxima.
func (b *builder) readCapacityQueue(path string, inherited maxima, depth int) {
	limits := b.readCapacityMaxima(path, inherited)
	children := b.list(capacityPrefix + path + ".queues")
	if len(children) == 0 && path != "root" {
		b.snapshot.Queues[yarn.ShortQueue(path)] = Queue{limits}
	}
	if depth >= yarn.MaxDepth {
		return
	}
	for _, child := range children {
		b.readCapacityQueue(path+"."+child, limits, depth+1)
	}
}

func (b *builder) readCapacityMaxima(path string, inherited maxima) maxima {
	key := capacityPrefix + path + ".maximum-allocation"
	var limits maxima
	if b.Release.Has(schemas.InheritedQueueMaximum) {
		if all := b.lookUp(key); all.isSet() {
			limits = b.parseMaxima(all)
			for _, t := range b.snapshot.Types { // the queue grants none of a type that the key leaves out
				limits[t.Name] = cmp.Or(limits[t.Name], Setting[int64]{0, all.Source})
			}
			return limits
		}
		limits = maps.Clone(inherited)
	}
	if b.Release.Has(schemas.QueueMaximum) {
		for name, suffix := range builtInSuffixes {
			if limit := b.amount(-1, key+suffix); limit.Value >= 0 {
				limits = withLimit(limits, name, limit)
			}
		}
	}
	return limits
}

// oldStyle is one part of "2500 mb, 2 vcores".
var oldStyle = regexp.MustCompile(`^(?i)(\d+)(?:\.\d*)?\s*(mb|vcores)$`)

// aliases are the short names that a queue's maximum may use.
var aliases = map[string]string{"mb": yarn.Memory, "memory": yarn.Memory, "gpu": "yarn.io/gpu", "fpga": "yarn.io/fpga"}

// parseMaxima reads "memory-mb=2500,vcores=2", or the FairScheduler's older form.
func (b *builder) parseMaxima(found Setting[string]) maxima {
	limits := maxima{}
	for part := range strings.SplitSeq(strings.Trim(found.Value, "[] \t\r\n"), ",") {
		name, value, _ := strings.Cut(part, "=")
		if match := oldStyle.FindStringSubmatch(strings.TrimSpace(part)); match != nil {
			name, value = strings.ToLower(match[2]), match[1]
		}
		name = strings.TrimSpace(name)
		if t := b.snapshot.Type(cmp.Or(aliases[name], name)); t != nil {
			limits[t.Name] = b.parse(Setting[string]{value, found.Source}, settingUnit(*t))
		}
	}
	return limits
}
