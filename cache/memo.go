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

// An answer includes its key, since ristretto keeps only a hash of it.
type answer struct {
	key      string
	snapshot *Snapshot
	grant    *Grant
	err      error
}

const (
	memoBytes  = 8 << 20
	answerCost = 1 << 10 // about the bytes that a grant and its steps take
)

// NewMemo returns an empty memo. Close it once nothing uses it.
func NewMemo() *Memo { return &Memo{newStore[*answer](memoBytes)} }

func newStore[V any](bytes int64) *ristretto.Cache[string, V] {
	// The only errors are for a zero in these settings.
	store, _ := ristretto.NewCache(&ristretto.Config[string, V]{
		NumCounters: 30_000,
		MaxCost:     max(bytes, 1),
		BufferItems: 64,
	})
	return store
}

// Close stops the memo's goroutines.
func (m *Memo) Close() { m.answers.Close() }

// Normalize is [Snapshot.Normalize] for the latest snapshot of a cluster. An answer that was worked out from another
// snapshot is not used. The grant is shared, and must not be changed.
func (m *Memo) Normalize(cluster string, s *Snapshot, ask Ask) (*Grant, error) {
	key := askKey(cluster, ask)
	if known, found := m.answers.Get(key); found && known.key == key && known.snapshot == s {
		return known.grant, known.err
	}
	grant, err := s.Normalize(ask)
	m.answers.Set(key, &answer{key, s, grant, err}, answerCost+int64(len(key)))
	return grant, err
}

func askKey(cluster string, ask Ask) string {
	names := make([]string, 0, 8) // on the stack, which slices.Sorted would not be
	for name := range ask.Resources {
		names = append(names, name)
	}
	slices.Sort(names)

	key := make([]byte, 0, 128)
	key = appendPart(key, cluster)
	key = appendPart(key, ask.Queue)
	key = strconv.AppendBool(key, ask.AM)
	for _, name := range names {
		amount := ask.Resources[name]
		key = appendPart(key, name)
		key = strconv.AppendInt(key, amount.Value, 10)
		key = appendPart(key, amount.Unit)
	}
	return string(key)
}

// appendPart writes the part's length before it, so that no two lists of parts make the same key.
func appendPart(key []byte, part string) []byte {
	key = append(key, ' ')
	key = strconv.AppendInt(key, int64(len(part)), 10)
	key = append(key, ':')
	return append(key, part...)
}
