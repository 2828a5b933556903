package sim

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wait"
)

// keepPolling submits enough jobs for the watch to answer, and polls each once a second until the test ends.
func keepPolling(t testing.TB, g *gate.Gateway, rm *fakerm.RM) {
	crowd := Dial(t, g.Address, "3.4.2", "crowd")
	var ids []string
	for range 60 {
		ids = append(ids, crowd.Submit("", nil))
		rm.SetState(ids[len(ids)-1], "RUNNING")
	}
	t.Cleanup(wait.InBackground(t.Context(), func(ctx context.Context) {
		for i := 0; wait.For(ctx, time.Second/time.Duration(len(ids))); i++ {
			_ = crowd.Try("getApplicationReport", ByID(ids[i%len(ids)]))
		}
	}))
	time.Sleep(4 * time.Second)
}

// forwardedDuring counts the polls that reach an RM.
func forwardedDuring(rm *fakerm.RM, work func()) int {
	before := rm.Calls("getApplicationReport")
	work()
	return rm.Calls("getApplicationReport") - before
}

func TestManyPollsCostAnRMOneListASecond(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := InFrontOf(t, "", rm)
		keepPolling(t, g, rm)
		lists := rm.Calls("getApplications")
		if polls := forwardedDuring(rm, func() { time.Sleep(10 * time.Second) }); polls != 0 {
			t.Errorf("%d of 600 polls reached the RM", polls)
		}
		// One is for the polls, one for the ends, and one for the jobs that have not started.
		if lists = rm.Calls("getApplications") - lists; lists > 32 {
			t.Errorf("it was asked for %d lists in 10 s", lists)
		}
	})
}

// A poll that a connection repeats takes a shorter way through the gateway.
func TestARepeatedPollIsTreatedAsAnyOther(t *testing.T) {
	for _, release := range []string{"2.0.5-alpha", "3.4.2"} {
		t.Run(release, func(t *testing.T) {
			Simulate(t, func(t testing.TB) {
				rm := StartFake(t, "3.4.2")
				g := InFrontOf(t, "", rm)
				keepPolling(t, g, rm)
				alice := Dial(t, g.Address, release, "alice")
				id := Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
				rm.SetState(id, "RUNNING")
				first := fmt.Sprint(alice.Report(id))
				poll := func(times int) {
					for range times {
						if report := fmt.Sprint(alice.Report(id)); report != first {
							t.Fatalf("the report was %s, and is %s", first, report)
						}
					}
				}
				// Each case begins with polls that the watch answers.
				reload := func(settings string) {
					time.Sleep(5 * time.Second)
					poll(3)
					Check(t, g.Configure(ClustersOf(rm)+settings))
					Must(Command(t, g, "reload"))(t)
				}

				time.Sleep(2 * time.Second)
				Settle(t)
				hits := sumOf(t, g, "yarngate_cache_hits")
				served := sumOf(t, g, "rpc_server_call_duration_seconds_count")
				forwarded := forwardedDuring(rm, func() { poll(100) })
				hits = sumOf(t, g, "yarngate_cache_hits") - hits
				served = sumOf(t, g, "rpc_server_call_duration_seconds_count") - served
				if forwarded != 0 || hits != 100 || served != 100 {
					t.Errorf("of 100 polls, %d were forwarded, %g were hits, and %g timed", forwarded, hits, served)
				}

				reload("rate_limit: {per_second: 100, burst: 1}")
				began := time.Now()
				if poll(101); time.Since(began) < time.Second {
					t.Errorf("101 polls took %s, at 100 a second", time.Since(began))
				}
				reload("")
				reload("cache: {ttl: 0s}")
				if forwarded := forwardedDuring(rm, func() { poll(100) }); forwarded < 100 {
					t.Errorf("%d of 100 polls were forwarded, with no cache", forwarded)
				}
				reload("")
				withPolicy(rm, "acl.blocked", "alice")
				for began := time.Now(); alice.Try("getApplicationReport", ByID(id)) == nil; time.Sleep(time.Second) {
					if time.Since(began) > rulesSettle {
						t.Fatal("a blocked user is still answered")
					}
				}
				wantAudited(t, g, "getApplicationReport", "user=alice", id)
			})
		})
	}
}

