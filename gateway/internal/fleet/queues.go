package fleet

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A queueWatcher joins three sources into one model: the RM's list over RPC, which is the surest word on what exists
// and runs; its scheduler page, with limits; and the snapshot, with rules. Each stands until it is read again, also
// across the RM's restarts.
type queueWatcher struct {
	latest atomic.Pointer[scheduler.Reading]

	mu       sync.Mutex
	sources  queueSources
	mapFault string // the last that was logged
}

type queueSources struct {
	listed  queueList
	stored  journal.Scheduler
	page    []scheduler.Queue
	counted time.Time
	history *scheduler.History
	version scheduler.Version
}

// A queueList is what getQueueInfo tells.
type queueList struct {
	queues []scheduler.Queue
	kind   scheduler.Kind // as the spelling shows it; empty if it does not
	began  time.Time
	memory map[string]int64 // in use, by path, as far as the RM tells
}

// Queues never returns nil.
func (m *Member) Queues() *scheduler.Reading { return m.queues.latest.Load() }

// QueueMemory returns the megabytes that each queue uses, by path, if the RM tells. The caller must not change them.
func (m *Member) QueueMemory() map[string]int64 {
	m.queues.mu.Lock()
	defer m.queues.mu.Unlock()
	return m.queues.sources.listed.memory
}

// AwaitQueues gives a new RM a moment to be read.
func (m *Member) AwaitQueues(ctx context.Context) *scheduler.Model {
	m.AwaitScheduler(ctx)
	m.awaitRead(ctx, &m.inventory.changed, func(session *cluster.Session) bool {
		return m.inventory.latest.Load().session == session
	})
	return m.Queues().Model
}

func (m *Member) inheritQueues(earlier *Member) {
	sources := queueSources{history: scheduler.NewHistory()}
	if earlier != nil {
		earlier.queues.mu.Lock()
		sources = earlier.queues.sources
		earlier.queues.mu.Unlock()
	}
	sources.stored = m.scheduler.latest.Load().Scheduler
	m.updateQueues(func(s *queueSources) { *s = sources })
}

// ReadQueues reads the queues' states and limits again, for when jobs wait. What cannot be read stays as it was.
func (m *Member) ReadQueues(ctx context.Context) {
	session := m.ResponsiveOrNil()
	if session == nil {
		return
	}
	_ = m.readQueueList(ctx, session) // the inventory's watcher logs a failure
	if m.Queues().Model.Kind() == scheduler.Fair {
		return // its page has no limit that fails a job
	}
	began := time.Now()
	if page, err := session.PageQueues(ctx); err == nil { // and the scheduler's watcher logs this one
		m.updateQueues(func(s *queueSources) { s.setPage(page, began) })
		m.countRefreshes(ctx, session)
	}
}

// countRefreshes is how the gateway learns that mappings may have changed, which no page shows.
func (m *Member) countRefreshes(ctx context.Context, session *cluster.Session) {
	if count, err := session.QueueRefreshes(ctx); err == nil {
		m.queues.mu.Lock()
		defer m.queues.mu.Unlock()
		m.queues.sources.setVersion(scheduler.Version{Run: session.Profile().Timestamp, Refreshes: count})
	}
}

func (s *queueSources) setVersion(version scheduler.Version) {
	s.version = version
	s.history.SetVersion(version)
}

func (s *queueSources) setPage(page []scheduler.Queue, began time.Time) {
	if !began.IsZero() && !began.Before(s.counted) {
		s.page = page
		s.counted = began
	}
}

func (m *Member) readQueueList(ctx context.Context, session *cluster.Session) error {
	list := queueList{began: time.Now(), memory: map[string]int64{}}
	reply, err := cluster.CallTyped[yarnpb.GetQueueInfoResponse](ctx, session, session.OwnUser(),
		yarn.GetQueueInfo, yarn.AllQueuesRequest())
	if yarn.IsRetriable(err) || ctx.Err() != nil { // after any other error the RM lists no queue
		return err
	}
	root := reply.GetQueueInfo()
	if children := root.GetChildQueues(); len(children) > 0 {
		list.kind = scheduler.Capacity
		if strings.HasPrefix(children[0].GetQueueName(), "root.") {
			list.kind = scheduler.Fair
		}
		// A scheduler that knows of labels gives its root all of them.
		list.add(root, "root", false, len(root.GetAccessibleNodeLabels()) > 0)
	}
	m.updateQueues(func(s *queueSources) {
		if !list.began.Before(s.listed.began) {
			s.listed = list
		}
		if run := session.Profile().Timestamp; run != s.version.Run {
			s.setVersion(scheduler.Version{Run: run})
		}
	})
	return nil
}

