package fleet

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

// stateEvery is how soon a replica learns that a cluster was drained, paused or resumed on another.
const stateEvery = time.Second

// A clusterState is a copy of the journal's note of what operators have made of a cluster.
type clusterState struct {
	note      journal.Note[string]
	changing  *semaphore.Weighted // keeps a slow read from undoing a write
	known     atomic.Value        // a place.State
	sinceNote journal.Note[time.Time]
	since     atomic.Pointer[time.Time] // when known began; zero if that was not stored
	dropped   atomic.Bool               // a reload has taken the cluster out
}

func newClusterState(j *journal.Journal, name string) *clusterState {
	return &clusterState{
		note:      j.ClusterState(name),
		sinceNote: j.ClusterStateSince(name),
		changing:  semaphore.NewWeighted(1),
	}
}

func (s *clusterState) stored(ctx context.Context) (place.State, error) {
	stored, _, err := s.note.Get(ctx)
	return cmp.Or(place.State(stored), place.Active), err
}

func (s *clusterState) read(ctx context.Context) error {
	if err := s.changing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.changing.Release(1)
	state, err := s.stored(ctx)
	if err != nil || s.known.Load() == state {
		return err
	}
	since, _, _ := s.sinceNote.Get(ctx) // it is only shown
	s.since.Store(&since)
	s.known.Store(state)
	return nil
}

// StateSince returns when the state last changed, or zero if that is not known.
func (m *Member) StateSince() time.Time { return *m.state.since.Load() }

// State tells whether the cluster is active, drained or paused.
func (m *Member) State() place.State { return m.state.known.Load().(place.State) }

// SetState stores an operator's decision, for every replica.
func (m *Member) SetState(ctx context.Context, state place.State) error {
	if err := m.state.changing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer m.state.changing.Release(1)
	since := m.StateSince()
	if state != m.State() {
		since = time.Now()
		if err := m.state.sinceNote.Put(ctx, since); err != nil {
			return err
		}
	}
	err := m.state.note.Put(ctx, string(state))
	if err == nil {
		m.state.since.Store(&since)
		m.state.known.Store(state)
		m.set.changed.Broadcast()
		m.set.states.Broadcast()
	}
	return err
}

// followState is needed only where other replicas share the journal.
func (m *Member) followState(ctx context.Context) {
	for journal.IsDatabase(m.set.settings.State) && wait.For(ctx, stateEvery) {
		before := m.State()
		_ = m.state.read(ctx) // while the journal is unavailable, the state cannot change
		if m.State() != before {
			m.set.changed.Broadcast()
			m.set.states.Broadcast()
		}
	}
}

// TakesJobs is the last check before a send. It asks the journal, which another replica may just have changed.
func (m *Member) TakesJobs(ctx context.Context) error {
	state, err := m.state.stored(ctx)
	if err != nil {
		return err
	}
	if state != place.Active || m.state.dropped.Load() {
		return fmt.Errorf("cluster %q is %w: it has just been drained, paused or dropped", m.Name, yarn.ErrUnavailable)
	}
	return nil
}
