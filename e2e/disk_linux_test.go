package e2e

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"golang.org/x/sys/unix"

	"github.com/yarngate/yarngate/internal/native"
)

func TestWithAFullDiskNothingIsAcknowledgedThatWasNotStored(t *testing.T) {
	NeedWallClock(t)
	t.Parallel()
	up, down := RecoveringFake(t, "3.4.2"), DownFake(t, "3.4.2")
	g := StartGateway(t, "%squeue: {hold: 100ms}", ClustersOf(up, down))
	alice := Dial(t, g.Address, "3.4.2", "alice")
	running := alice.Submit("a", nil)
	AwaitEmptyQueue(t, g)

	// A limit on file sizes fails the journal's writes as a full disk would.
	var limit unix.Rlimit
	Check(t, unix.Prlimit(g.PID(), unix.RLIMIT_FSIZE, nil, &limit))
	Check(t, unix.Prlimit(g.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 2 << 20, Max: limit.Max}, nil))
	var stored []string
	var err error
	for err == nil && len(stored) < 100 {
		id := alice.NewID()
		err = alice.Try("submitApplication",
			native.Submission(id, Env{"YARNGATE_CLUSTER": "b", "V": strings.Repeat("x", 100_000)}, nil))
		if err == nil {
			stored = append(stored, id)
		}
	}
	WantError(t, err, "ConnectException", "journal is unavailable")
	alice.Invoke("forceKillApplication", ByID(running))
	Want(t, alice.Report(running), "yarn_application_state", "KILLED")

	Check(t, unix.Prlimit(g.PID(), unix.RLIMIT_FSIZE, &limit, nil))
	stored = append(stored, alice.Submit("b", nil))
	Check(t, g.Restart(t.Context()))
	Check(t, down.Start())
	AwaitEmptyQueue(t, g)
	WantSet(t, down.Started(), stored...)
}

func TestASecondGatewayOnAFolderIsRefused(t *testing.T) {
	NeedWallClock(t)
	t.Parallel()
	g := InFrontOf(t, "", StartFake(t, "3.4.2"))
	output, err := exec.Command(Binary(t), "serve", "--config", g.Config, "--listen", "127.0.0.1:0").CombinedOutput()
	WantError(t, err)
	WantText(t, string(output), g.StateDir(), "in use by another gateway")
	Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
	if entries := Must(os.ReadDir(g.StateDir()))(t); len(entries) != 2 {
		t.Errorf("the folder holds %v", entries)
	}
}
