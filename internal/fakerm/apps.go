package fakerm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wire"
)

type app struct {
	id, user, state, diagnostics string
	queue                        string
	submission                   native.Doc
	arrival                      int
	listed                       []byte     // its entry in a list, kept because lists of thousands are slow to build
	shown                        native.Doc // fields that replace those of its report
	started, finished            int64
}

func (a *app) ended() bool {
	return a.state == "FINISHED" || a.state == "FAILED" || a.state == "KILLED"
}

func (a *app) field(name, preset string) string { return cmp.Or(a.submission.Get(name), preset) }

// become also forgets the oldest ended applications beyond max-completed-applications, if that is set.
func (rm *RM) become(a *app, state, diagnostics string) {
	a.state = state
	a.diagnostics = diagnostics
	a.listed = nil
	if !a.ended() {
		return
	}
	a.finished = time.Now().UnixMilli()
	rm.ends[a.id] = state
	rm.completed = append(rm.completed, a)
	most, err := strconv.Atoi(rm.conf["yarn.resourcemanager.max-completed-applications"])
	for err == nil && len(rm.completed) > most {
		if oldest := rm.completed[0]; rm.apps[oldest.id] == oldest {
			delete(rm.apps, oldest.id)
		}
		rm.completed = rm.completed[1:]
	}
}

// SetState moves an application on, as its AM would.
func (rm *RM) SetState(id, state string) {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	rm.become(rm.apps[id], state, "")
}

// Show is SetState with other fields in the application's report, such as those that its AM decides.
func (rm *RM) Show(id, state string, fields native.Doc) {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	rm.apps[id].shown = maps.Clone(fields)
	rm.become(rm.apps[id], state, "")
}

// Interrupt fails an application that is not saved yet, as an RM does that is stopping, and returns what it throws.
func (rm *RM) Interrupt(id string) error {
	const text = "java.lang.InterruptedException"
	rm.mu.Lock()
	defer rm.mu.Unlock()
	rm.become(rm.apps[id], "FAILED", text)
	return rm.throw("YarnException", "org.apache.hadoop.yarn.exceptions.YarnRuntimeException: "+text)
}

// Finish ends an application unless it has ended or is not saved.
func (rm *RM) Finish(id, state string) {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	if a := rm.apps[id]; a != nil && !a.ended() && a.state != "NEW_SAVING" {
		rm.become(a, state, "")
	}
}

// End returns the state in which an application ended here, even if the RM has forgotten it, or "".
func (rm *RM) End(id string) string {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	return rm.ends[id]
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
	// An alpha has no such field, and no such check.
	if memory := submission.Int("resource.memory"); memory > maximumMemory {
		text := fmt.Sprintf("Invalid resource request, requestedMemory=%d, maxMemory=%d", memory, maximumMemory)
		return rm.throw("InvalidResourceRequestException", text)
	}
	rm.submitted++
	a := &app{
		id:         id,
		user:       call.User,
		queue:      cmp.Or(submission.Get("queue"), "default"),
		submission: submission,
		state:      "NEW_SAVING",
		started:    time.Now().UnixMilli(),
		arrival:    rm.submitted,
	}
	rm.apps[id] = a
	switch {
	case rm.schema.Alpha() || rm.saveTime == 0 && !rm.storeHangs: // an alpha has saved it by its reply
		rm.save(a)
	case !rm.storeHangs:
		time.AfterFunc(rm.saveTime, func() {
			rm.mu.Lock()
			defer rm.mu.Unlock()
			if rm.stop != nil {
				rm.save(a)
			}
		})
	}
	return nil
}

// save is the point after which an application survives a restart, and may run.
func (rm *RM) save(a *app) {
	if rm.apps[a.id] != a || a.state != "NEW_SAVING" {
		return
	}
	if rejection := rm.admit(a); rejection != "" {
		rm.become(a, "FAILED", rejection)
		return
	}
	rm.starts[a.id]++
	rm.startOrder = append(rm.startOrder, a.id)
	rm.become(a, "ACCEPTED", "")
}

// SetSaveTime makes saving an application take a while, in which a crash loses it.
func (rm *RM) SetSaveTime(saveTime time.Duration) {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	rm.saveTime = saveTime
}

