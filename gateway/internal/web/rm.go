// Package web has the status page, and the ResourceManager's REST API in terms of its RPC calls.
package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
)

// An RM serves the REST API of one ResourceManager that has every cluster's applications, nodes and queues.
type RM struct {
	Started time.Time
	Release string
	// Caller says who makes a request. The name is empty if the request gives none.
	Caller func(*http.Request) auth.User
	// Call makes a call of the client protocol.
	Call func(r *http.Request, user auth.User, method string, request, reply proto.Message) error
	// ReadAtHome reads a page of the REST API of an application's own RM.
	ReadAtHome func(ctx context.Context, user auth.User, id yarn.AppID, path string, into any) error
}

// ApplicationPage and an id lead to wherever that application can be seen.
const ApplicationPage = "/cluster/app/"

const (
	root = "/ws/v1/cluster"
	// nobody is who a request without a user is on an RM.
	nobody = "dr.who"
)

// Routes returns the handlers by their patterns.
func (rm *RM) Routes() map[string]http.Handler {
	routes := map[string]http.Handler{"GET " + ApplicationPage + "{id}": http.HandlerFunc(rm.follow)}
	for pattern, answer := range map[string]func(*request) (any, error){
		"GET ": (*request).info, "GET /{$}": (*request).info, "GET /info": (*request).info,
		"GET /metrics": (*request).metrics, "GET /scheduler": (*request).scheduler,
		"GET /nodes": (*request).nodes, "GET /nodes/{$}": (*request).nodes, "GET /nodes/{node}": (*request).node,
		"GET /apps": (*request).apps, "GET /apps/{$}": (*request).apps, "GET /apps/{id}": (*request).app,
		"GET /apps/{id}/appattempts": (*request).attempts, "GET /apps/{id}/state": (*request).state, "PUT /apps/{id}/state": (*request).kill,
	} {
		routes[strings.Replace(pattern, " ", " "+root, 1)] = rm.serve(answer)
	}
	routes["/ws/"] = rm.serve(func(r *request) (any, error) {
		return nil, fail(http.StatusNotImplemented, "yarngate does not serve %s %.200s. Under %s it serves info, metrics, scheduler, nodes, "+
			"apps, and an app with its appattempts and state. Submit over RPC, or ask a cluster's own RM", r.Method, r.URL.Path, root)
	})
	return routes
}

type request struct {
	*http.Request
	rm     *RM
	user   auth.User
	named  bool
	status int
}

func (r *request) call(method string, request, reply proto.Message) error {
	return r.rm.Call(r.Request, r.user, method, request, reply)
}

func (rm *RM) begin(given *http.Request) *request {
	user := rm.Caller(given)
	r := &request{Request: given, rm: rm, user: user, named: user.Name != "", status: http.StatusOK}
	r.user.Name = cmp.Or(user.Name, nobody)
	return r
}

func (rm *RM) serve(answer func(*request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, given *http.Request) {
		r := rm.begin(given)
		value, err := answer(r)
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			thrown := exceptionOf(err)
			w.WriteHeader(thrown.status)
			value = object{"RemoteException": thrown}
		} else {
			w.WriteHeader(r.status)
		}
		_ = json.NewEncoder(w).Encode(value) // the client has left
	}
}

type object = map[string]any

// An exception is an error as an RM shows it.
type exception struct {
	status    int
	Exception string `json:"exception"`
	Message   string `json:"message"`
	Class     string `json:"javaClassName"`
}

func (e *exception) Error() string { return e.Message }

var classes = map[int]string{
	http.StatusBadRequest:     "org.apache.hadoop.yarn.webapp.BadRequestException",
	http.StatusUnauthorized:   "org.apache.hadoop.security.authorize.AuthorizationException",
	http.StatusForbidden:      "org.apache.hadoop.yarn.webapp.ForbiddenException",
	http.StatusNotFound:       "org.apache.hadoop.yarn.webapp.NotFoundException",
	http.StatusNotImplemented: "java.lang.UnsupportedOperationException",
}

func fail(status int, format string, args ...any) *exception {
	class := cmp.Or(classes[status], yarn.Exception)
	return &exception{status, class[strings.LastIndexByte(class, '.')+1:], fmt.Sprintf(format, args...), class}
}

func exceptionOf(err error) *exception {
	status, text := http.StatusInternalServerError, err.Error()
	switch own, isOwn := errors.AsType[*exception](err); {
	case isOwn:
		return own
	case errors.Is(err, yarn.ErrOverRate):
		status = http.StatusTooManyRequests
	case errors.Is(err, yarn.ErrUnavailable) || errors.Is(err, hrpc.ErrBusy) || yarn.Threw(err, hrpc.RetriableException):
		status = http.StatusServiceUnavailable
	case yarn.Threw(err, yarn.ApplicationNotFoundException):
		status = http.StatusNotFound
	// RMs wrap a refusal in a plain YarnException, so only its words tell.
	case errors.Is(err, yarn.ErrDenied) || strings.Contains(text, "AccessControlException") || strings.Contains(text, "cannot perform operation") ||
		strings.Contains(text, "does not have privil"):
		status = http.StatusForbidden
	}
	return fail(status, "%s", text)
}

// list reads a parameter that may be repeated, or hold several values with commas between them.
func (r *request) list(names ...string) (values []string) {
	for _, name := range names {
		for value := range strings.SplitSeq(strings.Join(r.URL.Query()[name], ","), ",") {
			if value = strings.TrimSpace(value); value != "" {
				values = append(values, value)
			}
		}
	}
	return values
}

// enums reads such a list as values of a protobuf enum, whose names have a prefix that the REST API leaves out.
func enums[E ~int32](given []string, what, prefix string, known map[string]int32) (values []E, err error) {
	for _, name := range given {
		value, found := known[prefix+strings.ToUpper(name)]
		if !found {
			return nil, fail(http.StatusBadRequest, "Invalid %s %.50q", what, name)
		}
		values = append(values, E(value))
	}
	return values, nil
}
