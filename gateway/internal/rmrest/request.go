package rmrest

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/budget"
	"github.com/yarngate/yarngate/internal/yarn"
)

type request struct {
	*http.Request
	w      http.ResponseWriter
	rm     *RM
	user   auth.User
	format webdoc.Format // of the answer
	query  url.Values
	// clusters are those that the request is about: all, or the one that it names.
	clusters []*cluster.Cluster
	// homeSaid is the failure with which the RM of the request's application has answered, or nil.
	homeSaid *page
}

// An object is JSON whose fields need no type of their own.
type object = map[string]any

func (rm *RM) serve(answer handler) http.HandlerFunc {
	return func(w http.ResponseWriter, given *http.Request) {
		r := &request{
			Request: given,
			w:       w,
			rm:      rm,
			user:    auth.CallerOf(given.Context()),
			format:  webdoc.Accepted(given.Header.Get("Accept")),
			query:   given.URL.Query(),
		}
		// An answer has text that jobs have written, which a browser must never run.
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; sandbox")
		w.Header().Set("Cache-Control", "no-cache")
		err := cmp.Or(r.checkPath(), r.chooseClusters())
		if err == nil {
			err = answer(r)
		}
		if err != nil {
			r.refuse(err)
		}
	}
}

// checkPath refuses whatever an RM's web server might take for another path than the one that was routed.
func (r *request) checkPath() error {
	isOdd := func(part string) bool { return part == "." || part == ".." || strings.ContainsAny(part, `;\%?#`) }
	if !strings.HasPrefix(r.URL.Path, ProxyPath) && slices.ContainsFunc(strings.Split(r.URL.Path, "/"), isOdd) {
		return fail(http.StatusBadRequest, "the path %.200q has a part that no route of an RM has", r.URL.Path)
	}
	return nil
}

func (r *request) chooseClusters() error {
	r.clusters = r.rm.Members.Clusters()
	name := r.only()
	if name == "" || strings.HasPrefix(r.URL.Path, ProxyPath) { // there the query is the job's own
		return nil
	}
	member := r.rm.Members.Get(name)
	if member == nil {
		return fail(http.StatusBadRequest, "no cluster is called %.100q; there are %s", name, r.describeClusters())
	}
	r.clusters = []*cluster.Cluster{member.Cluster}
	return nil
}

// only returns the name of the cluster that the request has chosen, or "".
func (r *request) only() string { return r.query.Get("cluster") }

// passedQuery leaves out what says who calls, what is meant for the gateway, and what would turn JSON into a script.
func (r *request) passedQuery() url.Values {
	passed := url.Values{}
	for name, values := range r.query {
		switch strings.ToLower(name) {
		case "user.name", "doas", "delegation", "op", "cluster", "callback":
		default:
			passed[name] = values
		}
	}
	return passed
}

func (r *request) call(method string, request, reply proto.Message) error {
	body, err := r.rm.Call(r.Request, r.user, method, yarn.Encode(request))
	if err != nil || reply == nil {
		return err
	}
	return proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(body, reply)
}

func (r *request) pass(method string, read func() error) error {
	return r.rm.Pass(r.Request, r.user, cmp.Or(method, telemetry.Other), read)
}

func (r *request) awaitRoom(bytes int64) error {
	return clientrm.AwaitRoom(r.Context(), budget.Of(r.Context()), bytes)
}

func (r *request) awaitRoomForList() error {
	return r.rm.ClientRM.AwaitRoomForList(r.Context())
}

// answer sends a document that the gateway has made.
func (r *request) answer(status int, form webdoc.Form, value any) error {
	made, err := pageOf(form, r.format, value)
	if err == nil {
		made.status = status
		r.send(made)
	}
	return err
}

func (r *request) send(p *page) {
	body := &answerWriter{r: r, status: p.status, format: p.format}
	_, _ = body.Write(p.body) // these fail only if the client has left
	_ = body.Close()
}

// ownURL is where the client has reached this route.
func (r *request) ownURL() string {
	own := url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path}
	if r.TLS != nil {
		own.Scheme = "https"
	}
	return own.String()
}

func (r *request) id() (yarn.AppID, error) {
	id, err := yarn.ParseID(r.PathValue("id"))
	if err != nil {
		return id, r.inRMsWords(fail(http.StatusBadRequest, "%v", err))
	}
	return id, nil
}

// list reads parameters that may be repeated, or have several values with commas between them.
func (r *request) list(names ...string) (values []string) {
	for _, name := range names {
		for value := range strings.SplitSeq(strings.Join(r.query[name], ","), ",") {
			if value = strings.TrimSpace(value); value != "" {
				values = append(values, value)
			}
		}
	}
	return values
}

// single reads a parameter that an RM takes whole, as a list of at most one.
func (r *request) single(name string) []string {
	if value := r.query.Get(name); value != "" {
		return []string{value}
	}
	return nil
}

// enums reads names, in any case, as values of a protobuf enum. The REST API leaves out the enum's prefix.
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
