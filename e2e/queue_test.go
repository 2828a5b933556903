package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
)

func TestAQueuedJobIsReportedListedAndSentAfterACrash(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		rm := downFake(t, "2.0.5-alpha")
		g := startGateway(t, "%s%s", clustersOf(rm), state)
		alice := dial(t, g.Address, "3.4.2", "alice")
		id := alice.newID()
		job := native.Submission(id, map[string]string{"PASSWORD": "hunter2"}, doc{"applicationType": "SPARK", "applicationTags": []string{"livy-1"}})
		alice.do("submitApplication", job)
		old := dial(t, g.Address, "2.0.0-alpha", "bob").submit("", nil)
		check(t, g.Restart(t.Context()))

		alice = dial(t, g.Address, "3.4.2", "alice")
		want(t, alice.report(id), "yarn_application_state", "ACCEPTED", "user", "alice", "name", "job", "applicationType", "SPARK", "applicationTags.0", "livy-1")
		wantText(t, alice.report(id).Get("diagnostics"), `queued, because cluster "a" does not answer`)
		want(t, dial(t, g.Address, "2.0.0-alpha", "bob").report(old), "yarn_application_state", "SUBMITTED")
		wantSet(t, alice.list(doc{"application_states": []string{"ACCEPTED"}}), id, old)
		wantSet(t, alice.list(doc{"applicationTags": []string{"livy-1"}}), id)
		want(t, alice.do("getApplicationAttempts", byID(id)), "application_attempts", "")
		wantError(t, alice.try("moveApplicationAcrossQueues", doc{"application_id": native.ID(id), "target_queue": "q"}), "YarnException", "it is queued")

		alice.do("submitApplication", job)
		wantError(t, dial(t, g.Address, "3.4.2", "bob").try("submitApplication", job), "YarnException", "already used")
		wantError(t, alice.try("submitApplication", native.Submission(id, nil, nil)), "YarnException", "already used")
		shown := must(command(g, "queue list"))(t) + must(command(g, "queue show --json "+id))(t)

		submitted := func() time.Time {
			return must(time.Parse(time.RFC3339, get(t, g, "/api/v1/jobs/"+id).Get("submitted")))(t)
		}
		whileQueued := submitted()

		check(t, rm.Start())
		awaitEmptyQueue(t, g)
		if now := submitted(); whileQueued.IsZero() || !now.Equal(whileQueued) {
			t.Errorf("delivery moved the time of submission from %s to %s", whileQueued, now)
		}
		alice.do("submitApplication", job)
		wantSet(t, rm.Started(), id, old)
		want(t, rm.Submission(id), "user", "alice", "am_container_spec.environment.0.value", "hunter2")
		if strings.Contains(shown+g.Output(), "hunter2") {
			t.Error("a submission's secret was shown or logged")
		}
	})
}

func TestAnRMsRefusalReachesAWaitingClientOrEndsTheJob(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		rm := refuseUnwelcome(recoveringFake(t, "3.4.2"))
		g := inFrontOf(t, state, rm)
		alice := dial(t, g.Address, "3.4.2", "alice")
		_, err := alice.trySubmit("", unwelcome)
		wantError(t, err, "InvalidResourceRequestException", "the RM's own reason")
		// This refusal comes after the RM's success, and the client's first poll must see it.
		wantText(t, alice.report(alice.submit("", doc{"queue": "nowhere"})).Get("diagnostics"), "unknown queue")

		rm.Stop()
		check(t, g.AwaitLog(t.Context(), "cluster is down", 1))
		later := alice.submit("", unwelcome)
		check(t, rm.Start())
		wantText(t, alice.awaitReport(later, "yarn_application_state", "FAILED").Get("diagnostics"), "the RM's own reason")
		if !slices.Contains(alice.list(doc{"application_states": []string{"FAILED"}}), later) || rm.Calls("submitApplication") != 3 {
			t.Errorf("it is not listed, or %d submissions were sent", rm.Calls("submitApplication"))
		}
		wantError(t, alice.try("submitApplication", native.Submission(later, nil, nil)), "already used")
	})
}

