package e2e

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
)

// awaitWatcher returns once the watcher has made a whole round since the call.
func awaitWatcher(t *testing.T, rm *fakerm.RM) {
	rounds := rm.Calls("getApplications")
	eventually(t, "the watcher", func() error { return holds(rm.Calls("getApplications") >= rounds+2) })
}

func TestADeadOrStalledClusterKeepsItsJobsInLists(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*fakerm.RM){
		"dead":    (*fakerm.RM).Stop,
		"stalled": func(rm *fakerm.RM) { rm.Intercept("*", fakerm.Hang) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := startFake(t, "2.7.7"), startFake(t, "3.4.2")
			g := inFrontOf(t, "", a, b)
			alice := dial(t, g.Address, "3.4.2", "alice")
			running, done := alice.submit("a", doc{"applicationTags": []string{"livy-1"}}), alice.submit("a", nil)
			straight, other := dial(t, a.Address, "2.7.7", "bob").submit("", nil), alice.submit("b", nil)
			a.SetState(running, "RUNNING")
			a.SetState(done, "FINISHED")
			awaitWatcher(t, a)
			fail(a)

			wantSet(t, alice.list(nil), running, straight, other)
			tagged := alice.do("getApplications", doc{"applicationTags": []string{"livy-1"}})
			want(t, tagged, "applications.#", "1", "applications.0.yarn_application_state", "RUNNING", "applications.0.host", "am-host")
			wantText(t, tagged.Get("applications.0.diagnostics"), "stale", `"a"`)
			want(t, alice.do("getClusterMetrics", nil), "cluster_metrics.num_node_managers", "1")
			want(t, alice.do("getQueueInfo", doc{"queueName": "default"}), "queueInfo.state", "Q_RUNNING")
			if id := alice.submit("", nil); b.Starts(id) != 1 {
				t.Error("a new job did not go to the cluster that answers")
			}
			want(t, alice.report(done), "yarn_application_state", "FINISHED")
			want(t, alice.report(straight), "user", "bob", "host", "N/A") // not hers to see
		})
	}
}

func TestIDsAndHomesOutliveARestartWithEveryClusterDown(t *testing.T) {
	t.Parallel()
	a, b := startFake(t, "2.0.5-alpha"), startFake(t, "3.4.2")
	b.Intercept("getNewApplication", func(_ context.Context, _ fakerm.Call, answer func() (doc, error)) (doc, error) {
		reply, err := answer()
		reply["maximumCapability"] = doc{"memory": 30_000, "virtual_cores": 12}
		return reply, err
	})
	b.SetRecovery(true)
	g := inFrontOf(t, "queue: {hold: 0s}", a, b)
	id := dial(t, g.Address, "3.4.2", "alice").submit("b", nil)
	awaitWatcher(t, a)
	awaitWatcher(t, b)
	a.Stop()
	b.Stop()
	check(t, g.Restart(t.Context()))

	alice, alpha := dial(t, g.Address, "3.4.2", "alice"), dial(t, g.Address, "2.0.5-alpha", "alice")
	fresh := alpha.do("getNewApplication", nil)
	want(t, fresh, "maximumCapability.memory", "30000", "maximumCapability.virtual_cores", "12", "minimumCapability.memory", "128")
	if fresh.AppID("application_id") <= id {
		t.Errorf("%s came after %s", fresh.AppID("application_id"), id)
	}
	wantText(t, alice.report(id).Get("diagnostics"), "stale")
	wantError(t, alice.try("getClusterMetrics", nil), "ConnectException")

	// An alpha client retries nothing, so its call is held for as long as it takes.
	held := inBackground(func() error { return alpha.try("getClusterMetrics", nil) })
	check(t, b.Start())
	check(t, <-held)
	alice.awaitReport(id, "diagnostics", "", "host", "am-host") // once the shared reply has expired
}

