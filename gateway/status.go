package gateway

import (
	"net/http"
	"slices"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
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
	if session := c.ResponsiveOrNil(); session != nil {
		described.Up, described.ActiveRM, described.Web, described.Nodes = true, session.Address, session.Profile().Web(), session.NodeCount()
	} else if fault := c.Err(); fault != nil {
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