func TestAJobThatAnRMLostIsSentAgainOnlyWhereThatIsSafe(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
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
			"opted in":                 {"3.4.2", false, "  resend_unknown: true\nclusters: [{name: a, rpc: [%q], web: [%q]}]", true},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				state := state
				if state != "" {
					state = "state: " + newDatabase(t) + "\n"
				}
				rm := startFake(t, c.release)
				rm.SetRecovery(c.recovery)
				rm.HangStore(true)
				g := startGateway(t, state+"queue:\n  confirm: 50ms\n"+c.settings, rm.Address, rm.Web)
				alice := dial(t, g.Address, "3.4.2", "alice")
				ids := []string{alice.submit("", nil), alice.submit("", nil), alice.submit("", nil)}
				eventually(t, "the RM to take them", func() error { return holds(rm.Submission(ids[2]) != nil) })
				want(t, alice.report(ids[0]), "yarn_application_state", "ACCEPTED")
				wantSet(t, alice.list(doc{"application_states": []string{"ACCEPTED"}}), ids...)
				wantSet(t, alice.list(doc{"application_states": []string{"NEW_SAVING"}}))

				rm.Stop()
				check(t, rm.Start())
				rm.HangStore(false)
				awaitEmptyQueue(t, g)
				if started := rm.Started(); c.resent && !slices.Equal(started, ids) || !c.resent && len(started) > 0 {
					t.Errorf("%v started, of %v", started, ids)
				}
				if !c.resent {
					wantText(t, alice.awaitReport(ids[0], "yarn_application_state", "FAILED").Get("diagnostics"), "outcome unknown")
				}
			})
		}
	})
}

func TestAJobThatMayHaveRunAndBeenEvictedIsNotSentAgain(t *testing.T) {
	t.Parallel()
	rm := downFake(t, "3.4.2")
	rm.Configure("yarn.resourcemanager.max-completed-applications", "1")
	check(t, rm.Start())
	straight := dial(t, rm.Address, "3.4.2", "bob")
	other := straight.submit("", nil)
	rm.Intercept("submitApplication", func(_ context.Context, call fakerm.Call, answer func() (doc, error)) (doc, error) {
		_, _ = answer()
		rm.SetState(other, "FINISHED")
		rm.Forget(call.Request.AppID("application_submission_context.application_id"))
		return nil, fakerm.ErrHangUp
	})
	alice := dial(t, inFrontOf(t, "", rm).Address, "3.4.2", "alice")
	id := alice.submit("", nil)
	wantText(t, alice.awaitReport(id, "yarn_application_state", "FAILED").Get("diagnostics"), "outcome unknown", "remembers only 1")
	if rm.Starts(id) != 1 {
		t.Errorf("it started %d times", rm.Starts(id))
	}
}

func TestAnIDThatTheRMHasForAnotherJobFails(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "3.4.2")
	id := dial(t, rm.Address, "3.4.2", "bob").submit("", nil)
	rm.SetState(id, "FINISHED")
	alice := dial(t, inFrontOf(t, "", rm).Address, "3.4.2", "alice")
	alice.do("submitApplication", native.Submission(id, nil, nil))
	wantText(t, alice.awaitReport(id, "yarn_application_state", "FAILED", "user", "alice").Get("diagnostics"), "another application with this id")
}

func TestStatesBeforeAcceptedDoNotShowAfterTheAcknowledgement(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "2.7.7")
	g := inFrontOf(t, "", rm)
	alice := dial(t, g.Address, "3.4.2", "alice")
	id, straight := alice.submit("", nil), dial(t, rm.Address, "2.7.7", "bob").submit("", nil)
	awaitEmptyQueue(t, g)
	rm.SetState(id, "SUBMITTED") // as after a recovery
	rm.SetState(straight, "SUBMITTED")
	want(t, alice.report(id), "yarn_application_state", "ACCEPTED")
	wantSet(t, alice.list(doc{"application_states": []string{"ACCEPTED"}}), id)
	wantSet(t, alice.list(doc{"application_states": []string{"SUBMITTED"}}), straight)
}

