package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

// adminTimeout leaves time to copy or release a full queue.
const adminTimeout = time.Hour

// forAdmins guards a route that reads through all users' jobs.
func (a *API) forAdmins(read endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !a.isAdmin(r) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, refuse(http.StatusUnauthorized, needsToken))
			return
		}
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(adminTimeout))
		read.ServeHTTP(w, r)
	}
}

// withToken guards and audits a route that changes something.
func (a *API) withToken(change endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		audited := func(r *http.Request) (value any, err error) {
			defer func() { a.auditChange(r, err) }()
			if !a.hasAdminToken(r) {
				w.Header().Set("WWW-Authenticate", "Bearer")
				return nil, refuse(http.StatusUnauthorized, needsToken)
			}
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(adminTimeout))
			defer a.Replies.ForgetAll() // so that clients see the change at once
			return change(r)
		}
		endpoint(audited).ServeHTTP(w, r)
	}
}

func (a *API) auditChange(r *http.Request, err error) {
	a.Audit.Record(r.Context(), r.Pattern, err, "path", r.URL.Path, "client", r.RemoteAddr, "user", callerOf(r).Name)
}

func (a *API) handleReload(r *http.Request) (any, error) {
	var request api.Reload
	if err := readOptionalJSON(r, &request); err != nil {
		return nil, err
	}
	next, err := a.Reload(context.WithoutCancel(r.Context()), request.Force)
	if err != nil {
		return nil, refuse(http.StatusConflict, "nothing was changed: %v", err)
	}
	status := next.describeStatus(r)
	status.Stranded = next.strandedNow(r.Context())
	return status, nil
}

func (a *API) handleBackup(r *http.Request) (any, error) {
	if journal.IsDatabase(a.Config.State) {
		return nil, refuse(http.StatusConflict,
			"the state is a database, which `yarngate state backup` reads by itself")
	}
	path := filepath.Join(a.Config.State, time.Now().UTC().Format("backup-20060102-150405.000.db"))
	counts, err := a.Journal.Backup(r.Context(), path)
	return api.Backup{Path: path, Applications: counts.Applications, Queued: counts.Queued}, err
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

func (a *API) cancelJob(r *http.Request) (any, error) {
	record, err := a.findJob(r, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	if record.Stage == journal.Saved {
		return nil, refuse(http.StatusConflict,
			"%s has left the queue for cluster %q; kill it with `yarn application -kill`", record.ID, record.Cluster)
	}
	killed, err := a.Queue.Kill(r.Context(), record.ID, "an operator")
	return a.describeJob(r, cmp.Or(killed, record)), err
}

func (a *API) releaseJobs(r *http.Request) (any, error) {
	var release api.Release
	if err := readJSON(r, &release); err != nil {
		return nil, err
	}
	if release.All == (len(release.IDs) > 0) {
		return nil, refuse(http.StatusBadRequest, "give either ids, or all")
	}
	var ids []yarn.AppID
	for _, text := range release.IDs {
		record, err := a.findJob(r, text)
		if err != nil {
			return nil, err
		}
		ids = append(ids, record.ID)
	}
	released, err := a.Queue.Release(r.Context(), ids)
	return api.Released{Released: released}, err
}

const cpuProfileTime = 10 * time.Second

// handlePprof serves Go's profiles, which have stacks and counts and no data. It does not use net/http/pprof: merely
// importing that would publish them, with no login, on the default mux of any program that embeds the gateway.
func (a *API) handlePprof(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	switch {
	case !a.hasAdminToken(r):
		writeError(w, refuse(http.StatusUnauthorized, needsToken))
	case name == "cpu":
		if pprof.StartCPUProfile(w) != nil {
			writeError(w, refuse(http.StatusConflict, "another profile of the CPU is being taken"))
			return
		}
		wait.For(r.Context(), cpuProfileTime)
		pprof.StopCPUProfile()
	case pprof.Lookup(name) != nil:
		runtime.GC()                         // a heap's profile is of the last collection
		_ = pprof.Lookup(name).WriteTo(w, 0) // it fails only if the client has left
	default:
		writeError(w, refuse(http.StatusNotFound, "there is no such profile; try cpu, heap or goroutine"))
	}
}
