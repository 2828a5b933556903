package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/yarn"
)

// An endpoint answers with a value as JSON, or with an error.
type endpoint func(*http.Request) (any, error)

// withStatus is an endpoint's value that goes out under another status than 200.
type withStatus struct {
	status int
	value  any
}

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	value, err := e(r)
	if err != nil {
		writeError(w, err)
	} else if other, ok := value.(withStatus); ok {
		writeJSON(w, other.status, other.value)
	} else {
		writeJSON(w, http.StatusOK, value)
	}
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // it fails only if the client has left
}

func writeError(w http.ResponseWriter, err error) {
	failure, ok := errors.AsType[*api.Error](err)
	if !ok {
		failure = &api.Error{Status: http.StatusInternalServerError, Message: err.Error()}
	}
	if yarn.IsRetriable(err) {
		failure.Status = http.StatusServiceUnavailable
	}
	writeJSON(w, failure.Status, failure)
}

func failWith(status int, message string) http.Handler {
	return endpoint(func(*http.Request) (any, error) { return nil, refuse(status, "%s", message) })
}

func refuse(status int, format string, args ...any) error {
	return &api.Error{Status: status, Message: fmt.Sprintf(format, args...)}
}

func badField(field, format string, args ...any) error {
	message := field + ": " + fmt.Sprintf(format, args...)
	return &api.Error{Status: http.StatusBadRequest, Field: field, Message: message}
}

// readOptionalJSON takes a request with no body for an empty object.
func readOptionalJSON(r *http.Request, into any) error {
	if r.ContentLength == 0 {
		return nil
	}
	return readJSON(r, into)
}

func readJSON(r *http.Request, into any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return refuse(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", maxBody)
	}
	if err != nil && !yarn.IsRetriable(err) {
		return refuse(http.StatusBadRequest, "the body is not the JSON that this route takes: %v", err)
	}
	return err
}
