package httpapi

import (
	"fmt"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/migration"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/yarn"
)

// startUp is how long after the gateway's start a trouble that is first seen may well be older.
const startUp = 10 * time.Second

// troublesOf lists all that keeps a cluster from starting a new job. Only some of them know since when.
func troublesOf(m *fleet.Member, backlog queue.Backlog) (troubles []api.Trouble) {
	if trouble := faultOf(m, backlog); trouble.Kind != "" {
		troubles = append(troubles, trouble)
	}
	if state := m.State(); state != place.Active {
		cause := "an operator has paused it, so the jobs that only it can run wait in the gateway"
		if state == place.Drained {
			cause = "an operator has drained it, so new jobs that only it can run are refused"
		}
		troubles = append(troubles, api.Trouble{Kind: string(state), Cause: cause, Since: m.StateSince()})
	}
	return troubles
}

// faultOf returns the first of a cluster's own troubles, since that hides the rest.
func faultOf(m *fleet.Member, backlog queue.Backlog) api.Trouble {
	if err := m.Err(); err != nil {
		return api.Trouble{Kind: down, Cause: "it does not answer: " + err.Error(), Since: m.Answered()}
	}
	if err := m.Rules().Err(); err != nil {
		return api.Trouble{Kind: "closed", Cause: "it takes no calls: " + err.Error()}
	}
	inventory := m.Inventory()
	switch {
	case backlog.Stuck != "":
		return api.Trouble{Kind: "stuck", Cause: "its ResourceManager " + backlog.Stuck}
	case !m.HasNodes() || inventory != nil && inventory.Memory == 0:
		return api.Trouble{Kind: "no nodes", Cause: "it has no live node"}
	case m.Queues().Model.AllStopped():
		return api.Trouble{Kind: "stopped", Cause: "all of its queues are stopped"}
	case inventory != nil && inventory.MostFreeMemory < smallestContainer(m):
		return api.Trouble{Kind: full, Cause: "no node has free memory for another container"}
	}
	return api.Trouble{}
}

// full is the one trouble that is a cluster's normal work.
const full = "full"

const down = "down"

func smallestContainer(m *fleet.Member) (memory int64) {
	if snapshot := m.Snapshot(); snapshot != nil {
		for _, t := range snapshot.Types {
			if t.Name == yarn.Memory {
				memory = t.Minimum.Value
			}
		}
	}
	return max(memory, 1)
}

// datedTroubles gives each trouble the time at which it began, or was first seen.
func (a *API) datedTroubles(m *fleet.Member, backlog queue.Backlog) []api.Trouble {
	troubles := troublesOf(m, backlog)
	for i := range troubles {
		t := &troubles[i]
		isStored := !t.Since.IsZero() && t.Kind == string(m.State())
		if t.Since.IsZero() {
			t.Since = a.Health.firstSeen(m.Name, t.Kind)
		}
		t.Since = t.Since.UTC()
		wasSeenUp := t.Kind == down && m.Profile() != nil
		t.OrEarlier = !isStored && !wasSeenUp && t.Since.Sub(a.RM.Started) < startUp
	}
	return troubles
}

// isRouted tells whether the routes, or a migration, lead any job to a cluster.
func (a *API) isRouted(cluster string) bool {
	leadsThere := func(m *migration.Chooser) bool { return m.To == cluster && m.Percent > 0 }
	return a.hasRouteTo(cluster) || slices.ContainsFunc(a.Migrations.Current(), leadsThere)
}

// judge says whether a job that came now could start, in a word and in a sentence.
func (a *API) judge(status *api.Status) (health, summary string) {
	var open, busy, troubled int
	for _, c := range status.Clusters {
		switch {
		case slices.ContainsFunc(c.Troubles, func(t api.Trouble) bool { return t.Kind != full }):
			troubled++
		case a.isRouted(c.Name) && len(c.Troubles) == 0:
			open++
		case a.isRouted(c.Name):
			busy++
		}
	}
	switch {
	case status.NotReady != "":
		return api.Blocked, sentence("The gateway cannot take jobs: " + status.NotReady)
	case troubled == len(status.Clusters):
		return api.Blocked, "No cluster can start a job."
	case open+busy == 0:
		return api.Blocked, "No cluster that the routes lead to can start a job."
	case status.Queue.Jobs >= status.Queue.MaxJobs:
		return api.Degraded, "The gateway's queue is full, so a job that has to wait is held back at its client."
	case troubled > 0:
		return api.Degraded, fmt.Sprintf("Jobs cannot start on %d of %d clusters.", troubled, len(status.Clusters))
	case open == 0:
		return api.Busy, "Every cluster that takes jobs is full, so a new job waits for others to end."
	}
	return api.Healthy, "A new job could start now."
}
