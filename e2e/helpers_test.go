package e2e

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

type Doc = native.Doc

func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

func Mismatch(d Doc, pathsAndValues ...string) (err error) {
	for pair := range slices.Chunk(pathsAndValues, 2) {
		if got := d.Get(pair[0]); got != pair[1] {
			err = errors.Join(err, fmt.Errorf("%s is %q, want %q", pair[0], got, pair[1]))
		}
	}
	return err
}

func Want(t testing.TB, d Doc, pathsAndValues ...string) {
	t.Helper()
	if err := Mismatch(d, pathsAndValues...); err != nil {
		t.Errorf("%v\nin %.2000s", err, fmt.Sprint(d))
	}
}

func WantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %q", part, text)
		}
	}
}

// WantError looks in the error's text, which opens with the exception's short class name.
func WantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	text := err.Error()
	if thrown, ok := errors.AsType[*hrpc.Error](err); ok {
		text += "\n" + thrown.Message
	}
	WantText(t, text, parts...)
}

func WantSet(t testing.TB, got []string, wanted ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(wanted))) {
		t.Errorf("got %q, want %q", got, wanted)
	}
}

func Eventually(t testing.TB, what string, condition func() error) {
	t.Helper()
	Check(t, proc.Until(t.Context(), what, condition))
}

func Holds(condition bool) error {
	if !condition {
		return errors.New("not yet")
	}
	return nil
}

// StartGateway returns once each cluster is known to be down, or has been read. It adds no setting.
func StartGateway(t testing.TB, settings string, args ...any) *gate.Gateway {
	t.Helper()
	g := StartAsWritten(t, fmt.Sprintf(settings, args...))
	Check(t, g.AwaitClusters(t.Context()))
	return g
}

// StartAsWritten waits for no cluster, and passes env.
func StartAsWritten(t testing.TB, settings string, env ...string) *gate.Gateway {
	t.Helper()
	g := Must(gate.Start(t.Context(), binary, t.TempDir(), settings, env...))(t)
	StopAtEnd(t, g)
	return g
}

// StopAtEnd also checks that the gateway met no race or panic, and shuts down cleanly.
func StopAtEnd(t testing.TB, g *gate.Gateway) {
	t.Cleanup(func() {
		if err := g.Stop(); err != nil || strings.Contains(g.Output(), "DATA RACE") || strings.Contains(g.Output(), "panic") {
			t.Errorf("the gateway did not end well: %v", err)
		}
		if output := g.Output(); t.Failed() {
			t.Log("the gateway's log ends:\n" + output[max(0, len(output)-6000):])
		}
	})
}

func StartFake(t testing.TB, release string) *fakerm.RM {
	t.Helper()
	rm := fakerm.New(release)
	t.Cleanup(rm.Close)
	Check(t, rm.Start())
	return rm
}

func WithGPULabel(rm *fakerm.RM) *fakerm.RM {
	rm.Intercept("getClusterNodeLabels", func(_ context.Context, _ fakerm.Call, next func() (Doc, error)) (Doc, error) {
		if _, err := next(); err != nil { // the release has no labels
			return nil, err
		} else if native.Release(rm.Release()).Predates("2.8") {
			return Doc{"nodeLabels": []string{"gpu"}}, nil
		}
		return Doc{"nodeLabels": []Doc{{"name": "gpu"}}}, nil
	})
	return rm
}

func RestartFake(t testing.TB, rm *fakerm.RM) {
	t.Helper()
	rm.Stop()
	Check(t, rm.Start())
}

// ClustersOf names fake RMs a, b, c and so on.
func ClustersOf(rms ...*fakerm.RM) string { return ClustersWith(rms, make([]string, len(rms))...) }

// InFrontOf starts a gateway, and waits until it has reached all of rms.
func InFrontOf(t testing.TB, extra string, rms ...*fakerm.RM) *gate.Gateway {
	t.Helper()
	g := StartGateway(t, "%s%s", ClustersOf(rms...), extra)
	Check(t, g.AwaitLog(t.Context(), "cluster is up", len(rms)))
	return g
}

// A Caller is a connection that speaks a release's own schema from Go.
type Caller struct {
	*native.Client
	t testing.TB
}

func Dial(t testing.TB, address, release, user string) Caller {
	t.Helper()
	client := Must(native.Dial(t.Context(), address, release, user))(t)
	t.Cleanup(client.Close)
	return Caller{client, t}
}

func (c Caller) Try(method string, request Doc) error {
	_, err := c.Do(c.t.Context(), method, request)
	return err
}

func (c Caller) Invoke(method string, request Doc) Doc {
	c.t.Helper()
	return Must(c.Do(c.t.Context(), method, request))(c.t)
}

func (c Caller) NewID() string {
	c.t.Helper()
	return c.Invoke("getNewApplication", nil).AppID("application_id")
}

// TrySubmit sends a job under a new id. cluster may be empty.
func (c Caller) TrySubmit(cluster string, extra Doc) (string, error) {
	c.t.Helper()
	id := c.NewID()
	return id, c.Try("submitApplication", native.Submission(id, map[string]string{"YARNGATE_CLUSTER": cluster}, extra))
}

func (c Caller) Submit(cluster string, extra Doc) string {
	c.t.Helper()
	return Must(c.TrySubmit(cluster, extra))(c.t)
}

func ByID(id string) Doc { return Doc{"application_id": native.ID(id)} }

func (c Caller) Report(id string) Doc {
	c.t.Helper()
	return c.Invoke("getApplicationReport", ByID(id)).Doc("application_report")
}

func (c Caller) AwaitReport(id string, pathsAndValues ...string) (report Doc) {
	c.t.Helper()
	Eventually(c.t, "the report of "+id, func() error {
		report = c.Report(id)
		return Mismatch(report, pathsAndValues...)
	})
	return report
}

func (c Caller) List(filter Doc) (ids []string) {
	c.t.Helper()
	list := c.Invoke("getApplications", filter)
	for i := range list.Int("applications.#") {
		ids = append(ids, list.AppID(fmt.Sprintf("applications.%d.applicationId", i)))
	}
	return ids
}

// InBackground runs a call that is expected to wait.
func InBackground(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}
