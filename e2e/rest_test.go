package e2e

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/kerberos"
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
		for _, link := range []string{"/cluster/app/" + id, "/proxy/" + id + "/"} {
			WantText(t, Get(t, g, link+"?user.name=alice").Header.Get("Location"), "http://", link)
		}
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

	WantText(t, runRESTClient(t, g, restScript, ids...), "state ACTIVE", "nodes 2 2", "queue 100", "apps 2",
		ids[0]+" alice 1 ACCEPTED", ids[1]+" alice 1 ACCEPTED", "<nil>")
	for _, id := range ids {
		Check(t, client.AwaitState(t.Context(), id, "KILLED"))
	}
}

func TestAFailedJobsPageSaysWhatItsRMDoes(t *testing.T) {
	for _, release := range []string{"2.7.7", "3.4.2"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			home := sharedCluster(t, release)
			g := before(t, home)
			id := Must(sharedJVM(t, "3.4.2").Client(g.Address, "alice").Submit(t.Context(), "command=exit 42"))(t)
			var job Doc
			Eventually(t, "its end", func() error {
				job = Get(t, g, "/api/v1/jobs/"+id+"?user.name=alice").Doc
				return Mismatch(job, "outcome", "failed")
			})
			own := func(path string) Doc {
				return FetchWith(t, http.DefaultTransport, http.MethodGet, home.Web+RESTRoot+path, "").Doc
			}
			Want(t, job, "diagnostics", own("/apps/"+id).Get("app.diagnostics"))
			WantText(t, job.Get("summary"), `It failed on cluster "a"`, "exitCode: 42")
			logs := Get(t, g, "/api/v1"+job.Get("links.logs")+"?user.name=alice").Get("url")
			theirs := slices.Max(own("/apps/"+id+"/appattempts").Each("appAttempts.appAttempt", "logsLink"))
			WantText(t, logs, "http://", theirs)
			capacity := Get(t, g, "/api/v1/clusters/a/capacity").Doc
			WantSet(t, capacity.Each("nodes", "host"), own("/nodes").Each("nodes.node", "nodeHostName")...)
			WantText(t, fmt.Sprint(capacity.Each("queues", "path")), "root.default")
		})
	}
}

// runRESTClient returns a script's output and its error.
func runRESTClient(t *testing.T, g *gate.Gateway, text string, args ...string) string {
	if exec.Command("python3", "-m", "pip", "--version").Run() != nil {
		Need(t, errors.New("yarn-api-client needs Python and pip: apt-get install python3-pip"))
	}
	script := exec.Command("python3", append([]string{"-c", text, "http://" + g.Address}, args...)...)
	script.Env = append(os.Environ(), "no_proxy=*",
		"PYTHONPATH="+filepath.Join(Must(hadoop.RESTClient(t.Context()))(t), "lib"))
	output, err := script.CombinedOutput()
	return fmt.Sprint(string(output), err)
}

const submitScript = `
import sys
from yarn_api_client import ResourceManager
from yarn_api_client.auth import SimpleAuth
rm = ResourceManager([sys.argv[1]], auth=SimpleAuth("alice"))
id = rm.cluster_new_application().data["application-id"]
rm.cluster_submit_application({
    "application-id": id, "application-name": "by REST", "max-app-attempts": 1,
    "resource": {"memory": 256, "vCores": 1},
    "am-container-spec": {
        "commands": {"command": "cat given.txt >> $OUTPUT"},
        "environment": {"entry": [{"key": "OUTPUT", "value": sys.argv[2]}]},
        "local-resources": {"entry": [{"key": "given.txt", "value": {
            "resource": "file://" + sys.argv[3], "type": "FILE", "visibility": "APPLICATION",
            "size": 4, "timestamp": int(sys.argv[4])}}]}}})
print(id, rm.cluster_application_state(id).data["state"])
`

