package harness

import (
	"fmt"
	"maps"
	"testing"

	"github.com/yarngate/yarngate/internal/credentials"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A Caller is a connection that speaks a release's own schema from Go.
type Caller struct {
	*native.Client
	t testing.TB
}

// NewCaller wraps a connection.
func NewCaller(t testing.TB, client *native.Client) Caller { return Caller{client, t} }

// Dial connects as a client of a release does, until the test ends.
func Dial(t testing.TB, address, release, user string) Caller {
	t.Helper()
	client := Must(native.Dial(t.Context(), address, release, user))(t)
	t.Cleanup(client.Close)
	return NewCaller(t, client)
}

// ByID is the request of a call about one application.
func ByID(id string) Doc { return Doc{"application_id": native.ID(id)} }

// Try makes a call, and returns only its error.
func (c Caller) Try(method string, request Doc) error {
	_, err := c.Do(c.t.Context(), method, request)
	return err
}

// Invoke makes a call that must succeed.
func (c Caller) Invoke(method string, request Doc) Doc {
	c.t.Helper()
	return Must(c.Do(c.t.Context(), method, request))(c.t)
}

// NewID gets an application id.
func (c Caller) NewID() string {
	c.t.Helper()
	return c.Invoke("getNewApplication", nil).AppID("application_id")
}

// TrySubmit sends a job under a new id. cluster may be empty.
func (c Caller) TrySubmit(cluster string, extra Doc) (string, error) {
	c.t.Helper()
	id := c.NewID()
	return id, c.Try("submitApplication", native.Submission(id, Env{"YARNGATE_CLUSTER": cluster}, extra))
}

// Submit is [Caller.TrySubmit] for a job that must be accepted.
func (c Caller) Submit(cluster string, extra Doc) string {
	c.t.Helper()
	return Must(c.TrySubmit(cluster, extra))(c.t)
}

// TrySubmitWith sends a job with some variables under a new id.
func (c Caller) TrySubmitWith(variables Env, extra Doc) (string, error) {
	c.t.Helper()
	id := c.NewID()
	return id, c.Try("submitApplication", native.Submission(id, variables, extra))
}

// SubmitWith is [Caller.TrySubmitWith] for a job that must be accepted.
func (c Caller) SubmitWith(variables Env, extra Doc) string {
	c.t.Helper()
	return Must(c.TrySubmitWith(variables, extra))(c.t)
}

// SubmitLater starts a submit that is expected to be parked.
func (c Caller) SubmitLater() (string, <-chan error) {
	id := c.NewID()
	return id, InBackground(func() error { return c.Try("submitApplication", native.Submission(id, nil, nil)) })
}

// SubmitCarrying sends a job with tokens. launch has more of its launch context.
func (c Caller) SubmitCarrying(env map[string]string, launch Doc, tokens ...*yarnpb.Token) (string, error) {
	id := c.NewID()
	held := credentials.Credentials{}
	for i, token := range tokens {
		held.Tokens = append(held.Tokens, credentials.Entry{Alias: fmt.Sprint(i), Token: token})
	}
	submission := native.Submission(id, env, Doc{"maxAppAttempts": 1})
	spec := submission["application_submission_context"].(Doc)["am_container_spec"].(Doc)
	maps.Copy(spec, launch)
	spec["tokens"] = held.Encode()
	return id, c.Try("submitApplication", submission)
}

// Report returns an application's report.
func (c Caller) Report(id string) Doc {
	c.t.Helper()
	return c.Invoke("getApplicationReport", ByID(id)).Doc("application_report")
}

// AwaitReport polls a report until it has no [Mismatch], and returns it.
func (c Caller) AwaitReport(id string, pathsAndValues ...string) (report Doc) {
	c.t.Helper()
	Eventually(c.t, "the report of "+id, func() error {
		report = c.Report(id)
		return Mismatch(report, pathsAndValues...)
	})
	return report
}

// List returns the ids of the applications that pass a filter.
func (c Caller) List(filter Doc) (ids []string) {
	c.t.Helper()
	list := c.Invoke("getApplications", filter)
	for i := range list.Int("applications.#") {
		ids = append(ids, list.AppID(fmt.Sprintf("applications.%d.applicationId", i)))
	}
	return ids
}

// Token gets a delegation token, and sets its service as a client does.
func (c Caller) Token(renewer, service string) *yarnpb.Token {
	c.t.Helper()
	reply := Must(c.Call(c.t.Context(), "getDelegationToken", wire.AppendBytes(nil, 1, renewer)))(c.t)
	token := Must(yarn.Decode[yarnpb.Token](wire.Message(reply, 1)))(c.t)
	token.Service = &service
	return token
}

// TryToken renews or cancels a token.
func (c Caller) TryToken(method string, token *yarnpb.Token) error {
	_, err := c.Call(c.t.Context(), method, wire.AppendBytes(nil, 1, yarn.Encode(token)))
	return err
}
