package sim

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
)

func TestJobsAreSharedByWeightCapacityAndQueueLength(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rms := []*fakerm.RM{StartFake(t, "2.7.7"), StartFake(t, "3.4.2"), StartFake(t, "3.4.2"), StartFake(t, "3.4.2")}
		half := fakerm.Node("127.0.0.1:1", "NS_RUNNING")
		half["used"] = Doc{"memory": 32768}
		rms[2].Intercept("getClusterNodes", fakerm.Reply(Doc{"nodeReports": []Doc{half}}))
		g := StartGateway(t, "%s", ClustersWith(rms, "", "weight: 3", "", "weight: 0"))
		alice := Dial(t, g.Address, "3.4.2", "alice")
		for range 45 {
			alice.SubmitWith(nil, nil)
		}
		got := fmt.Sprint(len(rms[0].Started()), len(rms[1].Started()), len(rms[2].Started()), len(rms[3].Started()))
		if got != "10 30 5 0" {
			t.Errorf("the clusters got %s", got)
		}
		for _, id := range rms[0].Started() {
			rms[0].SetState(id, "RUNNING")
		}
		Eventually(t, "the cluster with no waiting job to lead", func() error {
			return Holds(Explain(t, g, nil).Cluster == "a")
		})
		WantText(t, Must(API(g, "").Job(t.Context(), alice.SubmitWith(nil, nil)))(t).Placed,
			"it scored 66192; b scored 6406")
	})
}

func TestARefusalGivesTheDryRunsReasons(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rms := []*fakerm.RM{StartFake(t, "2.2.0"), StartFake(t, "3.4.2"), StartFake(t, "3.4.2")}
		rms[1].Configure("yarn.nodemanager.container-executor.class",
			"org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor")
		rms[1].Configure("yarn.nodemanager.runtime.linux.allowed-runtimes", "default,docker")
		g := StartGateway(t, "%sroutes: [{to: [a, b]}]", ClustersWith(rms, "attributes: {ssd: true}", "", ""))
		alice := Dial(t, g.Address, "3.4.2", "alice")
		job := Env{"YARN_CONTAINER_RUNTIME_DOCKER_IMAGE": "debian"}
		WantText(t, fmt.Sprint(rms[1].Submission(alice.SubmitWith(job, nil))),
			"key:YARN_CONTAINER_RUNTIME_TYPE value:docker")

		job["YARNGATE_CONSTRAINT"] = "ssd"
		_, err := alice.TrySubmitWith(job, nil)
		dry := Explain(t, g, job)
		WantError(t, err, dry.Error, `cluster "a" cannot run the runtime docker`,
			"cluster \"b\" has no node that satisfies `ssd`", `cluster "c" is not on the job's route`)
		output, err := Yarngate(t, "explain", "--gateway", g.Address, "--constraint", "ssd",
			"--env", "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE=debian")
		if err == nil || len(dry.Clusters) != 3 {
			t.Errorf("%v, %+v", err, dry)
		}
		for _, v := range dry.Clusters {
			WantText(t, output, v.Reason)
		}
		WantText(t, Must(Yarngate(t, "explain", "--gateway", g.Address, "--constraint", "ssd"))(t),
			"the job would go here")
		_, err = alice.TrySubmitWith(Env{"YARNGATE_CONSTRAINT": "ssd && sdd"}, nil)
		WantError(t, err, "YarnException", "YARNGATE_CONSTRAINT", "position 8", `the nearest is "ssd"`)
	})
}

func TestAJobWaitsForItsNodeAndANewOneIsSeenAtOnce(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "2.10.2")
		nodes := func(states ...string) {
			var reports []Doc
			for i, state := range states {
				reports = append(reports, fakerm.Node(fmt.Sprintf("127.0.0.%d:1", i+1), state))
			}
			rm.Intercept("getClusterNodes", fakerm.Reply(Doc{"nodeReports": reports}))
		}
		nodes("NS_RUNNING")
		g := StartGateway(t, "%s", ClustersWith([]*fakerm.RM{rm}, `hosts: [{match: "*.2", attributes: {gpu: true}}]`))
		alice := Dial(t, g.Address, "3.4.2", "alice")
		gpu := Env{"YARNGATE_CONSTRAINT": "gpu"}
		_, err := alice.TrySubmitWith(gpu, nil)
		WantError(t, err, "has no node that satisfies `gpu`")

		nodes("NS_RUNNING", "NS_UNHEALTHY")
		time.Sleep(time.Nanosecond) // so that the job is newer than the gateway's list of nodes
		id := alice.SubmitWith(gpu, nil)
		WantText(t, alice.Report(id).Get("diagnostics"), "queued", "unhealthy or lost")
		AwaitStart(t, rm, alice.SubmitWith(nil, nil))
		nodes("NS_RUNNING", "NS_RUNNING")
		AwaitStart(t, rm, id)
		WantText(t, fmt.Sprint(rm.Submission(id).Each("am_container_resource_request", "resource_name")), "127.0.0.2")

		nodes()
		Eventually(t, "the reason", func() error {
			return Holds(strings.Contains(alice.Report(id).Get("diagnostics"),
				`waiting, because cluster "a" has no live node`))
		})
	})
}

