package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
)

type env = map[string]string

func explain(t testing.TB, g *gate.Gateway, variables env) *api.Explanation {
	t.Helper()
	return must((&api.Client{Address: g.Address}).Explain(t.Context(), api.DryRun{User: "alice", Env: variables}))(t)
}

func (c caller) tryWith(variables env, extra doc) (string, error) {
	c.t.Helper()
	id := c.newID()
	return id, c.try("submitApplication", native.Submission(id, variables, extra))
}

func (c caller) with(variables env, extra doc) string {
	c.t.Helper()
	return must(c.tryWith(variables, extra))(c.t)
}

// entries names fake RMs a, b and so on, each with more keys.
func entries(rms []*fakerm.RM, keys ...string) string {
	settings := "clusters:\n"
	for i, rm := range rms {
		settings += fmt.Sprintf("  - {name: %c, rpc: [%q], web: [%q], %s}\n", 'a'+i, rm.Address, rm.Web, keys[i])
	}
	return settings
}

func awaitStart(t testing.TB, rm *fakerm.RM, id string) {
	t.Helper()
	eventually(t, "the start of "+id, func() error { return holds(rm.Starts(id) == 1) })
}

func TestJobsAreSharedByWeightCapacityAndQueueLength(t *testing.T) {
	t.Parallel()
	rms := []*fakerm.RM{startFake(t, "2.7.7"), startFake(t, "3.4.2"), startFake(t, "3.4.2"), startFake(t, "3.4.2")}
	half := fakerm.Node("127.0.0.1:1", "NS_RUNNING")
	half["used"] = doc{"memory": 32768}
	rms[2].Intercept("getClusterNodes", fakerm.Reply(doc{"nodeReports": []doc{half}}))
	g := startGateway(t, "%s", entries(rms, "", "weight: 3", "", "weight: 0"))
	alice := dial(t, g.Address, "3.4.2", "alice")
	for range 45 {
		alice.with(nil, nil)
	}
	if got := fmt.Sprint(len(rms[0].Started()), len(rms[1].Started()), len(rms[2].Started()), len(rms[3].Started())); got != "10 30 5 0" {
		t.Errorf("the clusters got %s", got)
	}
	for _, id := range rms[0].Started() {
		rms[0].SetState(id, "RUNNING")
	}
	eventually(t, "the cluster with no waiting job to lead", func() error { return holds(explain(t, g, nil).Cluster == "a") })
	wantText(t, must((&api.Client{Address: g.Address}).Job(t.Context(), alice.with(nil, nil)))(t).Placed, "it scored 66192; b scored 6406")
}

func TestARefusalGivesTheDryRunsReasons(t *testing.T) {
	t.Parallel()
	rms := []*fakerm.RM{startFake(t, "2.2.0"), startFake(t, "3.4.2"), startFake(t, "3.4.2")}
	rms[1].Configure("yarn.nodemanager.container-executor.class", "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor")
	rms[1].Configure("yarn.nodemanager.runtime.linux.allowed-runtimes", "default,docker")
	g := startGateway(t, "%sroutes: [{to: [a, b]}]", entries(rms, "attributes: {ssd: true}", "", ""))
	alice := dial(t, g.Address, "3.4.2", "alice")
	job := env{"YARN_CONTAINER_RUNTIME_DOCKER_IMAGE": "debian"}
	wantText(t, fmt.Sprint(rms[1].Submission(alice.with(job, nil))), "key:YARN_CONTAINER_RUNTIME_TYPE value:docker")

	job["YARNGATE_CONSTRAINT"] = "ssd"
	_, err := alice.tryWith(job, nil)
	dry := explain(t, g, job)
	wantError(t, err, dry.Error, `cluster "a" cannot run the runtime docker`, "cluster \"b\" has no node that satisfies `ssd`", `cluster "c" is not on the job's route`)
	output, err := exec.Command(binary, "explain", "--gateway", g.Address, "--constraint", "ssd", "--env", "YARN_CONTAINER_RUNTIME_DOCKER_IMAGE=debian").CombinedOutput()
	if err == nil || len(dry.Clusters) != 3 {
		t.Errorf("%v, %+v", err, dry)
	}
	for _, v := range dry.Clusters {
		wantText(t, string(output), v.Reason)
	}
	wantText(t, string(must(exec.Command(binary, "explain", "--gateway", g.Address, "--constraint", "ssd").Output())(t)), "the job would go here")
	_, err = alice.tryWith(env{"YARNGATE_CONSTRAINT": "ssd && sdd"}, nil)
	wantError(t, err, "YarnException", "YARNGATE_CONSTRAINT", "position 8", `the nearest is "ssd"`)
}

