package sim

import (
	"context"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func inState(state string) Doc { return Doc{"application_states": []string{state}} }

// rejectedThenRun returns a job that a has rejected and b runs.
func rejectedThenRun(t testing.TB, a, b *fakerm.RM, alice Caller) string {
	a.SetScheduler(fakerm.Scheduler{Queues: queues{{Name: "default", Stopped: true}}})
	id := alice.Submit("", nil)
	AwaitStart(t, b, id)
	if a.End(id) != "FAILED" {
		t.Fatal("a has not rejected the job")
	}
	b.SetState(id, "RUNNING")
	return id
}

// hideFrom has an RM's lists show a user what they show to one who may view no job.
func hideFrom(rm *fakerm.RM, user string) {
	rm.Intercept("getApplications", func(_ context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
		list, err := answer()
		if err != nil || call.User != user {
			return list, err
		}
		hidden := []byte{}
		for _, raw := range wire.Repeated(list["raw"].([]byte), 1) {
			report, _ := yarn.Decode[yarnpb.ApplicationReport](raw)
			report.Diagnostics = new(yarn.NotAvailable)
			report.CurrentApplicationAttemptId.AttemptId = new(int32(-1))
			hidden = wire.AppendBytes(hidden, 1, yarn.Encode(report))
		}
		return Doc{"raw": hidden}, nil
	})
}

func TestARejectedCopyIsNotTheEndWhenTheJobsClusterLeaves(t *testing.T) {
	for _, state := range []string{"RUNNING", "FINISHED", "KILLED", "UNKNOWN"} {
		simulateAs(t, state, func(t testing.TB) {
			a, b := StartFake(t, "3.4.2"), StartFake(t, "3.4.2")
			g := InFrontOf(t, "routes: [{to: [a, b]}]\n", a, b)
			alice := Dial(t, g.Address, "3.4.2", "alice")
			id := rejectedThenRun(t, a, b, alice)
			if state != "UNKNOWN" {
				b.SetState(id, state)
			}
			time.Sleep(time.Minute)
			Check(t, g.Configure(ClustersOf(a)))
			Must(Command(t, g, "reload --force"))(t)
			if state == "UNKNOWN" {
				Must(Command(t, g, "cluster retire b"))(t)
			}
			for range 2 { // from memory, and from the journal
				time.Sleep(2 * time.Minute)
				alice = Dial(t, g.Address, "3.4.2", "alice")
				if state == "UNKNOWN" {
					WantError(t, alice.Try("getApplicationReport", ByID(id)), notFound)
				} else {
					Want(t, alice.Report(id), "yarn_application_state", state)
				}
				WantSet(t, alice.List(inState("FAILED")))
				Want(t, Get(t, g, "/api/v1/jobs/"+id).Doc, "state", state)
				if state == "RUNNING" { // a start would be refused
					return
				}
				Check(t, g.Restart(t.Context()))
			}
		})
	}
}

func TestAListHidesARejectedCopyFromOneWhoMayNotViewIt(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "3.4.2"), StartFake(t, "3.4.2")
		hideFrom(a, "bob")
		g := InFrontOf(t, "routes: [{to: [a, b]}]\n", a, b)
		alice, bob := Dial(t, g.Address, "3.4.2", "alice"), Dial(t, g.Address, "3.4.2", "bob")
		failed := alice.Submit("", nil)
		a.SetState(failed, "FAILED")
		awaitWatcher(t, a)
		moved := rejectedThenRun(t, a, b, alice)
		for _, state := range []string{"RUNNING", "FINISHED"} {
			b.SetState(moved, state)
			time.Sleep(time.Minute)
			WantSet(t, bob.List(inState("FAILED")), failed)
			WantSet(t, bob.List(inState(state)), moved)
		}
	})
}

func TestAListKeepsToARecordedEnd(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		alice := Dial(t, InFrontOf(t, "", rm).Address, "3.4.2", "alice")
		id := alice.Submit("", nil)
		rm.SetState(id, "FINISHED")
		alice.Report(id)
		rm.SetState(id, "FAILED")
		time.Sleep(5 * time.Second)
		WantSet(t, alice.List(inState("FAILED")))
		Want(t, alice.Invoke("getApplications", nil), "applications.0.yarn_application_state", "FINISHED")
	})
}

