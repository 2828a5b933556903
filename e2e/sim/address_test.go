package sim

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/fakerm"
)

func TestOneWebAddressFindsAPairEvenWhileItIsDown(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		first, second := StartFake(t, "3.4.2"), DownFake(t, "3.4.2")
		for _, rm := range []*fakerm.RM{first, second} {
			for key, value := range map[string]string{
				"ha.enabled": "true", "ha.rm-ids": "a,b", "address.a": first.Address, "address.b": second.Address,
				"webapp.address.a": strings.TrimPrefix(first.Web, "http://"),
				"webapp.address.b": strings.TrimPrefix(second.Web, "http://"),
			} {
				rm.Configure("yarn.resourcemanager."+key, value)
			}
		}
		door := WebServer(t, ProxyTo(t, first))
		g := StartWithFlags(t, "--cluster", "prod="+door.URL)
		AwaitStart(t, first, Dial(t, g.Address, "3.4.2", "alice").Submit("", nil))

		// The host that the gateway was told of is lost, and the gateway restarts.
		door.Close()
		first.Stop()
		Check(t, second.Start())
		Check(t, g.Restart(t.Context()))
		AwaitStart(t, second, Dial(t, g.Address, "3.4.2", "alice").Submit("", nil))
		Eventually(t, "its web server", func() error { return Holds(StatusOf(t, g).Clusters[0].Web == second.Web) })
	})
}

func TestAWebAddressThatIsMovedToAnotherClusterIsFollowed(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		old, next := StartFake(t, "2.10.2"), StartFake(t, "3.4.2")
		var behind atomic.Pointer[fakerm.RM]
		behind.Store(old)
		door := WebServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ProxyTo(t, behind.Load()).ServeHTTP(w, r)
		}))
		g := StartWithFlags(t, "--cluster", "prod="+door.URL)
		behind.Store(next)
		Check(t, g.Restart(t.Context()))
		AwaitStart(t, next, Dial(t, g.Address, "3.4.2", "alice").Submit("", nil))
	})
}

func TestAClusterIsFoundAgainOnAnotherPort(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		old, moved := StartFake(t, "2.7.7"), StartFake(t, "3.4.2")
		g := StartGateway(t, "clusters: [{name: a, web: %q}]", old.Web)
		old.Configure("yarn.resourcemanager.address", moved.Address)
		old.Stop()
		Eventually(t, "the new port", func() error { return Holds(moved.Calls("getClusterMetrics") > 0) })
		AwaitStart(t, moved, Dial(t, g.Address, "3.4.2", "alice").Submit("", nil))
	})
}