func TestARepeatedPollIsTreatedAsAnyOtherWithNoCache(t *testing.T) {
	const noCache = "cache: {ttl: 0s}\n"
	type scene struct {
		rm    *fakerm.RM
		g     *gate.Gateway
		alice Caller
		id    string
	}
	poll := func(s scene, times int) {
		for range times {
			s.alice.Report(s.id)
		}
	}
	reload := func(t testing.TB, s scene, settings string) {
		Check(t, s.g.Configure(ClustersOf(s.rm)+settings))
		Must(Command(t, s.g, "reload"))(t)
	}
	for name, check := range map[string]func(testing.TB, scene){
		"it is counted": func(t testing.TB, s scene) {
			const count = "rpc_server_call_duration_seconds_count"
			before := sumOf(t, s.g, count)
			forwarded := forwardedDuring(s.rm, func() { poll(s, 100) })
			if served := sumOf(t, s.g, count) - before; forwarded != 100 || served != 100 {
				t.Errorf("of 100 polls, %d were forwarded, and %g timed", forwarded, served)
			}
		},
		"its end is recorded": func(t testing.TB, s scene) {
			s.rm.SetState(s.id, "FINISHED")
			Want(t, s.alice.Report(s.id), "yarn_application_state", "FINISHED")
			Want(t, Get(t, s.g, "/api/v1/jobs/"+s.id).Doc, "state", "FINISHED")
		},
		"its record answers for an RM that hangs": func(t testing.TB, s scene) {
			const sum = "rpc_server_call_duration_seconds_sum"
			s.rm.Intercept("*", fakerm.Hang)
			before, began := sumOf(t, s.g, sum), time.Now()
			Want(t, s.alice.Report(s.id), "user", "alice")
			took := time.Since(began).Seconds()
			if timed := sumOf(t, s.g, sum) - before; took == 0 || math.Abs(timed-took) > 0.001 {
				t.Errorf("it took %g s, and was timed at %g", took, timed)
			}
		},
		"a new rate limit holds": func(t testing.TB, s scene) {
			reload(t, s, noCache+"rate_limit: {per_second: 100, burst: 1}")
			began := time.Now()
			if poll(s, 101); time.Since(began) < time.Second {
				t.Errorf("101 polls took %s, at 100 a second", time.Since(began))
			}
		},
		"a new cache answers": func(t testing.TB, s scene) {
			reload(t, s, "")
			if forwarded := forwardedDuring(s.rm, func() { poll(s, 100) }); forwarded > 2 {
				t.Errorf("%d of 100 polls were forwarded", forwarded)
			}
		},
		"a blocked user is refused": func(t testing.TB, s scene) {
			withPolicy(s.rm, "acl.blocked", "alice")
			for began := time.Now(); s.alice.Try("getApplicationReport", ByID(s.id)) == nil; time.Sleep(time.Second) {
				if time.Since(began) > rulesSettle {
					t.Fatal("a blocked user is still answered")
				}
			}
			wantAudited(t, s.g, "getApplicationReport", "user=alice", s.id)
		},
	} {
		for _, release := range []string{"2.0.5-alpha", "3.4.2"} {
			t.Run(name+"/"+release, func(t *testing.T) {
				Simulate(t, func(t testing.TB) {
					s := scene{rm: StartFake(t, "3.4.2")}
					s.g = InFrontOf(t, noCache, s.rm)
					s.alice = Dial(t, s.g.Address, release, "alice")
					s.id = Dial(t, s.g.Address, "3.4.2", "alice").Submit("", nil)
					s.rm.SetState(s.id, "RUNNING")
					Settle(t)
					poll(s, 3)
					check(t, s)
				})
			})
		}
	}
}

// sumOf adds up the series whose names begin alike.
func sumOf(t testing.TB, g *gate.Gateway, name string) (sum float64) {
	for line := range strings.Lines(Get(t, g, "/metrics").Text) {
		if fields := strings.Fields(line); strings.HasPrefix(line, name) {
			sum += Must(strconv.ParseFloat(fields[len(fields)-1], 64))(t)
		}
	}
	return sum
}

