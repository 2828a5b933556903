package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"golang.org/x/sys/unix"

	"github.com/yarngate/yarngate/internal/fakerm"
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
	AwaitEmptyQueue(t, g)
	if entries := Must(os.ReadDir(g.StateDir()))(t); len(entries) != 3 { // the journal, its witness and the token
		t.Errorf("the folder holds %v", entries)
	}
}

// hang covers a folder with a FUSE mount that nobody serves, so that every call blocks as on a dead NFS mount.
func hang(t *testing.T, folder string) (revive func()) {
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		t.Skip("it needs FUSE:", err)
	}
	revive = sync.OnceFunc(func() {
		_ = unix.Unmount(folder, unix.MNT_DETACH)
		_ = unix.Close(device)
	})
	t.Cleanup(revive)
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=%d,group_id=%d", device, os.Geteuid(), os.Getegid())
	if err := unix.Mount("silent", folder, "fuse", 0, options); err != nil {
		t.Skip("it needs the right to mount:", err)
	}
	return revive
}

func TestAHungStagingFolderBlocksNeitherJobsNorAReloadNorAShutdown(t *testing.T) {
	NeedWallClock(t)
	t.Parallel()
	folder := t.TempDir()
	rm := RecoveringFake(t, "3.4.2")
	g := StartGateway(t, "%s", ClustersWith([]*fakerm.RM{rm}, "staging: file://"+folder))
	revive := hang(t, folder)
	Check(t, g.AwaitLog(t.Context(), "cannot reach the files for jobs", 1))
	revive()
	Check(t, g.AwaitLog(t.Context(), "the files for jobs can be reached again", 1))

	hang(t, folder)
	Check(t, g.AwaitLog(t.Context(), "cannot reach the files for jobs", 2))
	for range 3 {
		Must(Command(t, g, "reload"))(t)
	}
	AwaitStart(t, rm, Dial(t, g.Address, "3.4.2", "alice").Submit("", nil))
	Check(t, g.Stop())
}
