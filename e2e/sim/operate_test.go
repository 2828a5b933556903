package sim

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/network"
	"github.com/yarngate/yarngate/internal/wait"
)

func TestDrainingAndPausing(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		a, b := StartFake(t, "2.7.7"), StartFake(t, "3.4.2")
		g := InFrontOf(t, state, a, b)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		old := alice.Submit("", nil)
		AwaitStart(t, a, old)

		Want(t, CommandJSON(t, g, "cluster drain a"), "state", "drained", "unfinished", "1")
		drained := InBackground(func() error { _, err := Command(t, g, "cluster drain a --wait"); return err })
		AwaitStart(t, b, alice.Submit("", nil))
		_, err := alice.TrySubmit("a", nil)
		WantError(t, err, "is drained")
		Want(t, alice.Report(old), "user", "alice")
		if Simulated(t) {
			time.Sleep(time.Minute)
		}
		select {
		case err := <-drained:
			t.Fatalf("the wait ended with a job left: %v", err)
		default:
		}
		alice.Invoke("forceKillApplication", ByID(old))
		Check(t, <-drained)

		Must(Command(t, g, "cluster pause a"))(t)
		Check(t, g.Restart(t.Context()))
		other := g
		if state != "" {
			other = InFrontOf(t, state, a, b)
		}
		bob := Dial(t, other.Address, "2.0.5-alpha", "bob")
		held := bob.Submit("a", nil)
		WantText(t, bob.Report(held).Get("diagnostics"), "is paused")
		WantText(t, Must(Command(t, other, "status"))(t), "paused", "queue: 1 of", "bob", "2.0.5-alpha")
		if a.Starts(held) > 0 {
			t.Error("a paused cluster was sent a job")
		}
		Must(Command(t, other, "cluster resume a"))(t)
		AwaitStart(t, a, held)
		Eventually(t, "the other replica to know", func() error {
			return Holds(StatusOf(t, g).Clusters[0].State == "active")
		})

		_, err = Command(t, g, "cluster pause aa")
		WantError(t, err, `no cluster is called "aa"`, `nearest is "a"`)
		WantText(t, Must(Yarngate(t, "__complete", "cluster", "drain", "--config", g.Config, ""))(t), "a\nb\n")
		Check(t, other.Stop())
		Check(t, other.Restart(t.Context()))
		Eventually(t, "old clients to be remembered", func() error {
			return Holds(len(StatusOf(t, other).OldClients) == 1)
		})
	})
}

func TestReloadingIsAllOrNothingAndDropsNoConnection(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "3.4.2"), StartFake(t, "3.4.2")
		g := InFrontOf(t, "", a)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		first := alice.Submit("", nil)

		polling, stop := context.WithCancel(t.Context())
		polled := InBackground(func() error {
			for wait.For(polling, time.Millisecond) {
				if err := alice.Try("getApplicationReport", ByID(first)); err != nil {
					return err
				}
			}
			return nil
		})
		Check(t, g.Configure(ClustersOf(a, b)+"routes: [{to: b}]"))
		g.Signal(syscall.SIGHUP)
		AwaitUp(t, g, 2)
		WantText(t, g.Output(), "reloaded the settings")
		AwaitStart(t, b, alice.Submit("", nil))

		onlyB := strings.Replace(ClustersOf(a, b), "name: a", "name: renamed", 1)
		for settings, cause := range map[string]string{
			ClustersOf(a, b) + "routes: [{to: a}]\nretension: 1d":               "retension",
			ClustersOf(a, b) + "routes: [{to: a}]\nstate: elsewhere":            "only with a restart",
			ClustersOf(a, b) + "routes: [{to: a}]\naudit_log: no/such/folder/f": "audit_log",
			onlyB: `cluster "a" has 1 unfinished jobs`,
		} {
			Check(t, g.Configure(settings))
			token := strings.TrimSpace(string(Must(os.ReadFile(filepath.Join(g.StateDir(), "admin-token")))(t)))
			_, err := API(g, token).Reload(t.Context(), api.Reload{})
			WantError(t, err, "nothing was changed", cause)
			AwaitStart(t, b, alice.Submit("", nil))
			time.Sleep(10 * time.Millisecond) // for more polls
		}
		Get(t, g, "/metrics").Is(t, http.StatusOK, "yarngate_config_valid 0")
		stop()
		Check(t, <-polled)
		if ups := strings.Count(g.Output(), "cluster is up"); ups != 2 {
			t.Errorf("clusters were connected %d times", ups)
		}

		Check(t, g.Configure(onlyB))
		WantError(t, g.Restart(t.Context()), `cluster "a" has 1 unfinished jobs`, "--force")
		Check(t, g.Restart(t.Context(), "--force"))
		Check(t, g.Restart(t.Context()))
		Want(t, Dial(t, g.Address, "3.4.2", "alice").Report(first), "user", "alice")

		Check(t, g.Configure(ClustersOf(a)))
		_, err := Command(t, g, "reload")
		WantError(t, err, `cluster "b" has 5 unfinished jobs`)
		Want(t, CommandJSON(t, g, "reload --force"), "clusters.#", "1")
		AwaitStart(t, a, Dial(t, g.Address, "3.4.2", "alice").Submit("", nil))
	})
}

