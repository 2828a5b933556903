package e2e

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/writable"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func TestWhoIsLetIn(t *testing.T) {
	t.Parallel()
	r, rm, conf := sharedRealm(t), startFake(t, "3.4.2"), t.TempDir()
	check(t, os.WriteFile(filepath.Join(conf, "yarn-site.xml"), []byte(`<configuration>
		<property><name>hadoop.security.auth_to_local</name><value>RULE:[1:$1](carol)s/.*/Caroline//L
			DEFAULT</value></property>
		<property><name>hadoop.security.authorization</name><value>true</value></property>
		<property><name>hadoop.user.group.static.mapping.overrides</name><value>outsider=bob</value></property>
		<property><name>security.applicationclient.protocol.acl.blocked</name><value> bob</value></property>
		<property><name>hadoop.rpc.protection</name><value>integrity, privacy</value></property></configuration>`), 0o600))
	g := inFrontOf(t, r.settings("hadoop_conf: "+conf+", proxy_users: {oozie: {hosts: 127.0.0.1, users: alice}}"), rm)

	for _, release := range []string{"2.0.2-alpha", "2.0.5-alpha", "2.1.0-beta", "3.4.2"} {
		wantError(t, dial(t, g.Address, release, "alice").try("getClusterMetrics", nil), "SIMPLE authentication is not enabled")
		for _, c := range [][3]string{
			{"bob", "", "bob"}, {"carol", "", "caroline"}, {"oozie", "alice", "alice"}, {"alice", "alice@LAB.TEST", "alice"},
			{"oozie", "bob", "not allowed to impersonate bob"}, {"bob", "alice", "not allowed to impersonate alice"}, {"outsider", "", "not authorized for protocol"},
		} {
			ticket := r.ticket(c[0])
			ticket.For = c[1]
			if caller := dialWith(t, ticket, g.Address, release); strings.Contains(c[2], " ") {
				wantError(t, caller.try("getClusterMetrics", nil), c[2])
			} else {
				want(t, caller.report(caller.submit("", nil)), "user", c[2])
			}
		}
	}
	weak := r.ticket("alice")
	weak.Levels = hrpc.Authentication
	_, err := weak.Dial(t.Context(), g.Address, "3.4.2")
	wantError(t, err, "is integrity,privacy")
	weak.Levels, weak.Server = 0, "nn/localhost"
	_, err = weak.Dial(t.Context(), g.Address, "2.0.5-alpha")
	wantError(t, err, "SaslException", "GSS initiate failed")

	conn := must(net.Dial("tcp", g.Address))(t)
	defer conn.Close()
	must(conn.Write([]byte("hrpc\x09\x00\xdf\x00\x10\x00\x00")))(t)
	wantText(t, string(must(io.ReadAll(conn))(t)), "over the limit of 65536")
	for _, cause := range []string{"SIMPLE authentication", "impersonate bob", "GSS initiate failed", "over the limit"} {
		eventually(t, cause+" to be audited", func() error {
			for line := range strings.Lines(g.Output()) {
				if strings.Contains(line, "action=login ok=false") && strings.Contains(line, cause) {
					return nil
				}
			}
			return errors.New("it is not")
		})
	}
}

