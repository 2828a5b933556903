package journal

import (
	"slices"
	"sync"
	"time"

	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	// maxEndedByGateway is how many of the jobs that the gateway ended stay in lists, as an RM keeps its last 1,000.
	maxEndedByGateway = 1000
	// A generation of tombstones is closed at this size or this age. Far fewer jobs can end, and far less time can
	// pass, between the commit of a write and its arrival in the index.
	maxTombstones = 20_000
	tombstoneAge  = time.Minute
	// clockSlack, in milliseconds, allows for the difference between replicas' clocks. It equals the least
	// `retention`, so that no id can start over within it.
	clockSlack = 1000
)

// A memIndex has the unfinished applications in memory, and the latest of those that the gateway ended.
//
// With PostgreSQL, versions of a record arrive out of order, since both the writer and the feed bring them. The index
// keeps the highest. For an ended job it keeps a tombstone, so that a late version cannot bring the job back.
type memIndex struct {
	mu             sync.RWMutex
	unfinished     map[yarn.AppID]*Application
	endedByGateway []*Application              // the oldest first
	tombstones     [2]map[yarn.AppID]tombstone // the current generation, and the one before
	aging          *time.Timer                 // set while there are tombstones
	subscriber     func(before, after *Application)
	changed        wait.Signal
	catalog        catalog // its lock is taken after mu
}

type tombstone struct {
	version int64
	changed int64 // in Unix milliseconds
}

func newMemIndex() *memIndex {
	m := &memIndex{unfinished: map[yarn.AppID]*Application{}, tombstones: [2]map[yarn.AppID]tombstone{{}, {}}}
	m.catalog.reset()
	return m
}

// apply takes in a record, unless that version or a later one has come already.
func (m *memIndex) apply(a *Application) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.unfinished[a.ID]
	if before != nil && before.Version >= a.Version || m.hasTombstone(a) {
		return
	}
	// An ended job may change again, as when a cluster shows it after all. A new job skips the search.
	if before == nil && (a.Version > 1 || a.EndedByGateway) {
		m.endedByGateway = slices.DeleteFunc(m.endedByGateway, func(old *Application) bool { return old.ID == a.ID })
	}
	if before == nil || !a.Unfinished() {
		m.catalog.follow(a)
	}
	if a.Unfinished() {
		m.unfinished[a.ID] = a
	} else {
		delete(m.unfinished, a.ID)
		m.addTombstone(a)
		if a.EndedByGateway {
			excess := max(len(m.endedByGateway)+1-maxEndedByGateway, 0)
			m.endedByGateway = append(m.endedByGateway[excess:], a)
		}
	}
	if m.subscriber != nil {
		m.subscriber(before, a)
	}
	m.changed.Broadcast()
}

// Changed returns a channel that is closed when a record has changed.
func (m *memIndex) Changed() <-chan struct{} { return m.changed.Changed() }

func (m *memIndex) addTombstone(a *Application) {
	m.tombstones[0][a.ID] = tombstone{version: a.Version, changed: a.Changed.UnixMilli()}
	if len(m.tombstones[0]) > maxTombstones {
		m.rotateTombstones()
	}
	if m.aging == nil {
		m.aging = time.AfterFunc(tombstoneAge, m.ageTombstones)
	}
}

func (m *memIndex) rotateTombstones() {
	m.tombstones = [2]map[yarn.AppID]tombstone{{}, m.tombstones[0]}
}

func (m *memIndex) ageTombstones() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rotateTombstones()
	if m.aging == nil || len(m.tombstones[1]) == 0 {
		m.aging = nil
		return
	}
	m.aging.Reset(tombstoneAge)
}

func (m *memIndex) stopAging() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.aging != nil {
		m.aging.Stop()
		m.aging = nil
	}
}

// hasTombstone tells whether the job ended in this version or a later one. It compares times as well as versions,
// since an id starts over at version 1 once its record is pruned.
func (m *memIndex) hasTombstone(a *Application) bool {
	for _, generation := range m.tombstones {
		stone, found := generation[a.ID]
		if found && stone.version >= a.Version && a.Changed.UnixMilli() <= stone.changed+clockSlack {
			return true
		}
	}
	return false
}

// replace makes the index have just these records, whatever their versions: the store may have gone back in time.
func (m *memIndex) replace(records []*Application) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.changed.Broadcast()
	m.catalog.reset()
	previous := m.unfinished
	m.unfinished = map[yarn.AppID]*Application{}
	m.endedByGateway = nil
	m.tombstones = [2]map[yarn.AppID]tombstone{{}, {}}
	for _, a := range records {
		if a.Unfinished() {
			m.unfinished[a.ID] = a
		} else {
			m.endedByGateway = append(m.endedByGateway, a)
		}
	}
	slices.SortFunc(m.endedByGateway, func(a, b *Application) int { return a.Changed.Compare(b.Changed) })
	if m.subscriber == nil {
		return
	}
	for id, before := range previous {
		if m.unfinished[id] == nil {
			m.subscriber(before, nil)
		}
	}
	m.replay(previous)
}

// replay tells the subscriber of each unfinished job that differs from its record in previous. Pending jobs come in
// their order, which makes a subscriber's sorted lists cheap to build.
func (m *memIndex) replay(previous map[yarn.AppID]*Application) {
	var pending []*Application
	for id, a := range m.unfinished {
		before := previous[id]
		switch {
		case before != nil && before.Version == a.Version && before.Changed.Equal(a.Changed):
			m.unfinished[id] = before // the one that the subscriber has
		case a.Pending != nil:
			pending = append(pending, a)
		default:
			m.subscriber(before, a)
		}
	}
	slices.SortFunc(pending, ByAcceptance)
	for _, a := range pending {
		m.subscriber(previous[a.ID], a)
	}
}

// Subscribe tells one subscriber of every unfinished application, and then of every change, in order.
// before is nil unless the job was unfinished; after is nil if its record has vanished.
// The subscriber runs under the journal's lock, and must not call it.
func (m *memIndex) Subscribe(subscriber func(before, after *Application)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subscriber = subscriber
	m.replay(nil)
}

// Known returns the record of an unfinished application from memory, or nil.
func (m *memIndex) Known(id yarn.AppID) *Application {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.unfinished[id]
}

// Version returns the version of an application's record if it is unfinished or has just ended, and otherwise 0.
func (m *memIndex) Version(id yarn.AppID) int64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if a := m.unfinished[id]; a != nil {
		return a.Version
	}
	return max(m.tombstones[0][id].version, m.tombstones[1][id].version)
}

// Unfinished lists, in no order, the applications that may yet run and that wanted accepts.
func (m *memIndex) Unfinished(wanted func(*Application) bool) []*Application {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var list []*Application
	for _, a := range m.unfinished {
		if wanted(a) {
			list = append(list, a)
		}
	}
	return list
}

// EndedByGateway lists the latest applications that the gateway ended.
func (m *memIndex) EndedByGateway() []*Application {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Clone(m.endedByGateway)
}

// ForgetEnded is the part of [Journal.Prune] that every replica must do for itself.
func (m *memIndex) ForgetEnded(before time.Time) {
	m.catalog.forget(before)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endedByGateway = slices.DeleteFunc(m.endedByGateway, func(a *Application) bool {
		return a.Changed.Before(before)
	})
}