func TestAffinity(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "2.2.0"), StartFake(t, "3.4.2")
		alice := Dial(t, InFrontOf(t, "", a, b).Address, "3.4.2", "alice")
		spread := func() string {
			return alice.SubmitWith(Env{"YARNGATE_ANTI_AFFINITY": "DB"}, Doc{"applicationTags": []string{"db"}})
		}
		first := spread()
		second := spread()
		third := spread()
		follower := alice.SubmitWith(Env{"YARNGATE_AFFINITY": third}, nil)
		AwaitStart(t, a, first)
		AwaitStart(t, b, second)
		WantText(t, alice.Report(third).Get("diagnostics"), `cluster "a" runs `+first, `cluster "b" runs `+second)
		WantText(t, alice.Report(follower).Get("diagnostics"), "may yet get "+third)
		b.SetState(second, "FINISHED")
		AwaitStart(t, b, third)
		AwaitStart(t, b, follower)
		AwaitStart(t, b, alice.SubmitWith(Env{"YARNGATE_AFFINITY": second}, nil))

		_, err := alice.TrySubmitWith(Env{"YARNGATE_AFFINITY": "web"}, nil)
		WantError(t, err, "runs no application with the tag or id web")
		AwaitStart(t, b,
			alice.SubmitWith(Env{"YARNGATE_AFFINITY": "web", "YARNGATE_CLUSTER": "b"},
				Doc{"applicationTags": []string{"web"}}))
		AwaitStart(t, b, alice.SubmitWith(Env{"YARNGATE_AFFINITY": "web"}, nil))
	})
}

func TestAMissingResourceTakesItsClusterOut(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rms := []*fakerm.RM{StartFake(t, "3.4.2"), StartFake(t, "3.4.2")}
		path := filepath.Join(t.TempDir(), "libs.tgz")
		g := StartGateway(t, "%s", ClustersWith(rms, fmt.Sprintf("resources: {libs: {path: %q}}", path), "weight: 0"))
		alice := Dial(t, g.Address, "3.4.2", "alice")
		AwaitStart(t, rms[1], alice.SubmitWith(nil, nil))
		_, err := alice.TrySubmit("a", nil)
		WantError(t, err, `cluster "a" lacks its resource "libs"`, path, "no such file")
		output, err := Yarngate(t, "check", "--config", g.Config)
		WantText(t, output, `FAULT  a: the resource "libs"`, "ok     b")
		if err == nil {
			t.Error("the check passed")
		}
		own := Doc{
			"command":        []string{"x"},
			"localResources": []Doc{{"key": "libs", "value": Doc{"resource": Doc{"file": "/own"}}}},
		}
		Want(t, rms[0].Submission(alice.SubmitWith(nil, Doc{"am_container_spec": own})),
			"am_container_spec.localResources.#", "1")

		for _, content := range []string{"one", "longer"} {
			Check(t, os.WriteFile(path, []byte(content), 0o600))
			Want(t, rms[0].Submission(alice.Submit("a", nil)).Doc("am_container_spec.localResources.0.value"),
				"resource.file", path, "type", "ARCHIVE",
				"size", fmt.Sprint(len(content)), "timestamp", fmt.Sprint(Must(os.Stat(path))(t).ModTime().UnixMilli()))
		}
	})
}

func TestASubmissionThatNeedsNoChangeKeepsItsBytes(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm, arrived := StartFake(t, "3.4.2"), make(chan []byte, 1)
		rm.Intercept("submitApplication",
			func(_ context.Context, call fakerm.Call, next func() (Doc, error)) (Doc, error) {
				arrived <- call.Body
				return next()
			})
		rm.Configure("yarn.resourcemanager.address", "") // so there is no address to point the AM at
		rm.Configure("yarn.resourcemanager.scheduler.address", "")
		alice := Dial(t, InFrontOf(t, "", rm).Address, "3.4.2", "alice")
		job := native.Submission(alice.NewID(), Env{"CLASSPATH": "{{PWD}}<CPS>a"}, Doc{"node_label_expression": ""})
		alice.Invoke("submitApplication", job)
		sent := Must(native.Encode(alice.Release.Message("SubmitApplicationRequest"), job))(t)
		if !slices.Equal(<-arrived, sent) {
			t.Error("it was changed")
		}
	})
}

func TestAReloadKeepsTheAttributesThatNodesReport(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := RecoveringFake(t, "3.4.2")
		node := fakerm.Node("127.0.0.1:1", "NS_RUNNING")
		node["node_attributes"] = []native.Doc{{
			"attributeKey":   native.Doc{"attributePrefix": "nm.yarn.io", "attributeName": "spot"},
			"attributeValue": "true",
		}}
		rm.Intercept("getClusterNodes", fakerm.Reply(native.Doc{"nodeReports": []native.Doc{node}}))
		g := InFrontOf(t, "admin_token: "+AdminToken+"\nattribute_types: {spot: string}\n", rm)
		time.Sleep(10 * time.Second)
		rm.Stop() // so that the nodes cannot be read again
		Must(API(g, AdminToken).Reload(t.Context(), api.Reload{}))(t)

		alice := Dial(t, g.Address, "3.4.2", "alice")
		if _, err := alice.TrySubmitWith(Env{"YARNGATE_CONSTRAINT": "!spot"}, nil); err == nil {
			t.Error("a job that must avoid spot nodes was accepted")
		}
		id := Must(alice.TrySubmitWith(Env{"YARNGATE_CONSTRAINT": "spot"}, nil))(t)
		Check(t, rm.Start())
		AwaitStart(t, rm, id)
	})
}
