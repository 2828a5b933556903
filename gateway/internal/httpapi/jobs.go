package httpapi

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
)

const defaultPage = 100

func readLimit(query url.Values) (int, error) {
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), "0"))
	if err != nil || limit < 0 || limit > api.MaxPage {
		return 0, refuse(http.StatusBadRequest, "limit must be a number from 1 to %d", api.MaxPage)
	}
	return cmp.Or(limit, defaultPage), nil
}

func (a *API) listJobs(r *http.Request) (any, error) {
	search, err := a.readSearch(r)
	if err != nil {
		return nil, err
	}
	if err := awaitRoomForPage(r, search.Limit); err != nil {
		return nil, err
	}
	found, err := a.Journal.Search(r.Context(), search)
	if err != nil {
		return nil, err
	}
	page := api.Jobs{Jobs: []api.Job{}, Total: found.Total, Newer: found.Newer}
	for _, record := range found.Jobs {
		page.Jobs = append(page.Jobs, a.describeJob(r, record))
	}
	if found.Next != nil {
		page.Next = found.Next.String()
	}
	if found.Previous != nil {
		page.Previous = found.Previous.String()
	}
	return page, nil
}

func (a *API) listQueue(r *http.Request) (any, error) {
	user := r.URL.Query().Get("user")
	after := yarn.AppID{Timestamp: math.MinInt64}
	limit, err := readLimit(r.URL.Query())
	if err != nil {
		return nil, err
	}
	if text := r.URL.Query().Get("after"); text != "" {
		if after, err = parseID(text); err != nil {
			return nil, err
		}
	}
	if err := awaitRoomForPage(r, limit); err != nil {
		return nil, err
	}
	a.Journal.Refresh(r.Context())
	records := a.Journal.Unfinished(func(job *journal.Application) bool {
		return job.Pending != nil && job.ID.Compare(after) > 0 && matches(user, job.User)
	})
	// ACLs are applied outside the journal's lock, since they may have to look up groups.
	visible := a.visibleTo(r)
	records = slices.DeleteFunc(records, func(job *journal.Application) bool { return !visible(job) })
	slices.SortFunc(records, func(x, y *journal.Application) int { return x.ID.Compare(y.ID) })
	load := a.Queue.Load()
	page := api.Queue{Jobs: []api.Job{}, TotalJobs: load.Jobs, TotalBytes: load.Bytes, ParkedCalls: load.Parked}
	if len(records) > limit {
		records = records[:limit]
		page.Next = records[limit-1].ID.String()
	}
	for _, record := range records {
		page.Jobs = append(page.Jobs, a.describeJob(r, record))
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

func (a *API) findJob(r *http.Request, text string) (*journal.Application, error) {
	id, err := parseID(text)
	if err != nil {
		return nil, err
	}
	record, err := a.Journal.Get(r.Context(), id)
	if record == nil && err == nil {
		err = refuse(http.StatusNotFound, "the gateway has no record of %s", id)
	}
	return record, err
}

// describeJob gives what an RM shows to everyone, the gateway's own reasons, and to a viewer the RM's.
func (a *API) describeJob(r *http.Request, record *journal.Application) api.Job {
	isViewer := a.mayView(r, record)
	job := api.Job{
		ID:        record.ID.String(),
		User:      record.User,
		Name:      record.Name,
		Queue:     record.Queue,
		Type:      record.Type,
		Tags:      record.Tags,
		Stage:     string(record.Stage),
		State:     stateOf(record),
		Cluster:   record.Cluster,
		Placed:    record.PlacementReason,
		Submitted: timeOf(record.SubmitTime()),
		Outcome:   outcomeOf(record),
		Summary:   a.summarize(record, isViewer),
	}
	if isViewer { // it may quote an RM
		job.Warning = record.Warning
	}
	if yarn.Ended(record.Last.State) && record.Unknown == nil {
		job.FinalStatus = yarn.FinalStatusName(record.Last.FinalStatus)
		job.Finished = timeOf(record.Last.FinishTime)
	}
	if reason, own := strings.CutPrefix(record.Last.Diagnostics, yarn.DiagnosticsPrefix); own {
		job.Reason = reason
	}
	if p := record.Pending; p != nil {
		job.Eligible = p.Eligible
		job.Bytes = p.Size
		job.Sends = p.Sends
		job.Reason = a.Queue.Why(record)
		if p.Restored {
			job.Stage = "held"
		}
	}
	return job
}