func TestAJobWaitsForItsNodeAndANewOneIsSeenAtOnce(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "2.10.2")
	nodes := func(states ...string) {
		var reports []doc
		for i, state := range states {
			reports = append(reports, fakerm.Node(fmt.Sprintf("127.0.0.%d:1", i+1), state))
		}
		rm.Intercept("getClusterNodes", fakerm.Reply(doc{"nodeReports": reports}))
	}
	nodes("NS_RUNNING")
	g := startGateway(t, "%s", entries([]*fakerm.RM{rm}, `hosts: [{match: "*.2", attributes: {gpu: true}}]`))
	alice, gpu := dial(t, g.Address, "3.4.2", "alice"), env{"YARNGATE_CONSTRAINT": "gpu"}
	_, err := alice.tryWith(gpu, nil)
	wantError(t, err, "has no node that satisfies `gpu`")

	nodes("NS_RUNNING", "NS_UNHEALTHY")
	id := alice.with(gpu, nil)
	wantText(t, alice.report(id).Get("diagnostics"), "queued", "unhealthy or lost")
	awaitStart(t, rm, alice.with(nil, nil))
	nodes("NS_RUNNING", "NS_RUNNING")
	awaitStart(t, rm, id)
	wantText(t, fmt.Sprint(rm.Submission(id).Each("am_container_resource_request", "resource_name")), "127.0.0.2")

	nodes()
	eventually(t, "the reason", func() error {
		return holds(strings.Contains(alice.report(id).Get("diagnostics"), `waiting, because cluster "a" has no live node`))
	})
}

func TestAffinity(t *testing.T) {
	t.Parallel()
	a, b := startFake(t, "2.2.0"), startFake(t, "3.4.2")
	alice := dial(t, inFrontOf(t, "", a, b).Address, "3.4.2", "alice")
	spread := func() string {
		return alice.with(env{"YARNGATE_ANTI_AFFINITY": "DB"}, doc{"applicationTags": []string{"db"}})
	}
	first, second, third := spread(), spread(), spread()
	follower := alice.with(env{"YARNGATE_AFFINITY": third}, nil)
	awaitStart(t, a, first)
	awaitStart(t, b, second)
	wantText(t, alice.report(third).Get("diagnostics"), `cluster "a" runs `+first, `cluster "b" runs `+second)
	wantText(t, alice.report(follower).Get("diagnostics"), "may yet get "+third)
	b.SetState(second, "FINISHED")
	awaitStart(t, b, third)
	awaitStart(t, b, follower)
	awaitStart(t, b, alice.with(env{"YARNGATE_AFFINITY": second}, nil))

	_, err := alice.tryWith(env{"YARNGATE_AFFINITY": "web"}, nil)
	wantError(t, err, "runs no application with the tag or id web")
	awaitStart(t, b, alice.with(env{"YARNGATE_AFFINITY": "web", "YARNGATE_CLUSTER": "b"}, doc{"applicationTags": []string{"web"}}))
	awaitStart(t, b, alice.with(env{"YARNGATE_AFFINITY": "web"}, nil))
}

func TestAMissingResourceTakesItsClusterOut(t *testing.T) {
	t.Parallel()
	rms, path := []*fakerm.RM{startFake(t, "3.4.2"), startFake(t, "3.4.2")}, filepath.Join(t.TempDir(), "libs.tgz")
	g := startGateway(t, "%s", entries(rms, fmt.Sprintf("resources: {libs: {path: %q}}", path), "weight: 0"))
	alice := dial(t, g.Address, "3.4.2", "alice")
	awaitStart(t, rms[1], alice.with(nil, nil))
	_, err := alice.trySubmit("a", nil)
	wantError(t, err, `cluster "a" lacks its resource "libs"`, path, "no such file")
	output, err := exec.Command(binary, "check", "--config", g.Config).CombinedOutput()
	if wantText(t, string(output), `FAULT  a: the resource "libs"`, "ok     b"); err == nil {
		t.Error("the check passed")
	}
	own := doc{"command": []string{"x"}, "localResources": []doc{{"key": "libs", "value": doc{"resource": doc{"file": "/own"}}}}}
	want(t, rms[0].Submission(alice.with(nil, doc{"am_container_spec": own})), "am_container_spec.localResources.#", "1")

	for _, content := range []string{"one", "longer"} {
		check(t, os.WriteFile(path, []byte(content), 0o600))
		want(t, rms[0].Submission(alice.submit("a", nil)).Doc("am_container_spec.localResources.0.value"), "resource.file", path, "type", "ARCHIVE",
			"size", fmt.Sprint(len(content)), "timestamp", fmt.Sprint(must(os.Stat(path))(t).ModTime().UnixMilli()))
	}
}

func TestASubmissionThatNeedsNoChangeKeepsItsBytes(t *testing.T) {
	t.Parallel()
	rm, arrived := startFake(t, "3.4.2"), make(chan []byte, 1)
	rm.Intercept("submitApplication", func(_ context.Context, call fakerm.Call, next func() (doc, error)) (doc, error) {
		arrived <- call.Body
		return next()
	})
	rm.Configure("yarn.resourcemanager.address", "") // so there is no address to point the AM at
	rm.Configure("yarn.resourcemanager.scheduler.address", "")
	alice := dial(t, inFrontOf(t, "", rm).Address, "3.4.2", "alice")
	job := native.Submission(alice.newID(), env{"CLASSPATH": "{{PWD}}<CPS>a"}, doc{"node_label_expression": ""})
	alice.do("submitApplication", job)
	if sent := must(native.Encode(alice.Release.Message("SubmitApplicationRequest"), job))(t); !slices.Equal(<-arrived, sent) {
		t.Error("it was changed")
	}
}