func TestStoppingAnswersOpenCalls(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := InFrontOf(t, "", rm)
		Get(t, g, "/readyz").Is(t, http.StatusOK)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		id := alice.Submit("", nil)
		var open atomic.Int32
		goOn := make(chan struct{})
		rm.Intercept("getApplicationAttempts",
			func(_ context.Context, _ fakerm.Call, _ func() (Doc, error)) (Doc, error) {
				open.Add(1)
				<-goOn
				return Doc{}, nil
			})
		call := InBackground(func() error { return alice.Try("getApplicationAttempts", ByID(id)) })
		request := InBackground(func() error {
			return Holds(Get(t, g, "/ws/v1/cluster/apps/"+id+"/appattempts").Status == http.StatusOK)
		})
		Eventually(t, "both to be open", func() error { return Holds(open.Load() == 2) })
		g.Signal(syscall.SIGTERM)
		Eventually(t, "the port to close", func() error {
			_, err := native.Dial(t.Context(), g.Address, "3.4.2", "late")
			return Holds(err != nil)
		})
		close(goOn)
		Check(t, <-call)
		Check(t, <-request)
		Check(t, g.Wait(t.Context()))
	})
}

func TestANoisyUserHarmsNobodyElse(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		g := InFrontOf(t, "rate_limit: {per_second: 1, burst: 3}", StartFake(t, "3.4.2"))
		noisy := Dial(t, g.Address, "3.4.2", "noisy")
		// A call waits for its turn if that comes within the hold, so it takes many calls at once to be refused.
		answers := make(chan error, 100)
		for range cap(answers) {
			go func() { answers <- noisy.Try("getClusterMetrics", nil) }()
		}
		Settle(t)
		Get(t, g, RESTRoot+"/apps?user.name=noisy").Is(t, http.StatusTooManyRequests)
		began := time.Now()
		Dial(t, g.Address, "3.4.2", "quiet").Submit("", nil)
		if took := time.Since(began); took >= time.Second {
			t.Errorf("another user waited for %s", took)
		}
		// An alpha client would not try again, so it is only slowed.
		Dial(t, g.Address, "2.0.5-alpha", "noisy").Invoke("getClusterMetrics", nil)
		var refusals error
		for range cap(answers) {
			refusals = cmp.Or(refusals, <-answers)
		}
		WantError(t, refusals, "ConnectException", "noisy, who is over the rate limit of 1")
	})
}

func TestASlowClusterHarmsNobodyElse(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rms := []*fakerm.RM{StartFake(t, "3.4.2"), StartFake(t, "3.4.2")}
		g := StartGateway(t, "%s", ClustersWith(rms, "max_calls: 4", ""))
		AwaitUp(t, g, 2)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		bob := Dial(t, g.Address, "3.4.2", "bob")
		slow, quick := alice.Submit("a", nil), alice.Submit("b", nil)
		AwaitEmptyQueue(t, g)
		var open atomic.Int32
		rms[0].Intercept("getApplicationAttempts",
			func(context.Context, fakerm.Call, func() (Doc, error)) (Doc, error) {
				open.Add(1)
				<-t.Context().Done()
				return Doc{}, nil
			})
		for range 2 {
			InBackground(func() error { return alice.Try("getApplicationAttempts", ByID(slow)) })
		}
		Eventually(t, "her share to be taken", func() error { return Holds(open.Load() == 2) })
		WantError(t, alice.Try("getApplicationAttempts", ByID(slow)), "ConnectException", "max_calls is 4")
		WantNoText(t, bob.Report(slow).Get("diagnostics"), "stale")
		Want(t, alice.Report(quick), "user", "alice")
	})
}

