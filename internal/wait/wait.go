// Package wait has the ways in which the program waits: for a time, before another try, and for a change.
package wait

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"
)

// For returns true after the pause, or false as soon as ctx has ended.
func For(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// ForChange is For, which also returns true as soon as changed is closed or gives a value.
func ForChange(ctx context.Context, changed <-chan struct{}, longest time.Duration) bool {
	var timeout <-chan time.Time
	if longest != Forever {
		timeout = time.After(longest)
	}
	select {
	case <-changed:
	case <-timeout:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Forever is a pause that does not end.
const Forever = time.Duration(math.MaxInt64)

// InBackground starts loops, and returns the function that ends them and waits for them. They get ctx's values,
// but go on when it ends, so that whoever started them decides the order in which things stop.
func InBackground(ctx context.Context, loops ...func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	for _, loop := range loops {
		running.Go(func() { loop(ctx) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// A Backoff gives pauses that double from First up to Max. Each is cut by up to a quarter at random, so that
// those who failed together, such as all the AMs of a cluster, do not try again together.
type Backoff struct {
	First, Max time.Duration
	last       time.Duration
}

// Next returns the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Max)
	return b.last - rand.N(b.last/4+1) //nolint:gosec // jitter needs no secrecy
}

// Wait is [For] the next pause.
func (b *Backoff) Wait(ctx context.Context) bool { return For(ctx, b.Next()) }

// Reset starts again from First.
func (b *Backoff) Reset() { b.last = 0 }

// A Signal tells any number of goroutines that something has changed. Its zero value is ready for use.
// A waiter takes the channel before it reads the state, so that it cannot miss a change in between.
type Signal struct {
	mu      sync.Mutex
	changed chan struct{}
}

// Changed returns a channel that the next Broadcast closes.
func (s *Signal) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

// Broadcast wakes all who wait.
func (s *Signal) Broadcast() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// Until tests a condition now and after each Broadcast. It returns true once that holds, or false when ctx ends.
func (s *Signal) Until(ctx context.Context, holds func() bool) bool {
	for {
		changed := s.Changed()
		if holds() {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}
