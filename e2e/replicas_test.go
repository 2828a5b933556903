package e2e

import (
	"strings"
	"syscall"
	"testing"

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
	server := Must(pgtest.Start(t.Context()))(t)
	t.Cleanup(server.Stop)
	rm := RecoveringFake(t, "3.4.2")
	g := InFrontOf(t, "state: "+Must(server.NewDatabase(t.Context()))(t)+"\nqueue: {hold: 300ms, confirm: 0s}", rm)
	alice := Dial(t, g.Address, "3.4.2", "alice")
	running, waiting := alice.Submit("", nil), alice.NewID()
	AwaitEmptyQueue(t, g)

	rm.HangStore(true)
	sent := alice.Submit("", nil)
	Eventually(t, "the RM to take it", func() error { return Holds(rm.Submission(sent) != nil) })

	server.Crash()
	rm.HangStore(false)
	rm.SetState(sent, "RUNNING")
	alice.AwaitReport(sent, "yarn_application_state", "RUNNING")
	alice.Invoke("forceKillApplication", ByID(sent))
	Want(t, alice.Report(sent), "yarn_application_state", "KILLED")
	job := native.Submission(waiting, nil, nil)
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
}
