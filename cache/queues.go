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

type maxima = map[string]Setting[int64]

func (b *builder) readQueues() {
	s := b.snapshot
	s.Queues, s.OpenQueues = map[string]Queue{}, true
	switch s.Scheduler.Value {
	case Capacity:
		if b.KnowsCapacityKeys {
			b.readCapacityQueue("root", nil, 0)
		} else if b.Release.Has(schemas.QueueMaximum) && !b.pageHasMaxima() {
			b.assume("the queues' own maxima cannot be read, so there are taken to be none; set `hadoop_conf`")
		}
		s.Mapped = b.lookUp(capacityPrefix+"queue-mappings", capacityPrefix+"mapping-rule-json", capacityPrefix+"mapping-rule-json-file").Value != ""
		if len(b.PageQueues) > 0 {
			maps.DeleteFunc(s.Queues, func(path string, _ Queue) bool {
				_, shown := b.PageQueues[path]
				return !shown
			})
		}
	case Fair:
		if b.Release.Has(schemas.InheritedQueueMaximum) {
			if b.err = cmp.Or(b.err, b.FairFault); b.FairMaxima == nil && len(b.PageQueues) == 0 {
				b.assume("the queues' own maxima cannot be read, so there are taken to be none; set `web`, or put the allocation file in `hadoop_conf`")
			}
			for path, text := range b.FairMaxima {
				s.Queues[yarn.ShortQueue(path)] = Queue{b.parseMaxima(Setting[string]{text, "maxContainerAllocation of " + path})}
			}
		}
	default:
		return
	}
	// The page shows the queues as they are now, whatever the files say.
	for path, shown := range b.PageQueues {
		queue := Queue{maps.Clone(s.Queues[path].Maximum)}
		for _, t := range s.Types {
			value, found := shown[t.Name]
			if !found || !b.Release.Has(schemas.QueueMaximum) || value.in(t.Unit) == queue.Maximum[t.Name].Value {
				continue
			}
			if delete(queue.Maximum, t.Name); value.in(t.Unit) < t.Maximum.Value {
				queue.Maximum = with(queue.Maximum, t.Name, Setting[int64]{value.in(t.Unit), fromPage})
			}
		}
		s.Queues[path] = queue
	}
	s.DefaultMapped = s.Scheduler.Value == Fair || !b.KnowsCapacityKeys
	s.OpenQueues = s.Scheduler.Value == Fair || len(s.Queues) == 0 || b.createsQueues()
}

func (b *builder) createsQueues() bool {
	for _, source := range b.Sources {
		for key, value := range source.Values {
			creates := strings.HasSuffix(key, ".auto-queue-creation-v2.enabled") || strings.HasSuffix(key, ".auto-create-child-queue.enabled")
			if creates && strings.EqualFold(value, "true") {
				return true
			}
		}
	}
	return false
}

func (b *builder) pageHasMaxima() bool {
	for _, shown := range b.PageQueues {
		if len(shown) > 0 {
			return true
		}
	}
	return false
}

func with(limits maxima, name string, limit Setting[int64]) maxima {
	if limits == nil {
		limits = maxima{}
	}
	limits[name] = limit
	return limits
}

func (b *builder) readCapacityQueue(path string, inherited maxima, depth int) {
	var limits maxima
	if b.Release.Has(schemas.InheritedQueueMaximum) {
		limits = maps.Clone(inherited)
	}
	key := capacityPrefix + path + ".maximum-allocation"
	if all := b.lookUp(key); all.Source != "" && b.Release.Has(schemas.InheritedQueueMaximum) {
		limits = b.parseMaxima(all)
		for _, t := range b.snapshot.Types { // a type that it leaves out is not to be had
			limits[t.Name] = cmp.Or(limits[t.Name], Setting[int64]{0, all.Source})
		}
	} else if b.Release.Has(schemas.QueueMaximum) {
		for name, suffix := range map[string]string{yarn.Memory: "-mb", yarn.VCores: "-vcores"} {
			if limit := b.amount("", -1, key+suffix); limit.Value >= 0 {
				limits = with(limits, name, limit)
			}
		}
	}
	children := strings.FieldsFunc(b.lookUp(capacityPrefix+path+".queues").Value, func(r rune) bool { return r == ',' || r <= ' ' })
	if len(children) == 0 && path != "root" {
		b.snapshot.Queues[yarn.ShortQueue(path)] = Queue{limits}
	}
	for _, child := range children {
		if depth < yarn.MaxDepth {
			b.readCapacityQueue(path+"."+child, limits, depth+1)
		}
	}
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
