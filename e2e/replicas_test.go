package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/pgtest"
)

const leads = "this gateway delivers the queue"

func TestAnyReplicaAnswersAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"dead": syscall.SIGKILL, "stalled": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rm := refuseUnwelcome(recoveringFake(t, "3.4.2"))
			settings := "state: " + newDatabase(t)
			leader := inFrontOf(t, settings, rm)
			check(t, leader.AwaitLog(t.Context(), leads, 1))
			follower := inFrontOf(t, settings, rm)
			here, there := dial(t, leader.Address, "3.4.2", "alice"), dial(t, follower.Address, "2.0.5-alpha", "alice")

			_, err := there.trySubmit("", unwelcome)
			wantError(t, err, "the RM's own reason")
			crossed := here.newID()
			there.do("submitApplication", native.Submission(crossed, nil, nil))
			wantSet(t, rm.Started(), crossed)
			token := here.do("getDelegationToken", doc{"renewer": "alice"})
			there.do("renewDelegationToken", token)

			rm.HangStore(true)
			sent, _ := here.submitLater()
			eventually(t, "the RM to take it", func() error { return holds(rm.Submission(sent) != nil) })
			rm.Stop()
			check(t, leader.AwaitLog(t.Context(), "cluster is down", 1))
			queued, killed := here.submit("", nil), here.submit("", nil)
			want(t, there.report(queued), "yarn_application_state", "ACCEPTED")
			there.do("forceKillApplication", byID(killed))
			want(t, here.report(killed), "yarn_application_state", "KILLED")
			wantSet(t, dial(t, follower.Address, "3.4.2", "bob").list(doc{"application_states": []string{"ACCEPTED"}}), crossed, sent, queued)

			leader.Signal(signal)
			check(t, rm.Start())
			rm.HangStore(false)
			awaitEmptyQueue(t, follower)
			if leader.Signal(syscall.SIGCONT); signal == syscall.SIGKILL {
				check(t, leader.Restart(t.Context()))
			}
			awaitEmptyQueue(t, leader)
			wantSet(t, rm.Started(), crossed, sent, queued)
		})
	}
}

func TestWithNoDatabaseNothingIsAcknowledgedAndKnownJobsGoOn(t *testing.T) {
	t.Parallel()
	pgtest.Need(t)
	server := must(pgtest.Start(t.Context()))(t)
	t.Cleanup(server.Stop)
	rm := recoveringFake(t, "3.4.2")
	g := inFrontOf(t, "state: "+must(server.NewDatabase(t.Context()))(t)+"\nqueue: {hold: 300ms, confirm: 0s}", rm)
	alice := dial(t, g.Address, "3.4.2", "alice")
	running, waiting := alice.submit("", nil), alice.newID()
	awaitEmptyQueue(t, g)

	rm.HangStore(true)
	sent := alice.submit("", nil)
	eventually(t, "the RM to take it", func() error { return holds(rm.Submission(sent) != nil) })

	server.Crash()
	rm.HangStore(false)
	rm.SetState(sent, "RUNNING")
	alice.awaitReport(sent, "yarn_application_state", "RUNNING")
	alice.do("forceKillApplication", byID(sent))
	want(t, alice.report(sent), "yarn_application_state", "KILLED")
	job := native.Submission(waiting, nil, nil)
	wantError(t, alice.try("submitApplication", job), "ConnectException", "journal is unavailable")
	wantError(t, alice.try("getNewApplication", nil), "ConnectException")
	wantError(t, alice.try("getApplicationReport", byID("application_1_0001")), "ConnectException")
	wantSet(t, alice.list(nil), running, sent)
	alice.do("forceKillApplication", byID(running))
	want(t, alice.report(running), "yarn_application_state", "KILLED")
	wantSet(t, rm.Started(), running, sent)

	check(t, server.Restart(t.Context()))
	eventually(t, "the client's retry", func() error { return alice.try("submitApplication", job) })
	wantSet(t, awaitStarts(t, rm, 3), running, sent, waiting)
	if before, after := strings.Split(waiting, "_")[1], strings.Split(alice.newID(), "_")[1]; after <= before {
		t.Errorf("the id timestamp went from %s to %s", before, after)
	}
}