func TestAnUnmanagedAMIsNeverQueued(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		rm := downFake(t, "3.4.2")
		g := startGateway(t, "%s%squeue: {hold: 300ms}", clustersOf(rm), state)
		alice := dial(t, g.Address, "3.4.2", "alice")
		id := alice.newID()
		job := native.Submission(id, nil, doc{"unmanaged_am": true})
		wantError(t, alice.try("submitApplication", job), "ConnectException", "never queued")
		want(t, commandJSON(t, g, "queue list"), "total_jobs", "0")
		check(t, rm.Start())
		eventually(t, "the client's retry", func() error { return alice.try("submitApplication", job) })
		wantSet(t, rm.Started(), id)
	})
}

func TestCallsInFlightAreBoundedAndAStuckOneBlocksNothing(t *testing.T) {
	t.Parallel()
	a, b := startFake(t, "3.4.2"), startFake(t, "3.4.2")
	a.Intercept("submitApplication", func(ctx context.Context, call fakerm.Call, answer func() (doc, error)) (doc, error) {
		if call.Request.Get("application_submission_context.application_name") == "stuck" {
			return fakerm.Hang(ctx, call, answer)
		}
		return answer()
	})
	g := inFrontOf(t, "queue: {confirm: 0s, max_in_flight: 2}", a, b)
	alice, stuck := dial(t, g.Address, "3.4.2", "alice"), doc{"application_name": "stuck"}
	alice.submit("a", stuck)
	passing := alice.submit("a", nil)
	wantSet(t, awaitStarts(t, a, 1), passing)

	alice.submit("a", stuck)
	eventually(t, "the second stuck call", func() error { return holds(a.Calls("submitApplication") == 3) })
	bound, free := dial(t, g.Address, "3.4.2", "bob").submit("a", nil), alice.submit("", nil)
	wantSet(t, awaitStarts(t, b, 1), free)
	eventually(t, "the cause", func() error {
		return holds(strings.Contains(alice.report(bound).Get("diagnostics"), "does not answer submissions"))
	})
	if calls := a.Calls("submitApplication"); calls != 3 {
		t.Errorf("the RM got %d calls", calls)
	}
}

func TestUsersAreServedInTurnAndEachInOrder(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		rm := downFake(t, "3.4.2")
		g := startGateway(t, "%s%squeue: {ramp: 0s, max_in_flight: 1}", clustersOf(rm), state)
		submitted := map[string][]string{}
		for _, user := range []string{"alice", "bob", "carol"} {
			c := dial(t, g.Address, "3.4.2", user)
			for i := range map[string]int{"alice": 30, "bob": 5, "carol": 5}[user] {
				submitted[user] = append(submitted[user], c.submit("", doc{"queue": []string{"default", "etl"}[i%2]}))
			}
		}
		check(t, rm.Start())
		started := awaitStarts(t, rm, 40)
		for user, ids := range submitted {
			if own := slices.DeleteFunc(slices.Clone(started), func(id string) bool { return !slices.Contains(ids, id) }); !slices.Equal(own, ids) {
				t.Errorf("%s's jobs started as %v", user, own)
			}
			if at := slices.Index(started, ids[4]); at >= 15 {
				t.Errorf("%s's fifth job was number %d to start", user, at+1)
			}
		}
	})
}

