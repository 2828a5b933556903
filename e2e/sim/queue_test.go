package sim

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
)

func TestAQueuedJobIsReportedListedAndSentAfterACrash(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		rm := DownFake(t, "2.0.5-alpha")
		g := StartGateway(t, "%s%s", ClustersOf(rm), state)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		id := alice.NewID()
		job := native.Submission(id, Env{"PASSWORD": "hunter2"}, Doc{
			"applicationType": "SPARK", "applicationTags": []string{"livy-1"},
		})
		alice.Invoke("submitApplication", job)
		old := Dial(t, g.Address, "2.0.0-alpha", "bob").Submit("", nil)
		Check(t, g.Restart(t.Context()))

		alice = Dial(t, g.Address, "3.4.2", "alice")
		Want(t, alice.Report(id), "yarn_application_state", "ACCEPTED", "user", "alice", "name", "job",
			"applicationType", "SPARK", "applicationTags.0", "livy-1")
		WantText(t, alice.Report(id).Get("diagnostics"), `queued, because cluster "a" does not answer`)
		Want(t, Dial(t, g.Address, "2.0.0-alpha", "bob").Report(old), "yarn_application_state", "SUBMITTED")
		WantSet(t, alice.List(Doc{"application_states": []string{"ACCEPTED"}}), id, old)
		WantSet(t, alice.List(Doc{"applicationTags": []string{"livy-1"}}), id)
		Want(t, alice.Invoke("getApplicationAttempts", ByID(id)), "application_attempts", "")

		alice.Invoke("submitApplication", job)
		WantError(t, Dial(t, g.Address, "3.4.2", "bob").Try("submitApplication", job), "YarnException", "already used")
		WantError(t, alice.Try("submitApplication", native.Submission(id, nil, nil)), "YarnException", "already used")
		shown := Must(Command(t, g, "queue list"))(t) + Must(Command(t, g, "queue show --json "+id))(t)

		submitted := func() time.Time {
			return Must(time.Parse(time.RFC3339, Get(t, g, "/api/v1/jobs/"+id).Get("submitted")))(t)
		}
		whileQueued := submitted()

		Check(t, rm.Start())
		AwaitEmptyQueue(t, g)
		if now := submitted(); whileQueued.IsZero() || !now.Equal(whileQueued) {
			t.Errorf("delivery moved the time of submission from %s to %s", whileQueued, now)
		}
		alice.Invoke("submitApplication", job)
		WantSet(t, rm.Started(), id, old)
		Want(t, rm.Submission(id), "user", "alice", "am_container_spec.environment.0.value", "hunter2")
		if strings.Contains(shown+g.Output(), "hunter2") {
			t.Error("a submission's secret was shown or logged")
		}
	})
}

func TestAnRMsRefusalReachesAWaitingClientOrEndsTheJob(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		rm := RefuseUnwelcome(RecoveringFake(t, "3.4.2"))
		g := InFrontOf(t, state, rm)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		_, err := alice.TrySubmit("", Unwelcome)
		WantError(t, err, "InvalidResourceRequestException", "the RM's own reason")
		// This refusal comes after the RM's success, and the client's first poll must see it.
		WantText(t, alice.Report(alice.Submit("", Doc{"queue": "nowhere"})).Get("diagnostics"), "unknown queue")

		rm.Stop()
		AwaitUp(t, g, 0)
		later := alice.Submit("", Unwelcome)
		Check(t, rm.Start())
		WantText(t, alice.AwaitReport(later, "yarn_application_state", "FAILED").Get("diagnostics"),
			"the RM's own reason")
		if !slices.Contains(alice.List(Doc{"application_states": []string{"FAILED"}}), later) ||
			rm.Calls("submitApplication") != 3 {
			t.Errorf("it is not listed, or %d submissions were sent", rm.Calls("submitApplication"))
		}
		WantError(t, alice.Try("submitApplication", native.Submission(later, nil, nil)), "already used")
	})
}

