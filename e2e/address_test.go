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

// CheckWith runs `yarngate check` with flags, and returns what it printed.
func CheckWith(flags ...string) (string, error) {
	output, err := exec.Command(binary, append([]string{"check"}, flags...)...).CombinedOutput()
	return string(output), err
}

func TestOneWebAddressFindsAPairEvenWhileItIsDown(t *testing.T) {
	t.Parallel()
	first, second := StartFake(t, "3.4.2"), DownFake(t, "3.4.2")
	for _, rm := range []*fakerm.RM{first, second} {
		for key, value := range map[string]string{
			"ha.enabled": "true", "ha.rm-ids": "a,b", "address.a": first.Address, "address.b": second.Address,
			"webapp.address.a": strings.TrimPrefix(first.Web, "http://"), "webapp.address.b": strings.TrimPrefix(second.Web, "http://"),
		} {
			rm.Configure("yarn.resourcemanager."+key, value)
		}
	}
	door := httptest.NewServer(httputil.NewSingleHostReverseProxy(Must(url.Parse(first.Web))(t)))
	t.Cleanup(door.Close)
	g := StartWithFlags(t, "--cluster", "prod="+door.URL)
	AwaitStart(t, first, Dial(t, g.Address, "3.4.2", "alice").Submit("", nil))

	// The host that the gateway was told of is lost, and the gateway restarts.
	door.Close()
	first.Stop()
	Check(t, second.Start())
	Check(t, g.Restart(t.Context()))
	AwaitStart(t, second, Dial(t, g.Address, "3.4.2", "alice").Submit("", nil))
	Eventually(t, "its web side", func() error { return Holds(StatusOf(t, g).Clusters[0].Web == second.Web) })
}

func TestAWebAddressThatIsMovedToAnotherClusterIsFollowed(t *testing.T) {
	t.Parallel()
	old, next := StartFake(t, "2.10.2"), StartFake(t, "3.4.2")
	var behind atomic.Pointer[fakerm.RM]
	behind.Store(old)
	door := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(Must(url.Parse(behind.Load().Web))(t))
	}})
	t.Cleanup(door.Close)
	g := StartWithFlags(t, "--cluster", "prod="+door.URL)
	behind.Store(next)
	Check(t, g.Restart(t.Context()))
	AwaitStart(t, next, Dial(t, g.Address, "3.4.2", "alice").Submit("", nil))
}

func TestAClusterIsFoundAgainOnAnotherPort(t *testing.T) {
	t.Parallel()
	old, moved := StartFake(t, "2.7.7"), StartFake(t, "3.4.2")
	g := StartGateway(t, "clusters: [{name: a, web: %q}]", old.Web)
	old.Configure("yarn.resourcemanager.address", moved.Address)
	old.Stop()
	Eventually(t, "the new port", func() error { return Holds(moved.Calls("getClusterMetrics") > 0) })
	AwaitStart(t, moved, Dial(t, g.Address, "3.4.2", "alice").Submit("", nil))
}

func TestOneAddressDefinesARealCluster(t *testing.T) {
	for _, release := range []string{"2.0.5-alpha", "3.4.2"} {
		c := sharedCluster(t, release)
		for _, where := range []string{c.Web, c.Web + "/cluster/apps", filepath.Join(c.Dir, "rm0")} {
			output, err := CheckWith("--cluster", "a="+where)
			WantText(t, fmt.Sprint(output, err), "ok     a: Hadoop "+release, strings.TrimPrefix(c.RPC, "127.0.0.1"), "<nil>")
		}
	}
	c := sharedCluster(t, "3.4.2")
	node := Dial(t, c.RPC, "3.4.2", "yarn").Invoke("getClusterNodes", nil).Get("nodeReports.0.httpAddress")
	for where, want := range map[string]string{
		"http://" + node:  "it answers 404 Not Found, where a ResourceManager would describe its cluster; give yarn.resourcemanager.webapp.address",
		"http://" + c.RPC: "it is a Hadoop RPC port; give yarn.resourcemanager.webapp.address",
	} {
		output, err := CheckWith("--cluster", "a="+where)
		WantText(t, fmt.Sprint(output, err), "FAULT  a: "+where+": "+want, "exit status 1")
		WantText(t, StartWithFlags(t, "--cluster", "a="+where).Output(), want)
	}

	// Its NM tells what a client address does not.
	g := StartWithFlags(t, "--cluster", "a="+c.RPC)
	awaitSchedulers(t, g)
	WantText(t, probe{t, sharedJVM(t, "3.4.2").Client(g.Address, "alice")}.sees("cat .yarngate/pins"), "schedulers="+c.RMs[0].Scheduler)
}

