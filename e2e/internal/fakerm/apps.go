package fakerm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/e2e/internal/native"
)

type app struct {
	id, user, state, diagnostics string
	submission                   native.Doc
	started, finished            int64
}

func (a *app) ended() bool {
	return a.state == "FINISHED" || a.state == "FAILED" || a.state == "KILLED"
}

func (a *app) field(name, preset string) string { return cmp.Or(a.submission.Get(name), preset) }

func (a *app) become(state, diagnostics string) {
	if a.state, a.diagnostics = state, diagnostics; a.ended() {
		a.finished = time.Now().UnixMilli()
	}
}

// SetState moves an application on, as its AM would.
func (rm *RM) SetState(id, state string) {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	rm.apps[id].become(state, "")
}

// Forget drops an application, as an RM does beyond max-completed-applications.
func (rm *RM) Forget(id string) {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	delete(rm.apps, id)
}

// Submission returns an application's submission context as it arrived, or nil.
func (rm *RM) Submission(id string) native.Doc {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	if a := rm.apps[id]; a != nil {
		return a.submission
	}
	return nil
}

// Starts counts how often an id was let through to run here, over all restarts.
func (rm *RM) Starts(id string) int {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	return rm.starts[id]
}

func (rm *RM) submit(call Call) error {
	submission := call.Request.Doc("application_submission_context")
	id := submission.AppID("application_id")
	if rm.apps[id] != nil {
		if rm.schema.Predates("2.4") {
			return rm.throw("YarnException", "Application with id "+id+" is already present! Cannot add a duplicate!")
		}
		return nil
	}
	if memory := submission.Int("resource.memory"); memory > maximumMemory { // an alpha has no such field, and no such check
		return rm.throw("InvalidResourceRequestException", fmt.Sprintf("Invalid resource request, requestedMemory=%d, maxMemory=%d", memory, maximumMemory))
	}
	a := &app{id: id, user: call.User, submission: submission, started: time.Now().UnixMilli()}
	rm.apps[id], rm.order = a, append(slices.DeleteFunc(rm.order, func(other string) bool { return other == id }), id)
	if queue := a.field("queue", "default"); queue != "default" && !strings.HasPrefix(queue, "etl") {
		a.become("FAILED", fmt.Sprintf("Application %s submitted by user %s to unknown queue: %s", id, a.user, queue))
		return nil
	}
	rm.starts[id]++
	a.become("ACCEPTED", "")
	return nil
}

func (rm *RM) stateOf(a *app) string {
	if a.state == "ACCEPTED" && rm.schema.String() == "2.0.0-alpha" {
		return "SUBMITTED"
	}
	return a.state
}

func (rm *RM) describe(a *app) native.Doc {
	final := map[string]string{"FINISHED": "APP_SUCCEEDED", "FAILED": "APP_FAILED", "KILLED": "APP_KILLED"}[a.state]
	return native.Doc{
		"applicationId": native.ID(a.id), "user": a.user, "queue": a.field("queue", "default"), "name": a.field("application_name", "N/A"),
		"host": "am-host", "rpc_port": 4040, "trackingUrl": rm.Web + "/proxy/" + a.id, "originalTrackingUrl": "N/A", "diagnostics": a.diagnostics,
		"yarn_application_state": rm.stateOf(a), "final_application_status": cmp.Or(final, "APP_UNDEFINED"),
		"startTime": a.started, "finishTime": a.finished,
		"applicationType": a.field("applicationType", "YARN"), "applicationTags": a.submission.Each("applicationTags", ""),
		"currentApplicationAttemptId": native.Doc{"application_id": native.ID(a.id), "attemptId": 1},
		"app_resource_Usage":          native.Doc{"used_resources": size(128, 1), "reserved_resources": size(0, 0), "needed_resources": size(128, 1)},
	}
}

func (rm *RM) report(id string) (native.Doc, error) {
	if a := rm.apps[id]; a != nil {
		return native.Doc{"application_report": rm.describe(a)}, nil
	} else if rm.schema.Alpha() {
		return nil, nil
	}
	return nil, rm.throw("ApplicationNotFoundException", "Application with id '"+id+"' doesn't exist in RM.")
}

func (rm *RM) kill(id string) (native.Doc, error) {
	a := rm.apps[id]
	if a == nil {
		class := "ApplicationNotFoundException"
		if rm.schema.Predates("2.2") {
			class = "YarnException"
		}
		return nil, rm.throw(class, "Trying to kill an absent application "+id)
	}
	completed := a.ended()
	if !completed {
		a.become("KILLED", "Application killed by user.")
	}
	return native.Doc{"is_kill_completed": completed}, nil
}

// list applies only the filters that the release's request can hold.
func (rm *RM) list(call Call) native.Doc {
	passes := func(filter string, values ...string) bool {
		wanted := call.Request.Each(filter, "")
		return len(wanted) == 0 || slices.ContainsFunc(values, func(value string) bool { return slices.Contains(wanted, value) })
	}
	reports := []native.Doc{}
	for _, id := range rm.order {
		a := rm.apps[id]
		if call.Request.Get("limit") != "" && int64(len(reports)) >= call.Request.Int("limit") {
			break
		}
		if a != nil && passes("application_states", a.state) && passes("application_types", a.field("applicationType", "YARN")) &&
			passes("users", a.user) && passes("queues", a.field("queue", "default")) &&
			passes("applicationTags", a.submission.Each("applicationTags", "")...) &&
			slices.Contains([]string{"", a.field("application_name", "N/A")}, call.Request.Get("name")) {
			reports = append(reports, rm.describe(a))
		}
	}
	return native.Doc{"applications": reports}
}
