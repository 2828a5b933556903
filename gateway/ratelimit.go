package gateway

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

// A rateLimiter slows each user's calls to the configured rate. A slow call is the one signal that every client survives.
type rateLimiter struct {
	limited atomic.Int64 // calls that were delayed or refused

	mu      sync.Mutex
	limit   config.RateLimit
	users   map[string]*rate.Limiter
	sweepAt int
}

func (r *rateLimiter) admit(ctx context.Context, c *call, limit config.RateLimit) error {
	if limit.PerSecond == 0 {
		return nil
	}
	turn := r.bucket(c.user.Short(), limit).Reserve()
	delay := turn.Delay()
	if delay == 0 {
		return nil
	}
	r.limited.Add(1)
	if delay > c.patience || !wait.For(ctx, delay) {
		turn.Cancel()
		return fmt.Errorf("the gateway is %w to user %s, who is %w of %d calls a second", yarn.ErrUnavailable, c.user.Short(), yarn.ErrOverRate, limit.PerSecond)
	}
	c.patience -= delay
	return nil
}

func (r *rateLimiter) bucket(user string, limit config.RateLimit) *rate.Limiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.limit != limit {
		r.limit, r.users = limit, map[string]*rate.Limiter{}
	}
	if r.users[user] == nil {
		if len(r.users) >= r.sweepAt { // a full bucket is as good as none
			maps.DeleteFunc(r.users, func(_ string, l *rate.Limiter) bool { return l.Tokens() >= float64(limit.Burst) })
			r.sweepAt = 2*len(r.users) + 1000
		}
		r.users[user] = rate.NewLimiter(rate.Limit(limit.PerSecond), limit.Burst)
	}
	return r.users[user]
}