func TestQueuedJobsAreTheirOwnersByRPCAndHTTP(t *testing.T) {
	t.Parallel()
	const token = testToken
	r := sharedRealm(t)
	settings := clustersOf(downFake(t, "3.4.2")) + "cache: {ttl: 1h}\nadmins: oozie\nadmin_token: " + token + "\n"
	g := startGateway(t, "%s", settings)
	cookie := get(t, g, "/cluster?user.name=alice").header.Get("Set-Cookie")
	unproven := dial(t, g.Address, "3.4.2", "alice").token("alice", "")
	check(t, g.Configure(settings+r.settings("")))
	_, err := command(g, "reload")
	wantError(t, err, "only with a restart")
	check(t, g.Restart(t.Context()))
	_, err = logInWith(t, unproven, g.Address, "3.4.2")
	wantError(t, err, "InvalidToken")
	send(t, g, http.MethodGet, rest+"/apps", "", "Cookie", strings.Split(cookie, ";")[0]).is(t, http.StatusUnauthorized)

	alice, bob, carol := r.dial(t, g, "alice"), r.dial(t, g, "bob"), r.dial(t, g, "carol")
	id := must(alice.submitCarrying(nil, doc{"application_ACLs": []doc{{"accessType": "APPACCESS_VIEW_APP", "acl": "carol "}}}))(t)
	for _, viewer := range []caller{alice, carol, r.dial(t, g, "oozie")} {
		wantText(t, viewer.report(id).Get("diagnostics"), "queued")
		wantSet(t, viewer.list(nil), id)
	}
	want(t, bob.report(id), "diagnostics", "N/A", "trackingUrl", "N/A")
	wantSet(t, bob.list(nil))
	wantError(t, bob.try("forceKillApplication", byID(id)), "cannot kill")
	wantError(t, carol.try("forceKillApplication", byID(id)), "cannot kill")
	wantError(t, bob.try("submitApplication", native.Submission(id, nil, nil)), "already used")

	for _, path := range []string{"/", "/cluster", "/metrics", "/api/v1/status", "/api/v1/jobs", "/api/v1/queue", rest + "/apps?user.name=alice", "/cluster/app/" + id} {
		wantText(t, get(t, g, path).is(t, http.StatusUnauthorized).header.Get("WWW-Authenticate"), "Negotiate")
		if !strings.Contains(path, id) {
			wantNoText(t, r.send(t, g, "bob", http.MethodGet, path, "").is(t, http.StatusOK).text, id)
			send(t, g, http.MethodGet, path, "", "Authorization", "Bearer "+token).is(t, http.StatusOK)
		}
	}
	get(t, g, "/healthz").is(t, http.StatusOK)
	get(t, g, "/readyz").is(t, http.StatusOK)
	send(t, g, http.MethodGet, "/", "", "Authorization", "Negotiate YWJj").is(t, http.StatusForbidden, "Defective token")
	r.send(t, g, "bob", http.MethodGet, "/api/v1/jobs/"+id, "").is(t, http.StatusForbidden)
	r.send(t, g, "bob", http.MethodGet, rest+"/apps?doAs=alice", "").is(t, http.StatusForbidden, "impersonate")
	r.send(t, g, "bob", http.MethodPost, "/api/v1/explain", `{"user": "alice"}`).is(t, http.StatusForbidden)
	r.send(t, g, "oozie", http.MethodPost, "/api/v1/clusters/a/drain", "").is(t, http.StatusUnauthorized, "admin token")
	r.send(t, g, "bob", http.MethodPut, rest+"/apps/"+id+"/state?user.name=alice", `{"state":"KILLED"}`).is(t, http.StatusForbidden)
	cookie, _, _ = strings.Cut(r.send(t, g, "carol", http.MethodGet, "/api/v1/jobs", "").is(t, http.StatusOK, id).header.Get("Set-Cookie"), ";")
	send(t, g, http.MethodGet, "/api/v1/queue", "", "Cookie", cookie).is(t, http.StatusOK, id)
	send(t, g, http.MethodGet, "/api/v1/queue", "", "Cookie", strings.ReplaceAll(cookie, "carol", "alice")).is(t, http.StatusUnauthorized)

	cache := filepath.Join(t.TempDir(), "tickets")
	check(t, r.Command("kinit", "-c", cache, "-k", "-t", r.Keytab("alice"), "alice").Run())
	jobs := exec.Command(binary, "jobs", "--gateway", g.Address)
	jobs.Env = append(os.Environ(), "KRB5CCNAME="+cache, "KRB5_CONFIG="+r.Conf)
	wantText(t, string(must(jobs.Output())(t))+must(command(g, "client-config"))(t), id, "rm/gateway@LAB.TEST")
	r.send(t, g, "alice", http.MethodPut, rest+"/apps/"+id+"/state", `{"state":"KILLED"}`).is(t, http.StatusOK, "KILLED")

	check(t, g.Configure(settings+r.settings("open_metrics: true")))
	must(command(g, "reload"))(t)
	get(t, g, "/metrics").is(t, http.StatusOK)
}

