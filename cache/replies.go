package cache

import (
	"context"
	"encoding/binary"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/ristretto/v2"
	"golang.org/x/sync/singleflight"
)

// Replies joins identical reads that are in flight, and keeps their replies for a moment. No reply crosses users.
type Replies struct {
	ttl          atomic.Int64
	hits, misses atomic.Int64
	kept         *ristretto.Cache[string, *reply]
	flights      singleflight.Group
	closing      sync.RWMutex // a fetch may outlive its callers, and ristretto must not be closed during a Set
	closed       bool

	// A generation is part of the key, so raising it hides all that was read before. Users share them by hash.
	seed        maphash.Seed
	generations [1024]atomic.Uint64
}

type reply struct {
	key  string
	body []byte
}

// fetchTimeout ends a read that all its callers may have left.
const fetchTimeout = time.Minute

// NewReplies keeps at most about maxBytes. Close it once nothing uses it.
func NewReplies(ttl time.Duration, maxBytes int64) *Replies {
	r := &Replies{kept: newStore[*reply](maxBytes), seed: maphash.MakeSeed()}
	r.Configure(ttl, maxBytes)
	return r
}

// Configure changes the limits, and forgets what was kept under the old ones.
func (r *Replies) Configure(ttl time.Duration, maxBytes int64) {
	r.ttl.Store(int64(ttl))
	r.kept.UpdateMaxCost(maxBytes)
	r.ForgetAll()
}

// Counts returns how many reads have found a kept reply, and how many have not.
func (r *Replies) Counts() (hits, misses int64) { return r.hits.Load(), r.misses.Load() }

// Close stops the goroutines.
func (r *Replies) Close() {
	r.closing.Lock()
	defer r.closing.Unlock()
	r.closed = true
	r.kept.Close()
}

func (r *Replies) generation(user string) *atomic.Uint64 {
	return &r.generations[maphash.String(r.seed, user)%uint64(len(r.generations))]
}

// Forget makes a user's next reads fresh. Call it when a call of theirs has changed something.
func (r *Replies) Forget(user string) { r.generation(user).Add(1) }

// ForgetAll is Forget for every user.
func (r *Replies) ForgetAll() {
	for i := range r.generations {
		r.generations[i].Add(1)
	}
}

// Read returns the reply to a user's request, which kind tells from others of the same bytes. It is no older than
// the ttl, or else fetch gives it. The reply is shared, and must not be changed. Errors are not kept.
func (r *Replies) Read(ctx context.Context, user, kind string, request []byte, fetch func(context.Context) ([]byte, error)) ([]byte, error) {
	built := binary.BigEndian.AppendUint64(make([]byte, 0, 128), r.generation(user).Load())
	key := string(append(appendPart(appendPart(built, user), kind), request...))
	if kept, found := r.kept.Get(key); found && kept.key == key {
		r.hits.Add(1)
		return kept.body, nil
	}
	r.misses.Add(1)
	flight := r.flights.DoChan(key, func() (any, error) {
		// One caller's leaving must not fail those who joined.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
		defer cancel()
		body, err := fetch(ctx)
		r.closing.RLock()
		defer r.closing.RUnlock()
		if ttl := time.Duration(r.ttl.Load()); err == nil && !r.closed && ttl > 0 { // to ristretto, zero is for ever
			r.kept.SetWithTTL(key, &reply{key, body}, int64(len(key)+cap(body)), ttl)
		}
		return body, err
	})
	select {
	case result := <-flight:
		return result.Val.([]byte), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