func TestHTTPSOnTheSamePortAndTowardsRMs(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		secure := TLSServer(t, ProxyTo(t, rm))
		other := StartFake(t, "3.4.2")
		untrusted := TLSServer(t, ProxyTo(t, other))
		cert, key := CertificateOf(t, secure)
		g := StartGateway(t, "tls: {cert: %s, key: %s}\nclusters:\n- {name: a, rpc: %q, web: %q, "+
			"tls: {ca: %[1]s}}\n- {name: b, rpc: %[5]q, web: %[6]q}",
			cert, key, rm.Address, secure.URL, other.Address, untrusted.URL)
		AwaitUp(t, g, 2)

		Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
		status := FetchWith(t, secure.Client().Transport, http.MethodGet, "https://"+g.Address+"/api/v1/status", "")
		status.Is(t, http.StatusOK, "unknown authority")
		Want(t, status.Doc, "clusters.0.web", secure.URL, "clusters.1.web", "")
		Want(t, CommandJSON(t, g, "cluster pause b"), "state", "paused")
		Get(t, g, "/healthz").Is(t, http.StatusOK)
		WantText(t, Get(t, g, "/api/v1/status").Is(t, http.StatusTemporaryRedirect).Header.Get("Location"),
			"https://"+g.Address)
		Send(t, g, http.MethodPost, "/api/v1/explain", "{}").Is(t, http.StatusForbidden, "only https")
		onHTTPS := Dial(t, g.Address, "3.4.2", "alice").Submit("a", nil)
		Get(t, g, RESTRoot+"/apps/"+onHTTPS+"/appattempts").Is(t, http.StatusTemporaryRedirect)
		site := Must(Command(t, g, "client-config"))(t)
		WantText(t, site, "webapp.https.address", "webapp.address")
		WantNoText(t, site, "yarn.http.policy")

		old := secure.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
		old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
		old.ServerName = "127.0.0.1"
		conn := tls.Client(Must(network.Dial(t.Context(), "tcp", g.Address))(t), old)
		defer conn.Close()
		WantError(t, conn.Handshake(), "protocol version")
	})
}

func TestChangesNeedTheTokenAndAreAudited(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		const token, secret, name = AdminToken, "hunter2-in-the-job", "\x1b[2J<b>\nforged"
		g := StartGateway(t, "%sadmin_token: %s\naudit_log: audit.log",
			ClustersOf(StartFake(t, "3.4.2"), DownFake(t, "3.4.2")), token)
		user := Dial(t, g.Address, "3.4.2", "eve\nforged")
		var ids []string
		for _, home := range []string{"a", "b"} {
			ids = append(ids, user.NewID())
			user.Invoke("submitApplication",
				native.Submission(ids[len(ids)-1], Env{"YARNGATE_CLUSTER": home, "PASSWORD": secret},
					Doc{"application_name": name}))
		}
		user.Invoke("forceKillApplication", ByID(ids[0]))

		for _, path := range []string{
			"clusters/a/drain", "clusters/a/pause", "clusters/a/resume", "reload", "queue/release", "state/backup",
			"queue/" + ids[1] + "/cancel",
		} {
			Send(t, g, http.MethodPost, "/api/v1/"+path, "", "Authorization", "Bearer wrong").
				Is(t, http.StatusUnauthorized)
		}
		Send(t, g, http.MethodPost, "/api/v1/clusters/a/drain", "", "Authorization", "Bearer "+token,
			"Sec-Fetch-Site", "cross-site").Is(t, http.StatusForbidden)
		Send(t, g, http.MethodPut, "/ws/v1/cluster/apps/"+ids[1]+"/state?user.name=eve", `{"state":"KILLED"}`, "Origin",
			"http://other.invalid").Is(t, http.StatusForbidden, "cross-origin")
		Get(t, g, "/debug/pprof/heap").Is(t, http.StatusUnauthorized)
		Send(t, g, http.MethodGet, "/debug/pprof/heap", "", "Authorization", "Bearer "+token).
			Is(t, http.StatusOK, "\x1f\x8b")
		Get(t, g, "/api/v1/clusters/a").Is(t, http.StatusOK, `"active"`)
		Get(t, g, "/api/v1/clusters/a/drain").Is(t, http.StatusNotFound, "openapi.yaml")
		Send(t, g, http.MethodPost, "/api/v1/explain", `{"name":"`+strings.Repeat("x", 1<<20)+`"}`).
			Is(t, http.StatusRequestEntityTooLarge)

		shown := Must(Command(t, g, "jobs"))(t) + Must(Command(t, g, "queue list"))(t) +
			Must(Command(t, g, "status"))(t)
		WantText(t, shown, ids[0], ids[1], `\x1b[2J`)
		for _, path := range []string{
			"/", "/metrics", "/api/v1/status", "/api/v1/jobs", "/api/v1/queue", "/api/v1/jobs/" + ids[1],
			"/ws/v1/cluster/apps", "/ws/v1/cluster/apps/" + ids[1],
		} {
			shown += Get(t, g, path).Is(t, http.StatusOK).Text
		}
		audit := filepath.Join(g.Dir, "audit.log")
		Check(t, os.Rename(audit, audit+".1"))
		Must(Command(t, g, "reload"))(t)
		rotated := string(Must(os.ReadFile(audit + ".1"))(t))
		WantNoText(t, shown+rotated+g.Output(), secret, token, "\x1b", "\nforged")
		var lines []string
		for line := range strings.Lines(rotated + string(Must(os.ReadFile(audit))(t))) {
			var entry Doc
			Check(t, json.Unmarshal([]byte(line), &entry))
			lines = append(lines,
				fmt.Sprintf("%s %s %s%s%s", entry.Get("action"), entry.Get("ok"), entry.Get("user"),
					entry.Get("application"), entry.Get("path")))
		}
		WantText(t, strings.Join(lines, ";"), "submitApplication true eve\nforged"+ids[1],
			"forceKillApplication true eve\nforged"+ids[0],
			"drain false dr.who/api/v1/clusters/a/drain", "POST /api/v1/reload true")
		WantNoText(t, rotated, `reload","ok":true`)
	})
}