func TestAJobThatItsClusterForgotIsNeverNotFound(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "2.7.7")
	alice := dial(t, inFrontOf(t, "", rm).Address, "3.4.2", "alice")
	live, done := alice.submit("", nil), alice.submit("", nil)
	rm.SetState(live, "RUNNING")
	rm.SetState(done, "FINISHED")
	awaitWatcher(t, rm)
	restart(t, rm)
	wantText(t, alice.awaitReport(live, "yarn_application_state", "FAILED").Get("diagnostics"), "outcome unknown", "RUNNING")
	want(t, alice.report(done), "yarn_application_state", "FINISHED", "final_application_status", "APP_SUCCEEDED")
	want(t, alice.do("forceKillApplication", byID(live)), "is_kill_completed", "true")
}

func TestRecordsArePrunedAfterTheRetention(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "3.4.2")
	alice := dial(t, inFrontOf(t, "retention: 1s", rm).Address, "3.4.2", "alice")
	gone, live := alice.submit("", nil), alice.submit("", nil)
	awaitWatcher(t, rm)
	rm.Forget(gone)
	eventually(t, "the record to go", func() error { return holds(alice.try("getApplicationReport", byID(gone)) != nil) })
	rm.Stop()
	wantSet(t, alice.list(nil), live)
}

func TestALostReplyDoesNotStartAJobTwice(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"2.0.5-alpha", "2.2.0", "3.4.2"} {
		for _, arrives := range []bool{true, false} {
			a, b := startFake(t, release), startFake(t, release)
			a.Intercept("submitApplication", func(_ context.Context, _ fakerm.Call, answer func() (doc, error)) (doc, error) {
				if a.Intercept("submitApplication", nil); arrives {
					_, _ = answer()
				}
				return nil, fakerm.ErrHangUp
			})
			id := dial(t, inFrontOf(t, "", a, b).Address, "2.0.5-alpha", "alice").submit("", nil)
			eventually(t, "the job to start", func() error { return holds(a.Starts(id) > 0) })
			if a.Starts(id) != 1 || b.Starts(id) != 0 {
				t.Errorf("%s: it started %d and %d times", release, a.Starts(id), b.Starts(id))
			}
		}
	}
}

func TestAnUpgradeIsNoticed(t *testing.T) {
	t.Parallel()
	rm := withGPULabel(startFake(t, "2.0.5-alpha"))
	g := startGateway(t, "clusters: [{name: a, rpc: [%q]}]", rm.Address)
	alice := dial(t, g.Address, "3.4.2", "alice")
	for i, release := range []string{"2.0.5-alpha", "2.4.1", "2.7.7", "2.1.0-beta"} {
		if i > 0 {
			rm.Stop()
			rm.Become(release, release)
			check(t, rm.Start())
		}
		check(t, g.AwaitLog(t.Context(), "cluster is up", i+1))
		if _, err := alice.trySubmit("", doc{"node_label_expression": "gpu"}); (err == nil) != (release == "2.7.7") {
			t.Errorf("a label on %s: %v", release, err)
		}
		want(t, rm.Submission(alice.submit("", nil)), "queue", "default")
	}
}

func TestFailoverIsOnlyASlowCall(t *testing.T) {
	t.Parallel()
	first, second, silent := startFake(t, "3.4.2"), startFake(t, "3.4.2"), startFake(t, "3.4.2")
	silent.Intercept("*", fakerm.Hang)
	standby := func(context.Context, fakerm.Call, func() (doc, error)) (doc, error) {
		return nil, &hrpc.Error{Class: hrpc.StandbyException}
	}
	first.Stop()
	g := startGateway(t, "clusters: [{name: a, rpc: [%q, %q, %q]}]", silent.Address, first.Address, second.Address)

	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	for _, release := range []string{"2.0.2-alpha", "2.2.0", "3.4.2"} {
		c := dial(t, g.Address, release, "alice")
		load.Go(func() {
			for i := 0; i < 100_000 && ctx.Err() == nil; i++ {
				if err := c.try("getQueueInfo", doc{"queueName": "default"}); err != nil {
					t.Errorf("a %s client: %v", release, err)
					return
				}
			}
		})
	}
	serving := func(rm *fakerm.RM) {
		before := rm.Calls("getQueueInfo")
		eventually(t, "calls to flow", func() error { return holds(t.Failed() || rm.Calls("getQueueInfo") > before+20) })
	}
	serving(second)
	second.Stop()
	check(t, first.Start())
	serving(first)
	first.Intercept("*", standby)
	check(t, second.Start())
	serving(second)
	stop()
	load.Wait()
}

