package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
)

func TestDrainingAndPausing(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		a, b := startFake(t, "2.7.7"), startFake(t, "3.4.2")
		g := inFrontOf(t, state, a, b)
		alice := dial(t, g.Address, "3.4.2", "alice")
		old := alice.submit("", nil)
		awaitStart(t, a, old)

		want(t, commandJSON(t, g, "cluster drain a"), "state", "drained", "unfinished", "1")
		drained := inBackground(func() error { _, err := command(g, "cluster drain a --wait"); return err })
		awaitStart(t, b, alice.submit("", nil))
		_, err := alice.trySubmit("a", nil)
		wantError(t, err, "is drained")
		want(t, alice.report(old), "user", "alice")
		select {
		case err := <-drained:
			t.Fatalf("the wait ended with a job left: %v", err)
		default:
		}
		alice.do("forceKillApplication", byID(old))
		check(t, <-drained)

		must(command(g, "cluster pause a"))(t)
		check(t, g.Restart(t.Context()))
		other := g
		if state != "" {
			other = inFrontOf(t, state, a, b)
		}
		bob := dial(t, other.Address, "2.0.5-alpha", "bob")
		held := bob.submit("a", nil)
		wantText(t, bob.report(held).Get("diagnostics"), "is paused")
		wantText(t, must(command(other, "status"))(t), "paused", "queue: 1 of", "bob", "2.0.5-alpha")
		if a.Starts(held) > 0 {
			t.Error("a paused cluster was sent a job")
		}
		must(command(other, "cluster resume a"))(t)
		awaitStart(t, a, held)
		eventually(t, "the other replica to know", func() error { return holds(statusOf(t, g).Clusters[0].State == "active") })

		_, err = command(g, "cluster pause aa")
		wantError(t, err, `no cluster is called "aa"`, `nearest is "a"`)
		wantText(t, string(must(exec.Command(binary, "__complete", "cluster", "drain", "--config", g.Config, "").Output())(t)), "a\nb\n")
		check(t, other.Stop())
		check(t, other.Restart(t.Context()))
		eventually(t, "old clients to be remembered", func() error { return holds(len(statusOf(t, other).OldClients) == 1) })
	})
}

func TestReloadingIsAllOrNothingAndDropsNoConnection(t *testing.T) {
	t.Parallel()
	a, b := startFake(t, "3.4.2"), startFake(t, "3.4.2")
	g := inFrontOf(t, "", a)
	alice := dial(t, g.Address, "3.4.2", "alice")
	first := alice.submit("", nil)

	polling, stop := context.WithCancel(t.Context())
	polled := inBackground(func() error {
		for polling.Err() == nil {
			if err := alice.try("getApplicationReport", byID(first)); err != nil {
				return err
			}
		}
		return nil
	})
	check(t, g.Configure(clustersOf(a, b)+"routes: [{to: b}]"))
	g.Signal(syscall.SIGHUP)
	check(t, g.AwaitLog(t.Context(), "reloaded the settings", 1))
	awaitStart(t, b, alice.submit("", nil))

	onlyB := strings.Replace(clustersOf(a, b), "name: a", "name: renamed", 1)
	for settings, cause := range map[string]string{
		clustersOf(a, b) + "routes: [{to: a}]\nretension: 1d":               "retension",
		clustersOf(a, b) + "routes: [{to: a}]\nstate: elsewhere":            "only with a restart",
		clustersOf(a, b) + "routes: [{to: a}]\naudit_log: no/such/folder/f": "audit_log",
		onlyB: `cluster "a" has 1 unfinished jobs`,
	} {
		check(t, g.Configure(settings))
		token := strings.TrimSpace(string(must(os.ReadFile(filepath.Join(g.Dir, "yarngate-state", "admin-token")))(t)))
		_, err := (&api.Client{Address: g.Address, Token: token}).Reload(t.Context(), api.Reload{})
		wantError(t, err, "nothing was changed", cause)
		awaitStart(t, b, alice.submit("", nil))
	}
	get(t, g, "/metrics").is(t, http.StatusOK, "yarngate_config_valid 0")
	stop()
	check(t, <-polled)
	if ups := strings.Count(g.Output(), "cluster is up"); ups != 2 {
		t.Errorf("clusters were connected %d times", ups)
	}

	check(t, g.Configure(onlyB))
	wantError(t, g.Restart(t.Context()), `cluster "a" has 1 unfinished jobs`, "--force")
	check(t, g.Restart(t.Context(), "--force"))
	check(t, g.Restart(t.Context()))
	want(t, dial(t, g.Address, "3.4.2", "alice").report(first), "user", "alice")

	check(t, g.Configure(clustersOf(a)))
	_, err := command(g, "reload")
	wantError(t, err, `cluster "b" has 5 unfinished jobs`)
	want(t, commandJSON(t, g, "reload --force"), "clusters.#", "1")
	awaitStart(t, a, dial(t, g.Address, "3.4.2", "alice").submit("", nil))
}

