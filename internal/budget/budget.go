// Package budget bounds the memory that clients can make a server hold.
//
// A user may take only as much as would then still be free. So one user gets at most half of a pool, two get a third
// each, and however many there are, some room is left for the next.
package budget

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/internal/wait"
)

// ErrFull is the error of every refusal.
var ErrFull = errors.New("the memory for this user's calls is full")

// Default is the size of a budget that nobody has set.
const Default = 512 << 20

// A Budget has two pools, since a request that is in memory must be able to wait for the room to work on it. In one
// pool, such requests could fill that room themselves.
type Budget struct {
	Requests Pool // as they came
	Work     Pool // what is decoded or built from them, and replies until they are read
}

// New returns a budget of so many bytes.
func New(bytes int64) *Budget {
	b := &Budget{}
	b.SetLimit(bytes)
	return b
}

// SetLimit takes nothing away from those who have it.
func (b *Budget) SetLimit(bytes int64) {
	for _, p := range []*Pool{&b.Requests, &b.Work} {
		p.mu.Lock()
		p.limit = bytes / 2
		p.mu.Unlock()
		p.freed.Broadcast()
	}
}

// Used counts the bytes that are lent now.
func (b *Budget) Used() (bytes int64) {
	for _, p := range []*Pool{&b.Requests, &b.Work} {
		p.mu.Lock()
		bytes += p.used
		if p.oversize != nil {
			bytes += p.oversize.bytes
		}
		p.mu.Unlock()
	}
	return bytes
}

// A Pool lends bytes to users.
type Pool struct {
	mu     sync.Mutex
	limit  int64
	used   int64
	byUser map[string]int64
	// oversize is the one lease that is too large for any share. It is counted apart, so that a message of any size
	// can pass, and shuts nobody out while it does.
	oversize *Lease
	freed    wait.Signal
}

// A Lease is one call's part of a pool. It is safe for concurrent use, and a nil one refuses nothing.
type Lease struct {
	pool   *Pool
	user   string
	bytes  int64
	closed bool
	used   atomic.Bool // spares most calls, which take nothing, the pool's lock
}

// Lease returns an empty one, which must not be copied once it is used.
func (p *Pool) Lease(user string) Lease { return Lease{pool: p, user: user} }

func (l *Lease) giveBack() {
	p := l.pool
	if p.oversize == l {
		p.oversize = nil
	} else if l.bytes > 0 {
		p.count(l.user, -l.bytes)
	}
	l.bytes = 0
}

func (p *Pool) count(user string, bytes int64) {
	if p.byUser == nil {
		p.byUser = map[string]int64{}
	}
	p.used += bytes
	p.byUser[user] += bytes
	if p.byUser[user] == 0 {
		delete(p.byUser, user)
	}
}

// Resize makes the lease this large, or leaves it as it is and returns [ErrFull]. To shrink never fails.
func (l *Lease) Resize(bytes int64) error {
	if l == nil || bytes == 0 && !l.used.Load() {
		return nil
	}
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	return l.resize(bytes)
}

func (l *Lease) resize(bytes int64) error {
	p := l.pool
	had, wasOversize := l.bytes, p.oversize == l
	if l.closed || bytes == had {
		return nil
	}
	counted := had
	if wasOversize {
		counted = 0
	}
	others := p.byUser[l.user] - counted
	freeAfter := p.limit - (p.used - counted) - bytes
	fits := others+bytes <= freeAfter || bytes <= counted
	// Over half of the pool never fits. Nor does over a quarter, while one other user keeps a full share.
	mayNeverFit := 2*bytes > p.limit || 4*bytes > p.limit && others == 0
	shrinksApart := wasOversize && bytes < had
	isOversize := !fits && (shrinksApart || mayNeverFit && (p.oversize == nil || wasOversize))
	if !fits && !isOversize {
		return ErrFull
	}
	l.giveBack()
	l.bytes = bytes
	l.used.Store(true)
	if isOversize {
		p.oversize = l
	} else if bytes > 0 {
		p.count(l.user, bytes)
	}
	if bytes < had {
		p.freed.Broadcast()
	}
	return nil
}

// Await makes the lease at least this large. It waits for room until a time, or until ctx ends.
func (l *Lease) Await(ctx context.Context, bytes int64, until time.Time) error {
	if l == nil || bytes == 0 || l.grow(bytes) {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	if !l.pool.freed.Until(ctx, func() bool { return l.grow(bytes) }) {
		return ErrFull
	}
	return nil
}

func (l *Lease) grow(bytes int64) bool {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	return l.resize(max(bytes, l.bytes)) == nil
}

// Release empties the lease, which may then be used again.
func (l *Lease) Release() { _ = l.Resize(0) } // to shrink never fails

// ReleaseAfter empties the lease at once, but its bytes stay counted until done is closed.
func (l *Lease) ReleaseAfter(done <-chan struct{}) {
	if l == nil {
		return
	}
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	heir := &Lease{pool: p, user: l.user, bytes: l.bytes}
	heir.used.Store(true)
	if p.oversize == l {
		p.oversize = heir
	}
	l.bytes = 0
	go func() {
		<-done
		heir.Release()
	}()
}

// Close is Release for good. Work that has outlived its call is then not counted, and so leaks nothing.
func (l *Lease) Close() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	_ = l.resize(0)
	l.closed = true
}

type leaseKey struct{}

// With has a context carry the lease for its work.
func With(ctx context.Context, l *Lease) context.Context {
	return context.WithValue(ctx, leaseKey{}, l)
}

// Of returns nil if the context carries none.
func Of(ctx context.Context) *Lease {
	l, _ := ctx.Value(leaseKey{}).(*Lease)
	return l
}
