package journal

import (
	"slices"
	"sync"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	// maxEndedHere is how many of the jobs that the gateway ended stay in lists, as an RM keeps its last 1,000.
	maxEndedHere = 1000
	// These are far more jobs than can end, and far more time than can pass, while one write is on its way to the mirror.
	maxTombstones, tombstonesLast = 20_000, time.Minute
	// clockSlack, in milliseconds, allows for replicas' clocks. It is the least retention.
	clockSlack = 1000
)

// A mirror holds the unfinished applications in memory, and the latest of those that the gateway ended.
type mirror struct {
	mu         sync.RWMutex
	unfinished map[yarn.AppID]*Application
	endedHere  []*Application
	// tombstones keep a version that arrives late from bringing an ended job back. The older half goes when they fill, and as time passes.
	tombstones [2]map[yarn.AppID]tombstone
	aging      *time.Timer // set while there are tombstones
	subscriber func(before, after *Application)
}

type tombstone struct{ version, changed int64 }

func newMirror() *mirror {
	return &mirror{unfinished: map[yarn.AppID]*Application{}, tombstones: [2]map[yarn.AppID]tombstone{{}, {}}}
}

// apply takes in a record, unless a later version has come.
func (m *mirror) apply(a *Application) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.unfinished[a.ID]
	if before != nil && before.Version >= a.Version || m.buried(a) {
		return
	}
	if before == nil && (a.Version > 1 || a.EndedByGateway) {
		m.endedHere = slices.DeleteFunc(m.endedHere, func(other *Application) bool { return other.ID == a.ID })
	}
	if a.Unfinished() {
		m.unfinished[a.ID] = a
	} else {
		delete(m.unfinished, a.ID)
		if m.tombstones[0][a.ID] = (tombstone{a.Version, a.Changed.UnixMilli()}); len(m.tombstones[0]) > maxTombstones {
			m.tombstones = [2]map[yarn.AppID]tombstone{{}, m.tombstones[0]}
		}
		if m.aging == nil {
			m.aging = time.AfterFunc(tombstonesLast, m.ageTombstones)
		}
		if a.EndedByGateway {
			m.endedHere = append(m.endedHere[max(len(m.endedHere)-maxEndedHere+1, 0):], a)
		}
	}
	if m.subscriber != nil {
		m.subscriber(before, a)
	}
}

func (m *mirror) ageTombstones() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tombstones = [2]map[yarn.AppID]tombstone{{}, m.tombstones[0]}
	if m.aging == nil || len(m.tombstones[1]) == 0 {
		m.aging = nil
		return
	}
	m.aging.Reset(tombstonesLast)
}

func (m *mirror) stopAging() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.aging != nil {
		m.aging.Stop()
		m.aging = nil
	}
}

// buried goes by time as well as version, since an id starts over at version 1 once its record is pruned.
func (m *mirror) buried(a *Application) bool {
	for _, generation := range m.tombstones {
		if stone, found := generation[a.ID]; found && stone.version >= a.Version && a.Changed.UnixMilli() <= stone.changed+clockSlack {
			return true
		}
	}
	return false
}

// replace makes the mirror hold just these records, whatever their versions: the store may have gone back in time.
func (m *mirror) replace(records []*Application) {
	m.mu.Lock()
	defer m.mu.Unlock()
	previous := m.unfinished
	m.unfinished, m.endedHere, m.tombstones = map[yarn.AppID]*Application{}, nil, [2]map[yarn.AppID]tombstone{{}, {}}
	for _, a := range records {
		if a.Unfinished() {
			m.unfinished[a.ID] = a
		} else {
			m.endedHere = append(m.endedHere, a)
		}
	}
	slices.SortFunc(m.endedHere, func(a, b *Application) int { return a.Changed.Compare(b.Changed) })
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

// replay gives pending jobs in their order, which makes a subscriber's sorted lists cheap to build.
func (m *mirror) replay(previous map[yarn.AppID]*Application) {
	var pending []*Application
	for id, a := range m.unfinished {
		if before := previous[id]; before != nil && before.Version == a.Version && before.Changed.Equal(a.Changed) {
			m.unfinished[id] = before
		} else if a.Pending != nil {
			pending = append(pending, a)
		} else {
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
func (m *mirror) Subscribe(subscriber func(before, after *Application)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subscriber = subscriber
	m.replay(nil)
}

// Known returns the record of an unfinished application from memory, or nil.
func (m *mirror) Known(id yarn.AppID) *Application {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.unfinished[id]
}

// Unfinished lists, in no order, the applications that may yet run and that wanted accepts.
func (m *mirror) Unfinished(wanted func(*Application) bool) []*Application {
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
func (m *mirror) EndedByGateway() []*Application {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Clone(m.endedHere)
}

func (m *mirror) forgetEnded(before time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endedHere = slices.DeleteFunc(m.endedHere, func(a *Application) bool { return a.Changed.Before(before) })
}
