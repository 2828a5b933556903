package sim

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
)

type (
	queues   = []fakerm.Queue
	mappings = map[string]string
)

func simulateAs(t *testing.T, name string, test func(testing.TB)) {
	t.Run(name, func(t *testing.T) { Simulate(t, test) })
}

// backlog has each user submit jobs to the default queue, and returns their ids.
func backlog(t testing.TB, g *gate.Gateway, each int, users ...string) (ids []string) {
	for _, user := range users {
		c := Dial(t, g.Address, "3.4.2", user)
		for range each {
			ids = append(ids, c.Submit("", nil))
		}
	}
	return ids
}

// wantStarted lets time pass, and then expects so many jobs to have started, and so many to have failed.
func wantStarted(t testing.TB, rm *fakerm.RM, after time.Duration, started, failed int) {
	t.Helper()
	time.Sleep(after)
	failures := Dial(t, rm.Address, "3.4.2", "yarn").List(Doc{"application_states": []string{"FAILED"}})
	if len(rm.Started()) != started || len(failures) != failed {
		t.Fatalf("%d jobs have started and %d failed; want %d and %d",
			len(rm.Started()), len(failures), started, failed)
	}
}

// workOff ends the jobs that run, round after round, until so many have started.
func workOff(t testing.TB, rm *fakerm.RM, total int) {
	ended := 0
	for round := 0; ended < total && round < total; round++ {
		for _, id := range rm.Started()[ended:] {
			rm.SetState(id, "FINISHED")
			ended++
		}
		time.Sleep(5 * time.Second)
	}
	if ended != total {
		t.Fatalf("%d jobs have run, of %d", ended, total)
	}
}

// withCapacityFile gives the setting `hadoop_conf`, for a folder with these keys of the CapacityScheduler.
func withCapacityFile(t testing.TB, pairs ...string) string {
	dir := t.TempDir()
	text := ""
	for pair := range slices.Chunk(pairs, 2) {
		text += fmt.Sprintf(`<property name="yarn.scheduler.capacity.%s" value=%q/>`, pair[0], pair[1])
	}
	for name, content := range map[string]string{"yarn-site.xml": "", "capacity-scheduler.xml": text} {
		Check(t, os.WriteFile(filepath.Join(dir, name), []byte("<configuration>"+content+"</configuration>"), 0o600))
	}
	return fmt.Sprintf("hadoop_conf: %q", dir)
}

func TestABacklogWaitsForNodes(t *testing.T) {
	needLongSimulation(t)
	for _, pageIsLate := range []bool{false, true} {
		simulateAs(t, fmt.Sprint("late page ", pageIsLate), func(t testing.TB) {
			rm := RecoveringFake(t, "3.4.2")
			sized := queues{{Name: "default", Absolute: true}, {Name: "other", Absolute: true}}
			rm.SetScheduler(fakerm.Scheduler{Queues: sized})
			g := InFrontOf(t, "", rm)
			rm.Stop()
			ids := backlog(t, g, 25, "alice", "bob")
			rm.SetScheduler(fakerm.Scheduler{Queues: sized, NoNodes: true, NoPage: pageIsLate})
			Check(t, rm.Start())
			wantStarted(t, rm, 6*time.Minute, 0, 0)
			WantText(t, Dial(t, g.Address, "3.4.2", "alice").Report(ids[0]).Get("diagnostics"), "has no node yet")
			rm.SetScheduler(fakerm.Scheduler{Queues: sized})
			wantStarted(t, rm, time.Minute, 50, 0)
		})
	}
}

func TestAClusterThatGrowsOnDemandSeesItsBacklog(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := DownFake(t, "3.4.2")
		rm.SetScheduler(fakerm.Scheduler{NoNodes: true})
		backlog(t, StartGateway(t, "%s", ClustersOf(rm)), 5, "alice")
		Check(t, rm.Start())
		wantStarted(t, rm, 5*time.Second, 5, 0)
	})
}

