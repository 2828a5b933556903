package e2e

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
)

func TestAQueuedJobThatIsKilledOrExpiresNeverStarts(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		rm := downFake(t, "3.4.2")
		settings := clustersOf(rm) + state + "admins: [root-admin]\n"
		g := startGateway(t, "%s", settings)
		as := func(user string) caller { return dial(t, g.Address, "3.4.2", user) }
		alice := as("alice")
		own, byAdmin, byOperator, expiring := alice.submit("", nil), alice.submit("", nil), alice.submit("", nil), alice.submit("", nil)
		wantError(t, as("mallory").try("forceKillApplication", byID(own)), "YarnException", "only its owner")
		want(t, alice.do("forceKillApplication", byID(own)), "is_kill_completed", "true")
		want(t, as("root-admin").do("forceKillApplication", byID(byAdmin)), "is_kill_completed", "true")
		wantText(t, must(command(g, "queue cancel "+byOperator))(t), "is KILLED")

		check(t, g.Configure(settings+"queue: {max_wait: 1ms}"))
		check(t, g.Restart(t.Context()))
		wantText(t, as("alice").awaitReport(expiring, "yarn_application_state", "FAILED").Get("diagnostics"), "max_wait", "does not answer", "never started")
		check(t, g.Configure(settings))
		check(t, g.Restart(t.Context()))
		check(t, rm.Start())
		alice = as("alice")
		last := alice.submit("", nil)
		wantSet(t, awaitStarts(t, rm, 1), last)
		wantText(t, alice.awaitReport(byAdmin, "yarn_application_state", "KILLED", "final_application_status", "APP_KILLED").Get("diagnostics"), "root-admin")
		wantSet(t, alice.list(doc{"application_states": []string{"KILLED"}}), own, byAdmin, byOperator)
	})
}

func TestAKillIsAppliedWheneverTheRMShowsTheJob(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		rm := recoveringFake(t, "3.4.2")
		g := inFrontOf(t, state+"queue: {confirm: 0s}", rm)
		alice := dial(t, g.Address, "3.4.2", "alice")
		running := alice.submit("", nil)
		alice.awaitReport(running, "host", "am-host")

		late := make(chan func() (doc, error), 1)
		rm.Intercept("submitApplication", func(ctx context.Context, call fakerm.Call, answer func() (doc, error)) (doc, error) {
			late <- answer
			return fakerm.Hang(ctx, call, answer)
		})
		onItsWay := alice.submit("", nil)
		arrive := <-late
		want(t, alice.do("forceKillApplication", byID(onItsWay)), "is_kill_completed", "true")
		rm.Stop()
		want(t, alice.do("forceKillApplication", byID(running)), "is_kill_completed", "false") // its containers still run
		check(t, g.Restart(t.Context()))
		rm.Intercept("getApplications", fakerm.Reply(nil)) // as with filter-entity-list-by-user
		check(t, rm.Start())
		must(arrive())(t)

		straight := dial(t, rm.Address, "3.4.2", "alice")
		for _, id := range []string{running, onItsWay} {
			straight.awaitReport(id, "yarn_application_state", "KILLED")
			want(t, dial(t, g.Address, "3.4.2", "alice").report(id), "yarn_application_state", "KILLED")
		}
	})
}