func TestAPolledJobNeverGoesBackwardsAndIsNeverOlderThanTheTTL(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := InFrontOf(t, "", rm)
		keepPolling(t, g, rm)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		id := alice.Submit("", nil)
		// A list is now sometimes slow, and is then older than the polls that pass it.
		var lists atomic.Int32
		rm.Intercept("getApplications",
			func(_ context.Context, _ fakerm.Call, answer func() (Doc, error)) (Doc, error) {
				defer time.Sleep(time.Duration(lists.Add(1)%4) * 80 * time.Millisecond)
				return answer()
			})
		const tick = 50 * time.Millisecond
		var now atomic.Int64
		t.Cleanup(wait.InBackground(t.Context(), func(ctx context.Context) {
			for ok := true; ok; ok = wait.For(ctx, tick) {
				rm.Show(id, "RUNNING", Doc{"submitTime": now.Add(1)})
			}
		}))
		time.Sleep(tick)
		var last int64
		forwarded := forwardedDuring(rm, func() {
			for i := range 300 {
				if i%23 == 0 { // a change of her own, which she must see at once
					alice.Invoke("updateApplicationPriority", Doc{"applicationId": native.ID(id),
						"applicationPriority": Doc{"priority": 1}})
					last = now.Load()
				}
				oldest := now.Load() - int64(time.Second/tick) - 1
				var shown int64
				Must(fmt.Sscan(alice.Report(id).Get("submitTime"), &shown))(t)
				if shown < last || shown < oldest {
					t.Fatalf("poll %d shows the tick %d, after %d, and at %d", i, shown, last, now.Load())
				}
				last = shown
				time.Sleep(130 * time.Millisecond)
			}
		})
		if forwarded > 150 {
			t.Errorf("%d polls were forwarded, so the watch was hardly tested", forwarded)
		}
	})
}

func TestAPollAndAListAgreeOnceEitherHasShownAStart(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := InFrontOf(t, "", rm)
		keepPolling(t, g, rm)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		own := Doc{"users": []string{"alice"}, "application_states": []string{"RUNNING"}}
		for round := range 8 {
			id := alice.Submit("", nil)
			alice.Report(id)
			time.Sleep(1500*time.Millisecond + time.Duration(round)*111*time.Millisecond)
			Want(t, alice.Report(id), "yarn_application_state", "ACCEPTED")
			if round%2 == 0 {
				rm.SetState(id, "RUNNING")
				WantSet(t, alice.List(own), id)
				Want(t, alice.Report(id), "yarn_application_state", "RUNNING")
			} else {
				rm.SetState(id, "RUNNING")
				for alice.Report(id).Get("yarn_application_state") != "RUNNING" {
					time.Sleep(100 * time.Millisecond)
				}
				WantSet(t, alice.List(own), id)
			}
			alice.Invoke("forceKillApplication", ByID(id))
			Want(t, alice.Report(id), "yarn_application_state", "KILLED")
		}
	})
}

func TestTheWatchGivesNobodyWhatTheRMWouldNot(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := InFrontOf(t, "user: yarn\n", rm)
		keepPolling(t, g, rm)
		alice, bob := Dial(t, g.Address, "3.4.2", "alice"), Dial(t, g.Address, "3.4.2", "bob")
		running, unmanaged := alice.Submit("", nil), alice.Submit("", nil)
		token := func(kind string) Doc {
			return Doc{"identifier": "aQ==", "password": "cA==", "kind": kind, "service": ""}
		}
		rm.Show(running, "RUNNING", Doc{"client_to_am_token": token("of the gateway")})
		rm.Show(unmanaged, "ACCEPTED", Doc{"unmanaged_application": true})
		var bobMayView atomic.Bool
		bobMayView.Store(true)
		rm.Intercept("getApplicationReport",
			func(_ context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
				reply, err := answer()
				report := reply.Doc("application_report")
				switch id := call.Request.AppID("application_id"); {
				case id == running && call.User == "bob" && !bobMayView.Load():
					report["diagnostics"] = "N/A"
					delete(report, "client_to_am_token")
				case id == running:
					report["client_to_am_token"] = token("of " + call.User)
				case id == unmanaged && call.User == "alice":
					report["am_rm_token"] = token("for her AM")
				}
				return reply, err
			})
		poll := func(times int, bobsToken string) {
			for range times {
				Want(t, alice.Report(running), "client_to_am_token.kind", "of alice")
				Want(t, bob.Report(running), "client_to_am_token.kind", bobsToken)
				time.Sleep(time.Second)
			}
		}
		poll(3, "of bob")
		if forwarded := forwardedDuring(rm, func() { poll(10, "of bob") }); forwarded != 0 {
			t.Errorf("%d polls were forwarded", forwarded)
		}
		for range 3 {
			Want(t, alice.Report(unmanaged), "am_rm_token.kind", "for her AM")
			time.Sleep(time.Second)
		}
		bobMayView.Store(false)
		time.Sleep(30 * time.Second)
		poll(3, "")
	})
}

