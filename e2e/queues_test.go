package e2e

import (
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

const fairScheduler = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler"

func capacityKeys(pairs ...string) hadoop.Settings {
	settings := hadoop.Settings{}
	for pair := range slices.Chunk(pairs, 2) {
		settings["yarn.scheduler.capacity."+pair[0]] = pair[1]
	}
	return settings
}

// Each of these names is refused by the gateway, and is then seen to end the RM that gets it directly.
func TestNoJobIsSentThatEndsAnRM(t *testing.T) {
	needLong(t)
	fair := hadoop.Settings{"yarn.resourcemanager.scheduler.class": fairScheduler}
	creates := capacityKeys("root.queues", "default,users", "root.default.capacity", "50", "root.users.capacity", "50",
		"root.users.auto-queue-creation-v2.enabled", "true")
	for _, c := range []struct {
		options       hadoop.Options
		first, second string // the first is harmless
	}{
		{hadoop.Options{Release: "2.7.7", Site: fair}, "root.default", "root.default "},
		{hadoop.Options{Release: "2.7.7", Site: fair}, "root.a.b", "root.a..c"},
		{hadoop.Options{Release: "2.7.7", Site: fair}, "root.a ", "root.a"},
		{hadoop.Options{Release: "3.4.2", Site: fair}, "root.a.b", "root.a. c"},
		{hadoop.Options{Release: "3.4.2", Capacity: creates}, "root.users.a.b", "root.users. a.b"},
	} {
		t.Run(c.options.Release+"/"+c.second, func(t *testing.T) {
			c.options.NoNode = true
			rm := ownCluster(t, c.options)
			if queue, why := land(t, rm.RPC, twinJob{"alice", c.first, "job", 128}, true); queue == "" {
				t.Fatal(why)
			}
			g := StartWithFlags(t, "--cluster", "a="+rm.Web)
			fatal := twinJob{"alice", c.second, "job", 128}
			_, why := land(t, g.Address, fatal, true)
			WantText(t, why, "may exit")
			if queue, why := land(t, rm.RPC, twinJob{"alice", "default", "job", 128}, true); queue == "" {
				t.Fatal("the RM has not survived: ", why)
			}

			_, _ = Dial(t, rm.RPC, "3.4.2", "alice").TrySubmit("", fatal.submission())
			Eventually(t, "the RM's exit", func() error {
				return Holds(strings.Contains(rm.RMs[0].Process.Output(), "Exiting, bbye"))
			})
		})
	}
}

// openWeb begins to serve an RM's pages at another address.
func openWeb(t *testing.T, address, to string) {
	listener := Must(net.Listen("tcp", address))(t)
	proxy := httputil.NewSingleHostReverseProxy(Must(url.Parse(to))(t))
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	server := &http.Server{Handler: proxy}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

var backlogFlag = flag.Int("backlog", 60, "how many jobs wait for a real RM's return")

// The RM is new to the gateway, so nothing is known of its queues beforehand.
func TestABacklogSurvivesItsRMsReturn(t *testing.T) {
	const limit = 20
	rm := ownCluster(t, hadoop.Options{
		Release: "3.4.2", NoNode: true, Recovery: true,
		Site: hadoop.Settings{"yarn.resourcemanager.am.max-attempts": "1"},
		Capacity: capacityKeys(
			"root.queues", "default,etl", "root.capacity", "", "root.default.maximum-capacity", "",
			"root.default.capacity", "[memory=4096,vcores=4]", "root.etl.capacity", "[memory=4096,vcores=4]",
			"maximum-applications", fmt.Sprint(limit),
		),
	})
	rm.RMs[0].Process.Kill()
	web := proc.FreeAddress()
	g := StartGateway(t, "clusters: [{name: a, rpc: %q, web: 'http://%s'}]", rm.RPC, web)
	ran := keptDir(t, "ran-")
	Check(t, os.Chmod(ran, 0o777)) // the containers write there
	var ids []string
	for user := range 10 {
		c := Dial(t, g.Address, "2.7.7", fmt.Sprint("user", user))
		for i := range *backlogFlag / 10 {
			id := c.NewID()
			submission := native.Submission(id, nil, Doc{"queue": []string{"default", "root.etl"}[i%2]})
			launch := submission.Doc("application_submission_context").Doc("am_container_spec")
			launch["command"] = []string{"echo >> " + filepath.Join(ran, id)}
			c.Invoke("submitApplication", submission)
			ids = append(ids, id)
		}
	}

	Check(t, rm.RMs[0].Restart(t.Context()))
	time.Sleep(20 * time.Second)
	openWeb(t, web, rm.Web)
	time.Sleep(5 * time.Second)
	Check(t, rm.AddNode(t.Context(), nil))

	// These AMs leave a mark and exit, for which the RM fails them. One that it rejects leaves none.
	for left := len(ids); left > 0; {
		Eventually(t, "another job to be sent", func() error {
			queued := QueueOf(t, g).TotalJobs
			defer func() { left = min(left, queued) }()
			return Holds(queued < left)
		})
	}
	direct := Dial(t, rm.RPC, "3.4.2", "yarn")
	for _, id := range ids {
		report := direct.AwaitReport(id, "yarn_application_state", "FAILED")
		if mark, _ := os.ReadFile(filepath.Join(ran, id)); string(mark) != "\n" {
			t.Errorf("%s ran %d times: %.300s", id, len(mark), report.Get("diagnostics"))
		}
	}
}

func TestAnAMAboveEveryNodeIsRefusedAsByTheRM(t *testing.T) {
	needLong(t)
	rm := ownCluster(t, hadoop.Options{
		Release: "2.7.7",
		Site:    hadoop.Settings{"yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": "0"},
		Nodes:   []hadoop.Settings{{"yarn.nodemanager.resource.memory-mb": "2048"}},
	})
	large := twinJob{"alice", "default", "job", 4096}
	for _, address := range []string{rm.RPC, StartWithFlags(t, "--cluster", "a="+rm.Web).Address} {
		_, err := Dial(t, address, "3.4.2", "alice").TrySubmit("", large.submission())
		WantError(t, err, "InvalidResourceRequestException", "maxMemory=2048")
	}
}