func TestOneUsersOrderHoldsWithManyCallsInFlight(t *testing.T) {
	t.Parallel()
	rm := downFake(t, "3.4.2")
	var calls atomic.Int64
	rm.Intercept("submitApplication", func(_ context.Context, _ fakerm.Call, answer func() (doc, error)) (doc, error) {
		<-time.After(time.Duration(calls.Add(1)%3) * 5 * time.Millisecond) // an RM's handlers finish in any order
		return answer()
	})
	alice := dial(t, startGateway(t, "%squeue: {ramp: 0s}", clustersOf(rm)).Address, "3.4.2", "alice")
	var ids []string
	for range 40 {
		ids = append(ids, alice.submit("", nil))
	}
	check(t, rm.Start())
	if started := awaitStarts(t, rm, 40); !slices.Equal(started, ids) {
		t.Errorf("they started as %v", started)
	}
}

func TestDeliveryRampsUpAfterAnOutage(t *testing.T) {
	t.Parallel()
	rm := downFake(t, "3.4.2")
	g := startGateway(t, "%squeue: {ramp: 1000h}", clustersOf(rm)) // so it stays at its first rate of 10 a second
	for i := range 20 {
		dial(t, g.Address, "3.4.2", fmt.Sprint("user", i)).submit("", nil)
	}
	began := time.Now()
	check(t, rm.Start())
	awaitStarts(t, rm, 20)
	if took := time.Since(began); took < 1900*time.Millisecond {
		t.Errorf("20 jobs were sent within %s", took)
	}
}

func TestAJobWaitsForRoomInItsYARNQueue(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string]string{
		"scheduler page": "clusters: [{name: a, rpc: [%q], web: [%q]}]",
		"config":         "clusters: [{name: a, rpc: [%q], max_applications: {root.default: 2}}] # %s",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rm := startFake(t, "3.4.2")
			rm.SetMaxApplications(2)
			straight := dial(t, rm.Address, "3.4.2", "bob").submit("", nil)
			g := startGateway(t, "queue: {confirm: 0s}\n"+settings, rm.Address, rm.Web)
			var ids []string
			for i := range 4 {
				ids = append(ids, dial(t, g.Address, "3.4.2", fmt.Sprint("user", i)).submit("", nil))
			}
			alice := dial(t, g.Address, "3.4.2", "user3")
			elsewhere := alice.submit("", doc{"queue": "etl"})
			wantSet(t, awaitStarts(t, rm, 3), straight, ids[0], elsewhere)
			wantText(t, alice.report(ids[3]).Get("diagnostics"), "maximum-applications (2)")
			for i, done := range []string{straight, ids[0], ids[1]} {
				rm.SetState(done, "FINISHED")
				awaitStarts(t, rm, 4+i)
			}
			wantSet(t, alice.list(doc{"application_states": []string{"FAILED"}}))
		})
	}
}

func TestAJobThatAFullQueueRefusesMovesOnOrFailsWithTheRMsText(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		full, roomy := startFake(t, "3.4.2"), startFake(t, "2.7.7")
		full.SetMaxApplications(1)
		dial(t, full.Address, "3.4.2", "bob").submit("", nil)
		g := startGateway(t, "%sclusters: [{name: a, rpc: [%q]}, {name: b, rpc: [%q]}]", state, full.Address, roomy.Address)
		check(t, g.AwaitLog(t.Context(), "cluster is up", 2))
		alice := dial(t, g.Address, "3.4.2", "alice")
		moved, bound := alice.submit("", nil), alice.submit("a", nil)
		wantSet(t, awaitStarts(t, roomy, 1), moved)
		wantText(t, alice.awaitReport(bound, "yarn_application_state", "FAILED").Get("diagnostics"), "already has 1 applications")
		roomy.SetState(moved, "FINISHED")
		awaitWatcher(t, roomy)
		want(t, alice.report(moved), "yarn_application_state", "FINISHED")
		wantSet(t, alice.list(doc{"application_states": []string{"FAILED"}}), bound)
	})
}