// The RM answers polls at once, so a client with no gateway would not notice its slow lists.
func TestASlowListHardlyHoldsPollsUpAndIsReadSeldom(t *testing.T) {
	for takes, want := range map[time.Duration]struct{ lists, forwarded int }{
		200 * time.Millisecond: {lists: 26, forwarded: 0},
		400 * time.Millisecond: {lists: 10, forwarded: 4000},
		3 * time.Second:        {lists: 3, forwarded: 4000},
	} {
		t.Run(takes.String(), func(t *testing.T) {
			Simulate(t, func(t testing.TB) {
				rm := StartFake(t, "3.4.2")
				g := InFrontOf(t, "", rm)
				var clients []Caller
				var ids []string
				for i := range 200 {
					clients = append(clients, Dial(t, g.Address, "3.4.2", "alice"))
					ids = append(ids, clients[i].Submit("", nil))
					rm.SetState(ids[i], "RUNNING")
				}
				pollFor := func(rounds int) {
					var polling sync.WaitGroup
					for i, c := range clients {
						polling.Go(func() {
							time.Sleep(time.Duration(i) * 5 * time.Millisecond)
							for range rounds {
								asked := time.Now()
								c.Report(ids[i])
								if took := time.Since(asked); took > 250*time.Millisecond {
									t.Errorf("a poll took %s", took)
								}
								time.Sleep(time.Second - time.Since(asked))
							}
						})
					}
					polling.Wait()
				}
				pollFor(4)
				var lists atomic.Int32
				rm.Intercept("getApplications",
					func(_ context.Context, c fakerm.Call, answer func() (Doc, error)) (Doc, error) {
						if strings.Contains(fmt.Sprint(c.Request), "RUNNING") {
							lists.Add(1)
							time.Sleep(takes)
						}
						return answer()
					})
				forwarded := forwardedDuring(rm, func() { pollFor(19) })
				if int(lists.Load()) > want.lists || forwarded > want.forwarded {
					t.Errorf("the RM got %d lists and %d polls", lists.Load(), forwarded)
				}
				time.Sleep(takes)
			})
		})
	}
}

func TestWhatAListOrAPollHasShownIsNotTakenBack(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := InFrontOf(t, "", rm)
		keepPolling(t, g, rm)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		hers := func(state string) []string {
			return alice.List(Doc{"users": []string{"alice"}, "application_states": []string{state}})
		}
		id := alice.Submit("", nil)
		rm.SetState(id, "RUNNING")
		for range 4 {
			alice.Report(id)
			time.Sleep(1030 * time.Millisecond)
		}
		rm.SetState(id, "ACCEPTED") // it has lost its AM
		WantSet(t, hers("ACCEPTED"), id)
		Want(t, alice.Report(id), "yarn_application_state", "ACCEPTED")

		rm.SetState(id, "RUNNING")
		time.Sleep(3 * time.Second)
		WantSet(t, hers("RUNNING"), id)
		rm.SetState(id, "FINISHED")
		WantSet(t, hers("FINISHED"), id)
		WantSet(t, hers("RUNNING"))

		unrecorded := Dial(t, rm.Address, "3.4.2", "alice").Submit("", nil)
		alice.Report(unrecorded)
		rm.SetState(unrecorded, "FINISHED")
		WantSet(t, hers("FINISHED"), id, unrecorded)
		Want(t, alice.Report(unrecorded), "yarn_application_state", "FINISHED")

		Must(Command(t, g, "cluster pause a"))(t)
		queued := alice.Submit("", nil)
		WantSet(t, hers("ACCEPTED"), queued)
		Dial(t, g.Address, "3.4.2", "bob").Invoke("forceKillApplication", ByID(queued))
		Want(t, alice.Report(queued), "yarn_application_state", "KILLED")
		WantSet(t, hers("ACCEPTED"))
	})
}

func TestAnRMThatPollsOverloadIsRelievedByLists(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := InFrontOf(t, "", rm)
		var clients []Caller
		var ids []string
		for i := range 200 {
			clients = append(clients, Dial(t, g.Address, "3.4.2", "alice"))
			ids = append(ids, clients[i].Submit("", nil))
		}
		rm.Intercept("getApplications", fakerm.Delay(1200*time.Millisecond))
		rm.Intercept("getApplicationReport", fakerm.Delay(200*time.Millisecond))
		pollFor := func(rounds int) {
			var polling sync.WaitGroup
			for i, c := range clients {
				polling.Go(func() {
					for range rounds {
						time.Sleep(time.Second)
						c.Report(ids[i])
					}
				})
			}
			polling.Wait()
		}
		pollFor(3)
		if forwarded := forwardedDuring(rm, func() { pollFor(10) }); forwarded > 700 {
			t.Errorf("%d of 2,000 polls were forwarded", forwarded)
		}
	})
}