// HangStore keeps new applications in NEW_SAVING, until it is called with false.
func (rm *RM) HangStore(hangs bool) {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	rm.storeHangs = hangs
	if !hangs {
		for _, a := range rm.byArrival() {
			rm.save(a)
		}
	}
}

// Started lists the ids that were let through to run here, in order, over all restarts.
func (rm *RM) Started() []string {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	return slices.Clone(rm.startOrder)
}

func (rm *RM) byArrival() []*app {
	return slices.SortedFunc(maps.Values(rm.apps), func(a, b *app) int { return a.arrival - b.arrival })
}

func (rm *RM) stateOf(a *app) string {
	if a.state == "ACCEPTED" && rm.schema.String() == "2.0.0-alpha" {
		return "SUBMITTED"
	}
	return a.state
}

func (rm *RM) describe(a *app) native.Doc {
	final := map[string]string{"FINISHED": "APP_SUCCEEDED", "FAILED": "APP_FAILED", "KILLED": "APP_KILLED"}[a.state]
	attempt := 1
	if a.state == "FAILED" && rm.starts[a.id] == 0 {
		attempt = -1
	}
	report := native.Doc{
		"applicationId":          native.ID(a.id),
		"user":                   a.user,
		"queue":                  a.queue,
		"name":                   a.field("application_name", "N/A"),
		"host":                   "am-host",
		"rpc_port":               4040,
		"trackingUrl":            rm.Web + "/proxy/" + a.id,
		"originalTrackingUrl":    "N/A",
		"diagnostics":            a.diagnostics,
		"yarn_application_state": rm.stateOf(a), "final_application_status": cmp.Or(final, "APP_UNDEFINED"),
		"startTime": a.started, "finishTime": a.finished, "launchTime": 0,
		"applicationType":             a.field("applicationType", "YARN"),
		"applicationTags":             a.submission.Each("applicationTags", ""),
		"currentApplicationAttemptId": native.Doc{"application_id": native.ID(a.id), "attemptId": attempt},
		"app_resource_Usage": native.Doc{
			"used_resources":     size(128, 1),
			"reserved_resources": size(0, 0),
			"needed_resources":   size(128, 1),
		},
	}
	maps.Copy(report, a.shown)
	return report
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
		rm.become(a, "KILLED", "Application killed by user.")
	}
	return native.Doc{"is_kill_completed": completed}, nil
}

// list applies only the filters that the release's request can hold.
func (rm *RM) list(call Call) (native.Doc, error) {
	filters := map[string]func(*app) []string{
		"application_states": func(a *app) []string { return []string{a.state} },
		"application_types":  func(a *app) []string { return []string{a.field("applicationType", "YARN")} },
		"users":              func(a *app) []string { return []string{a.user} },
		"queues":             func(a *app) []string { return []string{a.queue} },
		"applicationTags":    func(a *app) []string { return a.submission.Each("applicationTags", "") },
	}
	apps := rm.byArrival()
	for name, values := range filters {
		if wanted := call.Request.Each(name, ""); len(wanted) > 0 {
			apps = slices.DeleteFunc(apps, func(a *app) bool {
				return !slices.ContainsFunc(values(a), func(value string) bool {
					return slices.Contains(wanted, value)
				})
			})
		}
	}
	if name := call.Request.Get("name"); name != "" {
		apps = slices.DeleteFunc(apps, func(a *app) bool { return a.field("application_name", "N/A") != name })
	}
	if since := call.Request.Int("finish_begin"); since > 0 {
		apps = slices.DeleteFunc(apps, func(a *app) bool { return a.finished < since })
	}
	if call.Request.Get("limit") != "" {
		apps = apps[:min(int64(len(apps)), call.Request.Int("limit"))]
	}
	reply := []byte{}
	for _, a := range apps {
		if a.listed == nil {
			var err error
			if a.listed, err = native.Encode(rm.schema.Message("ApplicationReport"), rm.describe(a)); err != nil {
				return nil, err
			}
		}
		reply = wire.AppendBytes(reply, 1, a.listed)
	}
	return native.Doc{"raw": reply}, nil
}
