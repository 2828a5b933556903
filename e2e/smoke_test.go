package e2e

import (
	"syscall"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

// This is the one test of the built program that runs with -short. It only waits for conditions, and expects nothing
// to happen within a time, so a busy machine cannot fail it.
func TestTheProgramSurvivesSIGKILLAndObeysItsSignals(t *testing.T) {
	t.Parallel()
	a, b := DownFake(t, "3.4.2"), DownFake(t, "2.7.7")
	g := StartGateway(t, "%s", ClustersOf(a))
	queued := Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
	Check(t, g.Restart(t.Context()))
	WantText(t, Must(Command(t, g, "queue list"))(t), queued)
	Check(t, a.Start())
	AwaitStart(t, a, queued)

	Check(t, b.Start())
	Check(t, g.Configure(ClustersOf(a, b)))
	g.Signal(syscall.SIGHUP)
	AwaitUp(t, g, 2)
	AwaitStart(t, b, Dial(t, g.Address, "3.4.2", "alice").Submit("b", nil))

	_, err := Command(t, g, "cluster pause c")
	WantError(t, err, "exit status 1", `yarngate: `, `no cluster is called "c"`)
	g.Signal(syscall.SIGTERM)
	Check(t, g.Wait(t.Context()))
}