func TestTheAdminTokenIsAuditedAsTheGatewaysUserUnlessANameIsGiven(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		g := StartGateway(t, "%sadmin_token: %s\naudit_log: audit.log\nuser: gate",
			ClustersOf(StartFake(t, "3.4.2")), AdminToken)
		id := Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
		Must(Command(t, g, "cluster pause a"))(t)
		for _, path := range []string{"clusters/a/resume?user.name=olga", "jobs/" + id + "/kill"} {
			Send(t, g, http.MethodPost, "/api/v1/"+path, "", "Authorization", "Bearer "+AdminToken).Is(t, http.StatusOK)
		}
		var seen string
		for line := range strings.Lines(string(Must(os.ReadFile(filepath.Join(g.Dir, "audit.log")))(t))) {
			var entry Doc
			Check(t, json.Unmarshal([]byte(line), &entry))
			seen += fmt.Sprintf("%s by %s;", entry.Get("path"), entry.Get("user"))
		}
		WantText(t, seen, "/pause by gate;", "/resume by olga;", "/kill by gate;")
	})
}

func TestJobsArePaged(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		g := InFrontOf(t, state, StartFake(t, "3.4.2"))
		var ids []string
		for i := range 7 {
			ids = append([]string{Dial(t, g.Address, "3.4.2", fmt.Sprint("user", i%2)).Submit("", nil)}, ids...)
		}
		client := API(g, "")
		for query, wanted := range map[api.JobsQuery][]string{
			{Limit: 3}:                ids,
			{Limit: 7}:                ids,
			{Limit: 2, User: "user1"}: {ids[1], ids[3], ids[5]},
			{Cluster: "a"}:            ids,
			{State: "killed"}:         nil,
		} {
			var got []string
			for more := true; more; more = query.Before != "" {
				page := Must(client.Jobs(t.Context(), query))(t)
				for _, job := range page.Jobs {
					got = append(got, job.ID)
				}
				query.Before = page.Next
			}
			if fmt.Sprint(got) != fmt.Sprint(wanted) {
				t.Errorf("%+v gives %v, want %v", query, got, wanted)
			}
		}
		Want(t, CommandJSON(t, g, "jobs --limit 2 --user user0"),
			"jobs.#", "2", "jobs.1.id", ids[2], "jobs.0.cluster", "a")
		Get(t, g, "/api/v1/jobs?state=done").Is(t, http.StatusBadRequest, "no state is called")
	})
}