func TestAJobThatAnRMLostIsSentAgainOnlyWhereThatIsSafe(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		release  string
		recovery bool
		settings string
		resent   bool
	}{
		"recovery on":              {"3.4.2", true, "clusters: [{name: a, rpc: [%q], web: [%q]}]", true},
		"recovery off":             {"3.4.2", false, "clusters: [{name: a, rpc: [%q], web: [%q]}]", false},
		"recovery not known":       {"3.4.2", true, "clusters: [{name: a, rpc: [%q]}] # %s", false},
		"recovery in the config":   {"3.4.2", true, "clusters: [{name: a, rpc: [%q], recovery: true}] # %s", true},
		"ended jobs are forgotten": {"2.2.0", true, "clusters: [{name: a, rpc: [%q], web: [%q]}]", false},
		"opted in": {
			"3.4.2", false, "  resend_unknown: true\nclusters: [{name: a, rpc: [%q], web: [%q]}]", true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothJournals(t, func(t testing.TB, state string) {
				rm := StartFake(t, c.release)
				rm.SetRecovery(c.recovery)
				rm.HangStore(true)
				g := StartGateway(t, state+"queue:\n"+onWallClock(t, "  confirm: 50ms\n")+c.settings,
					rm.Address, rm.Web)
				alice := Dial(t, g.Address, "3.4.2", "alice")
				ids := []string{alice.Submit("", nil), alice.Submit("", nil), alice.Submit("", nil)}
				Eventually(t, "the RM to take them", func() error { return Holds(rm.Submission(ids[2]) != nil) })
				Want(t, alice.Report(ids[0]), "yarn_application_state", "ACCEPTED")
				WantSet(t, alice.List(Doc{"application_states": []string{"ACCEPTED"}}), ids...)
				WantSet(t, alice.List(Doc{"application_states": []string{"NEW_SAVING"}}))

				rm.Stop()
				Check(t, rm.Start())
				rm.HangStore(false)
				AwaitEmptyQueue(t, g)
				if started := rm.Started(); c.resent && !slices.Equal(started, ids) || !c.resent && len(started) > 0 {
					t.Errorf("%v started, of %v", started, ids)
				}
				if !c.resent {
					WantText(t, awaitUnknown(t, g, ids[0]), "It may have run")
				}
			})
		})
	}
}

func TestAJobThatMayHaveRunAndBeenEvictedIsNotSentAgain(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := DownFake(t, "3.4.2")
		rm.Configure("yarn.resourcemanager.max-completed-applications", "1")
		Check(t, rm.Start())
		straight := Dial(t, rm.Address, "3.4.2", "bob")
		other := straight.Submit("", nil)
		rm.Intercept("submitApplication",
			func(_ context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
				_, _ = answer()
				rm.SetState(other, "FINISHED")
				rm.Forget(call.Request.AppID("application_submission_context.application_id"))
				return nil, fakerm.ErrHangUp
			})
		g := InFrontOf(t, "", rm)
		id := Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
		WantText(t, awaitUnknown(t, g, id), "remembers only 1")
		if rm.Starts(id) != 1 {
			t.Errorf("it started %d times", rm.Starts(id))
		}
	})
}

func TestAnIDThatAnRMHasForAnotherJobIsRefused(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "3.4.2"), StartFake(t, "2.7.7")
		g := InFrontOf(t, "", a, b)
		id := Dial(t, b.Address, "2.7.7", "bob").Submit("", nil)
		b.SetState(id, "FINISHED")
		job := native.Submission(id, Env{"YARNGATE_CLUSTER": "a"}, nil)
		WantError(t, Dial(t, g.Address, "3.4.2", "alice").Try("submitApplication", job), "already used")
		bob := Dial(t, g.Address, "3.4.2", "bob")
		Want(t, bob.Report(id), "user", "bob", "yarn_application_state", "FINISHED")
		bob.Invoke("submitApplication", job) // his own repeat is ignored, as by an RM
		WantSet(t, a.Started())
	})
}

