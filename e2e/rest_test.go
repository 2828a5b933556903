package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/proc"
)

const rest = "/ws/v1/cluster"

func TestTheRESTAPITreatsQueuedJobsAsRPCDoes(t *testing.T) {
	t.Parallel()
	old := startFake(t, "2.2.0")
	g := startGateway(t, "%s", clustersOf(old, downFake(t, "3.4.2")))
	alice := dial(t, g.Address, "3.4.2", "alice")
	running := alice.submit("a", doc{"applicationType": "SPARK", "applicationTags": []string{"one"}, "application_name": "first"})
	queued := dial(t, g.Address, "3.4.2", "bob").submit("b", doc{"queue": "etl"})
	old.SetState(running, "RUNNING")

	for filter, ids := range map[string][]string{
		"": {running, queued}, "states=accepted,NEW": {queued}, "state=RUNNING": {running}, "user=bob": {queued}, "queue=etl": {queued},
		"applicationTypes=spark": {running}, "applicationTags=ONE,two": {running}, "name=first": {running}, "limit=1": {running},
		"finalStatus=UNDEFINED&limit=1": {running}, "finalStatus=KILLED": nil, "startedTimeBegin=1&startedTimeEnd=2": nil, "finishedTimeBegin=1": nil,
	} {
		t.Run(filter, func(t *testing.T) {
			wantSet(t, get(t, g, rest+"/apps?"+filter).is(t, http.StatusOK).Each("apps.app", "id"), ids...)
		})
	}
	for _, bad := range []string{"/apps?states=done", "/apps?limit=0", "/apps?startedTimeBegin=5&startedTimeEnd=1", "/apps/job_1_1", "/nodes?states=gone"} {
		want(t, get(t, g, rest+bad).is(t, http.StatusBadRequest).doc, "RemoteException.exception", "BadRequestException")
	}
	want(t, get(t, g, rest+"/metrics").doc, "clusterMetrics.appsPending", "1", "clusterMetrics.appsRunning", "1", "clusterMetrics.appsKilled", "0")
	want(t, get(t, g, rest+"/apps/"+queued+"/appattempts").doc, "appAttempts.appAttempt.#", "0")
	tracking := "/cluster/app/" + queued
	want(t, get(t, g, rest+"/apps/"+queued+"?user.name=bob").is(t, http.StatusOK, `cluster \"b\"`).doc, "app.state", "ACCEPTED", "app.trackingUrl", "http://"+g.Address+tracking)
	wantText(t, get(t, g, tracking).is(t, http.StatusFound).header.Get("Location"), "/#"+queued)

	kill := func(id, query, state string) page {
		return send(t, g, http.MethodPut, rest+"/apps/"+id+"/state"+query, `{"state": "`+state+`"}`)
	}
	kill(queued, "", "KILLED").is(t, http.StatusUnauthorized, "user.name")
	kill(queued, "?user.name=alice", "KILLED").is(t, http.StatusForbidden, "only its owner")
	kill(queued, "?user.name=bob", "FAILED").is(t, http.StatusBadRequest, "Only 'KILLED'")
	kill(queued, "?user.name=hue&doAs=bob", "KILLED").is(t, http.StatusOK, "KILLED")
	want(t, alice.report(queued), "yarn_application_state", "KILLED")
	for _, path := range []string{"/apps/new-application", "/apps", "/reservation/submit"} {
		send(t, g, http.MethodPost, rest+path, "{}").is(t, http.StatusNotImplemented, "does not serve POST")
	}
	get(t, g, rest+"/appstatistics").is(t, http.StatusNotImplemented)
}

const restScript = `
import sys
from yarn_api_client import ResourceManager
from yarn_api_client.auth import SimpleAuth
rm = ResourceManager([sys.argv[1]], auth=SimpleAuth("alice"))
print("state", rm.cluster_information().data["clusterInfo"]["haState"])
print("nodes", rm.cluster_metrics().data["clusterMetrics"]["activeNodes"], len(rm.cluster_nodes(states=["RUNNING"]).data["nodes"]["node"]))
print("queue", rm.cluster_scheduler_queue("default")["absoluteCapacity"])
print("apps", len(rm.cluster_applications(user="alice", application_tags=["rest"]).data["apps"]["app"]))
for id in sys.argv[2:]:
    print(id, rm.cluster_application(id).data["app"]["user"], len(rm.cluster_application_attempts(id).data["appAttempts"]["appAttempt"]), rm.cluster_application_state(id).data["state"])
    rm.cluster_application_kill(id)
`

