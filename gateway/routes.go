package gateway

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/web"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	maxHTTPBody = 1 << 20
	// adminTimeout leaves time to copy or release a full queue.
	adminTimeout = time.Hour
)

// A route is one of the API's. gateway/api/openapi.yaml describes them all.
type route struct {
	pattern string
	answer  func(*gateway, *http.Request) (any, error)
	admin   bool
}

func apiRoutes() []route {
	return []route{
		{"GET /api/v1/status", (*gateway).status, false},
		{"GET /api/v1/jobs", (*gateway).listJobs, false},
		{"GET /api/v1/jobs/{id}", (*gateway).showJob, false},
		{"GET /api/v1/clusters/{name}", (*gateway).showCluster, false},
		{"POST /api/v1/clusters/{name}/drain", setState(place.Drained), true},
		{"POST /api/v1/clusters/{name}/pause", setState(place.Paused), true},
		{"POST /api/v1/clusters/{name}/resume", setState(place.Active), true},
		{"POST /api/v1/normalize", (*gateway).normalize, false},
		{"POST /api/v1/explain", (*gateway).explain, false},
		{"GET /api/v1/queue", (*gateway).listQueue, false},
		{"POST /api/v1/queue/{id}/cancel", (*gateway).cancelJob, true},
		{"POST /api/v1/queue/release", (*gateway).releaseJobs, true},
		{"POST /api/v1/state/backup", (*gateway).backUp, true},
		{"POST /api/v1/reload", (*gateway).reloadByRequest, true},
	}
}

func (g *gateway) routes() http.Handler {
	routes := http.NewServeMux()
	for _, route := range apiRoutes() {
		answer := endpoint(func(r *http.Request) (any, error) { return route.answer(g, r) })
		var handler http.Handler = answer
		if route.admin {
			handler = g.forAdmins(answer)
		}
		routes.Handle(route.pattern, g.traced(handler))
	}
	routes.HandleFunc("GET /api/v1/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, api.OpenAPI) })
	routes.Handle("GET /debug/pprof/{name}", g.profile())
	routes.Handle("/api/", failWith(http.StatusNotFound, "the API has no such route for this method; /api/v1/openapi.yaml lists them"))
	metrics := cmp.Or(g.telemetry.Metrics, failWith(http.StatusNotFound, "metrics are turned off by an OTEL_* variable"))
	routes.Handle("GET /metrics", metrics)
	for pattern, handler := range g.resourceManager().Routes() {
		routes.Handle(pattern, g.traced(handler))
	}
	web.AddPage(routes)

	open := http.NewServeMux()
	open.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	open.HandleFunc("GET /readyz", g.readyz)
	// A node has no login and may lack our certificate. It checks the relay by its hash, which came with the job.
	open.HandleFunc("GET "+relayplan.Route+"{hash}", g.serveRelay)
	guarded := g.overHTTPS(http.NewCrossOriginProtection().Handler(g.authenticated(routes)))
	open.Handle("/", guarded)
	for _, method := range []string{http.MethodGet, http.MethodOptions} { // Hadoop's client logs in with the second
		open.Handle(method+" /ws/v1/cluster/apps/{id}/appattempts", g.asPlainAsItsHome(guarded, routes))
	}
	if g.config.Kerberos.OpenMetrics {
		open.Handle("GET /metrics", g.overHTTPS(metrics))
	}
	return http.MaxBytesHandler(open, maxHTTPBody)
}

// overHTTPS serves nothing in the clear once there is a certificate.
func (g *gateway) overHTTPS(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch {
		case r.TLS != nil || g.config.TLS.Loaded == nil:
			next.ServeHTTP(w, r)
		case r.Method == http.MethodGet:
			http.Redirect(w, r, "https://"+r.Host+r.URL.RequestURI(), http.StatusTemporaryRedirect) //nolint:gosec // to the host that the client chose
		default:
			failWith(http.StatusForbidden, "this gateway takes only https://").ServeHTTP(w, r)
		}
	}
}

// asPlainAsItsHome is for `yarn logs` with a gateway that has a certificate, before a cluster that has none. That client
// uses one scheme for the RM and the NMs, and follows no redirect. So a job's attempts are served in the clear
// if its own RM serves them so.
func (g *gateway) asPlainAsItsHome(guarded, routes http.Handler) http.HandlerFunc {
	plain := g.authenticated(routes)
	return func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil && g.config.TLS.Loaded != nil && strings.HasPrefix(g.webOfHome(r.Context(), r.PathValue("id")), "http://") {
			plain.ServeHTTP(w, r)
		} else {
			guarded.ServeHTTP(w, r)
		}
	}
}

// webOfHome goes by the journal alone, since its caller has not authenticated. It returns "" if that does not tell.
func (g *gateway) webOfHome(ctx context.Context, application string) string {
	id, err := yarn.ParseID(application)
	if err != nil {
		return ""
	}
	record, _ := g.journal.Get(ctx, id)
	if record == nil || g.byName[record.Cluster] == nil || g.byName[record.Cluster].Profile() == nil {
		return ""
	}
	return g.byName[record.Cluster].Profile().Web()
}