func TestQueueCommandsAndTheAdminToken(t *testing.T) {
	t.Parallel()
	rm := downFake(t, "3.4.2")
	g := startGateway(t, "%s", clustersOf(rm))
	alice := dial(t, g.Address, "3.4.2", "alice")
	first, second := alice.submit("", doc{"application_name": "red\x1b[31m\nline"}), dial(t, g.Address, "3.4.2", "bob").submit("", nil)

	table := must(command(g, "queue list"))(t)
	wantText(t, table, first, `"red\x1b[31m\nline"`, "does not answer", "2 of 2 jobs")
	wantText(t, must(command(g, "queue show "+second))(t), "bob", "queued")
	want(t, commandJSON(t, g, "queue list --user bob"), "jobs.#", "1", "jobs.0.id", second, "jobs.0.eligible.0", "a")
	want(t, commandJSON(t, g, "queue list --limit 1"), "jobs.#", "1", "next", first, "total_jobs", "2")
	client := &api.Client{Address: g.Address}
	if page := must(client.Queue(t.Context(), api.QueueQuery{After: first}))(t); len(page.Jobs) != 1 || page.Jobs[0].ID != second || page.Next != "" {
		t.Errorf("the second page is %+v", page)
	}

	status := func(_ any, err error) int {
		if failure, ok := errors.AsType[*api.Error](err); ok {
			return failure.Status
		}
		check(t, err)
		return http.StatusOK
	}
	token := strings.TrimSpace(string(must(os.ReadFile(filepath.Join(g.Dir, "yarngate-state", "admin-token")))(t)))
	admin, wrong, ctx := &api.Client{Address: g.Address, Token: token}, &api.Client{Address: g.Address, Token: token + "x"}, t.Context()
	for name, statuses := range map[string][2]int{
		"no token":           {status(client.Cancel(ctx, first)), 401},
		"a wrong token":      {status(wrong.Cancel(ctx, first)), 401},
		"a backup":           {status(wrong.Backup(ctx)), 401},
		"a release":          {status(wrong.Release(ctx, api.Release{All: true})), 401},
		"a bad id":           {status(admin.Cancel(ctx, "job_1")), 400},
		"an unknown id":      {status(client.Job(ctx, "application_1_0001")), 404},
		"too long a page":    {status(client.Queue(ctx, api.QueueQuery{Limit: 10_001})), 400},
		"releasing nothing":  {status(admin.Release(ctx, api.Release{})), 400},
		"too large a body":   {status(admin.Release(ctx, api.Release{IDs: []string{strings.Repeat("x", 1<<20)}})), 413},
		"the token from its": {status(admin.Cancel(ctx, second)), 200},
	} {
		if statuses[0] != statuses[1] {
			t.Errorf("%s: status %d, want %d", name, statuses[0], statuses[1])
		}
	}
	want(t, alice.report(first), "yarn_application_state", "ACCEPTED")

	check(t, g.Configure(clustersOf(rm)+"admin_token: given-in-the-config"))
	check(t, g.Restart(ctx))
	check(t, rm.Start())
	awaitEmptyQueue(t, g)
	if got := status(admin.Cancel(ctx, first)); got != http.StatusUnauthorized {
		t.Errorf("the folder's token, once the config has one: %d", got)
	}
	_, err := command(g, "queue cancel "+first)
	wantError(t, err, "has left the queue")
}

func TestARestoredQueueWaitsForEveryClusterAndTheOperator(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		a, b := downFake(t, "3.4.2"), downFake(t, "2.7.7")
		g := startGateway(t, "%s%s", clustersOf(a, b), state)
		alice := dial(t, g.Address, "3.4.2", "alice")
		live, finished, neverSent := alice.submit("b,a", nil), alice.submit("b,a", nil), alice.submit("a", nil)
		backup := filepath.Join(t.TempDir(), "backup.db")
		want(t, commandJSON(t, g, "state backup "+backup), "queued", "3", "path", backup)
		check(t, b.Start())
		awaitStarts(t, b, 2)
		b.SetState(finished, "FINISHED")
		check(t, g.Stop())
		b.Stop()
		check(t, a.Start())

		fresh := "state: " + filepath.Join(t.TempDir(), "restored")
		if state != "" {
			fresh = "state: " + newDatabase(t)
		}
		check(t, g.Configure(clustersOf(a, b)+fresh))
		want(t, commandJSON(t, g, "state restore "+backup), "queued", "3")
		check(t, g.Restart(t.Context()))
		alice = dial(t, g.Address, "3.4.2", "alice")
		later := alice.submit("a", nil)
		_, err := command(g, "queue release --all")
		wantError(t, err, "every cluster must be asked first", `cluster "b"`)

		check(t, b.Start())
		alice.awaitReport(finished, "yarn_application_state", "FINISHED")
		alice.awaitReport(live, "host", "am-host")
		eventually(t, "the clusters to be asked", func() error {
			return holds(strings.Contains(alice.report(neverSent).Get("diagnostics"), "waits for an operator"))
		})
		wantSet(t, awaitStarts(t, a, 1), later)
		want(t, commandJSON(t, g, "queue release --all"), "released", "1")
		awaitEmptyQueue(t, g)
		wantSet(t, append(a.Started(), b.Started()...), live, finished, neverSent, later)
	})
}
