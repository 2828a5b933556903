package fleet

import (
	"context"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/wait"
)

const schedulerEvery = 30 * time.Second

// A schedulerWatcher has the latest snapshot of a cluster's scheduler settings.
type schedulerWatcher struct {
	latest  atomic.Pointer[schedulerState]
	changed wait.Signal
}

// A schedulerState is never changed, only replaced.
type schedulerState struct {
	journal.Scheduler
	session *cluster.Session // of the last refresh
	stale   string           // why that did not read everything
	page    []scheduler.Queue
	pageAt  time.Time // zero unless that refresh read the scheduler page
}

// Snapshot returns the scheduler's settings as they were last read, or nil if they never were.
func (m *Member) Snapshot() *cache.Snapshot { return m.scheduler.latest.Load().Snapshot }

// AwaitScheduler is Snapshot, but gives a new RM a moment to be read. It also says why the snapshot may be out of date.
func (m *Member) AwaitScheduler(ctx context.Context) (snapshot *cache.Snapshot, stale string) {
	_, _ = m.AwaitSession(ctx) // just after a start, the first attempt to connect is under way
	m.awaitRead(ctx, &m.scheduler.changed, func(session *cluster.Session) bool {
		return m.scheduler.latest.Load().session == session
	})
	latest := m.scheduler.latest.Load()
	if m.ResponsiveOrNil() == nil {
		return latest.Snapshot, "the cluster does not answer"
	}
	return latest.Snapshot, latest.stale
}

// inheritScheduler starts from the member before this one, or from the journal, or else from the config alone.
func (m *Member) inheritScheduler(ctx context.Context, earlier *Member) {
	var state schedulerState
	if earlier != nil && earlier.Snapshot() != nil {
		state = *earlier.scheduler.latest.Load()
	} else if stored, found, err := m.journal.ClusterScheduler(m.Name).Get(ctx); found && err == nil {
		state.Scheduler = stored
	} else {
		state.Snapshot = m.configuredSnapshot()
	}
	if state.Snapshot != nil {
		overrides := cache.Inputs{Scheduler: cache.Rule(m.config.Follows), Calculator: m.config.Calculator}
		state.Snapshot = state.Snapshot.Patched(overrides)
	}
	m.scheduler.latest.Store(&state)
}

// configuredSnapshot returns nil unless the config has both the release and a hadoop_conf that can be read.
func (m *Member) configuredSnapshot() *cache.Snapshot {
	release, err := m.set.settings.Catalog.Find(m.config.Release)
	if err != nil || m.config.HadoopConf == "" {
		return nil
	}
	in, err := cluster.LocalInputs(m.config, release)
	if err != nil {
		return nil
	}
	snapshot, _ := cache.Build(in)
	return snapshot
}

// watchScheduler refreshes when the RM or its number of nodes changes, and from time to time, until ctx ends.
func (m *Member) watchScheduler(ctx context.Context) {
	// The first refreshes of a new RM come early, since its web server may still be starting.
	backoff := wait.Backoff{First: time.Second, Max: schedulerEvery}
	var next, recounted time.Time
	var nodes int64
	var stored *cache.Snapshot
	for ctx.Err() == nil {
		changed := m.Changed()
		session := m.ResponsiveOrNil()
		before := m.scheduler.latest.Load()
		if session == nil {
			wait.ForChange(ctx, changed, wait.Forever)
			continue
		}
		nodesChanged := isNodeNews(nodes, session.NodeCount(), recounted)
		if session == before.session && !nodesChanged && time.Now().Before(next) {
			wait.ForChange(ctx, changed, time.Until(next))
			continue
		}
		if session != before.session {
			backoff.Reset()
		}
		if nodesChanged && nodes > 0 {
			recounted = time.Now()
		}
		nodes = session.NodeCount()
		after := m.readScheduler(ctx, session, before)
		if ctx.Err() != nil {
			return // the member that follows this one must not inherit a read that was cut short
		}
		next = time.Now().Add(backoff.Next())
		m.updateQueues(func(s *queueSources) {
			s.stored = after.Scheduler
			s.setPage(after.page, after.pageAt)
		})
		m.scheduler.latest.Store(after)
		m.scheduler.changed.Broadcast()
		m.set.changed.Broadcast()
		m.logScheduler(before, after)
		isNews := after.Snapshot != nil && !reflect.DeepEqual(stored, after.Snapshot)
		if isNews && m.journal.ClusterScheduler(m.Name).Put(ctx, after.Scheduler) == nil {
			stored = after.Snapshot
		}
	}
}

func (m *Member) logScheduler(before, after *schedulerState) {
	if after.stale != "" && after.stale != before.stale {
		m.log.Warn("cannot refresh the scheduler's settings", "cause", after.stale)
	}
	if after.stale == "" && (after.session != before.session || before.stale != "") {
		m.log.Info("read the scheduler's settings")
	}
}

// readScheduler keeps the last good snapshot if anything that went into it cannot be read now. What RPC tells, such
// as the maximum, is then still patched in.
func (m *Member) readScheduler(ctx context.Context, session *cluster.Session, before *schedulerState) *schedulerState {
	ctx, cancel := context.WithTimeout(ctx, cluster.CallTimeout)
	defer cancel()
	after := &schedulerState{Scheduler: before.Scheduler, session: session}
	in, localErr := cluster.LocalInputs(m.config, session.Profile().Adapter.Release())
	if err := session.ProbeScheduler(ctx, &in); err != nil {
		after.stale = err.Error()
		return after
	}
	if before.Snapshot != nil {
		after.Snapshot = before.Snapshot.Patched(in)
	}
	if localErr != nil {
		after.stale = localErr.Error()
		return after
	}
	fromWeb, err := session.ReadScheduler(ctx, &in)
	if err != nil {
		after.stale = err.Error()
		if before.FromWeb && before.Snapshot.Release == in.Release.String() {
			return after
		}
	}
	if fromWeb {
		after.page = in.Page
		after.pageAt = in.Taken
		m.countRefreshes(ctx, session)
	}
	snapshot, err := cache.Build(in)
	if err != nil {
		after.stale = err.Error()
		return after
	}
	after.Scheduler = journal.Scheduler{Snapshot: snapshot, FromWeb: fromWeb}
	return after
}
