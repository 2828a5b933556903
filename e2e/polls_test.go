package e2e

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wait"
)

var forwardedPollsMetric = regexp.MustCompile(
	`rpc_client_call_duration_seconds_count{rpc_method="\w+/getApplicationReport".*} (\d+)`)

func forwardedPolls(t testing.TB, g *gate.Gateway) int {
	match := forwardedPollsMetric.FindStringSubmatch(Get(t, g, "/metrics").Is(t, http.StatusOK).Text)
	if match == nil {
		return 0
	}
	return Must(strconv.Atoi(match[1]))(t)
}

// Alice owns the jobs, carol may view them, and bob may not. Each is shown through the gateway what the RM shows.
func TestPollsFromTheListAreTheRMsOwn(t *testing.T) {
	t.Run("3.4.2", func(t *testing.T) {
		needHadoop(t)
		comparePolls(t, "3.4.2")
	})
	t.Run("2.7.7", func(t *testing.T) {
		needLong(t)
		comparePolls(t, "2.7.7")
	})
}

func comparePolls(t *testing.T, release string) {
	r := sharedRealm(t)
	home := ownCluster(t, hadoop.Options{
		Release: release,
		KDC:     r.KDC,
		NoNode:  true,
		Site:    hadoop.Settings{"yarn.acl.enable": "true", "yarn.admin.acl": "rm"},
		Capacity: hadoop.Settings{
			"yarn.scheduler.capacity.root.acl_administer_queue":         "rm",
			"yarn.scheduler.capacity.root.default.acl_administer_queue": "rm",
			"yarn.scheduler.capacity.maximum-am-resource-percent":       "1",
		},
	})
	g := StartGateway(t, "%sclusters:\n%s", r.settings("open_metrics: true"),
		realEntry("a", home, "kerberos: {principal: rm/_HOST}"))
	jvm := Must(hadoop.StartJVMIn(t.Context(), r.KDC, release, keptDir(t, "polls-client-")))(t)
	t.Cleanup(jvm.Stop)
	AwaitUp(t, g, 1)
	direct, through := map[string]Caller{}, map[string]Caller{}
	for _, user := range []string{"alice", "carol", "bob"} {
		// Tokens name their user as the RM heard it, which from any proxy is the short name.
		asProxy := native.Ticket{KDC: r.KDC, Principal: "rm", For: user, Server: "rm/localhost"}
		direct[user] = dialWith(t, asProxy, home.RPC, "3.4.2")
		through[user] = r.dial(t, g, user)
	}
	submit := func(isUnmanaged bool) string {
		id := direct["alice"].NewID()
		job := native.Submission(id, nil, Doc{"unmanaged_am": isUnmanaged})
		job.Doc("application_submission_context.am_container_spec")["application_ACLs"] = []Doc{
			{"accessType": "APPACCESS_VIEW_APP", "acl": "carol "},
		}
		direct["alice"].Invoke("submitApplication", job)
		direct["alice"].AwaitReport(id, "yarn_application_state", "ACCEPTED")
		return id
	}
	start := func(id string) {
		master := jvm.Client(home.RPC, "alice", "real=rm", "keytab="+r.Keytab("rm"), "job="+id,
			"yarn.resourcemanager.principal=rm/localhost@LAB.TEST",
			"yarn.resourcemanager.scheduler.address="+home.RMs[0].Scheduler)
		Eventually(t, "the AM's token", func() error { return master.BecomeMaster(t.Context(), id) })
		Must(master.Raw(t.Context(), "registerApplicationMaster", `host: "127.0.0.1" rpc_port: 1 tracking_url: ""`))(t)
		direct["alice"].AwaitReport(id, "yarn_application_state", "RUNNING")
	}
	var crowd []string
	for i := range 55 { // enough for the gateway to read lists
		mustRun := i == 0 || !native.Release(release).ReportsUnmanaged()
		crowd = append(crowd, submit(mustRun))
		if mustRun {
			start(crowd[i])
		}
	}
	running, unregistered, waiting := crowd[0], submit(true), submit(false)
	t.Cleanup(wait.InBackground(t.Context(), func(ctx context.Context) {
		for wait.For(ctx, 100*time.Millisecond) {
			for _, id := range crowd[1:] {
				_ = through["alice"].Try("getApplicationReport", ByID(id))
			}
		}
	}))
	compare := func(user, id string) error {
		if got, want := through[user].Report(id), direct[user].Report(id); !reflect.DeepEqual(got, want) {
			return fmt.Errorf("%s is shown\n%v\nand by the RM\n%v", user, got, want)
		}
		return nil
	}

	// Over twice the ttl, no reply can have come from the response cache.
	Eventually(t, "polls that the RM does not get", func() error {
		before := forwardedPolls(t, g)
		for range 20 {
			Check(t, compare("alice", running))
			Check(t, compare("carol", running))
			time.Sleep(100 * time.Millisecond)
		}
		return Holds(before > 0 && forwardedPolls(t, g) == before)
	})
	tokenOf := func(user string) string { return through[user].Report(running).Get("client_to_am_token.identifier") }
	alices, carols, bobs := tokenOf("alice"), tokenOf("carol"), tokenOf("bob")
	if alices == "" || carols == "" || alices == carols || bobs != "" {
		t.Errorf("the tokens are %q, %q and %q", alices, carols, bobs)
	}
	Want(t, through["bob"].Report(running), "diagnostics", "N/A")
	Eventually(t, "a token for the RM", func() error {
		return Holds(through["alice"].Report(unregistered).Doc("am_rm_token") != nil)
	})
	Eventually(t, "a token for the RM", func() error {
		return Holds(through["alice"].Report(unregistered).Doc("am_rm_token") != nil)
	})
	for range 20 {
		for user := range through {
			for _, id := range []string{running, unregistered, waiting} {
				Check(t, compare(user, id))
			}
		}
		time.Sleep(100 * time.Millisecond)
	}

	start(unregistered)
	Eventually(t, "the end of the kill", func() error {
		return Holds(through["alice"].Invoke("forceKillApplication", ByID(running)).Get("is_kill_completed") == "true")
	})
	Want(t, through["alice"].Report(running), "yarn_application_state", "KILLED")
	for user := range through {
		for _, id := range []string{running, unregistered} {
			Eventually(t, "the change", func() error { return compare(user, id) })
		}
	}
}