func TestAJobSubmittedByRESTRunsOnceAfterAnOutage(t *testing.T) {
	home := ownCluster(t, hadoop.Options{Release: "3.4.2"})
	g := StartGateway(t, "clusters: [{name: a, web: %q}]", home.Web)
	awaitSchedulers(t, g)
	dir := keptDir(t, "rest-")
	given, output := filepath.Join(dir, "given"), filepath.Join(dir, "output")
	Check(t, os.WriteFile(given, []byte("ran\n"), 0o600))
	modified := fmt.Sprint(Must(os.Stat(given))(t).ModTime().UnixMilli())
	home.RMs[0].Process.Kill()
	AwaitUp(t, g, 0)
	said := runRESTClient(t, g, submitScript, output, given, modified)
	WantText(t, said, " ACCEPTED\n<nil>")
	id, _, _ := strings.Cut(said, " ")
	Check(t, home.RMs[0].Restart(t.Context()))
	// It is no real AM, so its RM fails it when it exits.
	Eventually(t, "its end", func() error {
		return Mismatch(Get(t, g, RESTRoot+"/apps/"+id).Doc, "app.state", "FAILED", "app.user", "alice")
	})
	if text := string(Must(os.ReadFile(output))(t)); text != "ran\n" {
		t.Errorf("it has written %q", text)
	}
}

func TestTheRESTAPIWithKerberos(t *testing.T) {
	needLong(t)
	r := sharedRealm(t)
	site := hadoop.Settings{
		"yarn.acl.enable": "true", "yarn.admin.acl": "rm", "yarn.webapp.filter-entity-list-by-user": "true",
	}
	maps.Copy(site, hadoop.SPNEGO)
	queues := hadoop.Settings{
		"yarn.scheduler.capacity.root.acl_administer_queue":         "rm",
		"yarn.scheduler.capacity.root.default.acl_administer_queue": "rm",
	}
	home := ownCluster(t, hadoop.Options{Release: "3.4.2", KDC: r.KDC, NoNode: true, Site: site, Capacity: queues})
	g := StartGateway(t, "%sclusters:\n%s", r.settings(""), realEntry("a", home, "kerberos: {principal: rm/_HOST}"))
	AwaitUp(t, g, 1)
	var seen [2][]string
	for i, base := range []string{home.Web, "http://" + g.Address} {
		send := func(user, method, path, body string, headers ...string) Page {
			transport := http.DefaultTransport
			if user != "" {
				id := Must(kerberos.Load(user, r.Keytab(user), r.Conf))(t)
				defer id.Close()
				transport = patientTransport{id.Transport(transport)}
			}
			page := FetchWith(t, transport, method, base+RESTRoot+path, body,
				append(headers, "Content-Type", asJSON, "Accept", asJSON)...)
			seen[i] = append(seen[i], fmt.Sprint(len(seen[i]), " ", user, " ", method, " ", page.Status))
			return page
		}
		const get, post = http.MethodGet, http.MethodPost
		id := send("alice", post, "/apps/new-application", "").Get("application-id")
		send("alice", post, "/apps", jobJSON(id)).Is(t, http.StatusAccepted)
		// Only an RM's own page has the last field.
		send("alice", get, "/apps", "").Is(t, http.StatusOK, id, "preemptedResourceMB")
		WantNoText(t, send("bob", get, "/apps?user.name=rm", "").Is(t, http.StatusOK).Text, id)
		WantNoText(t, send("bob", get, "/apps/"+id, "").Text, "resourceRequests")
		WantText(t, send("bob", get, "/userinfo", "").Get("requestedUser"), "bob")
		send("", get, "/apps", "")

		issued := send("alice", post, "/delegation-token", `{"renewer": "carol"}`).Is(t, http.StatusOK).Doc
		Want(t, issued, "kind", "RM_DELEGATION_TOKEN", "renewer", "carol")
		seen[i] = append(seen[i], slices.Sorted(maps.Keys(issued))...)
		named := []string{"Hadoop-YARN-RM-Delegation-Token", issued.Get("token")}
		login := []string{"X-Hadoop-Delegation-Token", issued.Get("token")}
		send("", get, "/apps", "", login...).Is(t, http.StatusOK, id)
		send("", post, "/delegation-token", `{"renewer": "carol"}`, login...)
		send("bob", post, "/delegation-token/expiration", "", named...)
		send("carol", post, "/delegation-token/expiration", "", named...).Is(t, http.StatusOK, "expiration-time")
		send("carol", post, "/delegation-token/expiration", "")
		send("bob", http.MethodDelete, "/delegation-token", "", named...)
		send("alice", http.MethodDelete, "/delegation-token", "", named...)
		send("alice", http.MethodDelete, "/delegation-token", "", named...)
		send("", get, "/apps", "", login...)
	}
	WantSet(t, seen[1], seen[0]...)
}