func TestAnAddressThatNodesCannotUseIsNamed(t *testing.T) {
	t.Parallel()
	const cause = "since that is loopback and node7.invalid is another host; set `listen`, or `advertise`"
	rm := StartFake(t, "3.4.2")
	remote := fakerm.Node("node7.invalid:1", "NS_RUNNING")
	remote["httpAddress"] = "" // so that nothing is sent there
	rm.Intercept("getClusterNodes", fakerm.Reply(Doc{"nodeReports": []Doc{remote}}))
	for _, flags := range [][]string{nil, {"--listen", ":8032", "--advertise", "localhost"}} {
		output, err := CheckWith(append(flags, "--cluster", "a="+rm.Web)...)
		WantText(t, fmt.Sprint(output, err), "FAULT  a: nodes cannot fetch the relay", cause, "exit status 1")
	}
	output, err := CheckWith("--advertise", "gateway.invalid", "--cluster", "a="+rm.Web)
	WantNoText(t, fmt.Sprint(output, err), "FAULT", "exit status")

	// This one ends before it connects anywhere.
	_, err = gate.StartWithFlags(t.Context(), binary, t.TempDir(), "--advertise", "127.0.0.1", "--cluster", "a=http://node7.invalid:8088")
	WantError(t, err, `advertise: cluster "a"`, cause)

	g := StartWithFlags(t, "--cluster", "a="+rm.Web)
	Check(t, g.AwaitLog(t.Context(), cause, 1))
	_, err = Dial(t, g.Address, "2.0.5-alpha", "alice").TrySubmit("", nil)
	WantError(t, err, "cannot give the job the relay", cause)
	AwaitStart(t, rm, Dial(t, g.Address, "3.4.2", "alice").Submit("", nil))
}

func TestTheRelaysRouteServesNothingElse(t *testing.T) {
	t.Parallel()
	rm := StartFake(t, "3.4.2")
	g := StartGateway(t, "%sadvertise: gateway.invalid:99", ClustersOf(rm))
	content := Must(os.ReadFile(binary + "-am"))(t)
	hash := fmt.Sprintf("%x", sha256.Sum256(content))
	id := Dial(t, g.Address, "2.0.5-alpha", "alice").Submit("", nil)
	AwaitStart(t, rm, id)
	WantText(t, rm.Submission(id).Get("am_container_spec.command.0"), "hash="+hash, "host='gateway.invalid'", "port='99'")
	if Get(t, g, "/relay/"+hash).Is(t, http.StatusOK).Text != string(content) {
		t.Error("it serves another file")
	}
	for _, path := range []string{"..%2fadmin-token", "%2e%2e", strings.Repeat("0", 64), strings.ToUpper(hash), hash + "/x", ""} {
		Get(t, g, "/relay/"+path).Is(t, http.StatusNotFound)
	}

	// A job's next attempt finds its own build after an upgrade.
	kept, earlier := filepath.Join(g.Dir, "yarngate-state", "relay"), strings.Repeat("1", 64)
	Check(t, os.Rename(filepath.Join(kept, hash), filepath.Join(kept, earlier)))
	if Get(t, g, "/relay/"+earlier).Is(t, http.StatusOK).Text != string(content) {
		t.Error("it has not kept the build")
	}
}

func TestToolsWorkWhereOnlyTheGatewayHasACertificate(t *testing.T) {
	home := sharedCluster(t, "3.4.2")
	secure := httptest.NewTLSServer(nil)
	secure.Close()
	cert, key := CertificateOf(t, secure)
	g := StartGateway(t, "tls: {cert: %s, key: %s}\nclusters: [{name: a, web: %q}]", cert, key, home.Web)
	p := probe{t, sharedJVM(t, "3.4.2").Client(g.Address, "alice")}
	id, pins := p.start("echo said ><LOG_DIR>/stdout; cat .yarngate/pins")
	defer p.kill(id)
	WantText(t, pins, "set.yarn.http.policy=HTTP_ONLY")
	logs := Must(hadoop.Tool(t.Context(), "3.4.2", t.TempDir(), Must(Command(g, "client-config"))(t), "LogsCLI",
		"-applicationId", id, "-am", "1", "-log_files", "stdout"))(t)
	output, err := logs.CombinedOutput()
	WantText(t, fmt.Sprint(string(output), err), "\nsaid\n", "<nil>")
}
