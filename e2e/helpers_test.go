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

type doc = native.Doc

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func mismatch(d doc, pathsAndValues ...string) (err error) {
	for pair := range slices.Chunk(pathsAndValues, 2) {
		if got := d.Get(pair[0]); got != pair[1] {
			err = errors.Join(err, fmt.Errorf("%s is %q, want %q", pair[0], got, pair[1]))
		}
	}
	return err
}

func want(t testing.TB, d doc, pathsAndValues ...string) {
	t.Helper()
	if err := mismatch(d, pathsAndValues...); err != nil {
		t.Errorf("%v\nin %.2000s", err, fmt.Sprint(d))
	}
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %q", part, text)
		}
	}
}

// wantError looks in the error's text, which opens with the exception's short class name.
func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one with %q", parts)
	}
	text := err.Error()
	if thrown, ok := errors.AsType[*hrpc.Error](err); ok {
		text += "\n" + thrown.Message
	}
	wantText(t, text, parts...)
}

func wantSet(t testing.TB, got []string, wanted ...string) {
	t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(wanted))) {
		t.Errorf("got %q, want %q", got, wanted)
	}
}

func eventually(t testing.TB, what string, condition func() error) {
	t.Helper()
	check(t, proc.Until(t.Context(), what, condition))
}

func holds(condition bool) error {
	if !condition {
		return errors.New("not yet")
	}
	return nil
}

// startGateway returns once each cluster is known to be down, or has been read. It adds no setting.
func startGateway(t testing.TB, settings string, args ...any) *gate.Gateway {
	t.Helper()
	g := startAsWritten(t, fmt.Sprintf(settings, args...))
	check(t, g.AwaitClusters(t.Context()))
	return g
}

// startAsWritten waits for no cluster, and passes env.
func startAsWritten(t testing.TB, settings string, env ...string) *gate.Gateway {
	t.Helper()
	g := must(gate.Start(t.Context(), binary, t.TempDir(), settings, env...))(t)
	stopAtEnd(t, g)
	return g
}

// stopAtEnd also checks that the gateway met no race or panic, and shuts down cleanly.
func stopAtEnd(t testing.TB, g *gate.Gateway) {
	t.Cleanup(func() {
		if err := g.Stop(); err != nil || strings.Contains(g.Output(), "DATA RACE") || strings.Contains(g.Output(), "panic") {
			t.Errorf("the gateway did not end well: %v", err)
		}
		if output := g.Output(); t.Failed() {
			t.Log("the gateway's log ends:\n" + output[max(0, len(output)-6000):])
		}
	})
}

func startFake(t testing.TB, release string) *fakerm.RM {
	t.Helper()
	rm := fakerm.New(release)
	t.Cleanup(rm.Close)
	check(t, rm.Start())
	return rm
}

func withGPULabel(rm *fakerm.RM) *fakerm.RM {
	rm.Intercept("getClusterNodeLabels", func(_ context.Context, _ fakerm.Call, next func() (doc, error)) (doc, error) {
		if _, err := next(); err != nil { // the release has no labels
			return nil, err
		} else if native.Release(rm.Release()).Predates("2.8") {
			return doc{"nodeLabels": []string{"gpu"}}, nil
		}
		return doc{"nodeLabels": []doc{{"name": "gpu"}}}, nil
	})
	return rm
}

func restart(t testing.TB, rm *fakerm.RM) {
	t.Helper()
	rm.Stop()
	check(t, rm.Start())
}

// clustersOf names fake RMs a, b, c and so on.
func clustersOf(rms ...*fakerm.RM) string { return entries(rms, make([]string, len(rms))...) }

// inFrontOf starts a gateway, and waits until it has reached all of rms.
func inFrontOf(t testing.TB, extra string, rms ...*fakerm.RM) *gate.Gateway {
	t.Helper()
	g := startGateway(t, "%s%s", clustersOf(rms...), extra)
	check(t, g.AwaitLog(t.Context(), "cluster is up", len(rms)))
	return g
}

// A caller is a connection that speaks a release's own schema from Go.
type caller struct {
	*native.Client
	t testing.TB
}

func dial(t testing.TB, address, release, user string) caller {
	t.Helper()
	client := must(native.Dial(t.Context(), address, release, user))(t)
	t.Cleanup(client.Close)
	return caller{client, t}
}

func (c caller) try(method string, request doc) error {
	_, err := c.Do(c.t.Context(), method, request)
	return err
}

func (c caller) do(method string, request doc) doc {
	c.t.Helper()
	return must(c.Do(c.t.Context(), method, request))(c.t)
}

func (c caller) newID() string {
	c.t.Helper()
	return c.do("getNewApplication", nil).AppID("application_id")
}

// trySubmit sends a job under a new id. cluster may be empty.
func (c caller) trySubmit(cluster string, extra doc) (string, error) {
	c.t.Helper()
	id := c.newID()
	return id, c.try("submitApplication", native.Submission(id, map[string]string{"YARNGATE_CLUSTER": cluster}, extra))
}

func (c caller) submit(cluster string, extra doc) string {
	c.t.Helper()
	return must(c.trySubmit(cluster, extra))(c.t)
}

func byID(id string) doc { return doc{"application_id": native.ID(id)} }

func (c caller) report(id string) doc {
	c.t.Helper()
	return c.do("getApplicationReport", byID(id)).Doc("application_report")
}

func (c caller) awaitReport(id string, pathsAndValues ...string) (report doc) {
	c.t.Helper()
	eventually(c.t, "the report of "+id, func() error {
		report = c.report(id)
		return mismatch(report, pathsAndValues...)
	})
	return report
}

func (c caller) list(filter doc) (ids []string) {
	c.t.Helper()
	list := c.do("getApplications", filter)
	for i := range list.Int("applications.#") {
		ids = append(ids, list.AppID(fmt.Sprintf("applications.%d.applicationId", i)))
	}
	return ids
}

// inBackground runs a call that is expected to wait.
func inBackground(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}