func TestStoppingAnswersOpenCalls(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "3.4.2")
	g := inFrontOf(t, "", rm)
	get(t, g, "/readyz").is(t, http.StatusOK)
	alice := dial(t, g.Address, "3.4.2", "alice")
	id := alice.submit("", nil)
	var open atomic.Int32
	goOn := make(chan struct{})
	rm.Intercept("getApplicationAttempts", func(_ context.Context, _ fakerm.Call, _ func() (doc, error)) (doc, error) {
		open.Add(1)
		<-goOn
		return doc{}, nil
	})
	call := inBackground(func() error { return alice.try("getApplicationAttempts", byID(id)) })
	request := inBackground(func() error {
		return holds(get(t, g, "/ws/v1/cluster/apps/"+id+"/appattempts").status == http.StatusOK)
	})
	eventually(t, "both to be open", func() error { return holds(open.Load() == 2) })
	g.Signal(syscall.SIGTERM)
	eventually(t, "the port to close", func() error {
		_, err := native.Dial(t.Context(), g.Address, "3.4.2", "late")
		return holds(err != nil)
	})
	close(goOn)
	check(t, <-call)
	check(t, <-request)
	check(t, g.Wait(t.Context()))
}

func TestANoisyUserAndASlowClusterHarmNobodyElse(t *testing.T) {
	t.Parallel()
	t.Run("rate limit", func(t *testing.T) {
		g := inFrontOf(t, "rate_limit: {per_second: 1, burst: 3}\nqueue: {hold: 1ms}", startFake(t, "3.4.2"))
		noisy, err := dial(t, g.Address, "3.4.2", "noisy"), error(nil)
		for i := 0; err == nil && i < 100; i++ {
			err = noisy.try("getClusterMetrics", nil)
		}
		wantError(t, err, "ConnectException", "noisy, who is over the rate limit of 1")
		eventually(t, "the REST API to share the limit", func() error {
			return holds(get(t, g, "/ws/v1/cluster/apps?user.name=noisy").status == http.StatusTooManyRequests)
		})
		dial(t, g.Address, "3.4.2", "quiet").submit("", nil)
		patient := dial(t, g.Address, "2.0.5-alpha", "noisy") // it would not try again, so it is only slowed
		patient.do("getClusterMetrics", nil)
	})
	t.Run("calls in flight", func(t *testing.T) {
		rms := []*fakerm.RM{startFake(t, "3.4.2"), startFake(t, "3.4.2")}
		g := startGateway(t, "%squeue: {hold: 50ms}", entries(rms, "max_calls: 4", ""))
		check(t, g.AwaitLog(t.Context(), "cluster is up", 2))
		alice, bob := dial(t, g.Address, "3.4.2", "alice"), dial(t, g.Address, "3.4.2", "bob")
		slow, quick := alice.submit("a", nil), alice.submit("b", nil)
		awaitEmptyQueue(t, g)
		var open atomic.Int32
		rms[0].Intercept("getApplicationAttempts", func(context.Context, fakerm.Call, func() (doc, error)) (doc, error) {
			open.Add(1)
			<-t.Context().Done()
			return doc{}, nil
		})
		for range 2 {
			inBackground(func() error { return alice.try("getApplicationAttempts", byID(slow)) })
		}
		eventually(t, "her share to be taken", func() error { return holds(open.Load() == 2) })
		wantError(t, alice.try("getApplicationAttempts", byID(slow)), "ConnectException", "max_calls is 4")
		wantNoText(t, bob.report(slow).Get("diagnostics"), "stale")
		want(t, alice.report(quick), "user", "alice")
	})
}

