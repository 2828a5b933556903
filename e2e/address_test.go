package e2e

import (
	"crypto/sha256"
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
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/fakerm"
)

// checkWith runs `yarngate check` with flags, and returns what it printed.
func checkWith(flags ...string) (string, error) {
	output, err := exec.Command(binary, append([]string{"check"}, flags...)...).CombinedOutput()
	return string(output), err
}

func TestOneWebAddressFindsAPairEvenWhileItIsDown(t *testing.T) {
	t.Parallel()
	first, second := startFake(t, "3.4.2"), downFake(t, "3.4.2")
	for _, rm := range []*fakerm.RM{first, second} {
		for key, value := range map[string]string{
			"ha.enabled": "true", "ha.rm-ids": "a,b", "address.a": first.Address, "address.b": second.Address,
			"webapp.address.a": strings.TrimPrefix(first.Web, "http://"), "webapp.address.b": strings.TrimPrefix(second.Web, "http://"),
		} {
			rm.Configure("yarn.resourcemanager."+key, value)
		}
	}
	door := httptest.NewServer(httputil.NewSingleHostReverseProxy(must(url.Parse(first.Web))(t)))
	t.Cleanup(door.Close)
	g := startWithFlags(t, "--cluster", "prod="+door.URL)
	awaitStart(t, first, dial(t, g.Address, "3.4.2", "alice").submit("", nil))

	// The host that the gateway was told of is lost, and the gateway restarts.
	door.Close()
	first.Stop()
	check(t, second.Start())
	check(t, g.Restart(t.Context()))
	awaitStart(t, second, dial(t, g.Address, "3.4.2", "alice").submit("", nil))
	eventually(t, "its web side", func() error { return holds(statusOf(t, g).Clusters[0].Web == second.Web) })
}

func TestAWebAddressThatIsMovedToAnotherClusterIsFollowed(t *testing.T) {
	t.Parallel()
	old, next := startFake(t, "2.10.2"), startFake(t, "3.4.2")
	var behind atomic.Pointer[fakerm.RM]
	behind.Store(old)
	door := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(must(url.Parse(behind.Load().Web))(t))
	}})
	t.Cleanup(door.Close)
	g := startWithFlags(t, "--cluster", "prod="+door.URL)
	behind.Store(next)
	check(t, g.Restart(t.Context()))
	awaitStart(t, next, dial(t, g.Address, "3.4.2", "alice").submit("", nil))
}

func TestAClusterIsFoundAgainOnAnotherPort(t *testing.T) {
	t.Parallel()
	old, moved := startFake(t, "2.7.7"), startFake(t, "3.4.2")
	g := startGateway(t, "clusters: [{name: a, web: %q}]", old.Web)
	old.Configure("yarn.resourcemanager.address", moved.Address)
	old.Stop()
	eventually(t, "the new port", func() error { return holds(moved.Calls("getClusterMetrics") > 0) })
	awaitStart(t, moved, dial(t, g.Address, "3.4.2", "alice").submit("", nil))
}

func TestOneAddressDefinesARealCluster(t *testing.T) {
	for _, release := range []string{"2.0.5-alpha", "3.4.2"} {
		c := sharedCluster(t, release)
		for _, where := range []string{c.Web, c.Web + "/cluster/apps", filepath.Join(c.Dir, "rm0")} {
			output, err := checkWith("--cluster", "a="+where)
			wantText(t, fmt.Sprint(output, err), "ok     a: Hadoop "+release, strings.TrimPrefix(c.RPC, "127.0.0.1"), "<nil>")
		}
	}
	c := sharedCluster(t, "3.4.2")
	node := dial(t, c.RPC, "3.4.2", "yarn").do("getClusterNodes", nil).Get("nodeReports.0.httpAddress")
	for where, want := range map[string]string{
		"http://" + node:  "it answers 404 Not Found, where a ResourceManager would describe its cluster; give yarn.resourcemanager.webapp.address",
		"http://" + c.RPC: "it is a Hadoop RPC port; give yarn.resourcemanager.webapp.address",
	} {
		output, err := checkWith("--cluster", "a="+where)
		wantText(t, fmt.Sprint(output, err), "FAULT  a: "+where+": "+want, "exit status 1")
		wantText(t, startWithFlags(t, "--cluster", "a="+where).Output(), want)
	}

	// Its NM tells what a client address does not.
	g := startWithFlags(t, "--cluster", "a="+c.RPC)
	awaitSchedulers(t, g)
	wantText(t, probe{t, sharedJVM(t, "3.4.2").Client(g.Address, "alice")}.sees("cat .yarngate/pins"), "schedulers="+c.RMs[0].Scheduler)
}

