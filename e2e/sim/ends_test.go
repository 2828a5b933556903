package sim

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wire"
)

const notFound = "ApplicationNotFoundException"

// awaitUnknown waits until the gateway's own API says that a job's end is unknown, and returns the reason.
func awaitUnknown(t testing.TB, g *gate.Gateway, id string) string {
	t.Helper()
	Eventually(t, "an unknown end", func() error {
		return Mismatch(Get(t, g, "/api/v1/jobs/"+id).Doc, "state", "UNKNOWN", "final_status", "")
	})
	return Get(t, g, "/api/v1/jobs/"+id).Get("reason")
}

// forgetfulFake is a running RM with recovery on that remembers only so many ended applications.
func forgetfulFake(t testing.TB, release string, most int) *fakerm.RM {
	rm := DownFake(t, release)
	rm.Configure("yarn.resourcemanager.max-completed-applications", fmt.Sprint(most))
	Check(t, rm.Start())
	return rm
}

func TestAnEndThatAClientWasToldNeverChanges(t *testing.T) {
	t.Parallel()
	for name, tell := range map[string]func(testing.TB, *gate.Gateway, Caller, string){
		"report": func(_ testing.TB, _ *gate.Gateway, c Caller, id string) { c.Report(id) },
		"kill": func(_ testing.TB, _ *gate.Gateway, c Caller, id string) {
			c.Invoke("forceKillApplication", ByID(id))
		},
		"list": func(_ testing.TB, _ *gate.Gateway, c Caller, _ string) { c.List(nil) },
		"REST": func(t testing.TB, g *gate.Gateway, _ Caller, id string) { Get(t, g, RESTRoot+"/apps/"+id+"/state") },
	} {
		t.Run(name, func(t *testing.T) {
			Simulate(t, func(t testing.TB) {
				rm := StartFake(t, "3.4.2")
				g := InFrontOf(t, "", rm)
				alice := Dial(t, g.Address, "3.4.2", "alice")
				id := alice.Submit("", nil)
				Settle(t)
				rm.SetState(id, "FINISHED")
				tell(t, g, alice, id) // no time passes, so the watcher has seen nothing
				rm.Stop()
				for range 2 {
					time.Sleep(10 * time.Second)
					Want(t, alice.Report(id), "yarn_application_state", "FINISHED",
						"final_application_status", "APP_SUCCEEDED")
					Check(t, rm.Start())
				}
				// An RM that has lost the end, and runs the job again, is not believed.
				Dial(t, rm.Address, "3.4.2", "alice").Invoke("submitApplication", native.Submission(id, nil, nil))
				time.Sleep(10 * time.Second)
				Want(t, alice.Report(id), "yarn_application_state", "FINISHED")
			})
		})
	}
}

