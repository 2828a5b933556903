package harness

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
)

// AdminToken is for tests that set `admin_token`.
const AdminToken = "a-token-of-sixteen-letters"

// StartGateway returns once each cluster has been read or found down. It adds no setting.
func StartGateway(t testing.TB, settings string, args ...any) *gate.Gateway {
	t.Helper()
	g := StartAsWritten(t, fmt.Sprintf(settings, args...))
	awaitClusters(t, g)
	return g
}

// StartAsWritten waits for no cluster. Only a process can be given env.
func StartAsWritten(t testing.TB, settings string, env ...string) *gate.Gateway {
	t.Helper()
	g := Must(gate.Start(t.Context(), Binary(t), t.TempDir(), settings, env...))(t)
	StopAtEnd(t, g)
	return g
}

// StartWithFlags is [StartGateway] with no config file.
func StartWithFlags(t testing.TB, flags ...string) *gate.Gateway {
	t.Helper()
	g := Must(gate.StartWithFlags(t.Context(), Binary(t), t.TempDir(), flags...))(t)
	StopAtEnd(t, g)
	awaitClusters(t, g)
	return g
}

// InFrontOf starts a gateway with extra settings, and waits until it has reached all of rms.
func InFrontOf(t testing.TB, extra string, rms ...*fakerm.RM) *gate.Gateway {
	t.Helper()
	g := StartAsWritten(t, ClustersOf(rms...)+extra)
	AwaitUp(t, g, len(rms))
	return g
}

func awaitClusters(t testing.TB, g *gate.Gateway) {
	t.Helper()
	Check(t, g.AwaitClusters(t.Context()))
	Settle(t)
}

// AwaitUp waits until exactly so many clusters are up and read, and the others are known to be down.
func AwaitUp(t testing.TB, g *gate.Gateway, count int) {
	t.Helper()
	Check(t, g.AwaitStatus(t.Context(), fmt.Sprint(count, " clusters to be up"), func(status *api.Status) error {
		up := slices.DeleteFunc(slices.Clone(status.Clusters), func(c api.Cluster) bool { return !c.Up })
		if len(up) != count {
			return fmt.Errorf("%+v", status.Clusters)
		}
		return nil
	}))
	awaitClusters(t, g)
}

// API returns a client of a gateway's API, with an admin token if one is given.
func API(g *gate.Gateway, token string) *api.Client {
	return &api.Client{Address: g.Address, Token: token, HTTP: &http.Client{Transport: gate.Transport()}}
}

// StopAtEnd also checks that the gateway met no race or panic, and shuts down cleanly.
func StopAtEnd(t testing.TB, g *gate.Gateway) {
	t.Cleanup(func() {
		if err := g.Stop(); err != nil || strings.Contains(g.Output(), "DATA RACE") ||
			strings.Contains(g.Output(), "panic") {
			t.Errorf("the gateway did not end well: %v", err)
		}
		if output := g.Output(); t.Failed() {
			t.Log("the gateway's log ends:\n" + output[max(0, len(output)-6000):])
		}
	})
}

// ClustersOf names fake RMs a, b, c and so on.
func ClustersOf(rms ...*fakerm.RM) string { return ClustersWith(rms, make([]string, len(rms))...) }

// ClustersWith names fake RMs a, b and so on, each with more keys.
func ClustersWith(rms []*fakerm.RM, keys ...string) string {
	var settings strings.Builder
	settings.WriteString("clusters:\n")
	for i, rm := range rms {
		fmt.Fprintf(&settings, "  - {name: %c, rpc: [%q], web: [%q], %s}\n", 'a'+i, rm.Address, rm.Web, keys[i])
	}
	return settings.String()
}

// StatusOf returns a gateway's status. It cannot log in with Kerberos.
func StatusOf(t testing.TB, g *gate.Gateway) *api.Status {
	t.Helper()
	return Must(API(g, "").Status(t.Context()))(t)
}

// QueueOf returns the first page of a gateway's queue.
func QueueOf(t testing.TB, g *gate.Gateway) *api.Queue {
	t.Helper()
	return Must(API(g, "").Queue(t.Context(), api.QueueQuery{}))(t)
}

// Explain makes a dry run of a job of the user alice.
func Explain(t testing.TB, g *gate.Gateway, variables Env) *api.Explanation {
	t.Helper()
	return Must(API(g, "").Explain(t.Context(), api.DryRun{User: "alice", Env: variables}))(t)
}

// AwaitParked waits until so many submit calls wait for room in the queue.
func AwaitParked(t testing.TB, g *gate.Gateway, calls int) {
	t.Helper()
	Eventually(t, fmt.Sprint(calls, " parked calls"), func() error { return Holds(QueueOf(t, g).ParkedCalls == calls) })
}

// AwaitEmptyQueue waits until every job has been saved by an RM, or has ended.
func AwaitEmptyQueue(t testing.TB, g *gate.Gateway) {
	t.Helper()
	Eventually(t, "the queue to drain", func() error {
		if queue := QueueOf(t, g); queue.TotalJobs > 0 {
			return fmt.Errorf("it has %d jobs, such as %+v", queue.TotalJobs, queue.Jobs[:min(len(queue.Jobs), 1)])
		}
		return nil
	})
}