func TestDelegationTokens(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		r, rm := sharedRealm(t), downFake(t, "3.4.2")
		g := startGateway(t, "%s%s%s", clustersOf(rm), state, r.settings(""))
		alice, other := r.dial(t, g, "alice"), g
		token := alice.token("bob/host@LAB.TEST", g.Address)
		if state != "" {
			other = startGateway(t, "%s%s%s", clustersOf(rm), state, r.settings(""))
		}
		for _, release := range []string{"2.0.2-alpha", "2.0.5-alpha", "3.4.2"} {
			holder := must(logInWith(t, token, other.Address, release))(t)
			want(t, holder.report(holder.submit("", nil)), "user", "alice")
			wantError(t, holder.try("getDelegationToken", doc{"renewer": "alice"}), "only with kerberos")
		}
		wantError(t, must(logInWith(t, token, other.Address, "3.4.2"))(t).tryToken("cancelDelegationToken", token), "only with kerberos")
		forged := &yarnpb.Token{Identifier: token.GetIdentifier(), Password: []byte("guess"), Kind: token.Kind, Service: token.Service}
		_, err := logInWith(t, forged, other.Address, "3.4.2")
		wantError(t, err, "Mismatched response")
		wantError(t, alice.tryToken("cancelDelegationToken", forged), "not issued here")
		wantError(t, alice.tryToken("renewDelegationToken", token), `renewer is "bob"`)
		wantError(t, r.dial(t, other, "carol").tryToken("cancelDelegationToken", token), "not authorized")
		check(t, r.dial(t, other, "bob").tryToken("renewDelegationToken", token))
		check(t, r.dial(t, other, "rm/localhost").tryToken("renewDelegationToken", token))

		id := must(alice.submitCarrying(nil, nil, token))(t)
		check(t, r.dial(t, other, "bob").tryToken("cancelDelegationToken", token))
		_, err = logInWith(t, token, g.Address, "3.4.2")
		wantError(t, err, "InvalidToken")
		check(t, rm.Start())
		wantText(t, alice.awaitReport(id, "yarn_application_state", "FAILED").Get("diagnostics"), "RM_DELEGATION_TOKEN has expired or was cancelled")

		live := alice.token("bob", g.Address)
		id = must(alice.submitCarrying(nil, nil, live))(t)
		awaitStart(t, rm, id)
		if sent := must(base64.StdEncoding.DecodeString(rm.Submission(id).Get("am_container_spec.tokens")))(t); len(sent) == 0 || bytes.Contains(sent, live.GetPassword()) {
			t.Errorf("a cluster without Kerberos was sent %q", sent)
		}

		stale := writable.AppendVLong(writable.AppendVLong([]byte("\x00\x01a\x01r\x00"), 1), uint64(time.Now().UnixMilli()))
		_, err = alice.submitCarrying(nil, nil, &yarnpb.Token{Identifier: stale, Kind: new("HDFS_DELEGATION_TOKEN")})
		wantError(t, err, "HDFS_DELEGATION_TOKEN expired at")
		wantNoText(t, g.Output(), string(token.GetPassword()))
	})
}

func TestSettingsThatWouldOpenAKerberizedCluster(t *testing.T) {
	t.Parallel()
	r, rm := sharedRealm(t), downFake(t, "3.4.2")
	cluster := func(keys string) string { return fmt.Sprintf("clusters: [{name: a, rpc: %q, %s}]\n", rm.Address, keys) }
	for settings, cause := range map[string]string{
		cluster("kerberos: {principal: rm/_HOST}"):                                 "a principal of its own",
		cluster("kerberos: {principal: rm/_HOST}") + r.settings("clients: simple"): "anyone who reaches the gateway could be any user",
		cluster("") + strings.Replace(r.settings(""), "rm/gateway@", "rm/gw@", 1):  "has no AES key for rm/gw@LAB.TEST; its principals are HTTP/localhost",
		cluster("") + r.settings("protection: secrecy"):                            "authentication, integrity, privacy",
	} {
		_, err := gate.Start(t.Context(), binary, t.TempDir(), settings)
		wantError(t, err, cause)
	}

	// A job that was taken on its client's word does not gain from what is turned on later.
	g := startGateway(t, "%s", cluster(""))
	id := dial(t, g.Address, "3.4.2", "alice").submit("", nil)
	check(t, g.Configure(cluster("kerberos: {principal: rm/_HOST}")+r.settings("")))
	check(t, g.Restart(t.Context()))
	check(t, rm.Start())
	check(t, g.AwaitLog(t.Context(), "does not offer KERBEROS", 1))
	if rm.Starts(id) > 0 {
		t.Error("the gateway fell back to simple authentication")
	}
}

func TestAJobOfTheSameIdElsewhereTakesOverNothing(t *testing.T) {
	t.Parallel()
	open, own := startFake(t, "3.4.2"), downFake(t, "3.4.2")
	g := startGateway(t, "%s", clustersOf(open, own))
	id, impostor := dial(t, g.Address, "3.4.2", "alice").submit("b", nil), dial(t, open.Address, "3.4.2", "alice")
	impostor.do("submitApplication", native.Submission(id, nil, nil))
	later := impostor.submit("", nil)
	eventually(t, "the watcher to pass", func() error { return holds(get(t, g, "/api/v1/jobs/"+later).status == http.StatusOK) })

	check(t, g.Configure(clustersOf(open)))
	_, err := command(g, "reload")
	wantError(t, err, `cluster "b" has 1 unfinished jobs`)
	check(t, own.Start())
	awaitStart(t, own, id)
}
