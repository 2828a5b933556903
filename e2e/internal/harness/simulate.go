package harness

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/memnet"
)

// A simulation is a test whose context carries a network in memory. That is how every helper knows of it.
type simulation struct {
	*testing.T
	ctx context.Context
}

func (s simulation) Context() context.Context { return s.ctx }

// Simulate runs a test under a simulated clock, on a network in memory of its own. Given the test's t, the helpers of
// this package start gateways, RMs and commands in this process; given any other, they use processes and TCP.
func Simulate(t *testing.T, test func(t testing.TB)) {
	t.Parallel()
	SimulateAlone(t, test)
}

// SimulateAlone is [Simulate] for a test that cannot run beside others, such as one that sets a variable.
func SimulateAlone(t *testing.T, test func(t testing.TB)) {
	synctest.Test(t, func(t *testing.T) {
		n := memnet.New()
		t.Cleanup(n.Close)
		test(simulation{t, n.Context(t.Context())})
	})
}

// Simulated says whether t is a test of [Simulate].
func Simulated(t testing.TB) bool { return memnet.From(t.Context()) != nil }

// Settle returns once all in a simulation that needs no time to pass has happened. Elsewhere it does nothing.
func Settle(t testing.TB) {
	if Simulated(t) {
		synctest.Wait()
	}
}

// NeedWallClock marks a test that starts processes or waits in real time, which -short leaves out.
func NeedWallClock(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("processes and the wall clock are left out with -short")
	}
}

// FreeAddress returns an address on the test's network at which nothing listens.
func FreeAddress(t testing.TB) string { return gate.FreeAddress(t.Context()) }
