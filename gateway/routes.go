package gateway

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
)

const (
	maxHTTPBody = 1 << 20
	// adminTimeout leaves time to copy or release a full queue.
	adminTimeout = time.Hour
)

func (g *gateway) routes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	routes.Handle("POST /api/v1/normalize", endpoint(g.normalize))
	routes.Handle("POST /api/v1/explain", endpoint(g.explain))
	routes.Handle("GET /api/v1/queue", endpoint(g.listQueue))
	routes.Handle("GET /api/v1/queue/{id}", endpoint(g.showJob))
	routes.Handle("POST /api/v1/queue/{id}/cancel", g.forAdmins(g.cancelJob))
	routes.Handle("POST /api/v1/queue/release", g.forAdmins(g.releaseJobs))
	routes.Handle("POST /api/v1/state/backup", g.forAdmins(g.backUp))
	return http.MaxBytesHandler(routes, maxHTTPBody)
}

// An endpoint answers with a value as JSON, or with an error.
type endpoint func(*http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	value, err := e(r)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err != nil {
		failure, ok := errors.AsType[*api.Error](err)
		if !ok {
			failure = &api.Error{Status: http.StatusInternalServerError, Message: err.Error()}
		}
		if mayPass(err) {
			failure.Status = http.StatusServiceUnavailable
		}
		w.WriteHeader(failure.Status)
		value = failure
	} else if other, ok := value.(withStatus); ok {
		w.WriteHeader(other.status)
		value = other.value
	}
	_ = json.NewEncoder(w).Encode(value) // the client has left
}

// withStatus is an endpoint's value that goes out under another status than 200.
type withStatus struct {
	status int
	value  any
}

func (g *gateway) forAdmins(change endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		given, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
		if subtle.ConstantTimeCompare([]byte(given), []byte(g.adminToken)) == 1 {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(adminTimeout))
			if change.ServeHTTP(w, r); g.replies != nil {
				g.replies.ForgetAll()
			}
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		endpoint(func(*http.Request) (any, error) {
			return nil, refuse(http.StatusUnauthorized, "this needs the gateway's admin token, as `Authorization: Bearer TOKEN`")
		}).ServeHTTP(w, r)
	}
}

func refuse(status int, format string, args ...any) error {
	return &api.Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

func readJSON(r *http.Request, into any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", maxHTTPBody)
	} else if err != nil {
		return refuse(http.StatusBadRequest, "the body is not the JSON that this route takes: %v", err)
	}
	return nil
}
