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

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/proc"
)

const restScript = `
import sys
from yarn_api_client import ResourceManager
from yarn_api_client.auth import SimpleAuth
rm = ResourceManager([sys.argv[1]], auth=SimpleAuth("alice"))
print("state", rm.cluster_information().data["clusterInfo"]["haState"])
print("nodes", rm.cluster_metrics().data["clusterMetrics"]["activeNodes"],
      len(rm.cluster_nodes(states=["RUNNING"]).data["nodes"]["node"]))
print("queue", rm.cluster_scheduler_queue("default")["absoluteCapacity"])
print("apps", len(rm.cluster_applications(user="alice", application_tags=["rest"]).data["apps"]["app"]))
for id in sys.argv[2:]:
    print(id, rm.cluster_application(id).data["app"]["user"],
          len(rm.cluster_application_attempts(id).data["appAttempts"]["appAttempt"]),
          rm.cluster_application_state(id).data["state"])
    rm.cluster_application_kill(id)
`

func TestToolsWorkAgainstTheRESTAPI(t *testing.T) {
	homes := []*hadoop.Cluster{sharedCluster(t, "2.7.7"), sharedCluster(t, "3.4.2")}
	g := StartGateway(t, "clusters:\n%s%s", realEntry("a", homes[0], ""), realEntry("b", homes[1], ""))
	awaitSchedulers(t, g)
	client := sharedJVM(t, "3.4.2").Client(g.Address, "alice")
	var ids []string
	for i, name := range []string{"a", "b"} {
		id := Must(client.Submit(t.Context(), "env.YARNGATE_CLUSTER="+name, "tag=rest",
			"command=echo said-by-"+name+" > <LOG_DIR>/stdout; "+untilKilled))(t)
		ids = append(ids, id)
		t.Cleanup(func() { _, _ = client.Call(t.Context(), "killApplication", id) })
		own := func(path string) Doc {
			return FetchWith(t, http.DefaultTransport, http.MethodGet, homes[i].Web+RESTRoot+path, "").Doc
		}
		Eventually(t, "its AM", func() error {
			return Holds(own("/apps/"+id+"/appattempts").Get("appAttempts.appAttempt.0.nodeId") != "")
		})
		node := own("/nodes").Get("nodes.node.0.id")
		for path, keys := range map[string]string{
			"/apps/" + id: "app.: id user name queue state finalStatus applicationType " +
				"applicationTags startedTime amContainerLogs amHostHttpAddress allocatedMB runningContainers",
			"/apps/" + id + "/appattempts": "appAttempts.appAttempt.0.: id startTime containerId nodeId " +
				"nodeHttpAddress",
			"/nodes/" + node: "node.: id rack state nodeHostName nodeHTTPAddress",
		} {
			prefix, keys, _ := strings.Cut(keys, ":")
			// The job is still starting, and a cached reply may be a moment behind the RM.
			Eventually(t, "the RM's own answer at "+path, func() (err error) {
				theirs, ours := own(path), Get(t, g, RESTRoot+path+"?user.name=alice").Doc
				for key := range strings.FieldsSeq(keys) {
					value := theirs.Get(prefix + key)
					err = errors.Join(err, Holds(value != ""), Mismatch(ours, prefix+key, value))
				}
				return err
			})
		}
		WantText(t, Get(t, g, "/cluster/app/"+id+"?user.name=alice").Header.Get("Location"), "http://", "/proxy/"+id)
	}
	Get(t, g, RESTRoot+"/apps/application_1_0001").Is(t, http.StatusNotFound, "NotFoundException")

	for _, replicas := range []string{"", proc.FreeAddress() + " " + g.Address} {
		site := Must(Command(t, g, "client-config "+replicas))(t)
		tool := func(class string, args ...string) *exec.Cmd {
			return Must(hadoop.Tool(t.Context(), "3.4.2", t.TempDir(), site, class, args...))(t)
		}
		if replicas != "" { // the first one is down
			WantText(t, string(Must(tool("ApplicationCLI", "application", "-status", ids[0]).CombinedOutput())(t)),
				"User : alice")
			continue
		}
		for i, id := range ids {
			output, err := tool("LogsCLI", "-applicationId", id, "-am", "1", "-log_files", "stdout").CombinedOutput()
			// An NM of 2.7 cannot list its logs.
			WantText(t, fmt.Sprint(string(output), err), []string{"_01_000001", "said-by-b"}[i], "<nil>")
		}
		top := tool("TopCLI", "-cols", "250", "-rows", "60")
		Must(top.StdinPipe())(t)
		screen := Must(proc.Start(top, filepath.Join(t.TempDir(), "top.log")))(t)
		t.Cleanup(screen.Kill)
		Check(t, screen.Await(t.Context(), "yarn top", func() error {
			return Holds(strings.Contains(screen.Output(), ids[0]) && strings.Contains(screen.Output(), ids[1]))
		}))
		screen.Kill()
		WantText(t, screen.Output(), "up 0d, 0:", "2 total, 2 active")
	}

	if exec.Command("python3", "-m", "pip", "--version").Run() != nil {
		Need(t, errors.New("yarn-api-client needs Python and pip: apt-get install python3-pip"))
	}
	script := exec.Command("python3", append([]string{"-c", restScript, "http://" + g.Address}, ids...)...)
	script.Env = append(os.Environ(), "no_proxy=*",
		"PYTHONPATH="+filepath.Join(Must(hadoop.RESTClient(t.Context()))(t), "lib"))
	output, err := script.CombinedOutput()
	WantText(t, fmt.Sprint(string(output), err), "state ACTIVE", "nodes 2 2", "queue 100", "apps 2",
		ids[0]+" alice 1 ACCEPTED", ids[1]+" alice 1 ACCEPTED", "<nil>")
	for _, id := range ids {
		Check(t, client.AwaitState(t.Context(), id, "KILLED"))
	}
}
