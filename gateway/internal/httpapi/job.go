package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/recurring"
	"github.com/yarngate/yarngate/gateway/internal/rmrest"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const maxOtherRuns = 10

func (a *API) showJob(r *http.Request) (any, error) {
	record, err := a.findVisibleJob(r)
	if err != nil {
		return nil, err
	}
	return a.detailJob(r, record), nil
}

func (a *API) findVisibleJob(r *http.Request) (*journal.Application, error) {
	record, err := a.findJob(r, r.PathValue("id"))
	if err == nil && !a.visibleTo(r)(record) {
		err = refuse(http.StatusForbidden, "user %s may not view %s", callerOf(r).Name, record.ID)
		a.Audit.Record(r.Context(), r.Pattern, err, "user", callerOf(r).Name, "client", r.RemoteAddr)
	}
	return record, err
}

// detailJob tells all that the record has. It asks no RM about the job.
func (a *API) detailJob(r *http.Request, record *journal.Application) api.Job {
	job := a.describeJob(r, record)
	job.Restricted = !a.mayView(r, record)
	job.Timeline = timelineOf(record, !job.Restricted)
	job.MayKill = record.Unfinished() && (a.hasAdminToken(r) || a.ClientRM.MayKill(r.Context(), callerOf(r), record))
	key := recurring.KeyOfRecord(record)
	job.Recurring = key.ID
	job.OtherRuns = a.otherRuns(r, record, key)
	if job.Restricted {
		return job
	}
	job.Diagnostics = record.Last.Diagnostics
	if record.Unfinished() && record.Trail.Diagnostics != "" {
		job.Diagnostics = record.Trail.Diagnostics
		job.Diagnosed = timeOf(record.Trail.DiagnosedAt)
	}
	job.Edits = record.Trail.Edits
	job.TraceID = record.Trail.TraceID
	if record.Last.Host != yarn.NotAvailable {
		job.Host = record.Last.Host
	}
	job.Links = a.linksOf(record)
	return job
}

func (a *API) linksOf(record *journal.Application) (links api.Links) {
	home := a.Members.Get(record.Cluster)
	if record.Pending != nil || record.EndedByGateway && record.Unknown == nil {
		return links
	}
	links.Tracking = rmrest.Link(record.Last.TrackingURL)
	if home == nil {
		return links
	}
	if record.Last.LaunchTime > 0 || !record.Unfinished() {
		links.Logs = "/jobs/" + record.ID.String() + "/logs"
	}
	if profile := home.Profile(); profile != nil && profile.Web() != "" {
		links.ResourceManager = "/cluster/app/" + record.ID.String()
	}
	return links
}

// findLogs is the one read of the console that calls an RM. An operator asks as the job's owner.
func (a *API) findLogs(r *http.Request) (any, error) {
	record, err := a.findVisibleJob(r)
	if err != nil {
		return nil, err
	}
	user := callerOf(r)
	if a.isAdmin(r) {
		user = record.Owner()
	} else if !a.mayView(r, record) {
		return nil, refuse(http.StatusForbidden, "user %s may not view %s", user.Name, record.ID)
	}
	if home := a.Members.Get(record.Cluster); home != nil && home.Err() != nil {
		return nil, refuse(http.StatusServiceUnavailable, "cluster %q knows where the logs are, and does not answer",
			home.Name)
	}
	url, err := a.RM.LogsOf(r, user, record.ID)
	switch {
	case url != "" || yarn.IsRetriable(err):
		return api.Logs{URL: url}, err
	case yarn.IsNotFound(err):
		return nil, refuse(http.StatusNotFound, "the ResourceManager has forgotten this job")
	case err != nil:
		return nil, refuse(http.StatusNotFound, "the ResourceManager cannot be asked: %s", causeIn(err.Error()))
	}
	return nil, refuse(http.StatusNotFound, "the ResourceManager does not say where its logs are")
}