// add lists a queue and all under it.
func (l *queueList) add(info *yarnpb.QueueInfo, path string, stopped, knowsLabels bool) {
	queue := scheduler.Queue{
		Path:         path,
		Parent:       len(info.GetChildQueues()) > 0,
		Stopped:      stopped || info.State != nil && info.GetState() != yarnpb.QueueState_Q_RUNNING,
		DefaultLabel: strings.TrimPrefix(info.GetDefaultNodeLabelExpression(), "<DEFAULT_PARTITION>"),
	}
	if knowsLabels {
		queue.Labels = append([]string{}, info.GetAccessibleNodeLabels()...)
	}
	if statistics := info.GetQueueStatistics(); statistics != nil {
		l.memory[path] = statistics.GetAllocatedMemoryMB()
	}
	l.queues = append(l.queues, queue)
	for _, child := range info.GetChildQueues() {
		l.add(child, scheduler.ChildPath(path, child.GetQueueName()), queue.Stopped, knowsLabels)
	}
}

// updateQueues changes the sources, and builds the model again.
func (m *Member) updateQueues(change func(*queueSources)) {
	w := &m.queues
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.sources)
	w.latest.Store(m.joinQueues(&w.sources))
	m.logQueueMap()
}

func (m *Member) joinQueues(s *queueSources) *scheduler.Reading {
	kind := s.listed.kind
	var layout scheduler.Layout
	var release *schemas.Release
	if snapshot := s.stored.Snapshot; snapshot != nil {
		release = snapshot.Schema()
		// The CapacityScheduler may be only assumed, and the list then tells better.
		own := scheduler.Kind(snapshot.Scheduler.Value)
		if kind == "" || kind == own || own != scheduler.Capacity && snapshot.Scheduler.Value != cache.Unknown {
			kind = own
			layout = snapshot.FullLayout()
		}
	}
	if profile := m.Profile(); profile != nil {
		release = profile.Adapter.Release()
	}
	if release == nil {
		return &scheduler.Reading{Model: (*scheduler.Model)(nil).WithMap(m.queueMap)}
	}
	showsCreation := len(layout.Queues) > 0 || len(s.page) > 0
	if len(s.page) > 0 {
		layout.Queues = cache.WithDetails(s.page, layout.Queues)
	}
	layout.Queues = scheduler.Merge(s.listed.queues, layout.Queues)
	m.applyConfiguredLimits(scheduler.New(kind, release, layout, nil).WithMap(m.queueMap))
	hasLimits := !s.counted.IsZero() || s.stored.FromWeb && len(s.stored.Snapshot.Layout.Queues) > 0
	return &scheduler.Reading{
		Model:         scheduler.New(kind, release, layout, s.history).WithMap(m.queueMap),
		Counted:       s.counted,
		LimitsUnread:  len(m.config.Web) > 0 && kind == scheduler.Capacity && !hasLimits,
		ShowsCreation: showsCreation,
	}
}

// applyConfiguredLimits writes max_applications into the queues of a model that nobody else has yet.
// Of several names for one queue, the lowest limit holds.
func (m *Member) applyConfiguredLimits(model *scheduler.Model) {
	lowest := map[*scheduler.Queue]int{}
	for name, most := range m.config.MaxApplications {
		if queue := cmp.Or(model.Find(model.Rename(name)), model.Find(name)); queue != nil {
			lowest[queue] = min(cmp.Or(lowest[queue], most), most)
		}
	}
	for queue, most := range lowest {
		limit := scheduler.Limit{}
		if queue.Limit != nil {
			limit = *queue.Limit
		}
		limit.Max = most
		queue.Limit = &limit
	}
}
