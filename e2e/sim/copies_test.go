package sim

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/pgtest"
)

// copyState copies a gateway's state as cp or pg_dump does, and returns the setting that names the copy.
func copyState(t testing.TB, g *gate.Gateway, state string) string {
	if state == "" {
		folder := filepath.Join(t.TempDir(), "copy")
		Check(t, os.CopyFS(folder, os.DirFS(g.StateDir())))
		return "state: " + folder
	}
	database := NewDatabase(t)
	dump := Must(pgtest.Dump(t.Context(), strings.TrimSpace(strings.TrimPrefix(state, "state:"))))(t)
	Check(t, pgtest.Restore(t.Context(), database, dump))
	return "state: " + database
}

func restartOn(t testing.TB, g *gate.Gateway, state string, rms ...*fakerm.RM) {
	Check(t, g.Stop())
	Check(t, g.Configure(ClustersOf(rms...)+state))
	Check(t, g.Restart(t.Context()))
}

func awaitHeld(t testing.TB, g *gate.Gateway, id string) {
	t.Helper()
	alice := Dial(t, g.Address, "3.4.2", "alice")
	Eventually(t, id+" to be left to an operator", func() error {
		return Holds(strings.Contains(alice.Report(id).Get("diagnostics"), "waits for an operator"))
	})
}

func TestAMovedStateRunsItsBacklogInOrder(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		rm := StartFake(t, "3.4.2")
		rm.SetRecovery(false)
		g := InFrontOf(t, state, rm)
		Must(Command(t, g, "cluster pause a"))(t)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		var backlog []string
		for range 10 {
			backlog = append(backlog, alice.Submit("", nil))
		}
		Check(t, g.Stop())
		restartOn(t, g, copyState(t, g, state), rm)
		Must(Command(t, g, "cluster resume a"))(t)
		if started := AwaitStarts(t, rm, len(backlog)); !slices.Equal(started, backlog) {
			t.Errorf("%v started, of %v", started, backlog)
		}
	})
}

func TestACopyAsksEveryClusterBeforeItSends(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		a, b := DownFake(t, "3.4.2"), DownFake(t, "3.4.2")
		a.SetRecovery(true)
		b.SetRecovery(true)
		g := StartGateway(t, "%s%s", ClustersOf(a, b), state)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		live, finished, neverSent := alice.Submit("a,b", nil), alice.Submit("a,b", nil), alice.Submit("a", nil)
		Check(t, g.Stop())
		copied := copyState(t, g, state)
		Check(t, b.Start())
		Check(t, g.Restart(t.Context()))
		AwaitStarts(t, b, 2)
		Eventually(t, "both to be saved", func() error { return Holds(QueueOf(t, g).TotalJobs == 1) })
		b.SetState(finished, "FINISHED")
		b.Stop()

		restartOn(t, g, copied, a, b)
		Check(t, a.Start())
		alice = Dial(t, g.Address, "3.4.2", "alice")
		later := alice.Submit("a", nil)
		WantSet(t, AwaitStarts(t, a, 1), later)
		Check(t, b.Start())
		AwaitEmptyQueue(t, g)
		WantSet(t, a.Started(), later, neverSent)
		WantSet(t, b.Started(), live, finished)
		Want(t, alice.Report(finished), "yarn_application_state", "FINISHED")
	})
}

func TestAJobThatRanSinceACopyAndWasForgottenDoesNotStartAgain(t *testing.T) {
	for name, forget := range map[string]func(testing.TB, *gate.Gateway, *fakerm.RM, []string){
		"in a restart": func(t testing.TB, _ *gate.Gateway, rm *fakerm.RM, _ []string) {
			rm.Stop()
			Check(t, rm.Start())
		},
		"for later ends": func(t testing.TB, g *gate.Gateway, rm *fakerm.RM, ids []string) {
			for _, id := range ids {
				rm.Forget(id)
			}
			for range 2 {
				rm.SetState(Dial(t, g.Address, "3.4.2", "bob").Submit("", nil), "FINISHED")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			Simulate(t, func(t testing.TB) {
				rm := StartFake(t, "3.4.2")
				rm.SetRecovery(false)
				rm.Configure("yarn.resourcemanager.max-completed-applications", "2")
				g := InFrontOf(t, "", rm)
				alice := Dial(t, g.Address, "3.4.2", "alice")
				saved := alice.Submit("", nil)
				Must(Command(t, g, "cluster pause a"))(t)
				queued := alice.Submit("", nil)
				Check(t, g.Stop())
				copied := copyState(t, g, "")
				Check(t, g.Restart(t.Context()))
				Must(Command(t, g, "cluster resume a"))(t)
				AwaitStart(t, rm, queued)
				time.Sleep(time.Minute)
				forget(t, g, rm, []string{saved, queued})

				restartOn(t, g, copied, rm)
				Must(Command(t, g, "cluster resume a"))(t)
				awaitHeld(t, g, queued)
				Check(t, g.Restart(t.Context()))
				time.Sleep(10 * time.Minute)
				if rm.Starts(saved) != 1 || rm.Starts(queued) != 1 || QueueOf(t, g).TotalJobs != 1 {
					t.Errorf("%v started, and the queue is %+v", rm.Started(), QueueOf(t, g))
				}
				WantText(t, Get(t, g, "/api/v1/jobs/"+saved).Text, "unknown")
			})
		})
	}
}

// The original may still be delivering, and would send the job to another cluster at the same time.
func TestACopyOfAStateInUseWaitsForAnOperator(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		rm := RecoveringFake(t, "3.4.2")
		g := InFrontOf(t, state, rm)
		Must(Command(t, g, "cluster pause a"))(t)
		id := Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
		Settle(t)
		clone := InFrontOf(t, copyState(t, g, state), rm)
		Must(Command(t, clone, "cluster resume a"))(t)
		awaitHeld(t, clone, id)
		WantSet(t, rm.Started())
		Check(t, g.Stop())
		Want(t, CommandJSON(t, clone, "queue release --all"), "released", "1")
		AwaitStart(t, rm, id)
	})
}

func TestAJobThatWasKilledOnItsWayIsNotReleased(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := RecoveringFake(t, "3.4.2")
		g := InFrontOf(t, "", rm)
		rm.HangStore(true)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		id := alice.Submit("", nil)
		rm.Stop()
		AwaitUp(t, g, 0)
		alice.Invoke("forceKillApplication", ByID(id))
		restartOn(t, g, copyState(t, g, ""), rm)
		rm.SetRecovery(false)
		Check(t, rm.Start())
		rm.HangStore(false)
		awaitHeld(t, g, id)
		Must(Command(t, g, "queue release --all"))(t)
		AwaitEmptyQueue(t, g)
		Want(t, Dial(t, g.Address, "3.4.2", "alice").Report(id), "yarn_application_state", "KILLED")
		WantSet(t, rm.Started())
	})
}

func TestARenamedFolderIsNoCopy(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := DownFake(t, "3.4.2"), DownFake(t, "3.4.2")
		g := StartGateway(t, "%s", ClustersOf(a, b))
		id := Dial(t, g.Address, "3.4.2", "alice").Submit("a", nil)
		g.Kill()
		Check(t, os.Rename(g.StateDir(), g.StateDir()+"-renamed"))
		Check(t, g.Configure(ClustersOf(a, b)+"state: "+g.StateDir()+"-renamed"))
		Check(t, g.Restart(t.Context()))
		Check(t, a.Start())
		AwaitStart(t, a, id)
	})
}
