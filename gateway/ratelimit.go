package gateway

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

// A rateLimiter slows each user's calls to the configured rate. A slow call is the one signal that every client
// survives.
type rateLimiter struct {
	limited atomic.Int64 // calls that were delayed or refused

	mu      sync.Mutex
	limit   config.RateLimit
	users   map[string]*rate.Limiter
	sweepAt int
}

// admit waits for the user's turn. It refuses the call at once if that is further away than longest.
func (r *rateLimiter) admit(ctx context.Context, user string, limit config.RateLimit, longest time.Duration) error {
	if limit.PerSecond == 0 {
		return nil
	}
	turn := r.bucket(user, limit).Reserve()
	delay := turn.Delay()
	if delay == 0 {
		return nil
	}
	r.limited.Add(1)
	if delay > longest || !wait.For(ctx, delay) {
		turn.Cancel()
		return fmt.Errorf("the gateway is %w to user %s, who is %w of %d calls a second",
			yarn.ErrUnavailable, user, yarn.ErrOverRate, limit.PerSecond)
	}
	return nil
}

func (r *rateLimiter) bucket(user string, limit config.RateLimit) *rate.Limiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.limit != limit {
		r.limit = limit
		r.users = map[string]*rate.Limiter{}
	}
	if r.users[user] != nil {
		return r.users[user]
	}
	if len(r.users) >= r.sweepAt { // a full bucket is the same as a new one, so it need not be kept
		maps.DeleteFunc(r.users, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= float64(limit.Burst) })
		r.sweepAt = 2*len(r.users) + 1000
	}
	r.users[user] = rate.NewLimiter(rate.Limit(limit.PerSecond), limit.Burst)
	return r.users[user]
}
