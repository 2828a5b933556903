// Package rmrest stands in for the ResourceManager's web address: its REST API, its JMX page and its links.
//
// Reads pass on the RMs' own answers, as the caller, and join those of several clusters. A cluster whose pages cannot
// be read is served from RPC. Changes become calls of the client protocol, and so take the same way as those.
package rmrest

import (
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/budget"
)

// An RM serves as one ResourceManager that has every cluster's applications, nodes and queues.
type RM struct {
	Started  time.Time
	Members  *fleet.Set
	ClientRM *clientrm.Service
	// Call makes a call of the client protocol, with the same limits, retries and audit as one that came by RPC.
	Call func(r *http.Request, user auth.User, method string, request []byte) ([]byte, error)
	// Pass does the same for a read that is passed on, which counts as a call of method.
	Pass func(r *http.Request, user auth.User, method string, read func() error) error

	kept  keptPages
	sizes budget.Sizes // of the clusters' pages together, by route
}

const (
	root = "/ws/v1/cluster"
	// AppsPath is where jobs are submitted, which takes a larger body than any other route.
	AppsPath = root + "/apps"
)

type handler func(*request) error

// restRoutes are under [root].
func restRoutes() map[string]handler {
	return map[string]handler{
		"GET ":                         (*request).info,
		"GET /info":                    (*request).info,
		"GET /userinfo":                userInfoView.serve,
		"GET /metrics":                 (*request).metrics,
		"GET /scheduler":               schedulerView.serve,
		"GET /appstatistics":           (*request).statistics,
		"GET /nodes":                   nodesView.serve,
		"GET /nodes/{node}":            nodeView.serve,
		"GET /nodes/{node}/get-labels": labelsView.serve,
		"GET /get-node-labels":         labelsView.serve,
		"GET /get-rm-node-labels":      labelsView.serve,
		"GET /get-node-to-labels":      nodeToLabelsView.serve,
		"GET /label-mappings":          labelsToNodesView.serve,
		"GET /reservation/list":        reservationsView.serve,

		"GET /apps":                          (*request).apps,
		"GET /apps/{id}":                     (*request).app,
		"GET /apps/{id}/state":               (*request).state,
		"GET /apps/{id}/queue":               (*request).getQueue,
		"GET /apps/{id}/priority":            atHome((*request).priority),
		"GET /apps/{id}/timeouts":            atHome((*request).timeouts),
		"GET /apps/{id}/timeouts/{type}":     atHome((*request).timeout),
		"GET /apps/{id}/appattempts":         atHome((*request).attempts),
		"GET /apps/{id}/{rest...}":           atHome((*request).onlyAtHome),
		"GET /scheduler/app-activities/{id}": atHome((*request).onlyAtHome),

		"POST /apps/new-application":                    (*request).newApplication,
		"POST /apps":                                    (*request).submit,
		"PUT /apps/{id}/state":                          (*request).kill,
		"PUT /apps/{id}/queue":                          (*request).move,
		"PUT /apps/{id}/priority":                       (*request).setPriority,
		"PUT /apps/{id}/timeout":                        (*request).setTimeout,
		"POST /containers/{container}/signal/{command}": (*request).signal,
		"POST /reservation/new-reservation":             (*request).newReservation,
		"POST /reservation/submit":                      (*request).submitReservation,
		"POST /reservation/update":                      (*request).updateReservation,
		"POST /reservation/delete":                      (*request).deleteReservation,
		"POST /delegation-token":                        byKerberos((*request).issueToken),
		"POST /delegation-token/expiration":             byKerberos((*request).renewToken),
		"DELETE /delegation-token":                      byKerberos((*request).cancelToken),

		"POST /nodes/{node}/{rest...}": (*request).redirectToNode,
		"GET /scheduler-conf/format":   (*request).redirectToRM, // a change, whatever its method
		"GET /{rest...}":               (*request).fromOneRM,
		" /{rest...}":                  (*request).redirectToRM,
	}
}

func linkRoutes() map[string]handler {
	return map[string]handler{
		"GET /jmx":                                 (*request).jmx,
		"GET /isActive":                            (*request).isActive,
		ProxyPath + "{id}":                         (*request).redirectToJob,
		ProxyPath + "{id}/{rest...}":               (*request).redirectToJob,
		"GET /cluster/app/{id}":                    (*request).redirectToHome,
		"GET /cluster/app/{id}/{rest...}":          (*request).redirectToHome,
		"GET /cluster/appattempt/{part}/{rest...}": (*request).redirectToHome,
		"GET /cluster/appattempt/{part}":           (*request).redirectToHome,
		"GET /cluster/container/{part}":            (*request).redirectToHome,
		"GET /cluster/{page}":                      (*request).redirectToPage,
		"GET /cluster/{page}/{rest...}":            (*request).redirectToPage,
		"GET /ui2/":                                (*request).redirectToPage,
		"GET /stacks":                              (*request).redirectToRM,
		"GET /logs/":                               (*request).redirectToRM,
		"GET /conf":                                (*request).redirectToRM,
		"/ws/":                                     (*request).notFound,
	}
}

// Routes returns the handlers by their patterns. They take the user from [auth.CallerOf].
func (rm *RM) Routes() map[string]http.Handler {
	routes := map[string]http.Handler{}
	for pattern, answer := range restRoutes() {
		method, path, _ := strings.Cut(pattern, " ")
		routes[strings.TrimSpace(method+" "+root+path)] = rm.serve(answer)
	}
	for pattern, answer := range linkRoutes() {
		routes[pattern] = rm.serve(answer)
	}
	return routes
}

// CleanPath drops the spare slashes that tools put in the paths of the REST API, without a redirect.
func CleanPath(r *http.Request) {
	clean := path.Clean(r.URL.Path)
	isOurs := strings.HasPrefix(clean, root) || clean == "/jmx"
	if isOurs && clean != r.URL.Path && !strings.Contains(r.URL.Path, "/.") {
		r.URL.Path = clean
		r.URL.RawPath = ""
	}
}
