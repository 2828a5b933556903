package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

// A gatedWorker is a script that notes its start, waits to be let go, and then prints its environment.
type gatedWorker struct {
	t   *testing.T
	dir string
}

func newGatedWorker(t *testing.T, extra string) gatedWorker {
	w := gatedWorker{t, keptDir(t, "worker-")}
	script := fmt.Sprintf("#!/bin/bash\necho $PWD >>%s/starts\nfor ((i = 0; i < %d; i++)); "+
		"do [ -e %[1]s/go ] && break; sleep 0.2; done\necho; env\n%[3]s\n",
		w.dir, int(5*jobLife.Seconds()), extra)
	Check(t, os.WriteFile(w.path(), []byte(script), 0o700))
	return w
}

func (w gatedWorker) path() string { return filepath.Join(w.dir, "worker.sh") }

func (w gatedWorker) release() gatedWorker {
	Check(w.t, os.WriteFile(filepath.Join(w.dir, "go"), nil, 0o600))
	return w
}

// await returns the folders of the workers so far, once there are so many.
func (w gatedWorker) await(count int) (folders []string) {
	w.t.Helper()
	Eventually(w.t, fmt.Sprint(count, " workers"), func() error {
		text, _ := os.ReadFile(filepath.Join(w.dir, "starts"))
		folders = strings.Fields(string(text))
		return Holds(len(folders) >= count)
	})
	return folders
}

func applicationOf(folder string) string { return filepath.Base(filepath.Dir(folder)) }

func awaitLogs(t *testing.T, home *hadoop.Cluster, id, text string, times int) {
	t.Helper()
	Eventually(t, text, func() error {
		if logs := home.Logs(id); strings.Count(logs, text) < times {
			return fmt.Errorf("the logs end:\n%s", tail(logs, 2000))
		}
		return nil
	})
}

// masterOn gives the test AM a release's jars, and its workers.
func masterOn(t *testing.T, release string, w gatedWorker, more ...string) Env {
	variables := Env{
		"CLASSPATH": "master.jar:" + Must(hadoop.Fetch(t.Context(), release))(t) + "/*",
		"WORKER":    w.path(),
	}
	for i := 0; i < len(more); i += 2 {
		variables[more[i]] = more[i+1]
	}
	return variables
}

// processesIn lists the commands of this machine's processes whose folder has text in its path.
func processesIn(t *testing.T, text string) (commands []string) {
	for _, link := range Must(filepath.Glob("/proc/[0-9]*/cwd"))(t) {
		if folder, _ := os.Readlink(link); strings.Contains(folder, text) {
			command, _ := os.ReadFile(filepath.Join(filepath.Dir(link), "cmdline"))
			commands = append(commands, string(command))
		}
	}
	return commands
}

