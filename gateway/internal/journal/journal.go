// Package journal is the gateway's durable memory: ids, each application's home and last state, and a few notes.
package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
)

// ErrUnavailable is part of the error when the store itself failed.
var ErrUnavailable = errors.New("the gateway's journal is unavailable")

// A Journal is safe for concurrent use. It keeps the unfinished applications in memory as well.
type Journal struct {
	store *boltStore

	mu         sync.RWMutex
	unfinished map[yarn.AppID]*Application

	minting sync.Mutex
	last    yarn.AppID
}

// Open opens the journal in a folder, which it creates if need be.
func Open(ctx context.Context, state string) (*Journal, error) {
	j := &Journal{unfinished: map[yarn.AppID]*Application{}}
	var err error
	if j.store, err = openBolt(state, j.remember); err != nil {
		return nil, err
	}
	if j.last.Timestamp, err = j.store.nextTimestamp(ctx); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

// Close waits for writes under way.
func (j *Journal) Close() error { return j.store.close() }

func (j *Journal) remember(a *Application) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if a.Unfinished() {
		j.unfinished[a.ID] = a
	} else {
		delete(j.unfinished, a.ID)
	}
}

// NewID mints an id. Each run of the gateway counts under a timestamp of its own, taken from the clock
// and above every earlier one, so ids stay unique even after an old copy of the state is restored.
func (j *Journal) NewID(ctx context.Context) (yarn.AppID, error) {
	j.minting.Lock()
	defer j.minting.Unlock()
	if j.last.Number == math.MaxInt32 {
		timestamp, err := j.store.nextTimestamp(ctx)
		if err != nil {
			return yarn.AppID{}, err
		}
		j.last = yarn.AppID{Timestamp: timestamp}
	}
	j.last.Number++
	return j.last, nil
}

// Minted tells whether ids are being minted under this timestamp.
func (j *Journal) Minted(timestamp int64) bool {
	j.minting.Lock()
	defer j.minting.Unlock()
	return timestamp == j.last.Timestamp
}

// Get returns an application's record, or nil.
func (j *Journal) Get(ctx context.Context, id yarn.AppID) (*Application, error) {
	j.mu.RLock()
	a := j.unfinished[id]
	j.mu.RUnlock()
	if a != nil {
		return a, nil
	}
	a, err := j.store.get(ctx, id)
	if a == nil || a.Stage == Withdrawn {
		return nil, err
	}
	return a, nil
}

// Unfinished lists the applications of a cluster that may yet run.
func (j *Journal) Unfinished(cluster string) []*Application {
	j.mu.RLock()
	defer j.mu.RUnlock()
	var list []*Application
	for _, a := range j.unfinished {
		if a.Cluster == cluster {
			list = append(list, a)
		}
	}
	return list
}

// Update reads, changes and syncs a record in one step, and returns it as it then stands, or nil.
// change gets a copy, with an empty Stage if there is no record, and returns false to leave things as they are.
func (j *Journal) Update(ctx context.Context, id yarn.AppID, change func(*Application) bool) (*Application, error) {
	a, err := j.store.update(ctx, id, func(stored *Application) *Application {
		a := Application{ID: id}
		if stored != nil && stored.Stage != Withdrawn {
			a = *stored
		}
		if !change(&a) {
			return nil
		}
		a.Changed = time.Now()
		return &a
	})
	if a == nil || a.Stage == Withdrawn {
		return nil, err
	}
	return a, nil
}

// Prune forgets the applications that ended before a time, and the notes that have expired.
func (j *Journal) Prune(ctx context.Context, endedBefore time.Time) error {
	return j.store.prune(ctx, endedBefore)
}

// PutNote stores a small value as JSON until it expires. A time in the past removes it.
func (j *Journal) PutNote(ctx context.Context, key string, value any, expires time.Time) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return j.store.putNote(ctx, key, data, expires)
}

// Note reads a note into value.
func (j *Journal) Note(ctx context.Context, key string, value any) (found bool, err error) {
	data, err := j.store.note(ctx, key)
	if data == nil {
		return false, err
	}
	return true, json.Unmarshal(data, value)
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
