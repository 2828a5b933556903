package gateway

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/yarn"
)

func (g *gateway) listQueue(r *http.Request) (any, error) {
	query := r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "0"))
	if err != nil || limit < 0 || limit > api.MaxPage {
		return nil, refuse(http.StatusBadRequest, "limit must be a number from 1 to %d", api.MaxPage)
	}
	limit = cmp.Or(limit, 100)
	after, user := yarn.AppID{Timestamp: math.MinInt64}, query.Get("user")
	if text := query.Get("after"); text != "" {
		if after, err = parseID(text); err != nil {
			return nil, err
		}
	}
	g.journal.Refresh(r.Context())
	records := g.journal.Unfinished(func(a *journal.Application) bool {
		return a.Pending != nil && a.ID.Compare(after) > 0 && (user == "" || a.User == user)
	})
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
		Stage: string(a.Stage), State: a.Last.State.String(), Cluster: a.Cluster, Placed: a.Placed, Warning: a.Warning, Submitted: time.UnixMilli(a.Last.StartTime).UTC(),
	}
	if reason, own := strings.CutPrefix(a.Last.Diagnostics, queue.OwnWords); own {
		job.Reason = reason
	}
	if p := a.Pending; p != nil {
		job.Eligible, job.Bytes, job.Sends, job.Reason = p.Eligible, p.Size, p.Sends, g.queue.Why(a)
		if p.Held {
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
	return g.describe(record), nil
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