func TestToolsWorkAgainstTheRESTAPI(t *testing.T) {
	homes := []*hadoop.Cluster{sharedCluster(t, "2.7.7"), sharedCluster(t, "3.4.2")}
	g := startGateway(t, "clusters:\n%s%s", realEntry("a", homes[0], ""), realEntry("b", homes[1], ""))
	awaitSchedulers(t, g)
	client := sharedJVM(t, "3.4.2").Client(g.Address, "alice")
	var ids []string
	for i, name := range []string{"a", "b"} {
		id := must(client.Submit(t.Context(), "env.YARNGATE_CLUSTER="+name, "tag=rest", "command=echo said-by-"+name+" > <LOG_DIR>/stdout; "+untilKilled))(t)
		ids = append(ids, id)
		t.Cleanup(func() { _, _ = client.Call(t.Context(), "killApplication", id) })
		own := func(path string) doc {
			return fetchWith(t, http.DefaultTransport, http.MethodGet, homes[i].Web+rest+path, "").doc
		}
		eventually(t, "its AM", func() error {
			return holds(own("/apps/"+id+"/appattempts").Get("appAttempts.appAttempt.0.nodeId") != "")
		})
		node := own("/nodes").Get("nodes.node.0.id")
		for path, keys := range map[string]string{
			"/apps/" + id:                  "app.: id user name queue state finalStatus applicationType applicationTags startedTime amContainerLogs amHostHttpAddress allocatedMB runningContainers",
			"/apps/" + id + "/appattempts": "appAttempts.appAttempt.0.: id startTime containerId nodeId nodeHttpAddress",
			"/nodes/" + node:               "node.: id rack state nodeHostName nodeHTTPAddress",
		} {
			prefix, keys, _ := strings.Cut(keys, ":")
			// The job is still starting, and a shared reply may be a moment behind the RM.
			eventually(t, "the RM's own answer at "+path, func() (err error) {
				theirs, ours := own(path), get(t, g, rest+path+"?user.name=alice").doc
				for key := range strings.FieldsSeq(keys) {
					value := theirs.Get(prefix + key)
					err = errors.Join(err, holds(value != ""), mismatch(ours, prefix+key, value))
				}
				return err
			})
		}
		wantText(t, get(t, g, "/cluster/app/"+id+"?user.name=alice").header.Get("Location"), "http://", "/proxy/"+id)
	}
	get(t, g, rest+"/apps/application_1_0001").is(t, http.StatusNotFound, "NotFoundException")

	for _, replicas := range []string{"", proc.FreeAddress() + " " + g.Address} {
		site := must(command(g, "client-config "+replicas))(t)
		tool := func(class string, args ...string) *exec.Cmd {
			return must(hadoop.Tool(t.Context(), "3.4.2", t.TempDir(), site, class, args...))(t)
		}
		if replicas != "" { // the first one is down
			wantText(t, string(must(tool("ApplicationCLI", "application", "-status", ids[0]).CombinedOutput())(t)), "User : alice")
			continue
		}
		for i, id := range ids {
			output, err := tool("LogsCLI", "-applicationId", id, "-am", "1", "-log_files", "stdout").CombinedOutput()
			wantText(t, fmt.Sprint(string(output), err), []string{"_01_000001", "said-by-b"}[i], "<nil>") // an NM of 2.7 cannot list its logs
		}
		top := tool("TopCLI", "-cols", "250", "-rows", "60")
		must(top.StdinPipe())(t)
		screen := must(proc.Start(top, filepath.Join(t.TempDir(), "top.log")))(t)
		t.Cleanup(screen.Kill)
		check(t, screen.Await(t.Context(), "yarn top", func() error {
			return holds(strings.Contains(screen.Output(), ids[0]) && strings.Contains(screen.Output(), ids[1]))
		}))
		screen.Kill()
		wantText(t, screen.Output(), "up 0d, 0:", "2 total, 2 active")
	}

	if exec.Command("python3", "-m", "pip", "--version").Run() != nil {
		need(t, errors.New("yarn-api-client needs Python and pip: apt-get install python3-pip"))
	}
	script := exec.Command("python3", append([]string{"-c", restScript, "http://" + g.Address}, ids...)...)
	script.Env = append(os.Environ(), "no_proxy=*", "PYTHONPATH="+filepath.Join(must(hadoop.RESTClient(t.Context()))(t), "lib"))
	output, err := script.CombinedOutput()
	wantText(t, fmt.Sprint(string(output), err), "state ACTIVE", "nodes 2 2", "queue 100", "apps 2", ids[0]+" alice 1 ACCEPTED", ids[1]+" alice 1 ACCEPTED", "<nil>")
	for _, id := range ids {
		check(t, client.AwaitState(t.Context(), id, "KILLED"))
	}
}
