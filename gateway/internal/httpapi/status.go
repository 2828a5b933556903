package httpapi

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
)

func (a *API) status(r *http.Request) (any, error) { return a.describeStatus(r), nil }

// describeStatus calls no cluster.
func (a *API) describeStatus(r *http.Request) api.Status {
	load := a.Queue.Load()
	status := api.Status{
		Version:    a.Version,
		Started:    a.RM.Started.UTC(),
		OldClients: a.OldClients.List(),
		History:    a.Health.load(),
		Clusters:   []api.Cluster{},
		Caller:     a.describeCaller(r),
		// The error may quote the settings, so its text is left to the log.
		ReloadFailed: a.Health.ReloadFailed.Load(),
		Queue: api.Load{
			Jobs:          load.Jobs,
			MaxJobs:       a.Config.Queue.MaxJobs,
			Bytes:         load.Bytes,
			ParkedCalls:   load.Parked,
			OldestSeconds: load.Oldest.Round(time.Second).Seconds(),
		},
	}
	if !a.mayAskOfOthers(r) {
		status.OldClients = slices.DeleteFunc(status.OldClients, func(c api.OldClient) bool {
			return c.User != callerOf(r).Name
		})
	}
	if err := cmp.Or(a.Health.ready(r.Context()), a.Config.Login().Lapsed()); err != nil {
		status.NotReady = err.Error()
	}
	for _, member := range a.Members.All() {
		if a.admits(r, member) == nil {
			status.Clusters = append(status.Clusters, a.describeCluster(member))
		}
	}
	status.Health, status.Summary = a.judge(&status)
	return status
}

func (a *API) describeCaller(r *http.Request) api.Caller {
	caller := api.Caller{Kerberos: a.Config.Kerberos.Required(), Admin: a.isAdmin(r), MayChange: a.hasAdminToken(r)}
	if !callerOf(r).Anonymous {
		caller.User = callerOf(r).Name
	}
	return caller
}

func (a *API) findCluster(r *http.Request) (*fleet.Member, error) {
	name := r.PathValue("name")
	if member := a.Members.Get(name); member != nil {
		return member, a.admits(r, member)
	}
	return nil, a.noSuchCluster(name, http.StatusNotFound)
}

func (a *API) showCluster(r *http.Request) (any, error) {
	member, err := a.findCluster(r)
	if err != nil {
		return nil, err
	}
	a.Journal.Refresh(r.Context()) // a drain waits on these counts, so they must have other replicas' jobs
	return a.describeCluster(member), nil
}

func (a *API) describeCluster(m *fleet.Member) api.Cluster {
	described := api.Cluster{Name: m.Name, State: string(m.State())}
	described.Unfinished, described.OnTheirWay = a.Queue.Jobs(m.Name)
	backlog := a.Queue.Backlog(m.Name)
	described.Queued = backlog.Queued
	described.Accepted = backlog.Accepted
	described.Running = backlog.Running
	described.Troubles = a.datedTroubles(m, backlog)
	if session := m.ResponsiveOrNil(); session != nil {
		described.Up = true
		described.ActiveRM = session.Address
		described.Web = session.Profile().Web()
		described.Nodes = session.NodeCount()
	} else if err := m.Err(); err != nil {
		described.Fault = err.Error()
	}
	if err := m.Rules().Err(); err != nil && described.Up {
		described.Up = false
		described.Fault = "it takes no calls: " + err.Error()
	}
	if profile := m.Profile(); profile != nil {
		described.Release = profile.Release
		described.Warnings = profile.Warnings()
	}
	if inventory := m.Inventory(); inventory != nil {
		described.MemoryMB = inventory.Memory
		described.FreeMemoryMB = inventory.FreeMemory
	}
	if snapshot := m.Snapshot(); snapshot != nil {
		described.Scheduler = string(snapshot.Scheduler.Value)
		described.Minimum = map[string]api.Amount{}
		described.Maximum = map[string]api.Amount{}
		for _, t := range snapshot.Types {
			described.Minimum[t.Name] = api.Amount(cache.Quantity{Value: t.Minimum.Value, Unit: t.Unit}.String())
			described.Maximum[t.Name] = api.Amount(cache.Quantity{Value: t.Maximum.Value, Unit: t.Unit}.String())
		}
	}
	return described
}