func TestMintingEndsOnABusyCluster(t *testing.T) {
	needLongSimulation(t)
	for name, firstStarts := range map[string]bool{"when the earlier jobs run": true, "if one never does": false} {
		simulateAs(t, name, func(t testing.TB) {
			a, b := startLater(t, DownFake(t, "3.4.2")), StartFake(t, "3.4.2")
			g := InFrontOf(t, "", a, b)
			alice := Dial(t, g.Address, "3.4.2", "alice")
			first := alice.Submit("a", nil)
			Check(t, g.Configure(ClustersOf(a)))
			Must(Command(t, g, "reload"))(t)
			wantInLine(t, first, alice.Submit("", nil))
			if firstStarts {
				a.SetState(first, "RUNNING")
				awaitWatcher(t, a)
			} else {
				time.Sleep(time.Hour)
				Must(Command(t, g, "reload"))(t) // which must not begin it again
				alice = Dial(t, g.Address, "3.4.2", "alice")
			}
			wantInLine(t, alice.Submit("", nil), alice.Submit("", nil), Dial(t, a.Address, "3.4.2", "bob").NewID())
		})
	}
}

func TestRetiringPlacesAQueuedJobAgain(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "3.4.2"), StartFake(t, "3.4.2")
		a.SetScheduler(fakerm.Scheduler{NoNodes: true})
		g := InFrontOf(t, "", a, b)
		time.Sleep(2 * time.Minute)
		b.Stop()
		AwaitUp(t, g, 1) // b has only just gone, and is still preferred
		id := Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
		Want(t, CommandJSON(t, g, "cluster retire b"), "failed", "0")
		Check(t, g.Configure(ClustersOf(a)))
		Must(Command(t, g, "reload --force"))(t)
		AwaitStart(t, a, id)
	})
}

func TestKillingAJobFromACopyLeavesItsEndToItsCluster(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := RecoveringFake(t, "3.4.2")
		g := InFrontOf(t, "", rm)
		Must(Command(t, g, "cluster pause a"))(t)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		live, finished, neverSent := alice.Submit("", nil), alice.Submit("", nil), alice.Submit("", nil)
		Check(t, g.Stop())
		copied := copyState(t, g, "")
		Check(t, g.Restart(t.Context()))
		Must(Command(t, g, "queue cancel "+neverSent))(t)
		Must(Command(t, g, "cluster resume a"))(t)
		AwaitStarts(t, rm, 2)
		rm.SetState(finished, "FINISHED")
		time.Sleep(time.Second)
		rm.Stop()

		restartOn(t, g, copied, rm)
		Must(Command(t, g, "cluster resume a"))(t)
		alice = Dial(t, g.Address, "3.4.2", "alice")
		ends := map[string]string{live: "KILLED", finished: "FINISHED", neverSent: "KILLED"}
		for id := range ends {
			alice.Invoke("forceKillApplication", ByID(id))
		}
		Check(t, rm.Start())
		time.Sleep(time.Minute)
		for id, end := range ends {
			Want(t, alice.Report(id), "yarn_application_state", end)
		}
		WantSet(t, rm.Started(), live, finished)
	})
}

func TestQueueInfoOutwaitsABriefAbsence(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "3.4.2"), RecoveringFake(t, "3.4.2")
		a.SetScheduler(fakerm.Scheduler{Queues: queues{{Name: "default"}}})
		b.SetScheduler(fakerm.Scheduler{Queues: queues{{Name: "default"}, {Name: "reports"}}})
		alice := Dial(t, InFrontOf(t, "", a, b).Address, "3.4.2", "alice")
		b.Stop()
		time.Sleep(time.Second)
		back := InBackground(func() error {
			time.Sleep(time.Second)
			return b.Start()
		})
		info := alice.Invoke("getQueueInfo", Doc{"queueName": "root", "includeChildQueues": true})
		Check(t, <-back)
		Want(t, info, "queueInfo.childQueues.#", "2")
	})
}

func TestTheEndsOfDirectJobsOutliveTheirRM(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		rm.SetRecovery(false)
		alice := Dial(t, InFrontOf(t, "", rm).Address, "3.4.2", "alice")
		direct := Dial(t, rm.Address, "3.4.2", "alice")
		rm.SetScheduler(fakerm.Scheduler{Queues: queues{{Name: "default"}, {Name: "closed", Stopped: true}}})
		rejected := direct.Submit("", Doc{"queue": "closed"})
		time.Sleep(time.Minute)
		// No time passes, so the watcher sees neither.
		killed, finished := direct.Submit("", nil), direct.Submit("", nil)
		alice.Invoke("forceKillApplication", ByID(killed))
		rm.SetState(finished, "FINISHED")
		alice.Report(finished)
		rm.Stop()
		time.Sleep(10 * time.Second)
		WantSet(t, alice.List(nil), rejected, killed, finished)
		Check(t, rm.Start())
		time.Sleep(10 * time.Second)
		Want(t, alice.Report(killed), "yarn_application_state", "KILLED")
	})
}

func TestJobsTellsStateFromStateIs(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		_, err := Command(t, InFrontOf(t, "", StartFake(t, "3.4.2")), "jobs --state FAILED")
		WantError(t, err, "--state-is FAILED")
	})
}
