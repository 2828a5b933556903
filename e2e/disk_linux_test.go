package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yarngate/yarngate/internal/native"
)

func TestWithAFullDiskNothingIsAcknowledgedThatWasNotStored(t *testing.T) {
	t.Parallel()
	up, down := recoveringFake(t, "3.4.2"), downFake(t, "3.4.2")
	g := startGateway(t, "%squeue: {hold: 100ms}", clustersOf(up, down))
	alice := dial(t, g.Address, "3.4.2", "alice")
	running := alice.submit("a", nil)
	awaitEmptyQueue(t, g)

	// A limit on file sizes fails the journal's writes as a full disk would.
	var limit unix.Rlimit
	check(t, unix.Prlimit(g.PID(), unix.RLIMIT_FSIZE, nil, &limit))
	check(t, unix.Prlimit(g.PID(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 2 << 20, Max: limit.Max}, nil))
	var stored []string
	var err error
	for err == nil && len(stored) < 100 {
		id := alice.newID()
		if err = alice.try("submitApplication", native.Submission(id, map[string]string{"YARNGATE_CLUSTER": "b", "V": strings.Repeat("x", 100_000)}, nil)); err == nil {
			stored = append(stored, id)
		}
	}
	wantError(t, err, "ConnectException", "journal is unavailable")
	alice.do("forceKillApplication", byID(running))
	want(t, alice.report(running), "yarn_application_state", "KILLED")

	check(t, unix.Prlimit(g.PID(), unix.RLIMIT_FSIZE, &limit, nil))
	stored = append(stored, alice.submit("b", nil))
	check(t, g.Restart(t.Context()))
	check(t, down.Start())
	awaitEmptyQueue(t, g)
	wantSet(t, down.Started(), stored...)
}

func TestASecondGatewayOnAFolderIsRefused(t *testing.T) {
	t.Parallel()
	g := inFrontOf(t, "", startFake(t, "3.4.2"))
	output, err := exec.Command(binary, "serve", "--config", g.Config, "--listen", "127.0.0.1:0").CombinedOutput()
	wantError(t, err)
	wantText(t, string(output), filepath.Join(g.Dir, "yarngate-state"), "in use by another gateway")
	dial(t, g.Address, "3.4.2", "alice").submit("", nil)
	if entries := must(os.ReadDir(filepath.Join(g.Dir, "yarngate-state")))(t); len(entries) != 2 {
		t.Errorf("the folder holds %v", entries)
	}
}
