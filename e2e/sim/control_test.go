package sim

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
)

func TestAQueuedJobThatIsKilledOrExpiresNeverStarts(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		rm := DownFake(t, "3.4.2")
		settings := ClustersOf(rm) + state + "admins: [root-admin]\n"
		g := StartGateway(t, "%s", settings)
		as := func(user string) Caller { return Dial(t, g.Address, "3.4.2", user) }
		alice := as("alice")
		own := alice.Submit("", nil)
		byAdmin := alice.Submit("", nil)
		byOperator := alice.Submit("", nil)
		expiring := alice.Submit("", nil)
		WantError(t, as("mallory").Try("forceKillApplication", ByID(own)), "YarnException", "only its owner")
		Want(t, alice.Invoke("forceKillApplication", ByID(own)), "is_kill_completed", "true")
		Want(t, as("root-admin").Invoke("forceKillApplication", ByID(byAdmin)), "is_kill_completed", "true")
		WantText(t, Must(Command(t, g, "queue cancel "+byOperator))(t), "is KILLED")

		if Simulated(t) && !testing.Short() { // half a day of heartbeats takes seconds to simulate
			time.Sleep(defaultMaxWait - time.Second)
			Want(t, as("alice").Report(expiring), "yarn_application_state", "ACCEPTED")
		} else {
			Check(t, g.Configure(settings+"queue: {max_wait: 1ms}"))
			Check(t, g.Restart(t.Context()))
		}
		WantText(t, as("alice").AwaitReport(expiring, "yarn_application_state", "FAILED").Get("diagnostics"),
			"max_wait", "does not answer", "never started")
		Check(t, g.Configure(settings))
		Check(t, g.Restart(t.Context()))
		Check(t, rm.Start())
		alice = as("alice")
		last := alice.Submit("", nil)
		WantSet(t, AwaitStarts(t, rm, 1), last)
		WantText(t, alice.AwaitReport(byAdmin, "yarn_application_state", "KILLED",
			"final_application_status", "APP_KILLED").Get("diagnostics"), "root-admin")
		WantSet(t, alice.List(Doc{"application_states": []string{"KILLED"}}), own, byAdmin, byOperator)
	})
}

func TestAKillIsAppliedWheneverTheRMShowsTheJob(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		rm := RecoveringFake(t, "3.4.2")
		g := InFrontOf(t, state+onWallClock(t, "queue: {confirm: 0s}"), rm)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		running := alice.Submit("", nil)
		alice.AwaitReport(running, "host", "am-host")

		late := make(chan func() (Doc, error), 1)
		rm.Intercept("submitApplication",
			func(ctx context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
				late <- answer
				return fakerm.Hang(ctx, call, answer)
			})
		onItsWay := alice.Submit("", nil)
		arrive := <-late
		// Neither kill is complete: the one job may have run by now, and the other's containers still do.
		Want(t, alice.Invoke("forceKillApplication", ByID(onItsWay)), "is_kill_completed", "false")
		rm.Stop()
		Want(t, alice.Invoke("forceKillApplication", ByID(running)), "is_kill_completed", "false")
		Check(t, g.Restart(t.Context()))
		rm.Intercept("getApplications", fakerm.Reply(nil)) // as with filter-entity-list-by-user
		Check(t, rm.Start())
		Must(arrive())(t)

		straight := Dial(t, rm.Address, "3.4.2", "alice")
		for _, id := range []string{running, onItsWay} {
			straight.AwaitReport(id, "yarn_application_state", "KILLED")
			Dial(t, g.Address, "3.4.2", "alice").AwaitReport(id, "yarn_application_state", "KILLED")
		}
	})
}

