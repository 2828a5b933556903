package sim

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

func TestVendorsVersionsAndWrongSettings(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm, other := StartFake(t, "2.6.5"), StartFake(t, "3.4.2")
		rm.Become("2.6.5", "2.6.0-cdh5.16.2")
		const cluster = "clusters: [{name: a, rpc: [%q], web: [%q], release: %q}]"
		Want(t, RunCheck(t, cluster, rm.Address, rm.Web, ""), "clusters.0.release", "2.6.0-cdh5.16.2",
			"clusters.0.schema", "2.6.5")
		for warning, report := range map[string]Doc{
			"or to another cluster":            RunCheck(t, cluster, rm.Address, other.Web, ""),
			"speaks IPC 8, but the RM":         RunCheck(t, cluster, rm.Address, rm.Web, "2.0.5-alpha"),
			"says 2.4.1, but the RM says 2.6.": RunCheck(t, cluster, rm.Address, rm.Web, "2.4.1"),
		} {
			WantText(t, strings.Join(report.Each("clusters.0.warnings", ""), "\n"), warning)
		}
	})
}

func TestOtherServersAreNamed(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		web := WebServer(t, http.NotFoundHandler())
		secure := TLSServer(t, http.NotFoundHandler())
		WantText(t, FaultAt(t, web.URL), "an HTTP server", "yarn.resourcemanager.address")
		WantText(t, FaultAt(t, secure.Listener.Addr().String()), "TLS")
		WantText(t, FaultAt(t, FreeAddress(t)), "connection refused")

		g := StartGateway(t, "clusters: [{name: a, rpc: [%q]}]", FreeAddress(t))
		Check(t, g.Configure(fmt.Sprintf("clusters: [{name: a, rpc: [%q]}]",
			strings.Replace(g.Address, "127.0.0.1", "localhost", 1))))
		Check(t, g.Restart(t.Context()))
		Check(t, g.AwaitLog(t.Context(), "it is this gateway itself", 1))
	})
}
