package migration

import (
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/audit"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
)

// followEvery is how soon a replica learns of a change that was made on another.
const followEvery = time.Second

// A Store has a copy of the journal's migrations, and makes every change to them. It outlives reloads.
type Store struct {
	journal  *journal.Journal
	audit    *audit.Log
	log      *slog.Logger
	settings atomic.Pointer[config.Config]
	current  atomic.Pointer[Set]
	updating *semaphore.Weighted // keeps a slow read from undoing a write
	changed  wait.Signal
	orphans  orphans
}

// Open reads the migrations. [Store.Configure] must come before any other call.
func Open(ctx context.Context, j *journal.Journal, audit *audit.Log, log *slog.Logger) (*Store, error) {
	s := &Store{journal: j, audit: audit, log: log, updating: semaphore.NewWeighted(1)}
	s.current.Store(&Set{})
	return s, s.Refresh(ctx)
}

// Configure is called whenever the settings change.
func (s *Store) Configure(settings *config.Config) {
	s.settings.Store(settings)
	s.changed.Broadcast()
}

// Current returns the migrations from memory. A nil Store has none.
func (s *Store) Current() Set {
	if s == nil {
		return nil
	}
	return *s.current.Load()
}

// Find returns a migration as the journal has it now.
func (s *Store) Find(ctx context.Context, from, to string) (*Chooser, error) {
	if err := s.Refresh(ctx); err != nil {
		return nil, err
	}
	if m := s.Current().Find(from, to); m != nil {
		return m, nil
	}
	return nil, notFound(from, to)
}

// Changed returns a channel that is closed when a migration or the settings have changed.
func (s *Store) Changed() <-chan struct{} { return s.changed.Changed() }

// Refresh takes in what other replicas have changed.
func (s *Store) Refresh(ctx context.Context) error {
	return s.replace(ctx, func() ([]*journal.Migration, error) { return s.journal.Migrations(ctx) })
}

func (s *Store) replace(ctx context.Context, read func() ([]*journal.Migration, error)) error {
	if err := s.updating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.updating.Release(1)
	all, err := read()
	same := func(c *Chooser, m *journal.Migration) bool { return reflect.DeepEqual(c.Migration, m) }
	if err != nil || slices.EqualFunc(s.Current(), all, same) {
		return err
	}
	var set Set
	for _, m := range all {
		set = append(set, NewChooser(m))
	}
	s.current.Store(&set)
	s.changed.Broadcast()
	return nil
}

// Follow is needed only where other replicas share the journal. It runs until ctx ends.
func (s *Store) Follow(ctx context.Context) {
	for journal.IsDatabase(s.settings.Load().State) && wait.For(ctx, followEvery) {
		_ = s.Refresh(ctx) // while the journal is unavailable, they cannot change
	}
}

// An edit is one change of the migrations, under way.
type edit struct {
	all     []*journal.Migration
	now     time.Time
	auto    bool
	events  []api.Event
	removed []*journal.Migration
}

// maxDecisions is how many decisions a migration keeps.
const maxDecisions = 200

// decide notes a change that has just been made to a migration.
func (e *edit) decide(m *journal.Migration, kind, job, why string) {
	decision := journal.Decision{
		Number: lastDecision(m) + 1, At: e.now, Kind: kind, Percent: m.Percent, Job: job, Auto: e.auto, Why: why,
	}
	m.Decisions = append(m.Decisions[max(len(m.Decisions)+1-maxDecisions, 0):], decision)
	if m.Decided == nil {
		m.Decided = map[string]int{}
	}
	m.Decided[kind]++
	e.events = append(e.events, eventOf(m, decision))
}

func lastDecision(m *journal.Migration) int {
	if len(m.Decisions) == 0 {
		return 0
	}
	return m.Decisions[len(m.Decisions)-1].Number
}

func (e *edit) find(from, to string) (*journal.Migration, error) {
	for _, m := range e.all {
		if m.From == from && m.To == to {
			return m, nil
		}
	}
	return nil, notFound(from, to)
}

func (e *edit) remove(m *journal.Migration) {
	e.all = slices.DeleteFunc(e.all, func(other *journal.Migration) bool { return other == m })
	e.removed = append(e.removed, m)
}

// update stores what change makes of the migrations, and audits its decisions. change may be called again.
func (s *Store) update(ctx context.Context, change func(*edit) error) error {
	var e *edit
	hasWebhook := s.settings.Load().Migration.Webhook != ""
	apply := func(all []*journal.Migration) ([]*journal.Migration, error) {
		e = &edit{all: all, now: time.Now().UTC()}
		err := change(e)
		for _, m := range e.all {
			if !hasWebhook { // one that is set later gets no old news
				m.Notified = lastDecision(m)
			}
		}
		return e.all, err
	}
	err := s.replace(ctx, func() ([]*journal.Migration, error) { return s.journal.UpdateMigrations(ctx, apply) })
	if err != nil {
		return err
	}
	if hasWebhook && len(e.removed) > 0 {
		s.orphans.add(e.removed)
		s.changed.Broadcast()
	}
	for _, event := range e.events {
		d := event.Decision
		s.audit.Record(ctx, "migration "+d.Kind, nil,
			"from", event.From, "to", event.To, "percent", d.Percent, "auto", d.Auto, "why", d.Why)
	}
	return nil
}