func TestAnIDThatTurnsOutToBeAnotherJobsFails(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := RecoveringFake(t, "3.4.2")
		id := Dial(t, rm.Address, "3.4.2", "bob").Submit("", nil)
		rm.SetState(id, "FINISHED")
		rm.Stop()
		alice := Dial(t, StartGateway(t, "%s", ClustersOf(rm)).Address, "3.4.2", "alice")
		alice.Invoke("submitApplication", native.Submission(id, nil, nil))
		Check(t, rm.Start())
		WantText(t, alice.AwaitReport(id, "yarn_application_state", "FAILED", "user", "alice").Get("diagnostics"),
			"another application with this id")
	})
}

func TestStatesBeforeAcceptedDoNotShowAfterTheAcknowledgement(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "2.7.7")
		g := InFrontOf(t, "", rm)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		id := alice.Submit("", nil)
		straight := Dial(t, rm.Address, "2.7.7", "bob").Submit("", nil)
		AwaitEmptyQueue(t, g)
		rm.SetState(id, "SUBMITTED") // as after a recovery
		rm.SetState(straight, "SUBMITTED")
		Want(t, alice.Report(id), "yarn_application_state", "ACCEPTED")
		WantSet(t, alice.List(Doc{"application_states": []string{"ACCEPTED"}}), id)
		WantSet(t, alice.List(Doc{"application_states": []string{"SUBMITTED"}}), straight)
	})
}

func TestAnUnmanagedAMIsNeverQueued(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		rm := DownFake(t, "3.4.2")
		g := StartGateway(t, "%s%s%s", ClustersOf(rm), state, onWallClock(t, "queue: {hold: 300ms}"))
		alice := Dial(t, g.Address, "3.4.2", "alice")
		id := alice.NewID()
		job := native.Submission(id, nil, Doc{"unmanaged_am": true})
		WantError(t, alice.Try("submitApplication", job), "ConnectException", "never queued")
		Want(t, CommandJSON(t, g, "queue list"), "total_jobs", "0")
		Check(t, rm.Start())
		Eventually(t, "the client's retry", func() error { return alice.Try("submitApplication", job) })
		WantSet(t, rm.Started(), id)
	})
}

func TestCallsInFlightAreBoundedAndAStuckOneBlocksNothing(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "3.4.2"), StartFake(t, "3.4.2")
		a.Intercept("submitApplication",
			func(ctx context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
				if call.Request.Get("application_submission_context.application_name") == "stuck" {
					return fakerm.Hang(ctx, call, answer)
				}
				return answer()
			})
		g := InFrontOf(t, "queue: {max_in_flight: 2}", a, b)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		stuck := Doc{"application_name": "stuck"}
		began := time.Now()
		alice.Submit("a", stuck)
		wantTook(t, began, defaultConfirm)
		passing := alice.Submit("a", nil)
		WantSet(t, AwaitStarts(t, a, 1), passing)

		alice.Submit("a", stuck)
		Eventually(t, "the second stuck call", func() error { return Holds(a.Calls("submitApplication") == 3) })
		bound := Dial(t, g.Address, "3.4.2", "bob").Submit("a", nil)
		free := alice.Submit("", nil)
		WantSet(t, AwaitStarts(t, b, 1), free)
		Eventually(t, "the cause", func() error {
			return Holds(strings.Contains(alice.Report(bound).Get("diagnostics"), "does not answer submissions"))
		})
		if calls := a.Calls("submitApplication"); calls != 3 {
			t.Errorf("the RM got %d calls", calls)
		}
	})
}