func TestAnAddressThatNodesCannotUseIsNamed(t *testing.T) {
	t.Parallel()
	const cause = "since that is loopback and node7.invalid is another host; set `listen`, or `advertise`"
	rm := startFake(t, "3.4.2")
	remote := fakerm.Node("node7.invalid:1", "NS_RUNNING")
	remote["httpAddress"] = "" // so that nothing is sent there
	rm.Intercept("getClusterNodes", fakerm.Reply(doc{"nodeReports": []doc{remote}}))
	for _, flags := range [][]string{nil, {"--listen", ":8032", "--advertise", "localhost"}} {
		output, err := checkWith(append(flags, "--cluster", "a="+rm.Web)...)
		wantText(t, fmt.Sprint(output, err), "FAULT  a: nodes cannot fetch the relay", cause, "exit status 1")
	}
	output, err := checkWith("--advertise", "gateway.invalid", "--cluster", "a="+rm.Web)
	wantNoText(t, fmt.Sprint(output, err), "FAULT", "exit status")

	// This one ends before it connects anywhere.
	_, err = gate.StartWithFlags(t.Context(), binary, t.TempDir(), "--advertise", "127.0.0.1", "--cluster", "a=http://node7.invalid:8088")
	wantError(t, err, `advertise: cluster "a"`, cause)

	g := startWithFlags(t, "--cluster", "a="+rm.Web)
	check(t, g.AwaitLog(t.Context(), cause, 1))
	_, err = dial(t, g.Address, "2.0.5-alpha", "alice").trySubmit("", nil)
	wantError(t, err, "cannot give the job the relay", cause)
	awaitStart(t, rm, dial(t, g.Address, "3.4.2", "alice").submit("", nil))
}

func TestTheRelaysRouteServesNothingElse(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "3.4.2")
	g := startGateway(t, "%sadvertise: gateway.invalid:99", clustersOf(rm))
	content := must(os.ReadFile(binary + "-am"))(t)
	hash := fmt.Sprintf("%x", sha256.Sum256(content))
	id := dial(t, g.Address, "2.0.5-alpha", "alice").submit("", nil)
	awaitStart(t, rm, id)
	wantText(t, rm.Submission(id).Get("am_container_spec.command.0"), "hash="+hash, "host='gateway.invalid'", "port='99'")
	if get(t, g, "/relay/"+hash).is(t, http.StatusOK).text != string(content) {
		t.Error("it serves another file")
	}
	for _, path := range []string{"..%2fadmin-token", "%2e%2e", strings.Repeat("0", 64), strings.ToUpper(hash), hash + "/x", ""} {
		get(t, g, "/relay/"+path).is(t, http.StatusNotFound)
	}

	// A job's next attempt finds its own build after an upgrade.
	kept, earlier := filepath.Join(g.Dir, "yarngate-state", "relay"), strings.Repeat("1", 64)
	check(t, os.Rename(filepath.Join(kept, hash), filepath.Join(kept, earlier)))
	if get(t, g, "/relay/"+earlier).is(t, http.StatusOK).text != string(content) {
		t.Error("it has not kept the build")
	}
}

func TestToolsWorkWhereOnlyTheGatewayHasACertificate(t *testing.T) {
	home := sharedCluster(t, "3.4.2")
	secure := httptest.NewTLSServer(nil)
	secure.Close()
	cert, key := certificateOf(t, secure)
	g := startGateway(t, "tls: {cert: %s, key: %s}\nclusters: [{name: a, web: %q}]", cert, key, home.Web)
	p := probe{t, sharedJVM(t, "3.4.2").Client(g.Address, "alice")}
	id, pins := p.start("echo said ><LOG_DIR>/stdout; cat .yarngate/pins")
	defer p.kill(id)
	wantText(t, pins, "set.yarn.http.policy=HTTP_ONLY")
	logs := must(hadoop.Tool(t.Context(), "3.4.2", t.TempDir(), must(command(g, "client-config"))(t), "LogsCLI",
		"-applicationId", id, "-am", "1", "-log_files", "stdout"))(t)
	output, err := logs.CombinedOutput()
	wantText(t, fmt.Sprint(string(output), err), "\nsaid\n", "<nil>")
}
