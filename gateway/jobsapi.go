package gateway

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// readPage reads which page of jobs is asked for. The cursor is the named parameter's id, or else start.
func readPage(query url.Values, name string, start yarn.AppID) (cursor yarn.AppID, limit int, err error) {
	limit, err = strconv.Atoi(cmp.Or(query.Get("limit"), "0"))
	if err != nil || limit < 0 || limit > api.MaxPage {
		return start, 0, refuse(http.StatusBadRequest, "limit must be a number from 1 to %d", api.MaxPage)
	}
	if text := query.Get(name); text != "" {
		start, err = parseID(text)
	}
	return start, cmp.Or(limit, 100), err
}

// maxScan bounds the records that one page is chosen from, so a page with a rare filter may be short and still have a next.
const maxScan = 10_000

func (g *gateway) listJobs(r *http.Request) (any, error) {
	query := r.URL.Query()
	before, limit, err := readPage(query, "before", journal.Newest)
	if err != nil {
		return nil, err
	}
	user, home, state := query.Get("user"), query.Get("cluster"), strings.ToUpper(query.Get("state"))
	if _, known := yarnpb.YarnApplicationState_value[state]; state != "" && !known {
		return nil, badField("state", "%.50q is not ACCEPTED, RUNNING, FINISHED, FAILED or KILLED", state)
	}
	visible := g.visibleTo(r)
	page := api.Jobs{Jobs: []api.Job{}}
	for scanned, batch := 0, min(limit+1, 1000); scanned < maxScan; scanned, batch = scanned+batch, 1000 {
		records, err := g.journal.Before(r.Context(), before, batch)
		if err != nil {
			return nil, err
		}
		for _, a := range records {
			if (user == "" || a.User == user) && (home == "" || a.Cluster == home) && (state == "" || a.Last.State.String() == state) && visible(a) {
				if len(page.Jobs) == limit {
					page.Next = before.String()
					return page, nil
				}
				page.Jobs = append(page.Jobs, g.describe(a))
			}
			before = a.ID
		}
		if len(records) < batch {
			return page, nil
		}
	}
	page.Next = before.String()
	return page, nil
}

func (g *gateway) listQueue(r *http.Request) (any, error) {
	user := r.URL.Query().Get("user")
	after, limit, err := readPage(r.URL.Query(), "after", yarn.AppID{Timestamp: math.MinInt64})
	if err != nil {
		return nil, err
	}
	g.journal.Refresh(r.Context())
	records := g.journal.Unfinished(func(a *journal.Application) bool {
		return a.Pending != nil && a.ID.Compare(after) > 0 && (user == "" || a.User == user)
	})
	visible := g.visibleTo(r)
	records = slices.DeleteFunc(records, func(a *journal.Application) bool { return !visible(a) })
	slices.SortFunc(records, func(a, b *journal.Application) int { return a.ID.Compare(b.ID) })
	load := g.queue.Load()
	page := api.Queue{Jobs: []api.Job{}, TotalJobs: load.Jobs, TotalBytes: load.Bytes, ParkedCalls: load.Parked}
	if len(records) > limit {
		records, page.Next = records[:limit], records[limit-1].ID.String()
	}
	for _, record := range records {
		page.Jobs = append(page.Jobs, g.describe(record))
	}
	return page, nil
}

func parseID(text string) (yarn.AppID, error) {
	id, err := yarn.ParseID(text)
	if err != nil {
		return id, refuse(http.StatusBadRequest, "%v", err)
	}
	return id, nil
}

// describe gives only what an RM shows to everyone, and the gateway's own reasons.
func (g *gateway) describe(a *journal.Application) api.Job {
	job := api.Job{
		ID: a.ID.String(), User: a.User, Name: a.Name, Queue: a.Queue, Type: a.Type, Tags: a.Tags,
		Stage: string(a.Stage), State: a.Last.State.String(), Cluster: a.Cluster, Placed: a.PlacementReason, Warning: a.Warning,
		Submitted: time.UnixMilli(cmp.Or(a.Submitted, a.Last.StartTime)).UTC(),
	}
	if yarn.Ended(a.Last.State) {
		job.FinalStatus = yarn.FinalStatusName(a.Last.FinalStatus)
	}
	if reason, own := strings.CutPrefix(a.Last.Diagnostics, yarn.DiagnosticsPrefix); own {
		job.Reason = reason
	}
	if p := a.Pending; p != nil {
		job.Eligible, job.Bytes, job.Sends, job.Reason = p.Eligible, p.Size, p.Sends, g.queue.Why(a)
		if p.Restored {
			job.Stage = "held"
		}
	}
	return job
}

func (g *gateway) findJob(r *http.Request, text string) (*journal.Application, error) {
	id, err := parseID(text)
	if err != nil {
		return nil, err
	}
	record, err := g.journal.Get(r.Context(), id)
	if record == nil && err == nil {
		err = refuse(http.StatusNotFound, "the gateway has no record of %s", id)
	}
	return record, err
}

func (g *gateway) showJob(r *http.Request) (any, error) {
	record, err := g.findJob(r, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if !g.visibleTo(r)(record) {
		return nil, refuse(http.StatusForbidden, "user %s may not view %s", callerOf(r).Name, record.ID)
	}
	return g.describe(record), nil
}

func (g *gateway) visibleTo(r *http.Request) func(*journal.Application) bool {
	all, caller := g.seesAll(r), callerOf(r)
	return func(a *journal.Application) bool { return all || g.mayView(caller, a) }
}

func (g *gateway) cancelJob(r *http.Request) (any, error) {
	record, err := g.findJob(r, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if record.Stage == journal.Saved {
		return nil, refuse(http.StatusConflict, "%s has left the queue for cluster %q; kill it with `yarn application -kill`", record.ID, record.Cluster)
	}
	killed, err := g.queue.Kill(r.Context(), record.ID, "an operator")
	return g.describe(cmp.Or(killed, record)), err
}

func (g *gateway) releaseJobs(r *http.Request) (any, error) {
	var release api.Release
	if err := readJSON(r, &release); err != nil {
		return nil, err
	}
	if release.All == (len(release.IDs) > 0) {
		return nil, refuse(http.StatusBadRequest, "give either ids, or all")
	}
	var ids []yarn.AppID
	for _, text := range release.IDs {
		record, err := g.findJob(r, text)
		if err != nil {
			return nil, err
		}
		ids = append(ids, record.ID)
	}
	released, err := g.queue.Release(r.Context(), ids)
	return api.Released{Released: released}, err
}
