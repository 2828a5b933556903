package httpapi

import (
	"context"
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/wait"
)

const (
	sampleEvery, keptSamples = 2 * time.Second, 150
	usageEvery, keptUsages   = 10 * time.Second, 360
)

// A history has the points of the console's charts, as this replica saw them. It is never stored.
type history struct {
	mu       sync.Mutex
	samples  []api.Sample
	clusters map[string]clusterHistory
}

type clusterHistory struct {
	usage     []api.Usage
	firstSeen map[string]time.Time // of each present trouble, by its kind
}

// Sample looks at the gateway and its clusters at intervals, until ctx ends. It calls no cluster.
func (h *Health) Sample(ctx context.Context, current func() *API) {
	var callsBefore int64
	since := time.Now()
	for wait.For(ctx, sampleEvery) {
		a := current()
		calls := h.Calls.Load()
		now := time.Now()
		sample := api.Sample{
			Time:           now.UTC(),
			CallsPerSecond: float64(calls-callsBefore) / now.Sub(since).Seconds(),
			QueuedJobs:     a.Queue.Load().Jobs,
		}
		callsBefore = calls
		since = now
		h.mu.Lock()
		h.samples = appendLatest(h.samples, sample, keptSamples)
		h.sampleClusters(a, now)
		h.mu.Unlock()
	}
}

func (h *history) sampleClusters(a *API, now time.Time) {
	earlier := h.clusters
	h.clusters = map[string]clusterHistory{}
	for _, m := range a.Members.All() {
		before := earlier[m.Name]
		after := clusterHistory{usage: before.usage, firstSeen: map[string]time.Time{}}
		backlog := a.Queue.Backlog(m.Name)
		for _, trouble := range troublesOf(m, backlog) {
			after.firstSeen[trouble.Kind] = now
			if at, seen := before.firstSeen[trouble.Kind]; seen {
				after.firstSeen[trouble.Kind] = at
			}
		}
		if n := len(before.usage); n == 0 || now.Sub(before.usage[n-1].Time) >= usageEvery {
			after.usage = appendLatest(before.usage, usageNow(m, backlog), keptUsages)
		}
		h.clusters[m.Name] = after
	}
}

func usageNow(m *fleet.Member, backlog queue.Backlog) api.Usage {
	usage := api.Usage{Time: time.Now().UTC(), Up: m.Err() == nil, Queued: backlog.Queued}
	if inventory := m.Inventory(); inventory != nil && usage.Up {
		usage.MemoryMB = inventory.Memory
		usage.UsedMB = inventory.Memory - inventory.FreeMemory
		usage.Running = backlog.Running
		usage.Accepted = backlog.Accepted
	}
	return usage
}

func appendLatest[T any](list []T, latest T, kept int) []T {
	return append(list[max(len(list)+1-kept, 0):], latest)
}

func (h *history) load() []api.Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]api.Sample{}, h.samples...)
}

func (h *history) usageOf(cluster string) []api.Usage {
	h.mu.Lock()
	defer h.mu.Unlock()
	return append([]api.Usage{}, h.clusters[cluster].usage...)
}

func (h *history) firstSeen(cluster, trouble string) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	if at, seen := h.clusters[cluster].firstSeen[trouble]; seen {
		return at
	}
	return time.Now()
}
