// Package httpapi is all that the gateway serves over HTTP: its own API under /api/v1, the console, health checks,
// metrics, profiles and the relay. It also finds out who calls the RM's web address, which package rmrest answers.
package httpapi

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/audit"
	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/console"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/migration"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/gateway/internal/rmrest"
	"github.com/yarngate/yarngate/gateway/internal/staging"
	"github.com/yarngate/yarngate/gateway/internal/submission"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/gateway/internal/tokens"
	"github.com/yarngate/yarngate/internal/budget"
	"github.com/yarngate/yarngate/internal/relayplan"
)

const maxBody = 1 << 20

// An API serves requests under one version of the settings. A reload makes a new one.
type API struct {
	Config     *config.Config
	AdminToken string
	Version    string
	Members    *fleet.Set
	Journal    *journal.Journal
	Queue      *queue.Queue
	Planner    *submission.Planner
	Migrations *migration.Store
	ClientRM   *clientrm.Service
	RM         *rmrest.RM
	Tokens     *tokens.Store
	Downloads  *staging.Downloads
	Memory     *budget.Budget
	Memo       *cache.Memo
	Replies    *cache.Replies
	Health     *Health
	OldClients *audit.OldClients
	Audit      *audit.Log
	Telemetry  *telemetry.Telemetry
	Log        *slog.Logger
	// Reload reads the settings again, and returns the API that follows this one.
	Reload func(ctx context.Context, force bool) (*API, error)
}

// A route is one of /api/v1. gateway/api/openapi.yaml describes them all.
type route struct {
	pattern string
	answer  endpoint
	access  access
}

// An access says who may call a route.
type access int

const (
	anyone access = iota
	// admins may read what tells of all users' jobs. The admin token makes one.
	admins
	// token is for the routes that change something. They are audited.
	token
)

func (a *API) routes() []route {
	return []route{
		{"GET /api/v1/status", a.status, anyone},
		{"GET /api/v1/jobs", a.listJobs, anyone},
		{"GET /api/v1/jobs/{id}", a.showJob, anyone},
		{"GET /api/v1/jobs/{id}/logs", a.findLogs, anyone},
		{"POST /api/v1/jobs/{id}/kill", a.killJob, anyone},
		{"GET /api/v1/clusters/{name}", a.showCluster, anyone},
		{"GET /api/v1/clusters/{name}/capacity", a.showCapacity, anyone},
		{"POST /api/v1/clusters/{name}/drain", a.setState(place.Drained), token},
		{"POST /api/v1/clusters/{name}/pause", a.setState(place.Paused), token},
		{"POST /api/v1/clusters/{name}/resume", a.setState(place.Active), token},
		{"POST /api/v1/clusters/{name}/retire", a.retireCluster, token},
		{"POST /api/v1/normalize", a.normalize, anyone},
		{"POST /api/v1/explain", a.explain, anyone},
		{"GET /api/v1/queue", a.listQueue, anyone},
		{"POST /api/v1/queue/{id}/cancel", a.cancelJob, token},
		{"POST /api/v1/queue/release", a.releaseJobs, token},
		{"GET /api/v1/recurring", a.listRecurring, admins},
		{"GET /api/v1/recurring/{id}", a.showRecurring, admins},
		{"POST /api/v1/stranded", a.showStranded, admins},
		{"GET /api/v1/migrations", a.listMigrations, admins},
		{"GET /api/v1/migrations/{from}/{to}", a.showMigration, admins},
		{"POST /api/v1/migrations/{from}/{to}/plan", a.planMigration, admins},
		{"POST /api/v1/migrations/{from}/{to}/start", a.startMigration, token},
		{"POST /api/v1/migrations/{from}/{to}/set", a.setMigration, token},
		{"POST /api/v1/migrations/{from}/{to}/rollback", a.rollBackMigration, token},
		{"POST /api/v1/migrations/{from}/{to}/finish", a.finishMigration, token},
		{"POST /api/v1/state/backup", a.handleBackup, token},
		{"POST /api/v1/reload", a.handleReload, token},
	}
}

// Handler serves every path. Only what it names itself is served without authentication.
func (a *API) Handler() http.Handler {
	authenticated := a.authenticated(a.counted(a.newMux()))
	guarded := a.overHTTPS(http.NewCrossOriginProtection().Handler(authenticated))
	mux := http.NewServeMux()
	mux.Handle("/", guarded)
	mux.Handle("GET /healthz", plainText("ok\n"))
	mux.HandleFunc("GET /readyz", a.readyz)
	mux.Handle("GET "+console.FilesPath, a.overHTTPS(console.Files()))
	// A node has no login and may lack our certificate. It checks the relay by its hash, which came with the job.
	mux.Handle("GET "+relayplan.Route+"{hash}", a.Downloads)
	for _, method := range []string{http.MethodGet, http.MethodOptions} { // Hadoop's client logs in with the second
		mux.Handle(method+" /ws/v1/cluster/apps/{id}/appattempts", a.asPlainAsItsHome(guarded, authenticated))
	}
	if a.Config.Kerberos.OpenMetrics || !a.Config.Kerberos.Required() {
		mux.Handle("GET /metrics", a.overHTTPS(a.metrics()))
	}
	return a.limited(a.forOwnHost(mux))
}

func (a *API) limited(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		rmrest.CleanPath(r)
		r.Body = http.MaxBytesReader(w, r.Body, a.bodyLimit(r))
		next.ServeHTTP(w, r)
	}
}

// bodyLimit gives a submission twice the room that it has by RPC, since JSON and base64 are that much larger.
func (a *API) bodyLimit(r *http.Request) int64 {
	if r.URL.Path == rmrest.AppsPath {
		return 2 * int64(a.Config.Queue.MaxSubmission)
	}
	return maxBody
}

// newMux has the routes for callers who have been identified.
func (a *API) newMux() *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range a.routes() {
		var handler http.Handler = route.answer
		switch route.access {
		case admins:
			handler = a.forAdmins(route.answer)
		case token:
			handler = a.withToken(route.answer)
		}
		mux.Handle(route.pattern, a.traced(handler))
	}
	mux.Handle("GET /api/v1/openapi.yaml", plainText(api.OpenAPI))
	mux.Handle("/api/", failWith(http.StatusNotFound,
		"the API has no such route for this method; /api/v1/openapi.yaml lists them"))
	mux.HandleFunc("GET /debug/pprof/{name}", a.handlePprof)
	mux.Handle("GET /metrics", a.metrics())
	for pattern, handler := range a.RM.Routes() {
		mux.Handle(pattern, a.traced(handler))
	}
	for _, path := range console.Paths {
		mux.Handle("GET "+path, console.Page(http.StatusOK))
	}
	return mux
}

func plainText(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func (a *API) metrics() http.Handler {
	return cmp.Or(a.Telemetry.Metrics, failWith(http.StatusNotFound, "metrics are turned off by an OTEL_* variable"))
}

func (a *API) traced(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, span := a.Telemetry.Request(r.Context(), r.Header.Get("Traceparent"), r.Pattern)
		defer span.End()
		if span.IsRecording() {
			path := r.Pattern[strings.IndexByte(r.Pattern, '/'):]
			span.SetAttributes(semconv.HTTPRequestMethodKey.String(r.Method), semconv.HTTPRoute(path))
		}
		next.ServeHTTP(w, r.WithContext(ctx))
	}
}