// timelineOf keeps the order in which things must have happened, since the gateway's clock and the RM's may differ.
func timelineOf(record *journal.Application, isViewer bool) []api.Step {
	first := api.Step{Time: timeOf(record.SubmitTime()), Kind: "acknowledged", Text: "The gateway stored it."}
	switch {
	case record.Digest == nil:
		first.Kind = "submitted"
		first.Text = fmt.Sprintf("It was submitted straight to cluster %q.", record.Cluster)
	case record.Refusal != nil && record.Refusal.Reported:
		first.Kind = "submitted"
		first.Text = "It came to the gateway."
	}
	var steps, attempts []api.Step
	for _, event := range record.Trail.Events {
		step := api.Step{Time: timeOf(event.At), Kind: string(event.Kind), Text: describeEvent(event, isViewer)}
		if event.Kind == journal.Attempt {
			attempts = append(attempts, step)
		} else {
			steps = append(steps, step)
		}
	}
	if launched := record.Last.LaunchTime; launched > 0 {
		step := api.Step{Time: timeOf(launched), Kind: "started", Text: "Its ApplicationMaster started."}
		attempts = append(attempts, step)
		slices.SortStableFunc(attempts, func(a, b api.Step) int { return a.Time.Compare(b.Time) })
	}
	steps = slices.Concat([]api.Step{first}, steps, attempts)
	if record.Unfinished() {
		return steps
	}
	last := api.Step{Time: timeOf(record.Last.FinishTime), Kind: "ended", Text: "Its outcome: " + outcomeOf(record)}
	if record.Last.Attempt > 1 {
		last.Text += fmt.Sprintf(", after %d attempts", record.Last.Attempt)
	}
	if record.Unknown != nil {
		last.Text = "The gateway lost track of it"
	}
	last.Text += "."
	return append(steps, last)
}

func describeEvent(event journal.Event, isViewer bool) string {
	switch {
	case event.Kind == journal.Waited:
		return sentence("It had to wait: " + event.Text)
	case event.Kind == journal.SentTo:
		return fmt.Sprintf("It was sent to cluster %q.", event.Text)
	case event.Kind == journal.Attempt:
		return "Attempt " + event.Text + " began."
	case isViewer:
		return sentence("It was rejected by " + event.Text)
	}
	return "That cluster rejected it."
}

// otherRuns gives the latest that are still on record, and that the request may see. It leaves out those that
// cannot be read now, since the job itself may be known from memory.
func (a *API) otherRuns(r *http.Request, record *journal.Application, key recurring.Key) (runs []api.Job) {
	found, _ := a.Journal.GetAll(r.Context(), a.endedRuns(r.Context(), key))
	others := a.Journal.Unfinished(func(other *journal.Application) bool {
		return other.User == record.User && found[other.ID] == nil
	})
	for _, other := range found {
		others = append(others, other)
	}
	slices.SortFunc(others, func(x, y *journal.Application) int {
		return cmp.Or(cmp.Compare(y.SubmitTime(), x.SubmitTime()), y.ID.Compare(x.ID))
	})
	visible := a.visibleTo(r)
	for _, other := range others {
		if len(runs) == maxOtherRuns {
			break
		}
		if other.ID != record.ID && recurring.KeyOfRecord(other) == key && visible(other) {
			runs = append(runs, a.describeJob(r, other))
		}
	}
	return runs
}

func (a *API) endedRuns(ctx context.Context, key recurring.Key) (ids []yarn.AppID) {
	job, _ := a.Journal.Recurring(ctx, key.ID)
	if job == nil {
		return nil
	}
	for _, history := range job.Clusters {
		for _, run := range history.Runs {
			if id, err := yarn.ParseID(run.Application); err == nil {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// killJob is a client's kill, which the job's cluster judges and the audit log records as such. With the admin token
// it is an operator's.
func (a *API) killJob(r *http.Request) (_ any, err error) {
	if !a.hasAdminToken(r) {
		return a.killAsCaller(r)
	}
	defer func() { a.auditChange(r, err) }()
	defer a.Replies.ForgetAll()
	record, err := a.findJob(r, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	killed, err := a.Queue.Kill(r.Context(), record.ID, "an operator")
	return a.detailJob(r, cmp.Or(killed, record)), err
}

func (a *API) killAsCaller(r *http.Request) (any, error) {
	record, err := a.findVisibleJob(r)
	if err != nil {
		return nil, err
	}
	request := &yarnpb.KillApplicationRequest{ApplicationId: record.ID.Proto()}
	_, err = a.RM.Call(r, callerOf(r), yarn.ForceKillApplication, yarn.Encode(request))
	switch {
	case rmrest.IsDenial(err) || auth.IsRefusal(err):
		return nil, refuse(http.StatusForbidden, "%s", causeIn(err.Error()))
	case yarn.IsRetriable(err):
		return nil, err
	case err != nil:
		return nil, refuse(http.StatusConflict, "%s", causeIn(err.Error()))
	}
	return a.showJob(r)
}

func timeOf(milliseconds int64) time.Time { return time.UnixMilli(milliseconds).UTC() }
