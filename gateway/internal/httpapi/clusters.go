package httpapi

import (
	"context"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/place"
)

func (a *API) findCluster(r *http.Request) (*fleet.Member, error) {
	name := r.PathValue("name")
	if member := a.Members.Get(name); member != nil {
		return member, a.admits(r, member)
	}
	return nil, a.noSuchCluster(name, http.StatusNotFound)
}

// checkClusterName refuses a name that is neither configured nor that of a cluster which the journal still knows.
func (a *API) checkClusterName(ctx context.Context, name string, status int) error {
	if a.Members.Get(name) != nil {
		return nil
	}
	if utf8.ValidString(name) && !strings.ContainsRune(name, 0) { // a database takes no other text
		known, err := a.Journal.KnowsCluster(ctx, name)
		if err != nil || known || len(a.Queue.DependsOn(ctx, name)) > 0 {
			return err
		}
	}
	return a.noSuchCluster(name, status)
}

func (a *API) noSuchCluster(name string, status int) error {
	return refuse(status, "no cluster is called %.100q; the nearest is %q", name, a.Members.Nearest(name))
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

func (a *API) setState(state place.State) endpoint {
	return func(r *http.Request) (any, error) {
		member, err := a.findCluster(r)
		if err != nil {
			return nil, err
		}
		if err := member.SetState(r.Context(), state); err != nil {
			return nil, err
		}
		a.Journal.Refresh(r.Context())
		described := a.describeCluster(member)
		if state == place.Drained {
			described.Stranded = a.strandedNow(r.Context())
		}
		return described, nil
	}
}

// retireCluster may be repeated, and so finishes what a failure has left.
func (a *API) retireCluster(r *http.Request) (any, error) {
	ctx := context.WithoutCancel(r.Context())
	name := r.PathValue("name")
	if err := a.checkClusterName(ctx, name, http.StatusNotFound); err != nil {
		return nil, err
	}
	member := a.Members.Get(name)
	if member != nil {
		if _, down := member.AwaitSession(ctx); down == nil {
			return nil, refuse(http.StatusConflict, "cluster %q still has a ResourceManager, so its jobs may be "+
				"running; run `yarngate cluster drain --wait`, take it out of the settings, and then retire it", name)
		}
	}
	failed, unknown, err := a.Queue.Retire(ctx, name)
	if err == nil && member != nil {
		err = member.SetState(ctx, place.Active)
	}
	if err == nil {
		err = a.Journal.ForgetCluster(ctx, name, a.Config.Retention)
	}
	if err == nil && member == nil { // while routes may name it, a migration may be all that gives their jobs a cluster
		err = a.Migrations.Forget(ctx, name)
	}
	if err != nil {
		return nil, err
	}
	retired := api.Retired{Cluster: name, Failed: failed, Unknown: unknown, Configured: member != nil}
	retired.Stranded = a.strandedNow(r.Context(), name)
	return retired, nil
}