// certificateOf writes a test server's certificate and key to files.
func certificateOf(t *testing.T, secure *httptest.Server) (cert, key string) {
	dir := t.TempDir()
	cert, key = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	check(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	check(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(secure.TLS.Certificates[0].PrivateKey))(t)}), 0o600))
	return cert, key
}

func TestHTTPSOnTheSamePortAndTowardsRMs(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "3.4.2")
	secure := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(must(url.Parse(rm.Web))(t)))
	t.Cleanup(secure.Close)
	other := startFake(t, "3.4.2")
	untrusted := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(must(url.Parse(other.Web))(t)))
	t.Cleanup(untrusted.Close)
	cert, key := certificateOf(t, secure)
	g := startGateway(t, "tls: {cert: %s, key: %s}\nclusters:\n- {name: a, rpc: %q, web: %q, tls: {ca: %[1]s}}\n- {name: b, rpc: %[5]q, web: %[6]q}",
		cert, key, rm.Address, secure.URL, other.Address, untrusted.URL)
	check(t, g.AwaitLog(t.Context(), "cluster is up", 2))

	dial(t, g.Address, "3.4.2", "alice").submit("", nil)
	eventually(t, "both web sides to be judged", func() error { // a read that times out is tried again
		status := fetchWith(t, secure.Client().Transport, http.MethodGet, "https://"+g.Address+"/api/v1/status", "").is(t, http.StatusOK)
		if !strings.Contains(status.text, "unknown authority") {
			return errors.New(status.text)
		}
		return mismatch(status.doc, "clusters.0.web", secure.URL, "clusters.1.web", "")
	})
	want(t, commandJSON(t, g, "cluster pause b"), "state", "paused")
	get(t, g, "/healthz").is(t, http.StatusOK)
	wantText(t, get(t, g, "/api/v1/status").is(t, http.StatusTemporaryRedirect).header.Get("Location"), "https://"+g.Address)
	send(t, g, http.MethodPost, "/api/v1/explain", "{}").is(t, http.StatusForbidden, "only https")
	onHTTPS := dial(t, g.Address, "3.4.2", "alice").submit("a", nil)
	get(t, g, rest+"/apps/"+onHTTPS+"/appattempts").is(t, http.StatusTemporaryRedirect)
	site := must(command(g, "client-config"))(t)
	wantText(t, site, "webapp.https.address", "webapp.address")
	wantNoText(t, site, "yarn.http.policy")

	old := secure.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	old.MinVersion, old.MaxVersion = tls.VersionTLS10, tls.VersionTLS11
	_, err := tls.Dial("tcp", g.Address, old)
	wantError(t, err, "protocol version")
}