func TestOldJobsSurviveWhatANewClusterDoes(t *testing.T) {
	needLong(t)
	const rm = "yarn.resourcemanager."
	home := ownCluster(t, hadoop.Options{
		Release: "3.4.2",
		HA:      true,
		Nodes:   []hadoop.Settings{nil, nil},
		Site: hadoop.Settings{
			rm + "epoch": "17", "hadoop.rpc.protection": "privacy",
			"yarn.am.liveness-monitor.expiry-interval-ms":        "30000",
			rm + "am-rm-tokens.master-key-rolling-interval-secs": "91",
		},
	})
	g := beforeWith(t, home, "relay: always")
	alice := sharedJVM(t, "2.2.0").Client(g.Address, "alice")
	shell := func(release, worker string, site hadoop.Settings) <-chan error {
		return InBackground(func() error {
			_, err := runShell(t.Context(), release, home, hadoop.Launch{
				Address: g.Address,
				Worker:  worker,
				Site:    site,
				Timeout: jobLife,
			})
			return err
		})
	}

	t.Run("a second attempt, a failover and a restart", func(t *testing.T) {
		w, spread := newGatedWorker(t, ""), newGatedWorker(t, "")
		done := shell("2.0.5-alpha", w.path(), nil)
		id := applicationOf(w.await(2)[0])
		Dial(t, g.Address, "3.4.2", "yarn").Invoke("failApplicationAttempt",
			Doc{"application_attempt_id": Doc{"application_id": native.ID(id), "attemptId": 1}})
		WantText(t, w.await(4)[3], "_02_")
		// This AM's third worker must wait for a node, so its request has to reach the new RM, whose ids start again.
		other := submitMaster(t, alice, "Master 128 128 128",
			masterOn(t, "2.2.0", spread, "YARNGATE_MAX_WORKERS_PER_NODE", "1"))
		folders := spread.await(2)
		WantText(t, strings.Join(folders, " "), home.NodeDir(0)+"/", home.NodeDir(1)+"/", "container_e17_")

		Check(t, home.RMs[0].Restart(t.Context()))
		Check(t, home.Activate(t.Context(), 1))
		awaitLogs(t, home, id, "msg=registered", 3)
		Check(t, home.RMs[1].Restart(t.Context()))
		Check(t, home.Activate(t.Context(), 1))
		awaitLogs(t, home, id, "msg=registered", 4)
		if now := spread.await(2); len(now) != 2 {
			t.Errorf("two nodes run %v", now)
		}
		w.release()
		spread.release()
		Check(t, <-done)
		WantText(t, finished(t, g, home, other), "_01_1073741")
	})
	t.Run("integrity and privacy towards the AM", func(t *testing.T) {
		integrity := shell("2.7.7", "", hadoop.Settings{"hadoop.rpc.protection": "integrity"})
		privacy := shell("2.1.0-beta", "", hadoop.Settings{"hadoop.rpc.protection": "privacy"})
		Check(t, errors.Join(<-integrity, <-privacy))
	})
	t.Run("a kill", func(t *testing.T) {
		w := newGatedWorker(t, "")
		done := shell("2.0.5-alpha", w.path(), nil)
		id := applicationOf(w.await(2)[0])
		WantText(t, strings.Join(processesIn(t, id), "\n"), "yarngate-am", "ApplicationMaster", "worker.sh")
		Dial(t, g.Address, "3.4.2", "yarn").Invoke("forceKillApplication", ByID(id))
		Eventually(t, "its processes to end", func() error { return Holds(processesIn(t, id) == nil) })
		if <-done == nil {
			t.Error("its client saw success")
		}
	})
	t.Run("a token roll-over", func(t *testing.T) {
		w := newGatedWorker(t, "")
		done := shell("2.0.5-alpha", w.path(), nil)
		awaitLogs(t, home, applicationOf(w.await(2)[0]), "token has rolled over", 1)
		w.release()
		Check(t, <-done)
	})
}

func TestNewAbilitiesOnOldClusters(t *testing.T) {
	needLong(t)
	for _, release := range []string{"2.0.5-alpha", "2.7.7"} {
		t.Run(release, func(t *testing.T) {
			home := ownCluster(t, hadoop.Options{Release: release, Nodes: []hadoop.Settings{nil, nil}})
			note := filepath.Join(keptDir(t, "note-"), "note")
			Check(t, os.WriteFile(note, []byte("from the cluster\n"), 0o600))
			g := beforeWith(t, home,
				fmt.Sprintf(`env: {SITE: here}, runtimes: [default, marked], resources: {note: {path: %s}}`, note),
				"runtimes: [{name: marked, needs: MARK, command: [env, 'INSIDE=${MARK}']}]")
			client := sharedJVM(t, "3.4.2").Client(g.Address, "alice")

			w := newGatedWorker(t, "cat note")
			id := submitMaster(t, client, "-Dids Master 100 200 120 1100",
				masterOn(t, "3.4.2", w, "YARN_CONTAINER_RUNTIME_TYPE", "marked", "MARK", "a b"))
			w.await(4)
			Check(t, g.Stop()) // a running job needs no gateway
			w.release()
			awaitLogs(t, home, id, " with 0", 4)
			Check(t, g.Restart(t.Context()))
			logs := finished(t, g, home, id)
			WantText(t, logs, "id 100 asked 100 got 128", "id 101 asked 200 got 256",
				"id 102 asked 120 got 128", "id 103 asked 1100 got 1152")
			for _, seen := range []string{
				"\nSITE=here\n", "\nINSIDE=a b\n", "\nfrom the cluster\n", "\nNM_HOST=", "\nCONTAINER_ID=container_",
			} {
				if count := strings.Count(logs, seen); count != 4 || strings.Contains(logs, "unasked") {
					t.Errorf("%d workers saw %q:\n%s", count, seen, tail(logs, 3000))
				}
			}

			awaitSchedulers(t, g)
			w = newGatedWorker(t, "")
			id = submitMaster(t, client, "Master 128 128 128",
				masterOn(t, "3.4.2", w, "YARNGATE_MAX_WORKERS_PER_NODE", "1"))
			WantText(t, strings.Join(w.await(2)[:2], " "), home.NodeDir(0)+"/", home.NodeDir(1)+"/")
			w.release()
			finished(t, g, home, id)
		})
	}
}

