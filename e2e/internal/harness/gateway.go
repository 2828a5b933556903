package harness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
)

const AdminToken = "a-token-of-sixteen-letters"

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
	g := Must(gate.Start(t.Context(), Binary(t), t.TempDir(), settings, env...))(t)
	StopAtEnd(t, g)
	return g
}

func StartWithFlags(t testing.TB, flags ...string) *gate.Gateway {
	t.Helper()
	g := Must(gate.StartWithFlags(t.Context(), Binary(t), t.TempDir(), flags...))(t)
	StopAtEnd(t, g)
	Check(t, g.AwaitClusters(t.Context()))
	return g
}

// InFrontOf starts a gateway, and waits until it has reached all of rms.
func InFrontOf(t testing.TB, extra string, rms ...*fakerm.RM) *gate.Gateway {
	t.Helper()
	g := StartGateway(t, "%s%s", ClustersOf(rms...), extra)
	Check(t, g.AwaitLog(t.Context(), "cluster is up", len(rms)))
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

// ClustersOf names fake RMs a, b, c and so on.
func ClustersOf(rms ...*fakerm.RM) string { return ClustersWith(rms, make([]string, len(rms))...) }

// ClustersWith names fake RMs a, b and so on, each with more keys.
func ClustersWith(rms []*fakerm.RM, keys ...string) string {
	settings := "clusters:\n"
	for i, rm := range rms {
		settings += fmt.Sprintf("  - {name: %c, rpc: [%q], web: [%q], %s}\n", 'a'+i, rm.Address, rm.Web, keys[i])
	}
	return settings
}

func StatusOf(t testing.TB, g *gate.Gateway) *api.Status {
	t.Helper()
	return Must((&api.Client{Address: g.Address}).Status(t.Context()))(t)
}

func QueueOf(t testing.TB, g *gate.Gateway) *api.Queue {
	t.Helper()
	return Must((&api.Client{Address: g.Address}).Queue(t.Context(), api.QueueQuery{}))(t)
}

func Explain(t testing.TB, g *gate.Gateway, variables Env) *api.Explanation {
	t.Helper()
	return Must((&api.Client{Address: g.Address}).Explain(t.Context(), api.DryRun{User: "alice", Env: variables}))(t)
}

func AwaitParked(t testing.TB, g *gate.Gateway, calls int) {
	t.Helper()
	Eventually(t, fmt.Sprint(calls, " parked calls"), func() error { return Holds(QueueOf(t, g).ParkedCalls == calls) })
}

func AwaitEmptyQueue(t testing.TB, g *gate.Gateway) {
	t.Helper()
	Eventually(t, "the queue to drain", func() error {
		if queue := QueueOf(t, g); queue.TotalJobs > 0 {
			return fmt.Errorf("it has %d jobs, such as %+v", queue.TotalJobs, queue.Jobs[:min(len(queue.Jobs), 1)])
		}
		return nil
	})
}