func TestQueueCommandsAndTheAdminToken(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := DownFake(t, "3.4.2")
		g := StartGateway(t, "%s", ClustersOf(rm))
		alice := Dial(t, g.Address, "3.4.2", "alice")
		first := alice.Submit("", Doc{"application_name": "red\x1b[31m\nline"})
		second := Dial(t, g.Address, "3.4.2", "bob").Submit("", nil)

		table := Must(Command(t, g, "queue list"))(t)
		WantText(t, table, first, `"red\x1b[31m\nline"`, "does not answer", "2 of 2 jobs")
		WantText(t, Must(Command(t, g, "queue show "+second))(t), "bob", "queued")
		Want(t, CommandJSON(t, g, "queue list --user bob"), "jobs.#", "1",
			"jobs.0.id", second, "jobs.0.eligible.0", "a")
		Want(t, CommandJSON(t, g, "queue list --limit 1"), "jobs.#", "1", "next", first, "total_jobs", "2")
		client := API(g, "")
		page := Must(client.Queue(t.Context(), api.QueueQuery{After: first}))(t)
		if len(page.Jobs) != 1 || page.Jobs[0].ID != second || page.Next != "" {
			t.Errorf("the second page is %+v", page)
		}

		status := func(_ any, err error) int {
			if failure, ok := errors.AsType[*api.Error](err); ok {
				return failure.Status
			}
			Check(t, err)
			return http.StatusOK
		}
		token := strings.TrimSpace(string(Must(os.ReadFile(filepath.Join(g.StateDir(), "admin-token")))(t)))
		admin := API(g, token)
		wrong := API(g, token+"x")
		ctx := t.Context()
		for name, statuses := range map[string][2]int{
			"no token":          {status(client.Cancel(ctx, first)), 401},
			"a wrong token":     {status(wrong.Cancel(ctx, first)), 401},
			"a backup":          {status(wrong.Backup(ctx)), 401},
			"a release":         {status(wrong.Release(ctx, api.Release{All: true})), 401},
			"a bad id":          {status(admin.Cancel(ctx, "job_1")), 400},
			"an unknown id":     {status(client.Job(ctx, "application_1_0001")), 404},
			"too long a page":   {status(client.Queue(ctx, api.QueueQuery{Limit: 10_001})), 400},
			"releasing nothing": {status(admin.Release(ctx, api.Release{})), 400},
			"too large a body": {
				status(admin.Release(ctx, api.Release{IDs: []string{strings.Repeat("x", 1<<20)}})), 413,
			},
			"the token from its": {status(admin.Cancel(ctx, second)), 200},
		} {
			if statuses[0] != statuses[1] {
				t.Errorf("%s: status %d, want %d", name, statuses[0], statuses[1])
			}
		}
		Want(t, alice.Report(first), "yarn_application_state", "ACCEPTED")

		Check(t, g.Configure(ClustersOf(rm)+"admin_token: given-in-the-config"))
		Check(t, g.Restart(ctx))
		Check(t, rm.Start())
		AwaitEmptyQueue(t, g)
		if got := status(admin.Cancel(ctx, first)); got != http.StatusUnauthorized {
			t.Errorf("the folder's token, once the config has one: %d", got)
		}
		_, err := Command(t, g, "queue cancel "+first)
		WantError(t, err, "has left the queue")
	})
}

func TestARestoredQueueWaitsForEveryClusterAndTheOperator(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		a, b := DownFake(t, "3.4.2"), DownFake(t, "2.7.7")
		g := StartGateway(t, "%s%s", ClustersOf(a, b), state)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		live := alice.Submit("b,a", nil)
		finished := alice.Submit("b,a", nil)
		neverSent := alice.Submit("a", nil)
		backup := filepath.Join(t.TempDir(), "backup.db")
		Want(t, CommandJSON(t, g, "state backup "+backup), "queued", "3", "path", backup)
		Check(t, b.Start())
		AwaitStarts(t, b, 2)
		b.SetState(finished, "FINISHED")
		Check(t, g.Stop())
		b.Stop()
		Check(t, a.Start())

		fresh := "state: " + filepath.Join(t.TempDir(), "restored")
		if state != "" {
			fresh = "state: " + NewDatabase(t)
		}
		Check(t, g.Configure(ClustersOf(a, b)+fresh))
		Want(t, CommandJSON(t, g, "state restore "+backup), "queued", "3")
		Check(t, g.Restart(t.Context()))
		alice = Dial(t, g.Address, "3.4.2", "alice")
		later := alice.Submit("a", nil)
		_, err := Command(t, g, "queue release --all")
		WantError(t, err, "every cluster must be asked first", `cluster "b"`)

		Check(t, b.Start())
		alice.AwaitReport(finished, "yarn_application_state", "FINISHED")
		alice.AwaitReport(live, "host", "am-host")
		Eventually(t, "the clusters to be asked", func() error {
			return Holds(strings.Contains(alice.Report(neverSent).Get("diagnostics"), "waits for an operator"))
		})
		WantSet(t, AwaitStarts(t, a, 1), later)
		Want(t, CommandJSON(t, g, "queue release --all"), "released", "1")
		AwaitEmptyQueue(t, g)
		WantSet(t, append(a.Started(), b.Started()...), live, finished, neverSent, later)
	})
}