// The relay itself comes from HDFS, and the AM's own calls to the NameNode go past it.
func TestTheRelayLeavesHDFSWorking(t *testing.T) {
	needLong(t)
	h := sharedHDFS(t)
	home := ownCluster(t, hadoop.Options{Release: hadoop.HDFSRelease, NodeLibs: []string{h.Lib}})
	webHDFS(t, h, http.MethodPut, "/data/file?op=CREATE", "read beside the relay")
	g := StartGateway(t, "user: yarn\nstaging: hdfs://%s/relayed\nclusters:\n%s",
		h.RPC, realEntry("a", home, "relay: always"))
	awaitSchedulers(t, g)
	seen := probe{t, sharedJVM(t, "3.4.2").Client(g.Address, "alice")}.sees(
		"cat .yarngate/pins; $JAVA_HOME/bin/java org.apache.hadoop.fs.FsShell -cat hdfs://"+h.RPC+"/data/file",
		"env.CLASSPATH=$HADOOP_CONF_DIR:"+h.Lib+"/*")
	WantText(t, seen, "relay=127.0.0.1", "read beside the relay")
	WantText(t, webHDFS(t, h, http.MethodGet, "/relayed/relay?op=LISTSTATUS", ""),
		`"owner":"yarn"`, `"permission":"755"`)
}

func TestNodesThatJoinAfterTheSubmitAreJudgedLikeTheRest(t *testing.T) {
	needLong(t)
	for _, release := range []string{"2.7.7", "3.4.2"} {
		t.Run(release, func(t *testing.T) {
			home := ownCluster(t, hadoop.Options{Release: release})
			g := beforeWith(t, home, "hosts: [{match: 127.0.0.2, attributes: {spot: true}}]",
				"routes: [{to: a, constraint: '!spot'}]")
			w := newGatedWorker(t, "")
			// With one worker to a node, the second waits for a node to join.
			// The route's constraint outweighs the job's "never".
			id := submitMaster(t, sharedJVM(t, "3.4.2").Client(g.Address, "alice"), "Master 128 128",
				masterOn(t, "3.4.2", w, "YARNGATE_MAX_WORKERS_PER_NODE", "1", "YARNGATE_RELAY", "never"))
			w.await(1)
			Check(t, home.AddNode(t.Context(), nil))
			awaitLogs(t, home, id, `msg="returned a container" host=127.0.0.2`, 1)
			Check(t, home.AddNode(t.Context(), nil))
			WantText(t, w.await(2)[1], home.NodeDir(2)+"/")
			w.release()
			finished(t, g, home, id)
		})
	}
}

func TestAClusterWithAnAMRMProxy(t *testing.T) {
	needLong(t)
	proxy := proc.FreeAddress()
	home := ownCluster(t, hadoop.Options{Release: "3.4.2", Nodes: []hadoop.Settings{{
		nodeKey + "amrmproxy.enabled": "true", nodeKey + "amrmproxy.address": proxy,
	}}})
	g := before(t, home)
	for _, mode := range []string{"auto", "always"} {
		w := newGatedWorker(t, "").release()
		id := submitMaster(t, sharedJVM(t, "3.4.2").Client(g.Address, "alice"), "Master 128",
			masterOn(t, "3.4.2", w, "YARNGATE_RELAY", mode))
		logs := finished(t, g, home, id)
		if strings.Contains(logs, "msg=registered scheduler="+proxy) != (mode == "always") {
			t.Errorf("with the relay %s:\n%s", mode, tail(logs, 2000))
		}
	}
}