func TestLimitsHoldWhileThePageIsLate(t *testing.T) {
	needLongSimulation(t)
	limited := queues{{Name: "default", Max: 20}, {Name: "other"}}
	for name, setUp := range map[string]func(testing.TB, *fakerm.RM) *gate.Gateway{
		"known from the last run": func(t testing.TB, rm *fakerm.RM) *gate.Gateway {
			Check(t, rm.Start())
			defer rm.Stop()
			return InFrontOf(t, "", rm)
		},
		"known from before the gateway's restart": func(t testing.TB, rm *fakerm.RM) *gate.Gateway {
			Check(t, rm.Start())
			g := InFrontOf(t, "", rm)
			rm.Stop()
			Check(t, g.Restart(t.Context()))
			return g
		},
		"never read": func(t testing.TB, rm *fakerm.RM) *gate.Gateway { return StartGateway(t, "%s", ClustersOf(rm)) },
	} {
		simulateAs(t, name, func(t testing.TB) {
			rm := DownFake(t, "3.4.2")
			rm.SetScheduler(fakerm.Scheduler{Queues: limited})
			g := setUp(t, rm)
			backlog(t, g, 20, "alice", "bob", "carol")
			rm.SetScheduler(fakerm.Scheduler{Queues: limited, NoPage: true})
			Check(t, rm.Start())
			time.Sleep(40 * time.Second)
			rm.SetScheduler(fakerm.Scheduler{Queues: limited})
			wantStarted(t, rm, 6*time.Minute, 20, 0)
			workOff(t, rm, 60)
			wantStarted(t, rm, 0, 60, 0)
		})
	}
}

func TestABacklogKeepsToTheClustersLimit(t *testing.T) {
	needLongSimulation(t)
	// No page shows this limit, so without the file one job must meet it.
	for failed, keys := range []func(testing.TB) string{
		func(t testing.TB) string {
			return withCapacityFile(t, "root.queues", "default", "maximum-applications", "25")
		},
		func(testing.TB) string { return "" },
	} {
		simulateAs(t, []string{"with the file", "without"}[failed], func(t testing.TB) {
			rm := DownFake(t, "3.4.2")
			rm.SetScheduler(fakerm.Scheduler{ClusterMax: 25})
			backlog(t, StartGateway(t, "%s", ClustersWith([]*fakerm.RM{rm}, keys(t))), 60, "alice")
			Check(t, rm.Start())
			wantStarted(t, rm, 4*time.Minute, 25, failed)
			workOff(t, rm, 60-failed)
			wantStarted(t, rm, 0, 60-failed, failed)
		})
	}
}

func TestAStaleLimitInAFileHoldsNoJobForLong(t *testing.T) {
	needLongSimulation(t)
	Simulate(t, func(t testing.TB) {
		rm := DownFake(t, "3.4.2")
		stale := withCapacityFile(t, "root.queues", "default", "maximum-applications", "5")
		backlog(t, StartGateway(t, "%s", ClustersWith([]*fakerm.RM{rm}, stale)), 20, "alice")
		Check(t, rm.Start())
		wantStarted(t, rm, 16*time.Minute, 20, 0)
	})
}

func TestABacklogKeepsToTheLimitOfTheQueueThatItIsMappedTo(t *testing.T) {
	needLongSimulation(t)
	Simulate(t, func(t testing.TB) {
		rm := DownFake(t, "3.4.2")
		rm.SetScheduler(fakerm.Scheduler{
			Queues:   queues{{Name: "default"}, {Name: "adhoc", Max: 15}},
			Mappings: mappings{"alice": "adhoc"},
		})
		g := StartGateway(t, "%s", ClustersOf(rm))
		ids := backlog(t, g, 20, "alice")
		Check(t, rm.Start())
		wantStarted(t, rm, 6*time.Minute, 15, 0)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		WantSet(t, alice.List(Doc{"queues": []string{"adhoc"}}), ids...)
		WantSet(t, alice.List(Doc{"queues": []string{"default"}}))
		workOff(t, rm, 20)
	})
}

