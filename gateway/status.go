package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/internal/wait"
)

// status calls no cluster.
func (g *gateway) status(r *http.Request) (any, error) {
	load := g.queue.Load()
	status := api.Status{
		Version: g.options.Version, Started: g.started.UTC(), OldClients: g.oldClients.list(), History: g.history.list(),
		Queue: api.Load{Jobs: load.Jobs, MaxJobs: g.config.Queue.MaxJobs, Bytes: load.Bytes, ParkedCalls: load.Parked, OldestSeconds: load.Oldest.Round(time.Second).Seconds()},
	}
	if !g.seesAll(r) {
		status.OldClients = slices.DeleteFunc(status.OldClients, func(c api.OldClient) bool { return c.User != callerOf(r).Name })
	}
	if err := g.ready(r.Context()); err != nil {
		status.NotReady = err.Error()
	}
	if fault := g.readiness.reloadFault.Load(); fault != nil && *fault != nil {
		status.ReloadFailed = true // its text may quote the file, so that is left to the log
	}
	for _, c := range g.clusters {
		status.Clusters = append(status.Clusters, g.describeCluster(c))
	}
	return status, nil
}

func (g *gateway) showCluster(r *http.Request) (any, error) {
	if err := g.findCluster(r.PathValue("name")); err != nil {
		return nil, err
	}
	g.journal.Refresh(r.Context())
	return g.describeCluster(g.byName[r.PathValue("name")]), nil
}

func (g *gateway) describeCluster(c *cluster.Cluster) api.Cluster {
	described := api.Cluster{Name: c.Name, State: string(g.states.of(c.Name))}
	described.Unfinished, _, described.OnTheirWay = g.queue.Jobs(c.Name)
	if session := c.Current(); session != nil {
		described.Up, described.ActiveRM, described.Web, described.Nodes = true, session.Address, session.Profile().Web(), session.Nodes()
	} else if fault := c.Fault(); fault != nil {
		described.Fault = fault.Error()
	}
	if profile := c.Profile(); profile != nil {
		described.Release, described.Warnings = profile.Release, profile.Warnings()
	}
	if site := g.surveyors[c.Name].site(); site != nil {
		described.MemoryMB, described.FreeMemoryMB = site.Memory, site.FreeMemory
	}
	if snapshot := g.keepers[c.Name].latest.Load().Snapshot; snapshot != nil {
		described.Scheduler, described.Minimum, described.Maximum = string(snapshot.Scheduler.Value), map[string]api.Amount{}, map[string]api.Amount{}
		for _, t := range snapshot.Types {
			described.Minimum[t.Name] = api.Amount(cache.Quantity{Value: t.Minimum.Value, Unit: t.Unit}.String())
			described.Maximum[t.Name] = api.Amount(cache.Quantity{Value: t.Maximum.Value, Unit: t.Unit}.String())
		}
	}
	return described
}

const (
	// readyLasts keeps probes, which anyone may send, from each costing a write.
	readyLasts   = 500 * time.Millisecond
	readyTimeout = 3 * time.Second
)

type readiness struct {
	stopping    atomic.Bool
	reloadFault atomic.Pointer[error]

	mu     sync.Mutex
	probed time.Time
	fault  error
}

// ready says why a submission would not be taken now. A cluster that is down is no reason: its jobs are queued.
func (s *server) ready(ctx context.Context) error {
	r := &s.readiness
	if r.stopping.Load() {
		return errors.New("the gateway is stopping")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.probed) > readyLasts {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readyTimeout)
		defer cancel()
		r.fault = s.journal.Ready(ctx)
		r.probed = time.Now()
	}
	return r.fault
}

func (s *server) readyz(w http.ResponseWriter, r *http.Request) {
	if err := s.ready(r.Context()); err != nil {
		s.log.Debug("not ready", "cause", err)
		http.Error(w, "not ready: the gateway is stopping, or cannot write to its journal", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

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
