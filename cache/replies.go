package cache

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dgraph-io/ristretto/v2"
	"golang.org/x/sync/singleflight"
)

// Replies is the response cache. It joins identical reads that are in flight, and keeps their replies for a short time.
// A reply is never given to another user than the one for whom it was fetched.
type Replies struct {
	ttl          atomic.Int64
	hits, misses atomic.Int64
	kept         *ristretto.Cache[string, *reply]
	flights      singleflight.Group

	// A fetch may outlive its callers, and ristretto must not be closed during a Set. So Close cancels lifetime
	// and waits for fetches. mu ensures that no fetch is added once lifetime has ended.
	mu       sync.Mutex
	lifetime context.Context
	cancel   context.CancelFunc
	fetches  sync.WaitGroup

	// A user's generation is part of the key, so raising it hides all that was read for them before.
	// Users whose names hash alike share a generation, which costs them only a fetch.
	seed        maphash.Seed
	generations [1024]atomic.Uint64
}

// A Fetch gets a reply from the clusters. It must return soon after its context ends.
type Fetch = func(context.Context) ([]byte, error)

var errClosed = errors.New("the response cache is closed")

// A reply includes its key, since ristretto keeps only a hash of it.
type reply struct {
	key  string
	body []byte
}

// fetchTimeout ends a read that all its callers may have left.
const fetchTimeout = time.Minute

// NewReplies keeps at most about maxBytes. Close it once nothing uses it.
func NewReplies(ttl time.Duration, maxBytes int64) *Replies {
	r := &Replies{kept: newStore[*reply](maxBytes), seed: maphash.MakeSeed()}
	r.lifetime, r.cancel = context.WithCancel(context.Background())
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

// Close cancels the fetches in flight, and returns when they and the cache's own goroutines have ended.
func (r *Replies) Close() {
	r.mu.Lock()
	r.cancel()
	r.mu.Unlock()
	r.fetches.Wait()
	r.kept.Close()
}

func (r *Replies) generation(user string) *atomic.Uint64 {
	return &r.generations[maphash.String(r.seed, user)%uint64(len(r.generations))]
}

// Forget makes a user's next reads fresh. Call it when a call of theirs has changed something.
func (r *Replies) Forget(user string) { r.generation(user).Add(1) }

// Generation returns a number that Forget(name) raises. A caller that puts it into the kind of a read can have just
// those replies forgotten, under a name that need not be a user's.
func (r *Replies) Generation(name string) uint64 { return r.generation(name).Load() }

// CountHit counts a read that was answered without a call, but not from here.
func (r *Replies) CountHit() { r.hits.Add(1) }

// ForgetAll is Forget for every user.
func (r *Replies) ForgetAll() {
	for i := range r.generations {
		r.generations[i].Add(1)
	}
}

// Read returns a kept reply to a user's request, or else calls fetch. kind tells apart requests that have the same
// bytes. The reply is shared, and must not be changed. Errors are not kept.
func (r *Replies) Read(ctx context.Context, user, kind string, request []byte, fetch Fetch) ([]byte, error) {
	key := r.key(user, kind, request)
	if kept, found := r.kept.Get(key); found && kept.key == key {
		r.hits.Add(1)
		return kept.body, nil
	}
	r.misses.Add(1)
	flight := r.flights.DoChan(key, func() (any, error) { return r.fetchAndKeep(ctx, key, fetch) })
	select {
	case result := <-flight:
		return result.Val.([]byte), result.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *Replies) fetchAndKeep(ctx context.Context, key string, fetch Fetch) ([]byte, error) {
	if !r.beginFetch() {
		return nil, errClosed
	}
	defer r.fetches.Done()

	// The first caller may leave, and that must not fail those who joined it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	defer cancel()
	stop := context.AfterFunc(r.lifetime, cancel)
	defer stop()

	body, err := fetch(ctx)
	if ttl := time.Duration(r.ttl.Load()); err == nil && ttl > 0 { // ristretto would keep it for ever at zero
		r.kept.SetWithTTL(key, &reply{key, body}, int64(len(key)+cap(body)), ttl)
	}
	return body, err
}

// beginFetch counts a fetch as in flight, unless the cache is closed.
func (r *Replies) beginFetch() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lifetime.Err() != nil {
		return false
	}
	r.fetches.Add(1)
	return true
}

func (r *Replies) key(user, kind string, request []byte) string {
	key := make([]byte, 0, 128)
	key = binary.BigEndian.AppendUint64(key, r.generation(user).Load())
	key = appendPart(key, user)
	key = appendPart(key, kind)
	return string(append(key, request...))
}
