package sim

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
)

// normalize returns the reply, with its status under "status".
func normalize(t testing.TB, g *gate.Gateway, body string) Doc {
	t.Helper()
	reply := Send(t, g, http.MethodPost, "/api/v1/normalize", body, "Content-Type", "application/json")
	if reply.Doc == nil {
		t.Fatalf("the reply is not JSON: %s", reply.Text)
	}
	reply.Doc["status"] = reply.Status
	return reply.Doc
}

func fairFake(t testing.TB) *fakerm.RM {
	rm := DownFake(t, "3.4.2")
	rm.Configure("yarn.resourcemanager.scheduler.class",
		"org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler")
	rm.Configure("yarn.scheduler.increment-allocation-mb", "512")
	Check(t, rm.Start())
	return rm
}

const ask1100 = `{"cluster": "a", "resources": {"memory-mb": 1100, "vcores": 2}}`

func TestNormalizeOverHTTPAndFromTheCommand(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		foreign := DownFake(t, "2.7.7")
		foreign.Configure("yarn.resourcemanager.scheduler.class", "com.example.Scheduler")
		Check(t, foreign.Start())
		g := StartGateway(t, "%s", ClustersOf(fairFake(t), StartFake(t, "2.7.7"), foreign, DownFake(t, "3.4.2")))
		AwaitUp(t, g, 3)

		answer := normalize(t, g, ask1100)
		Want(t, answer, "status", "200", "granted.memory-mb", "1536", "granted.vcores", "2", "settings.0.value", "fair")
		WantText(t, fmt.Sprint(answer), "yarn.scheduler.increment-allocation-mb in /conf", "age_seconds")
		all := CommandJSON(t, g, "normalize --memory 1.1g --vcores 4")
		WantSet(t, all.Each("clusters", "outcome"), "granted", "granted", "unknown", "unavailable")
		Want(t, all, "clusters.1.granted.memory-mb", "2048", "clusters.1.granted.vcores", "1", "clusters.2.granted", "")
		WantText(t, Must(Command(t, g, "normalize --cluster b --memory 1100 --vcores 4"))(t),
			"vcores: ignored by this calculator", "assumed: no endpoint tells the calculator")

		for body, wanted := range map[string]string{
			`{"cluster": "a", "resources": {"memory-mb": "9g"}}`:                "422 resources.memory-mb",
			`{"cluster": "a", "resources": {"gpu": 1}}`:                         "422 resources.gpu",
			`{"cluster": "b", "queue": "x", "resources": {"memory-mb": 1}}`:     "422 queue",
			`{"cluster": "d", "resources": {"memory-mb": 1}}`:                   "503 ",
			`{"cluster": "z", "resources": {"memory-mb": 1}}`:                   "400 cluster",
			`{"container": "big", "resources": {"memory-mb": 1}}`:               "400 container",
			`{"resources": {"memory-mb": -1}}`:                                  "400 resources.memory-mb",
			`{"resources": {"memory-mb": 99999999999999999999}}`:                "400 resources.memory-mb",
			`{"resources": {"memory-mb": "4 gigs"}}`:                            "400 resources.memory-mb",
			`{"resources": {"vcores": null}}`:                                   "400 resources.vcores",
			`{"resources": {}}`:                                                 "400 resources",
			`{"cluster": "a", "resources": {"memory-mb": 9223372036854775807}}`: "422 resources.memory-mb",
			`{"clustre": "a"}`:                                                  "400 ",
		} {
			reply := normalize(t, g, body)
			if reply.Get("status")+" "+reply.Get("field") != wanted || reply.Get("error") == "" {
				t.Errorf("%s: got %v, want %s", body, reply, wanted)
			}
		}
		told := StartGateway(t, "clusters: [{name: a, rpc: [%q], web: [%q], follows: capacity, "+
			"calculator: DominantResourceCalculator}]", foreign.Address, foreign.Web)
		Want(t, normalize(t, told, ask1100), "granted.memory-mb", "2048", "granted.vcores", "2")
	})
}

func TestTheLastGoodSnapshotOutlivesABrokenWebServerAnOutageAndARestart(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		rm := fairFake(t)
		var fault atomic.Pointer[http.HandlerFunc]
		web := WebServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if broken := fault.Load(); broken != nil && r.URL.Path == "/conf" {
				(*broken)(w, r)
			} else {
				ProxyTo(t, rm).ServeHTTP(w, r)
			}
		}))
		g := StartGateway(t, "%sclusters: [{name: a, rpc: [%q], web: [%q]}]", state, rm.Address, web.URL)
		awaitAnswer := func(stale, memory string) {
			t.Helper()
			Eventually(t, "an answer that is stale by "+stale, func() error {
				answer := normalize(t, g, ask1100)
				if !strings.Contains(answer.Get("stale"), stale) {
					return fmt.Errorf("it is %v", answer)
				}
				return Mismatch(answer, "granted.memory-mb", memory)
			})
		}
		awaitAnswer("", "1536")
		for stale, broken := range map[string]http.HandlerFunc{
			"401": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
			"307": func(w http.ResponseWriter, r *http.Request) {
				http.Redirect(w, r, rm.Web+"/conf", http.StatusTemporaryRedirect)
			},
			"is <html>": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html></html>") },
			"exceeded":  func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		} {
			fault.Store(&broken)
			RestartFake(t, rm)
			awaitAnswer(stale, "1536")
		}
		rm.Stop()
		Check(t, g.Restart(t.Context()))
		awaitAnswer("does not answer", "1536")

		fault.Store(nil)
		rm.Configure("yarn.scheduler.increment-allocation-mb", "100")
		Check(t, rm.Start())
		awaitAnswer("", "1100")
	})
}

