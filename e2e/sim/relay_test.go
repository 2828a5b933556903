package sim

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/fakerm"
)

func TestWhenTheRelayIsUsed(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rms := []*fakerm.RM{StartFake(t, "3.4.2"), StartFake(t, "2.0.5-alpha")}
		staging := t.TempDir()
		g := StartGateway(t, "staging: %s\n%sroutes: [{match: {name: always}, to: a, relay: always}, {to: a}]",
			staging, ClustersOf(rms...))
		for _, c := range []struct {
			client, name, hint string
			relayed            bool
		}{
			{"3.4.2", "", "", false},
			{"3.4.2", "always", "", true},
			{"3.4.2", "always", "never", false},
			{"3.4.2", "", " Always", true},
			{"2.1.0-beta", "", "", true}, {"2.0.5-alpha", "", "", true}, {"2.0.5-alpha", "", "never", false},
		} {
			id := Dial(t, g.Address, c.client, "alice").SubmitWith(Env{"YARNGATE_RELAY": c.hint},
				Doc{"application_name": c.name})
			AwaitStart(t, rms[0], id)
			if strings.Contains(fmt.Sprint(rms[0].Submission(id)), staging+"/relay/yarngate-am-") != c.relayed {
				t.Errorf("%+v: %v", c, rms[0].Submission(id))
			}
		}
		_, err := Dial(t, g.Address, "3.4.2", "alice").TrySubmitWith(Env{"YARNGATE_RELAY": "yes"}, nil)
		WantError(t, err, `YARNGATE_RELAY is "yes"`, "always")

		Check(t, os.Chmod(filepath.Join(staging, "relay"), 0o777))
		Check(t, g.AwaitLog(t.Context(), "only the gateway's user may be able to change it", len(rms)))
		WantText(t, fmt.Sprint(Explain(t, g, Env{"YARNGATE_RELAY": "always"})),
			"cannot give the job the relay", "drwxrwxrwx")

		// A job that needs it goes where it does not, or is refused.
		broken := StartGateway(t, "staging: %s\n%s", staging, ClustersOf(rms...))
		alpha := Dial(t, broken.Address, "2.0.5-alpha", "alice")
		AwaitStart(t, rms[1], alpha.SubmitWith(nil, nil))
		_, err = alpha.TrySubmit("a", nil)
		WantError(t, err, "cannot give the job the relay", "IPC 8", "drwxrwxrwx")
	})
}

func TestAnAddressThatNodesCannotUseIsNamed(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		const cause = "since that is loopback and node7.invalid is another host; set `listen`, or `advertise`"
		rm := StartFake(t, "3.4.2")
		remote := fakerm.Node("node7.invalid:1", "NS_RUNNING")
		remote["httpAddress"] = "" // so that nothing is sent there
		rm.Intercept("getClusterNodes", fakerm.Reply(Doc{"nodeReports": []Doc{remote}}))
		for _, flags := range [][]string{nil, {"--listen", ":8032", "--advertise", "localhost"}} {
			output, err := CheckWith(t, append(flags, "--cluster", "a="+rm.Web)...)
			WantText(t, fmt.Sprint(output, err), "FAULT  a: nodes cannot fetch the relay", cause, "exit status 1")
		}
		output, err := CheckWith(t, "--advertise", "gateway.invalid", "--cluster", "a="+rm.Web)
		WantNoText(t, fmt.Sprint(output, err), "FAULT", "exit status")

		// This one ends before it connects anywhere.
		_, err = gate.StartWithFlags(t.Context(), Binary(t), t.TempDir(), "--advertise",
			"127.0.0.1", "--cluster", "a=http://node7.invalid:8088")
		WantError(t, err, `advertise: cluster "a"`, cause)

		g := StartWithFlags(t, "--cluster", "a="+rm.Web)
		Check(t, g.AwaitLog(t.Context(), cause, 1))
		_, err = Dial(t, g.Address, "2.0.5-alpha", "alice").TrySubmit("", nil)
		WantError(t, err, "cannot give the job the relay", cause)
		AwaitStart(t, rm, Dial(t, g.Address, "3.4.2", "alice").Submit("", nil))
	})
}

func TestTheRelaysRouteServesNothingElse(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := StartGateway(t, "%sadvertise: gateway.invalid:99", ClustersOf(rm))
		content := relayStub()
		hash := fmt.Sprintf("%x", sha256.Sum256(content))
		id := Dial(t, g.Address, "2.0.5-alpha", "alice").Submit("", nil)
		AwaitStart(t, rm, id)
		WantText(t, rm.Submission(id).Get("am_container_spec.command.0"),
			"hash="+hash, "host='gateway.invalid'", "port='99'")
		if Get(t, g, "/relay/"+hash).Is(t, http.StatusOK).Text != string(content) {
			t.Error("it serves another file")
		}
		for _, path := range []string{
			"..%2fadmin-token", "%2e%2e", strings.Repeat("0", 64), strings.ToUpper(hash), hash + "/x", "",
		} {
			Get(t, g, "/relay/"+path).Is(t, http.StatusNotFound)
		}

		// A job's next attempt finds its own build after an upgrade.
		kept, earlier := filepath.Join(g.StateDir(), "relay"), strings.Repeat("1", 64)
		Check(t, os.Rename(filepath.Join(kept, hash), filepath.Join(kept, earlier)))
		if Get(t, g, "/relay/"+earlier).Is(t, http.StatusOK).Text != string(content) {
			t.Error("it has not kept the build")
		}
	})
}
