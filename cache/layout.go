package cache

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// defaultMaxApplications is the CapacityScheduler's limit for a whole cluster.
const defaultMaxApplications = 10_000

// Get and Fail make a builder a [scheduler.Settings].
func (b *builder) Get(key string) string { return b.lookUp(key).Value }

func (b *builder) Fail(key string, err error) { b.fail(b.lookUp(key), err) }

// readLayout prefers the scheduler page to the files, since it shows the queues as they are now.
func (b *builder) readLayout() {
	layout := &b.snapshot.Layout
	switch b.snapshot.Scheduler.Value {
	case Capacity:
		layout.Rules = scheduler.CapacityRules(b.Release, b, b.CapacitySource, b.MappingFile)
		layout.Rules.Live = b.LiveRules
		if b.CapacitySource != "" {
			most := b.amount(defaultMaxApplications, capacityPrefix+"maximum-applications")
			layout.Rules.MaxApplications = int(most.Value)
			b.addCapacityQueue("root", 0)
		}
	case Fair:
		var err error
		layout.Rules, err = scheduler.FairRules(b, b.Allocations)
		b.err = cmp.Or(b.err, b.FairErr, err)
		if b.Allocations != nil {
			for _, queue := range b.Allocations.Queues {
				layout.Queues = append(layout.Queues, scheduler.Queue{Path: queue.Path, Parent: queue.Parent})
			}
		}
	default:
	}
	if len(b.Page) > 0 {
		layout.Queues = WithDetails(b.Page, layout.Queues)
	}
}

// WithDetails returns the queues of a scheduler page, with what older releases tell only in their files.
func WithDetails(page, known []scheduler.Queue) []scheduler.Queue {
	byPath := map[string]scheduler.Queue{}
	for _, queue := range known {
		byPath[queue.Path] = queue
	}
	queues := make([]scheduler.Queue, len(page))
	for i, queue := range page {
		if queue.Parent {
			queue.Creates = cmp.Or(queue.Creates, byPath[queue.Path].Creates)
		}
		queue.Absolute = queue.Absolute || byPath[queue.Path].Absolute
		queues[i] = queue
	}
	return queues
}

func (b *builder) addCapacityQueue(path string, depth int) {
	prefix := capacityPrefix + path + "."
	isOn := func(key string, since schemas.Feature) bool {
		return b.Release.Has(since) && strings.EqualFold(b.Get(prefix+key), "true")
	}
	children := b.list(prefix + "queues")
	queue := scheduler.Queue{Path: path, Absolute: strings.HasPrefix(b.Get(prefix+"capacity"), "[")}
	if isOn("auto-create-child-queue.enabled", schemas.ManagedParents) {
		queue.Creates = scheduler.Legacy
	} else if isOn("auto-queue-creation-v2.enabled", schemas.MappingRules) {
		queue.Creates = scheduler.Flexible
	}
	queue.Parent = len(children) > 0 || queue.Creates != "" || depth == 0
	if depth == 0 && len(children) == 0 && queue.Creates == "" {
		return // the file names no queue, so none is known
	}
	b.snapshot.Layout.Queues = append(b.snapshot.Layout.Queues, queue)
	if depth >= yarn.MaxDepth {
		b.Fail(prefix+"queues", fmt.Errorf("queues are nested beyond the limit of %d levels", yarn.MaxDepth))
		return
	}
	for _, child := range children {
		b.addCapacityQueue(path+"."+child, depth+1)
	}
}

// Model returns the model of the snapshot's queues, or nil if none is known.
func (s *Snapshot) Model() *scheduler.Model {
	return scheduler.New(scheduler.Kind(s.Scheduler.Value), s.Schema(), s.FullLayout(), nil)
}

// FullLayout is the snapshot's Layout. One that was stored without it still has its leaves.
func (s *Snapshot) FullLayout() scheduler.Layout {
	layout := s.Layout
	if len(layout.Queues) == 0 && s.Scheduler.Value == Capacity {
		for path := range s.Queues {
			layout.Queues = append(layout.Queues, scheduler.Queue{Path: scheduler.Rooted(path)})
		}
	}
	return layout
}
