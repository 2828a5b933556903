package sim

import (
	"fmt"
	"net/http"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

func TestRetiringAClusterEndsItsJobsAndForgetsItsState(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"configured", "dropped by force"} {
		t.Run(when, func(t *testing.T) {
			onBothJournals(t, func(t testing.TB, state string) {
				a, b := StartFake(t, "3.4.2"), StartFake(t, "2.7.7")
				g := InFrontOf(t, state, a, b)
				reload := func(settings, flags string) error {
					Check(t, g.Configure(settings+state))
					_, err := Command(t, g, "reload "+flags)
					return err
				}
				alice := Dial(t, g.Address, "3.4.2", "alice")
				running, done, other := alice.Submit("b", nil), alice.Submit("b", nil), alice.Submit("a", nil)
				direct := Dial(t, b.Address, "2.7.7", "bob").Submit("", nil)
				b.SetState(done, "FINISHED")
				awaitWatcher(t, b)
				_, err := Command(t, g, "cluster retire b")
				WantError(t, err, "still has a ResourceManager")
				Send(t, g, http.MethodPost, "/api/v1/clusters/b/retire", "").Is(t, http.StatusUnauthorized)
				b.Stop()
				AwaitUp(t, g, 1)
				waiting := alice.Submit("b", nil)
				Must(Command(t, g, "cluster drain b"))(t)

				WantError(t, reload(ClustersOf(a), ""), "yarngate cluster retire")
				if when != "configured" {
					Check(t, reload(ClustersOf(a), "--force"))
					WantText(t, alice.Report(running).Get("diagnostics"), "stale")
					Want(t, alice.Invoke("forceKillApplication", ByID(running)), "is_kill_completed", "false")
				}
				Want(t, CommandJSON(t, g, "cluster retire b"), "unknown", "2",
					"configured", fmt.Sprint(when == "configured"))
				Check(t, reload(ClustersOf(a), ""))
				Want(t, CommandJSON(t, g, "cluster retire b"), "unknown", "0", "failed", "0")
				WantText(t, g.Output(), "/api/v1/clusters/b/retire")

				WantText(t, awaitUnknown(t, g, running), `"b" was retired`)
				WantError(t, alice.Try("getApplicationReport", ByID(direct)), notFound)
				Want(t, alice.Report(waiting), "yarn_application_state", "FAILED")
				Want(t, alice.Report(done), "yarn_application_state", "FINISHED")
				Want(t, alice.Report(other), "yarn_application_state", "ACCEPTED")
				Want(t, CommandJSON(t, g, "jobs --cluster b"), "jobs.#", "3")

				successor := StartFake(t, "3.4.2")
				Check(t, reload(ClustersOf(a, successor), ""))
				AwaitStart(t, successor, alice.Submit("b", nil))
			})
		})
	}
}

func TestAnUnknownNameIsAnErrorThatSuggestsTheNearest(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		g := StartGateway(t, "clusters: [{name: legacy, rpc: [%q]}]", StartFake(t, "3.4.2").Address)
		for words, nearest := range map[string]string{
			"jobs --cluster legasy":  `"legacy"`,
			"cluster retire legasy":  `"legacy"`,
			"cluster pause legasy":   `"legacy"`,
			"jobs --state-is runner": "RUNNING",
			"cluster retier legacy":  `"retire"`,
			"queue lsit":             `"list"`,
		} {
			_, err := Command(t, g, words)
			WantError(t, err, "the nearest is "+nearest)
		}
		Get(t, g, "/api/v1/jobs?cluster=%00").Is(t, http.StatusBadRequest, "no cluster is called")
	})
}
