package cache

import (
	"slices"
	"strconv"

	"github.com/dgraph-io/ristretto/v2"
)

// A Memo remembers normalizations. It may forget any, since they can be computed again.
type Memo struct {
	answers *ristretto.Cache[string, *answer]
}

// An answer keeps what it is the answer to, since ristretto keeps only a hash of its key.
type answer struct {
	key      string
	snapshot *Snapshot
	grant    *Grant
	err      error
}

// answerCost is about what a grant and its steps take.
const answerCost, memoBytes = 1 << 10, 8 << 20

// NewMemo returns an empty memo. Close it once nothing uses it.
func NewMemo() *Memo { return &Memo{newStore[*answer](memoBytes)} }

func newStore[V any](bytes int64) *ristretto.Cache[string, V] {
	// The only errors are for a zero in these settings.
	store, _ := ristretto.NewCache(&ristretto.Config[string, V]{NumCounters: 30_000, MaxCost: max(bytes, 1), BufferItems: 64})
	return store
}

// Close stops the memo's goroutines.
func (m *Memo) Close() { m.answers.Close() }

// Normalize is [Snapshot.Normalize] for the latest snapshot of a cluster. The grant is shared, and must not be changed.
func (m *Memo) Normalize(cluster string, s *Snapshot, ask Ask) (*Grant, error) {
	names := make([]string, 0, 8)
	for name := range ask.Resources {
		names = append(names, name)
	}
	slices.Sort(names)
	built := strconv.AppendBool(appendPart(appendPart(make([]byte, 0, 128), cluster), ask.Queue), ask.AM)
	for _, name := range names {
		built = appendPart(strconv.AppendInt(appendPart(append(built, ' '), name), ask.Resources[name].Value, 10), ask.Resources[name].Unit)
	}
	key := string(built)
	if known, found := m.answers.Get(key); found && known.key == key && known.snapshot == s {
		return known.grant, known.err
	}
	grant, err := s.Normalize(ask)
	m.answers.Set(key, &answer{key, s, grant, err}, answerCost+int64(len(key)))
	return grant, err
}

// appendPart gives the length first, so that no two lists of parts make one key.
func appendPart(key []byte, part string) []byte {
	return append(append(strconv.AppendInt(append(key, ' '), int64(len(part)), 10), ':'), part...)
}