func TestEveryEndInARESTListIsRecordedThoughItsRMIsSlow(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a := startSite(t)
		g := beforeSites(t, a)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		var ids, items []string
		for i := range 60 {
			ids = append(ids, alice.Submit("", nil))
			items = append(items, fmt.Sprintf(`{"id":%q,"state":"FINISHED","name":"%5000d"}`, ids[i], i))
		}
		a.Intercept("getApplications", fakerm.Hang) // so that the watcher sees nothing
		a.Intercept("getApplicationReport", fakerm.Delay(100*time.Millisecond))
		time.Sleep(2 * time.Second)
		for _, id := range ids {
			a.SetState(id, "FINISHED")
		}
		a.handle("/apps", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"apps":{"app":[%s`, strings.Join(items, ","))
			Check(t, http.NewResponseController(w).Flush())
			time.Sleep(time.Second)
			// The client has had the list's beginning by now.
			Want(t, Get(t, g, "/api/v1/jobs/"+ids[0]).Doc, "state", "FINISHED")
			fmt.Fprint(w, "]}}")
		})
		WantSet(t, Get(t, g, RESTRoot+"/apps").Each("apps.app", "id"), ids...)
		a.Stop()
		time.Sleep(10 * time.Second)
		for _, id := range ids {
			Want(t, alice.Report(id), "yarn_application_state", "FINISHED")
		}
	})
}

func TestEndsAreFoundBeforeTheRMDropsThem(t *testing.T) {
	needLongSimulation(t)
	t.Parallel()
	for _, release := range []string{"2.2.0", "3.4.2"} {
		t.Run(release, func(t *testing.T) {
			Simulate(t, func(t testing.TB) {
				rm := forgetfulFake(t, release, 30)
				g := InFrontOf(t, "", rm)
				alice := Dial(t, g.Address, "3.4.2", "alice")
				var ids []string
				for range 200 {
					ids = append(ids, alice.Submit("", nil))
				}
				time.Sleep(2 * time.Second)
				for _, id := range ids[:100] { // far more in a second than the RM remembers
					rm.SetState(id, "FINISHED")
					time.Sleep(10 * time.Millisecond)
				}
				time.Sleep(200 * time.Millisecond) // the kills take no time at all
				for _, id := range ids[100:] {
					alice.Invoke("forceKillApplication", ByID(id))
				}
				Want(t, CommandJSON(t, g, "jobs --limit 0 --state-is finished"), "jobs.#", "100")
				Want(t, CommandJSON(t, g, "jobs --limit 0 --state-is killed"), "jobs.#", "100")
			})
		})
	}
}

func TestAnEndThatNobodySawIsUnknown(t *testing.T) {
	needLongSimulation(t)
	Simulate(t, func(t testing.TB) {
		rm := forgetfulFake(t, "3.4.2", 1)
		g := InFrontOf(t, "", rm)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		unseen, seen := alice.Submit("", nil), alice.Submit("", nil)
		time.Sleep(30 * time.Minute)
		Check(t, g.Stop())
		rm.SetState(unseen, "FINISHED")
		rm.SetState(seen, "FINISHED")
		Check(t, g.Restart(t.Context()))

		alice = Dial(t, g.Address, "3.4.2", "alice")
		attempt := Doc{"application_attempt_id": Doc{"application_id": native.ID(unseen), "attemptId": 1}}
		for range 2 { // with the RM up, and then down
			WantError(t, alice.Try("getApplicationReport", ByID(unseen)), notFound, "outcome unknown")
			WantError(t, alice.Try("forceKillApplication", ByID(unseen)), notFound)
			WantError(t, alice.Try("getApplicationAttempts", ByID(unseen)), notFound)
			WantError(t, alice.Try("getContainers", attempt), notFound)
			Get(t, g, RESTRoot+"/apps/"+unseen).Is(t, 404)
			Want(t, Dial(t, g.Address, "2.0.5-alpha", "alice").Invoke("getApplicationReport", ByID(unseen)),
				"application_report", "")
			WantSet(t, alice.List(nil), seen)
			rm.Stop()
			time.Sleep(time.Minute)
		}
		WantText(t, awaitUnknown(t, g, unseen), "last seen as ACCEPTED")
		WantText(t, Must(Command(t, g, "jobs --state-is unknown"))(t), unseen, "UNKNOWN")
		Want(t, CommandJSON(t, g, "jobs --state-is failed"), "jobs.#", "0")
	})
}

func TestAClientInsideItsSubmitIsNeverToldNotFound(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := InFrontOf(t, "", rm)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		id := alice.NewID()
		job := native.Submission(id, nil, nil)
		alice.Invoke("submitApplication", job)
		RestartFake(t, rm)
		awaitUnknown(t, g, id)
		WantError(t, Dial(t, g.Address, "3.4.2", "bob").Try("getApplicationReport", ByID(id)), notFound)
		for range 2 { // a client that was slower still, and so repeats its call, gets out of its loop too
			Want(t, alice.Report(id), "yarn_application_state", "ACCEPTED", "final_application_status", "APP_UNDEFINED")
			time.Sleep(2 * time.Minute)
			WantError(t, alice.Try("getApplicationReport", ByID(id)), notFound)
			alice.Invoke("submitApplication", job)
		}
		WantSet(t, rm.Started(), id)
	})
}

func TestASentJobEndsOnlyAsItsRMSays(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := RecoveringFake(t, "3.4.2")
		alice := Dial(t, InFrontOf(t, "queue: {max_wait: 1m}", rm).Address, "3.4.2", "alice")
		rm.Intercept("getApplicationReport", HangUp(false))
		killed, overdue := alice.Submit("", nil), alice.Submit("", nil)
		rm.Stop()
		rm.SetState(killed, "FINISHED")
		Want(t, alice.Invoke("forceKillApplication", ByID(killed)), "is_kill_completed", "false")
		time.Sleep(5 * time.Minute)
		Want(t, alice.Report(overdue), "yarn_application_state", "ACCEPTED")

		rm.Intercept("getApplicationReport", nil)
		Check(t, rm.Start())
		alice.AwaitReport(killed, "yarn_application_state", "FINISHED")
		alice.AwaitReport(overdue, "yarn_application_state", "ACCEPTED", "host", "am-host")

		rm.HangStore(true)
		unsaved := alice.Submit("", nil)
		WantText(t, alice.AwaitReport(unsaved, "yarn_application_state", "FAILED").Get("diagnostics"), "max_wait")
		rm.HangStore(false)
		WantSet(t, rm.Started(), killed, overdue)
	})
}

func TestAListIsHeldOrWhole(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "3.4.2"), StartFake(t, "2.7.7")
		bob := Dial(t, a.Address, "3.4.2", "bob")
		before := bob.Submit("", nil)
		a.SetState(before, "FINISHED")
		g := InFrontOf(t, "", a, b)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		live, other := alice.Submit("a", nil), alice.Submit("b", nil)
		brief := bob.Submit("", nil)
		a.SetState(brief, "KILLED")
		all := []string{before, live, other, brief}

		resumes := time.Now().Add(3500 * time.Millisecond)
		a.Intercept("*", func(_ context.Context, _ fakerm.Call, answer func() (Doc, error)) (Doc, error) {
			time.Sleep(time.Until(resumes))
			return answer()
		})
		nodes := InBackground(func() error {
			return Mismatch(alice.Invoke("getClusterNodes", nil), "nodeReports.#", "2")
		})
		list := alice.Invoke("getApplications", nil)
		Want(t, list, "applications.#", "4")
		WantNoText(t, fmt.Sprint(list), "stale")
		Check(t, <-nodes)

		a.Stop()
		Check(t, g.Restart(t.Context()))
		time.Sleep(time.Minute)
		began := time.Now()
		alice = Dial(t, g.Address, "3.4.2", "alice")
		WantSet(t, alice.List(nil), all...)
		WantSet(t, alice.List(Doc{"application_states": []string{"ACCEPTED"}}), live, other)
		wantTook(t, began, 0)
	})
}

func TestTheJobOfAUserForWhomTheGatewayMayNotActEnds(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		bob := Dial(t, rm.Address, "3.4.2", "bob")
		finished, forgotten := bob.Submit("", nil), bob.Submit("", nil)
		rm.Intercept("getApplicationReport",
			func(_ context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
				if call.User == "bob" {
					return nil, &hrpc.Error{Class: "org.apache.hadoop.security.authorize.AuthorizationException"}
				}
				return answer()
			})
		g := InFrontOf(t, "", rm)
		rm.SetState(finished, "FINISHED")
		rm.Forget(forgotten)
		WantText(t, Must(Command(t, g, "cluster drain a --wait"))(t), "0 unfinished jobs")
		Want(t, Get(t, g, "/api/v1/jobs/"+finished).Doc, "state", "FINISHED")
		awaitUnknown(t, g, forgotten)
	})
}

func TestASubmitsCallerContextReachesTheRM(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := DownFake(t, "3.4.2")
		arrived := make(chan string, 1)
		rm.Intercept("submitApplication",
			func(_ context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
				arrived <- call.Context
				return answer()
			})
		g := StartGateway(t, "%s", ClustersOf(rm))
		submit := func(text string) {
			alice := Dial(t, g.Address, "3.4.2", "alice")
			ctx := hrpc.WithCallerContext(t.Context(), wire.AppendBytes(nil, 1, text))
			Must(alice.Do(ctx, "submitApplication", native.Submission(alice.NewID(), nil, nil)))(t)
		}
		submit("queued")
		Check(t, g.Restart(t.Context()))
		Check(t, rm.Start())
		WantText(t, <-arrived, "queued")
		submit("at once")
		WantText(t, <-arrived, "at once")
	})
}

func TestABurstOfEndsIsNotReadAgainOnceItHasSettled(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		var since atomic.Int64
		note := func(_ context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
			if given := call.Request.Int("finish_begin"); given > 0 {
				since.Store(given)
			}
			return answer()
		}
		rm.Intercept("getApplications", note)
		g := InFrontOf(t, "", rm)
		direct := Dial(t, rm.Address, "3.4.2", "alice")
		end := func() string {
			time.Sleep(time.Millisecond)
			id := direct.Submit("", nil)
			rm.Finish(id, "FINISHED")
			return id
		}
		for range 10 {
			end()
		}
		last := time.Now().UnixMilli()
		time.Sleep(time.Minute)
		if since.Load() != last {
			t.Errorf("it asks for the ends from %d ms before the last", last-since.Load())
		}
		later := end()
		time.Sleep(time.Minute)
		Must(API(g, "").Job(t.Context(), later))(t)
	})
}