func TestAFullQueueHoldsNoJobThatMayBeMappedElsewhere(t *testing.T) {
	needLongSimulation(t)
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		rm.SetScheduler(fakerm.Scheduler{
			Queues:   queues{{Name: "default", Max: 2}, {Name: "adhoc"}},
			Mappings: mappings{"alice": "adhoc"},
		})
		g := InFrontOf(t, "", rm)
		backlog(t, g, 3, "bob")
		wantStarted(t, rm, time.Second, 2, 0)
		backlog(t, g, 3, "alice")
		wantStarted(t, rm, 0, 5, 0)
		wantStarted(t, rm, 6*time.Minute, 5, 0) // bob's jobs have shown where his next one goes
	})
}

func TestABacklogWaitsForAStoppedQueue(t *testing.T) {
	needLongSimulation(t)
	Simulate(t, func(t testing.TB) {
		rm := RecoveringFake(t, "3.4.2")
		set := func(stopped bool) {
			rm.SetScheduler(fakerm.Scheduler{
				Queues:   queues{{Name: "default", Stopped: stopped}, {Name: "adhoc"}},
				Mappings: mappings{"alice": "adhoc"},
			})
		}
		set(false)
		g := InFrontOf(t, "", rm)
		backlog(t, g, 1, "bob")
		rm.Stop()
		ids := backlog(t, g, 5, "bob", "alice")
		set(true)
		Check(t, rm.Start())
		wantStarted(t, rm, time.Minute, 1, 0)
		bob := Dial(t, g.Address, "3.4.2", "bob")
		WantText(t, bob.Report(ids[0]).Get("diagnostics"), `stopped the queue "root.default"`)
		// Nothing tells whether alice is mapped, so in the end one of her jobs is tried.
		wantStarted(t, rm, 6*time.Minute, 6, 0)

		// A client that is still there hears the RM's own refusal.
		carol := Dial(t, g.Address, "3.4.2", "carol")
		WantText(t, carol.Report(carol.Submit("", nil)).Get("diagnostics"), "is STOPPED")
		set(false)
		wantStarted(t, rm, 5*time.Second, 11, 1)
	})
}

func TestARejectedJobTriesTheNextCluster(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		a, b := RefuseUnwelcome(StartFake(t, "3.4.2")), StartFake(t, "2.7.7")
		g := InFrontOf(t, state+"routes: [{to: [a, b]}]\n", a, b)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		AwaitStart(t, b, alice.Submit("", Unwelcome))

		typo := alice.Submit("", Doc{"queue": "defaultt"})
		WantText(t, alice.AwaitReport(typo, "yarn_application_state", "FAILED").Get("diagnostics"), "unknown queue")
		WantSet(t, alice.List(Doc{"application_states": []string{"FAILED"}}), typo)
		notes := Must(API(g, "").Explain(t.Context(), api.DryRun{Queue: "defaultt"}))(t).Clusters[0].Notes
		WantText(t, fmt.Sprint(notes), `the nearest queue to "defaultt" is "default"`)
	})
}

func TestAClusterThatMayMapAJobIsTriedWhileTheBetterOneIsFull(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "2.7.7"), StartFake(t, "3.4.2")
		a.SetScheduler(fakerm.Scheduler{Queues: queues{{Name: "adhoc"}}, Mappings: mappings{"alice": "adhoc"}})
		b.SetMaxApplications(1)
		g := InFrontOf(t, "", a, b)
		backlog(t, g, 10, "bob") // he is not mapped, which one rejection shows
		wantStarted(t, b, time.Minute, 1, 0)
		wantStarted(t, a, 0, 0, 1)
		backlog(t, g, 3, "alice")
		wantStarted(t, a, 0, 3, 1)
		workOff(t, b, 10)
	})
}

func TestAJobThatIsSentAgainWaitsForRoomToo(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := RecoveringFake(t, "3.4.2")
		sized := queues{{Name: "default", Absolute: true, Max: 15}}
		rm.SetScheduler(fakerm.Scheduler{Queues: queues{{Name: "default", Absolute: true}}})
		g := InFrontOf(t, "", rm)
		rm.HangStore(true)
		backlog(t, g, 20, "alice")
		rm.Stop()
		rm.SetScheduler(fakerm.Scheduler{Queues: sized, NoNodes: true})
		Check(t, rm.Start())
		rm.HangStore(false)
		wantStarted(t, rm, time.Minute, 0, 0)
		rm.SetScheduler(fakerm.Scheduler{Queues: sized})
		wantStarted(t, rm, time.Minute, 15, 0)
		workOff(t, rm, 20)
	})
}