func TestShutdownTellsHeldCallsToTryAgain(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "3.4.2")
	g := inFrontOf(t, "", rm)
	alice := dial(t, g.Address, "3.4.2", "alice")
	id := alice.submit("", nil)
	rm.Intercept("getApplicationAttempts", fakerm.Hang)
	held := inBackground(func() error { return alice.try("getApplicationAttempts", byID(id)) })
	eventually(t, "the call to arrive", func() error { return holds(rm.Calls("getApplicationAttempts") > 0) })
	check(t, g.Stop())
	wantError(t, <-held, "ConnectException")
}

func TestReservationsHaveHomes(t *testing.T) {
	t.Parallel()
	full, roomy := startFake(t, "3.4.2"), startFake(t, "3.4.2")
	for _, method := range []string{"submitReservation", "deleteReservation"} {
		roomy.Intercept(method, fakerm.Reply(nil))
	}
	g := inFrontOf(t, "", full, roomy)
	for _, release := range []string{"2.7.7", "3.4.2"} {
		c, request := dial(t, g.Address, release, "alice"), doc{"queue": "default", "reservation_definition": doc{"deadline": 1 << 50}}
		if release == "3.4.2" {
			request["reservation_id"] = c.do("getNewReservation", nil)["reservation_id"]
		}
		ids := []any{c.do("submitReservation", request)["reservation_id"], request["reservation_id"]}
		id := doc{"reservation_id": slices.DeleteFunc(ids, func(id any) bool { return id == nil })[0]}
		if job := c.submit("", id); roomy.Starts(job) != 1 {
			t.Errorf("%s: the job did not follow its reservation", release)
		}
		c.do("deleteReservation", id)
	}
	if full.Calls("deleteReservation") > 0 {
		t.Error("a call went to a cluster that is not the home")
	}
}

func TestABusyRMIsNotTakenForDown(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "3.4.2")
	g := inFrontOf(t, "", rm)
	busy := func(_ context.Context, call fakerm.Call, _ func() (doc, error)) (doc, error) {
		rm.Intercept(call.Method, nil)
		return nil, &hrpc.Error{Class: "org.apache.hadoop.ipc.RetriableException", Message: "Server too busy."}
	}
	rm.Intercept("submitApplication", busy)
	rm.Intercept("getClusterMetrics", busy)
	beats := rm.Calls("getClusterMetrics")
	if id := dial(t, g.Address, "2.0.5-alpha", "alice").submit("", nil); rm.Starts(id) != 1 {
		t.Error("the job was not sent again")
	}
	eventually(t, "heartbeats", func() error { return holds(rm.Calls("getClusterMetrics") > beats+2) })
	if strings.Contains(g.Output(), "lost the ResourceManager") {
		t.Error("the gateway reconnected")
	}
}

func TestASignalIsNotSentTwice(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "3.4.2")
	alice := dial(t, inFrontOf(t, "", rm).Address, "3.4.2", "alice")
	container := doc{"app_attempt_id": doc{"application_id": native.ID(alice.submit("", nil)), "attemptId": 1}, "id": 1}
	rm.Intercept("signalToContainer", hangUp(true))
	wantError(t, alice.try("signalToContainer", doc{"container_id": container, "command": "GRACEFUL_SHUTDOWN"}), "YarnException", "may or may not")
	if calls := rm.Calls("signalToContainer"); calls != 1 {
		t.Errorf("it was sent %d times", calls)
	}
}