func TestUsersAreServedInTurnAndEachInOrder(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		rm := DownFake(t, "3.4.2")
		g := StartGateway(t, "%s%squeue: {max_in_flight: 1}", ClustersOf(rm), state)
		submitted := map[string][]string{}
		for _, user := range []string{"alice", "bob", "carol"} {
			c := Dial(t, g.Address, "3.4.2", user)
			for i := range map[string]int{"alice": 30, "bob": 5, "carol": 5}[user] {
				submitted[user] = append(submitted[user], c.Submit("", Doc{"queue": []string{"default", "etl"}[i%2]}))
			}
		}
		Check(t, rm.Start())
		started := AwaitStarts(t, rm, 40)
		for user, ids := range submitted {
			own := slices.DeleteFunc(slices.Clone(started), func(id string) bool { return !slices.Contains(ids, id) })
			if !slices.Equal(own, ids) {
				t.Errorf("%s's jobs started as %v", user, own)
			}
			if at := slices.Index(started, ids[4]); at >= 15 {
				t.Errorf("%s's fifth job was number %d to start", user, at+1)
			}
		}
	})
}

func TestOneUsersOrderHoldsWithManyCallsInFlight(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := DownFake(t, "3.4.2")
		var calls atomic.Int64
		rm.Intercept("submitApplication",
			func(_ context.Context, _ fakerm.Call, answer func() (Doc, error)) (Doc, error) {
				// An RM's handlers finish in any order.
				<-time.After(time.Duration(calls.Add(1)%3) * 5 * time.Millisecond)
				return answer()
			})
		alice := Dial(t, StartGateway(t, "%s", ClustersOf(rm)).Address, "3.4.2", "alice")
		var ids []string
		for range 40 {
			ids = append(ids, alice.Submit("", nil))
		}
		Check(t, rm.Start())
		if started := AwaitStarts(t, rm, 40); !slices.Equal(started, ids) {
			t.Errorf("they started as %v", started)
		}
	})
}

func TestAJobWaitsForRoomInItsYARNQueue(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{
		"scheduler page": "clusters: [{name: a, rpc: [%q], web: [%q]}]",
		"config":         "clusters: [{name: a, rpc: [%q], max_applications: {root.default: 2}}] # %s",
	} {
		t.Run(name, func(t *testing.T) {
			Simulate(t, func(t testing.TB) {
				rm := StartFake(t, "3.4.2")
				rm.SetMaxApplications(2)
				straight := Dial(t, rm.Address, "3.4.2", "bob").Submit("", nil)
				g := StartGateway(t, settings, rm.Address, rm.Web)
				var ids []string
				for i := range 4 {
					ids = append(ids, Dial(t, g.Address, "3.4.2", fmt.Sprint("user", i)).Submit("", nil))
				}
				alice := Dial(t, g.Address, "3.4.2", "user3")
				elsewhere := alice.Submit("", Doc{"queue": "etl"})
				WantSet(t, AwaitStarts(t, rm, 3), straight, ids[0], elsewhere)
				WantText(t, alice.Report(ids[3]).Get("diagnostics"), "maximum-applications (2)")
				for i, done := range []string{straight, ids[0], ids[1]} {
					rm.SetState(done, "FINISHED")
					AwaitStarts(t, rm, 4+i)
				}
				WantSet(t, alice.List(Doc{"application_states": []string{"FAILED"}}))
			})
		})
	}
}

func TestAJobThatAFullQueueRefusesMovesOnOrFailsWithTheRMsText(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		full, roomy := StartFake(t, "3.4.2"), StartFake(t, "2.7.7")
		full.SetMaxApplications(1)
		Dial(t, full.Address, "3.4.2", "bob").Submit("", nil)
		g := StartGateway(t, "%sclusters: [{name: a, rpc: [%q]}, {name: b, rpc: [%q]}]",
			state, full.Address, roomy.Address)
		AwaitUp(t, g, 2)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		moved, bound := alice.Submit("", nil), alice.Submit("a", nil)
		WantSet(t, AwaitStarts(t, roomy, 1), moved)
		WantText(t, alice.AwaitReport(bound, "yarn_application_state", "FAILED").Get("diagnostics"),
			"already has 1 applications")
		roomy.SetState(moved, "FINISHED")
		awaitWatcher(t, roomy)
		Want(t, alice.Report(moved), "yarn_application_state", "FINISHED")
		WantSet(t, alice.List(Doc{"application_states": []string{"FAILED"}}), bound)
	})
}

