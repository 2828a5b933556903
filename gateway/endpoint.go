package gateway

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/yarn"
)

func failWith(status int, message string) http.Handler {
	return endpoint(func(*http.Request) (any, error) { return nil, refuse(status, "%s", message) })
}

// An endpoint answers with a value as JSON, or with an error.
type endpoint func(*http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	value, err := e(r)
	w.Header().Set("Content-Type", "application/json")
	if err != nil {
		failure, ok := errors.AsType[*api.Error](err)
		if !ok {
			failure = &api.Error{Status: http.StatusInternalServerError, Message: err.Error()}
		}
		if yarn.IsRetriable(err) {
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

const needsToken = "this needs the gateway's admin token, as `Authorization: Bearer TOKEN`"

func (g *gateway) hasAdminToken(r *http.Request) bool {
	given, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	return subtle.ConstantTimeCompare([]byte(given), []byte(g.adminToken)) == 1
}

func (g *gateway) forAdmins(change endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		endpoint(func(r *http.Request) (value any, err error) {
			defer func() { g.audit.record(r.Context(), r.Pattern, err, "path", r.URL.Path, "client", r.RemoteAddr) }()
			if !g.hasAdminToken(r) {
				w.Header().Set("WWW-Authenticate", "Bearer")
				return nil, refuse(http.StatusUnauthorized, needsToken)
			}
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(adminTimeout))
			defer g.replies.ForgetAll()
			return change(r)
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
