package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
)

func TestOneAddressDefinesARealCluster(t *testing.T) {
	for _, release := range []string{"2.0.5-alpha", "3.4.2"} {
		c := sharedCluster(t, release)
		for _, where := range []string{c.Web, c.Web + "/cluster/apps", filepath.Join(c.Dir, "rm0")} {
			output, err := CheckWith(t, "--cluster", "a="+where)
			WantText(t, fmt.Sprint(output, err), "ok     a: Hadoop "+release,
				strings.TrimPrefix(c.RPC, "127.0.0.1"), "<nil>")
		}
	}
	c := sharedCluster(t, "3.4.2")
	node := Dial(t, c.RPC, "3.4.2", "yarn").Invoke("getClusterNodes", nil).Get("nodeReports.0.httpAddress")
	for where, want := range map[string]string{
		"http://" + node: "it answers 404 Not Found, where a ResourceManager would describe its cluster; " +
			"give yarn.resourcemanager.webapp.address",
		"http://" + c.RPC: "it is a Hadoop RPC port; give yarn.resourcemanager.webapp.address",
	} {
		output, err := CheckWith(t, "--cluster", "a="+where)
		WantText(t, fmt.Sprint(output, err), "FAULT  a: "+where+": "+want, "exit status 1")
		WantText(t, StartWithFlags(t, "--cluster", "a="+where).Output(), want)
	}

	// Its NM tells what a client address does not.
	g := StartWithFlags(t, "--cluster", "a="+c.RPC)
	awaitSchedulers(t, g)
	WantText(t, probe{t, sharedJVM(t, "3.4.2").Client(g.Address, "alice")}.sees("cat .yarngate/pins"),
		"schedulers="+c.RMs[0].Scheduler)
}

func TestToolsWorkWhereOnlyTheGatewayHasACertificate(t *testing.T) {
	home := sharedCluster(t, "3.4.2")
	cert, key := CertificateOf(t, TLSServer(t, nil))
	g := StartGateway(t, "tls: {cert: %s, key: %s}\nclusters: [{name: a, web: %q}]", cert, key, home.Web)
	p := probe{t, sharedJVM(t, "3.4.2").Client(g.Address, "alice")}
	id, pins := p.start("echo said ><LOG_DIR>/stdout; cat .yarngate/pins")
	defer p.kill(id)
	WantText(t, pins, "set.yarn.http.policy=HTTP_ONLY")
	logs := Must(hadoop.Tool(t.Context(), "3.4.2", t.TempDir(), Must(Command(t, g, "client-config"))(t), "LogsCLI",
		"-applicationId", id, "-am", "1", "-log_files", "stdout"))(t)
	output, err := logs.CombinedOutput()
	WantText(t, fmt.Sprint(string(output), err), "\nsaid\n", "<nil>")
}