func TestAnAMThatCanNeverFitIsRefusedAndOneThatDoesNotFitYetWaits(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		alpha, recent := StartFake(t, "2.0.5-alpha"), DownFake(t, "3.4.2")
		small := fakerm.Node("small:1", "NS_RUNNING")
		small["capability"] = Doc{"memory": 5000, "virtual_cores": 4}
		recent.Intercept("getClusterNodes", fakerm.Reply(Doc{"nodeReports": []Doc{small}}))
		recent.Intercept("getResourceTypeInfo", fakerm.Reply(Doc{"resource_type_info": []Doc{{"name": "licence"}}}))
		Check(t, recent.Start())
		alice := Dial(t, InFrontOf(t, "", alpha, recent).Address, "3.4.2", "alice")
		size := func(memory int, others ...Doc) Doc {
			return Doc{"resource": Doc{"memory": memory, "virtual_cores": 1, "resource_value_map": others}}
		}

		_, err := alice.TrySubmit("", size(8193))
		WantError(t, err, "InvalidResourceRequestException",
			`AM on cluster "a": memory-mb of 8193 is above the maximum, 8192`, `cluster "b"`)
		_, err = alice.TrySubmit("", size(128, Doc{"key": "yarn.io/gpu", "value": 1}))
		WantError(t, err, "InvalidResourceRequestException", `no resource type "yarn.io/gpu"`)
		if sent := alpha.Calls("submitApplication") + recent.Calls("submitApplication"); sent > 0 {
			t.Errorf("%d refused jobs were sent", sent)
		}

		RestartFake(t, recent) // so that more nodes may be about to register
		time.Sleep(5 * time.Second)
		large := alice.Submit("b", size(5001))
		WantText(t, alice.Report(large).Get("diagnostics"), "memory-mb of 5001 is above the largest live node, 5000")
		passing := alice.Submit("b", size(1100, Doc{"key": "yarn.io/gpu", "value": 0}))
		WantSet(t, AwaitStarts(t, recent, 1), passing)
		Want(t, recent.Submission(passing), "resource.memory", "1100") // the ask, not its grant

		recent.Intercept("getClusterNodes", nil)
		recent.Intercept("getClusterMetrics", fakerm.Reply(Doc{"cluster_metrics": Doc{"num_node_managers": 2}}))
		WantSet(t, AwaitStarts(t, recent, 2), passing, large)
	})
}

func TestAHadoopConfFolderAloneDefinesACluster(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		standby := DownFake(t, "3.4.2")
		active := StartFake(t, "3.4.2")
		dir := t.TempDir()
		write := func(name string, pairs ...string) {
			var text strings.Builder
			for _, pair := range pairs {
				key, value, _ := strings.Cut(pair, "=")
				fmt.Fprintf(&text, "<property><name>yarn.%s</name><value>%s</value></property>\n", key, value)
			}
			Check(t, os.WriteFile(filepath.Join(dir, name), []byte("<configuration>"+text.String()+"</configuration>"),
				0o600))
		}
		write("yarn-site.xml", "resourcemanager.ha.enabled=true", "resourcemanager.ha.rm-ids=x,y",
			"resourcemanager.address.x="+standby.Address,
			"resourcemanager.webapp.address.x="+standby.Web[len("http://"):],
			"resourcemanager.address.y="+active.Address,
			"resourcemanager.webapp.address.y="+active.Web[len("http://"):])
		write("capacity-scheduler.xml",
			"scheduler.capacity.resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
			"scheduler.capacity.root.queues=default", "scheduler.capacity.root.default.maximum-allocation-mb=2500")
		settings := fmt.Sprintf("clusters: [{name: a, hadoop_conf: %q}]", dir)
		Want(t, RunCheck(t, "%s", settings), "clusters.0.active_rm", active.Address, "clusters.0.detected_by", "REST")
		g := StartGateway(t, "%s", settings)
		Want(t, normalize(t, g, ask1100), "granted.vcores", "2", "assumed", "")
		large := api.DryRun{Resources: map[string]api.Amount{"memory-mb": "2501"}}
		WantText(t, Must(API(g, "").Explain(t.Context(), large))(t).Error, "the queue's maximum, 2500")

		write("yarn-site.xml", "resourcemanager.hostname=a&b")
		WantText(t, RunCheck(t, "%s", settings).Get("error"), "g.yaml:1: clusters[0].hadoop_conf", "yarn-site.xml:1: ")
	})
}

func TestRepliesAreCachedButAClientSeesItsOwnChanges(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := StartGateway(t, "clusters: [{name: a, rpc: [%q]}]", rm.Address)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		again := Dial(t, g.Address, "3.4.2", "alice")
		bob := Dial(t, g.Address, "3.4.2", "bob")
		cached := func(c Caller, method string, request Doc) {
			Settle(t)
			c.Invoke(method, request)
			Settle(t)
			calls := rm.Calls(method)
			c.Invoke(method, request)
			if rm.Calls(method) != calls {
				t.Errorf("the reply to %s was not cached", method)
			}
		}
		cached(alice, "getApplications", nil)
		id := alice.Submit("", nil)
		WantSet(t, again.List(nil), id)
		AwaitEmptyQueue(t, g)
		for method, request := range map[string]Doc{
			"getClusterMetrics": nil,
			"getClusterNodes":   nil,
			"getQueueInfo":      {"queueName": "default"},
		} {
			cached(alice, method, request)
		}
		cached(alice, "getApplicationReport", ByID(id))
		rm.SetState(id, "RUNNING")
		Want(t, again.Report(id), "yarn_application_state", "ACCEPTED")
		Want(t, bob.Report(id), "yarn_application_state", "RUNNING")
		alice.Invoke("forceKillApplication", ByID(id))
		Want(t, again.Report(id), "yarn_application_state", "KILLED")
	})
}