func TestChangesNeedTheTokenAndAreAudited(t *testing.T) {
	t.Parallel()
	const token, secret, name = testToken, "hunter2-in-the-job", "\x1b[2J<b>\nforged"
	g := startGateway(t, "%sadmin_token: %s\naudit_log: audit.log", clustersOf(startFake(t, "3.4.2"), downFake(t, "3.4.2")), token)
	user := dial(t, g.Address, "3.4.2", "eve\nforged")
	var ids []string
	for _, home := range []string{"a", "b"} {
		ids = append(ids, user.newID())
		user.do("submitApplication", native.Submission(ids[len(ids)-1], map[string]string{"YARNGATE_CLUSTER": home, "PASSWORD": secret}, doc{"application_name": name}))
	}
	user.do("forceKillApplication", byID(ids[0]))

	for _, path := range []string{"clusters/a/drain", "clusters/a/pause", "clusters/a/resume", "reload", "queue/release", "state/backup", "queue/" + ids[1] + "/cancel"} {
		send(t, g, http.MethodPost, "/api/v1/"+path, "", "Authorization", "Bearer wrong").is(t, http.StatusUnauthorized)
	}
	send(t, g, http.MethodPost, "/api/v1/clusters/a/drain", "", "Authorization", "Bearer "+token, "Sec-Fetch-Site", "cross-site").is(t, http.StatusForbidden)
	send(t, g, http.MethodPut, "/ws/v1/cluster/apps/"+ids[1]+"/state?user.name=eve", `{"state":"KILLED"}`, "Origin", "http://other.invalid").is(t, http.StatusForbidden, "cross-origin")
	get(t, g, "/debug/pprof/heap").is(t, http.StatusUnauthorized)
	send(t, g, http.MethodGet, "/debug/pprof/heap", "", "Authorization", "Bearer "+token).is(t, http.StatusOK, "\x1f\x8b")
	get(t, g, "/api/v1/clusters/a").is(t, http.StatusOK, `"active"`)
	get(t, g, "/api/v1/clusters/a/drain").is(t, http.StatusNotFound, "openapi.yaml")
	send(t, g, http.MethodPost, "/api/v1/explain", `{"name":"`+strings.Repeat("x", 1<<20)+`"}`).is(t, http.StatusRequestEntityTooLarge)

	shown := must(command(g, "jobs"))(t) + must(command(g, "queue list"))(t) + must(command(g, "status"))(t)
	wantText(t, shown, ids[0], ids[1], `\x1b[2J`)
	for _, path := range []string{"/", "/metrics", "/api/v1/status", "/api/v1/jobs", "/api/v1/queue", "/api/v1/jobs/" + ids[1], "/ws/v1/cluster/apps", "/ws/v1/cluster/apps/" + ids[1]} {
		shown += get(t, g, path).is(t, http.StatusOK).text
	}
	audit := filepath.Join(g.Dir, "audit.log")
	check(t, os.Rename(audit, audit+".1"))
	must(command(g, "reload"))(t)
	rotated := string(must(os.ReadFile(audit + ".1"))(t))
	wantNoText(t, shown+rotated+g.Output(), secret, token, "\x1b", "\nforged")
	var lines []string
	for line := range strings.Lines(rotated + string(must(os.ReadFile(audit))(t))) {
		var entry doc
		check(t, json.Unmarshal([]byte(line), &entry))
		lines = append(lines, fmt.Sprintf("%s %s %s%s%s", entry.Get("action"), entry.Get("ok"), entry.Get("user"), entry.Get("application"), entry.Get("path")))
	}
	wantText(t, strings.Join(lines, ";"), "submitApplication true eve\nforged"+ids[1], "forceKillApplication true eve\nforged"+ids[0],
		"drain false /api/v1/clusters/a/drain", "POST /api/v1/reload true")
	wantNoText(t, rotated, `reload","ok":true`)
}

func TestJobsArePaged(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		g := inFrontOf(t, state, startFake(t, "3.4.2"))
		var ids []string
		for i := range 7 {
			ids = append([]string{dial(t, g.Address, "3.4.2", fmt.Sprint("user", i%2)).submit("", nil)}, ids...)
		}
		client := &api.Client{Address: g.Address}
		for query, wanted := range map[api.JobsQuery][]string{
			{Limit: 3}: ids, {Limit: 7}: ids, {Limit: 2, User: "user1"}: {ids[1], ids[3], ids[5]}, {Cluster: "b"}: nil, {State: "killed"}: nil,
		} {
			var got []string
			for more := true; more; more = query.Before != "" {
				page := must(client.Jobs(t.Context(), query))(t)
				for _, job := range page.Jobs {
					got = append(got, job.ID)
				}
				query.Before = page.Next
			}
			if fmt.Sprint(got) != fmt.Sprint(wanted) {
				t.Errorf("%+v gives %v, want %v", query, got, wanted)
			}
		}
		want(t, commandJSON(t, g, "jobs --limit 2 --user user0"), "jobs.#", "2", "jobs.1.id", ids[2], "jobs.0.cluster", "a")
		get(t, g, "/api/v1/jobs?state=done").is(t, http.StatusBadRequest, "is not ACCEPTED")
	})
}