func TestAJobThatWasNeverSentFollowsChangesInTheClusters(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a := WithGPULabel(RecoveringFake(t, "3.4.2"))
		b := WithGPULabel(RecoveringFake(t, "2.2.0"))
		g := InFrontOf(t, "", a, b)
		a.Stop()
		AwaitUp(t, g, 1)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		labelled := alice.Submit("", Doc{"node_label_expression": "gpu"})
		plain := alice.Submit("", nil)
		WantSet(t, AwaitStarts(t, b, 1), plain)
		alice.AwaitReport(plain, "host", "am-host")
		b.Stop()
		b.Become("2.7.7", "2.7.7")
		Check(t, b.Start())
		if started := AwaitStarts(t, b, 2); started[1] != labelled {
			t.Errorf("%v started", started)
		}
	})
}

func TestTooLargeASubmissionIsRefusedWithBothSizes(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := DownFake(t, "3.4.2")
		rm.Configure("yarn.resourcemanager.store.class",
			"org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore")
		Check(t, rm.Start())
		alice := Dial(t, InFrontOf(t, "queue: {max_submission: 2MB}", rm).Address, "3.4.2", "alice")
		submit := func(size int) error {
			variables := Env{}
			for i := range size / 20_000 {
				variables[fmt.Sprint("V", i)] = strings.Repeat("x", 20_000)
			}
			return alice.Try("submitApplication", native.Submission(alice.NewID(), variables, nil))
		}
		WantError(t, submit(3_000_000), "YarnException", "has 300", "at most 2000000")
		WantError(t, submit(1_500_000), "YarnException", `cluster "a" can store at most 1048576`, "needs 15")
		rm.Stop() // a job that fits only without the agent must not be acknowledged first
		WantError(t, submit(1_040_000), "YarnException", "can store at most")
		Check(t, submit(1_000_000))
	})
}

func TestAWebServerOrAListThatIsLateFailsNoJob(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := RecoveringFake(t, "3.4.2")
		var webDown atomic.Int64 // for so many more requests
		web := WebServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if webDown.Add(-1) >= 0 {
				http.Error(w, "starting", http.StatusServiceUnavailable)
			} else {
				ProxyTo(t, rm).ServeHTTP(w, r)
			}
		}))
		rm.HangStore(true)
		g := StartGateway(t, "clusters: [{name: a, rpc: [%q], web: [%q]}]", rm.Address, web.URL)
		id := Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
		Eventually(t, "the RM to take it", func() error { return Holds(rm.Submission(id) != nil) })

		rm.Stop()
		webDown.Store(2)
		var hung atomic.Bool
		rm.Intercept("getApplications",
			func(ctx context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
				if call.Request.Get("application_states.0") == "FINISHED" && !hung.Swap(true) {
					return fakerm.Hang(ctx, call, answer)
				}
				return answer()
			})
		Check(t, rm.Start())
		rm.HangStore(false)
		AwaitEmptyQueue(t, g)
		WantSet(t, rm.Started(), id)
	})
}

func TestAnUnmanagedAMThatAnRMLostIsNotSentWithNoClient(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := RecoveringFake(t, "3.4.2")
		rm.HangStore(true)
		alice := Dial(t, InFrontOf(t, "", rm).Address, "3.4.2", "alice")
		id, err := alice.TrySubmit("", Doc{"unmanaged_am": true})
		WantError(t, err, "ConnectException", "not saved")
		RestartFake(t, rm)
		rm.HangStore(false)
		WantText(t, alice.AwaitReport(id, "yarn_application_state", "FAILED").Get("diagnostics"), "never queued")
		WantSet(t, rm.Started())
	})
}
