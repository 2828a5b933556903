package httpapi

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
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