func TestAJobThatWasNeverSentFollowsChangesInTheClusters(t *testing.T) {
	t.Parallel()
	a, b := withGPULabel(recoveringFake(t, "3.4.2")), withGPULabel(recoveringFake(t, "2.2.0"))
	g := inFrontOf(t, "", a, b)
	a.Stop()
	check(t, g.AwaitLog(t.Context(), "cluster is down", 1))
	alice := dial(t, g.Address, "3.4.2", "alice")
	labelled := alice.submit("", doc{"node_label_expression": "gpu"})
	plain := alice.submit("", nil)
	wantSet(t, awaitStarts(t, b, 1), plain)
	alice.awaitReport(plain, "host", "am-host")
	b.Stop()
	b.Become("2.7.7", "2.7.7")
	check(t, b.Start())
	if started := awaitStarts(t, b, 2); started[1] != labelled {
		t.Errorf("%v started", started)
	}
}

func TestTooLargeASubmissionIsRefusedWithBothSizes(t *testing.T) {
	t.Parallel()
	rm := downFake(t, "3.4.2")
	rm.Configure("yarn.resourcemanager.store.class", "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore")
	check(t, rm.Start())
	alice := dial(t, inFrontOf(t, "queue: {max_submission: 2MB}", rm).Address, "3.4.2", "alice")
	submit := func(size int) error {
		variables := env{}
		for i := range size / 100_000 {
			variables[fmt.Sprint("V", i)] = strings.Repeat("x", 100_000)
		}
		return alice.try("submitApplication", native.Submission(alice.newID(), variables, nil))
	}
	wantError(t, submit(3_000_000), "YarnException", "has 3000", "at most 2000000")
	wantError(t, submit(1_500_000), "YarnException", `cluster "a" can store at most 1048576`, "needs 1500")
	check(t, submit(1_000_000))
}

func TestAWebSideOrAListThatIsLateFailsNoJob(t *testing.T) {
	t.Parallel()
	rm := recoveringFake(t, "3.4.2")
	var webDown atomic.Int64 // for so many more requests
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if webDown.Add(-1) >= 0 {
			http.Error(w, "starting", http.StatusServiceUnavailable)
		} else {
			httputil.NewSingleHostReverseProxy(must(url.Parse(rm.Web))(t)).ServeHTTP(w, r)
		}
	}))
	t.Cleanup(web.Close)
	rm.HangStore(true)
	g := startGateway(t, "queue: {confirm: 0s}\nclusters: [{name: a, rpc: [%q], web: [%q]}]", rm.Address, web.URL)
	id := dial(t, g.Address, "3.4.2", "alice").submit("", nil)
	eventually(t, "the RM to take it", func() error { return holds(rm.Submission(id) != nil) })

	rm.Stop()
	webDown.Store(2)
	var hung atomic.Bool
	rm.Intercept("getApplications", func(ctx context.Context, call fakerm.Call, answer func() (doc, error)) (doc, error) {
		if call.Request.Get("application_states.0") == "FINISHED" && !hung.Swap(true) {
			return fakerm.Hang(ctx, call, answer)
		}
		return answer()
	})
	check(t, rm.Start())
	rm.HangStore(false)
	awaitEmptyQueue(t, g)
	wantSet(t, rm.Started(), id)
}

func TestAnUnmanagedAMThatAnRMLostIsNotSentWithNoClient(t *testing.T) {
	t.Parallel()
	rm := recoveringFake(t, "3.4.2")
	rm.HangStore(true)
	alice := dial(t, inFrontOf(t, "queue: {hold: 0s}", rm).Address, "3.4.2", "alice")
	id, err := alice.trySubmit("", doc{"unmanaged_am": true})
	wantError(t, err, "ConnectException", "not saved")
	restart(t, rm)
	rm.HangStore(false)
	wantText(t, alice.awaitReport(id, "yarn_application_state", "FAILED").Get("diagnostics"), "never queued")
	wantSet(t, rm.Started())
}
