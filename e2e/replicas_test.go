package e2e

import (
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/pgtest"
)

func TestAnyReplicaAnswersAndAnotherTakesOver(t *testing.T) {
	NeedWallClock(t)
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"dead": syscall.SIGKILL, "stalled": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rm := RefuseUnwelcome(RecoveringFake(t, "3.4.2"))
			database := NewDatabase(t)
			settings := "state: " + database
			leader := InFrontOf(t, settings, rm)
			Eventually(t, "the first gateway to take the lease", func() error {
				return pgtest.Exec(t.Context(), database,
					"DO $$ BEGIN ASSERT EXISTS (SELECT FROM yarngate_lease); END $$")
			})
			follower := InFrontOf(t, settings, rm)
			here := Dial(t, leader.Address, "3.4.2", "alice")
			there := Dial(t, follower.Address, "2.0.5-alpha", "alice")

			_, err := there.TrySubmit("", Unwelcome)
			WantError(t, err, "the RM's own reason")
			crossed := here.NewID()
			there.Invoke("submitApplication", native.Submission(crossed, nil, nil))
			WantSet(t, rm.Started(), crossed)
			token := here.Invoke("getDelegationToken", Doc{"renewer": "alice"})
			there.Invoke("renewDelegationToken", token)

			rm.HangStore(true)
			sent, _ := here.SubmitLater()
			Eventually(t, "the RM to take it", func() error { return Holds(rm.Submission(sent) != nil) })
			rm.Stop()
			AwaitUp(t, leader, 0)
			queued, killed := here.Submit("", nil), here.Submit("", nil)
			Want(t, there.Report(queued), "yarn_application_state", "ACCEPTED")
			there.Invoke("forceKillApplication", ByID(killed))
			Want(t, here.Report(killed), "yarn_application_state", "KILLED")
			WantSet(t, Dial(t, follower.Address, "3.4.2", "bob").List(Doc{"application_states": []string{"ACCEPTED"}}),
				crossed, sent, queued)

			leader.Signal(signal)
			Check(t, rm.Start())
			rm.HangStore(false)
			AwaitEmptyQueue(t, follower)
			leader.Signal(syscall.SIGCONT)
			if signal == syscall.SIGKILL {
				Check(t, leader.Restart(t.Context()))
			}
			AwaitEmptyQueue(t, leader)
			WantSet(t, rm.Started(), crossed, sent, queued)
		})
	}
}

func TestWithNoDatabaseNothingIsAcknowledgedAndKnownJobsGoOn(t *testing.T) {
	NeedWallClock(t)
	t.Parallel()
	pgtest.Need(t)
	began := time.Now()
	server := Must(pgtest.Start(t.Context()))(t)
	t.Cleanup(server.Stop)
	rm := RecoveringFake(t, "3.4.2")
	settings := "state: " + Must(server.NewDatabase(t.Context()))(t) + "\nqueue: {hold: 300ms, confirm: 0s}"
	g := InFrontOf(t, settings, rm, RecoveringFake(t, "3.4.2")) // with two clusters, ids come from the database
	alice := Dial(t, g.Address, "3.4.2", "alice")
	running, waiting := alice.Submit("a", nil), alice.NewID()
	AwaitEmptyQueue(t, g)

	rm.HangStore(true)
	sent := alice.Submit("a", nil)
	Eventually(t, "the RM to take it", func() error { return Holds(rm.Submission(sent) != nil) })

	server.Crash()
	const leaseFailure = "cannot take or renew the lease"
	Check(t, g.AwaitLog(t.Context(), leaseFailure, 1))
	rm.HangStore(false)
	rm.SetState(sent, "RUNNING")
	alice.AwaitReport(sent, "yarn_application_state", "RUNNING")
	alice.Invoke("forceKillApplication", ByID(sent))
	Want(t, alice.Report(sent), "yarn_application_state", "KILLED")
	job := native.Submission(waiting, Env{"YARNGATE_CLUSTER": "a"}, nil)
	WantError(t, alice.Try("submitApplication", job), "ConnectException", "journal is unavailable")
	WantError(t, alice.Try("getNewApplication", nil), "ConnectException")
	WantError(t, alice.Try("getApplicationReport", ByID("application_1_0001")), "ConnectException")
	WantSet(t, alice.List(nil), running, sent)
	alice.Invoke("forceKillApplication", ByID(running))
	Want(t, alice.Report(running), "yarn_application_state", "KILLED")
	WantSet(t, rm.Started(), running, sent)

	Check(t, server.Restart(t.Context()))
	Eventually(t, "the client's retry", func() error { return alice.Try("submitApplication", job) })
	WantSet(t, AwaitStarts(t, rm, 3), running, sent, waiting)
	before, after := strings.Split(waiting, "_")[1], strings.Split(alice.NewID(), "_")[1]
	if after <= before {
		t.Errorf("the id timestamp went from %s to %s", before, after)
	}
	if lines := strings.Count(g.Output(), leaseFailure); lines > 1+int(time.Since(began).Minutes()) {
		t.Errorf("the lease has %d lines in the log", lines)
	}
}

// The standby lacks every write after the backlog was queued. Sent from what it has, the first job would start again,
// on the other cluster, and the killed one would run.
func TestAFailoverThatLosesWritesStartsNoJobTwice(t *testing.T) {
	NeedWallClock(t)
	t.Parallel()
	pgtest.Need(t)
	ctx := t.Context()
	primary := Must(pgtest.Start(ctx))(t)
	t.Cleanup(primary.Stop)
	database := Must(primary.NewDatabase(ctx))(t)
	standby := Must(primary.Standby(ctx))(t)
	t.Cleanup(standby.Stop)
	proxy := pgtest.NewProxy(t, primary.Address)
	a, b := RecoveringFake(t, "3.4.2"), RecoveringFake(t, "3.4.2")
	settings := "state: " + pgtest.At(database, primary.PgBouncer(t, "transaction", proxy.Address))
	g := InFrontOf(t, settings, a, b)
	Must(Command(t, g, "cluster pause a"))(t)
	Must(Command(t, g, "cluster pause b"))(t)
	other := InFrontOf(t, settings, a, b)
	alice := Dial(t, g.Address, "3.4.2", "alice")
	ran, killed, waiting := alice.Submit("a,b", nil), alice.Submit("a", nil), alice.Submit("a", nil)

	Check(t, primary.AwaitStandby(ctx))
	Check(t, standby.StopStreaming(ctx))
	alice.Invoke("forceKillApplication", ByID(killed))
	lost := alice.Submit("a", nil)
	Must(Command(t, g, "cluster resume b"))(t)
	AwaitStart(t, b, ran)
	b.SetState(ran, "FINISHED")
	alice.AwaitReport(ran, "yarn_application_state", "FINISHED")

	primary.Crash()
	Check(t, standby.Promote(ctx))
	proxy.Move(standby.Address)
	Eventually(t, "the new primary to be used", func() error {
		_, err := Command(t, g, "cluster resume a")
		return err
	})
	AwaitStart(t, a, waiting)
	bob := Dial(t, other.Address, "3.4.2", "bob")
	later := bob.Submit("a", nil)
	bob.AwaitReport(lost, "yarn_application_state", "FAILED")
	AwaitEmptyQueue(t, g)
	Want(t, bob.Report(killed), "yarn_application_state", "KILLED")
	WantSet(t, a.Started(), waiting, later)
	WantSet(t, b.Started(), ran)
	WantText(t, g.Output()+other.Output(), "the state database has lost writes")
}
