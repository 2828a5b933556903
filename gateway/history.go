package gateway

import (
	"context"
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/wait"
)

const sampleEvery, keptSamples = 2 * time.Second, 150

// history is for the status page's charts.
type history struct {
	mu      sync.Mutex
	samples []api.Sample
}

func (h *history) list() []api.Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]api.Sample{}, h.samples...)
}

func (s *server) keepHistory(ctx context.Context) {
	for before, since := int64(0), time.Now(); wait.For(ctx, sampleEvery); {
		calls, now := s.calls.Load(), time.Now()
		sample := api.Sample{Time: now.UTC(), CallsPerSecond: float64(calls-before) / now.Sub(since).Seconds(), QueuedJobs: s.queue.Load().Jobs}
		before, since = calls, now
		s.history.mu.Lock()
		s.history.samples = append(s.history.samples[max(len(s.history.samples)+1-keptSamples, 0):], sample)
		s.history.mu.Unlock()
	}
}