func TestANewMappingIsFoundOut(t *testing.T) {
	needLongSimulation(t)
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		limited := queues{{Name: "default", Max: 1}, {Name: "adhoc"}}
		rm.SetScheduler(fakerm.Scheduler{Queues: limited})
		g := InFrontOf(t, "", rm)
		backlog(t, g, 2, "alice")
		rm.SetScheduler(fakerm.Scheduler{Queues: limited, Mappings: mappings{"alice": "adhoc"}})
		wantStarted(t, rm, 16*time.Minute, 2, 0)
	})
}

func TestABacklogWaitsForTheQueueThatOthersAreMappedTo(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := DownFake(t, "3.4.2")
		users := strings.Fields("a b c d e f g h i j")
		group := mappings{}
		for _, user := range users {
			group[user] = "adhoc"
		}
		rm.SetScheduler(fakerm.Scheduler{Queues: queues{{Name: "default"}, {Name: "adhoc", Max: 5}}, Mappings: group})
		backlog(t, StartGateway(t, "%s", ClustersOf(rm)), 2, users...)
		Check(t, rm.Start())
		wantStarted(t, rm, time.Minute, 5, 0)
		workOff(t, rm, 20)
	})
}

func TestAJobWaitsForTheOnlyClusterThatHasItsQueue(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "3.4.2"), RecoveringFake(t, "3.4.2")
		b.SetScheduler(fakerm.Scheduler{Queues: queues{{Name: "default"}, {Name: "reports", Stopped: true}}})
		g := InFrontOf(t, "", a, b)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		refused := alice.Submit("", Doc{"queue": "reports"})
		WantText(t, alice.Report(refused).Get("diagnostics"), "unknown queue", `"b" had rejected it first`, "STOPPED")

		b.Stop()
		AwaitUp(t, g, 1)
		id := Dial(t, g.Address, "3.4.2", "bob").Submit("", Doc{"queue": "reports"})
		time.Sleep(time.Minute)
		b.SetScheduler(fakerm.Scheduler{Queues: queues{{Name: "default"}, {Name: "reports"}}})
		Check(t, b.Start())
		AwaitStart(t, b, id)
	})
}

func TestAClusterThatGrowsOnDemandIsPreferredToADeadOne(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		empty, dead := StartFake(t, "3.4.2"), StartFake(t, "3.4.2")
		empty.SetScheduler(fakerm.Scheduler{NoNodes: true})
		g := InFrontOf(t, "", empty, dead)
		dead.Stop()
		AwaitUp(t, g, 1)
		backlog(t, g, 1, "alice")
		wantStarted(t, empty, 3*time.Minute, 1, 0)
	})
}

func TestEachRMGetsItsOwnSpelling(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		old := StartFake(t, "2.7.7")
		alice := Dial(t, InFrontOf(t, "", old).Address, "3.4.2", "alice")
		id := alice.Submit("", Doc{"queue": "root.default"})
		AwaitStart(t, old, id)
		Want(t, old.Submission(id), "queue", "default")
		WantSet(t, alice.List(Doc{"queues": []string{"root.default"}}), id)
		Want(t, alice.Invoke("getQueueInfo", Doc{"queueName": "root.default"}), "queueInfo.queueName", "default")
	})
}

func TestAJobWaitsForANodeManagerThatIsSlowToTellItsSettings(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		rm.DelayWeb(time.Minute)
		g := StartGateway(t, "clusters: [{name: a, rpc: %q}]", rm.Address)
		time.Sleep(10 * time.Second)
		docker := Env{"YARN_CONTAINER_RUNTIME_TYPE": "docker", "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE": "image"}
		if outcome := Explain(t, g, docker); outcome.Outcome != api.Waits {
			t.Errorf("at first: %+v", outcome)
		}
		time.Sleep(5 * time.Minute)
		WantText(t, Explain(t, g, docker).Error, "cannot be read")
	})
}
