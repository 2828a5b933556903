package sim

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
)

func awaitOutcome(t testing.TB, client *api.Client, id, outcome string) (job *api.Job) {
	t.Helper()
	Eventually(t, id+" to be "+outcome, func() (err error) {
		if job, err = client.Job(t.Context(), id); err == nil && job.Outcome != outcome {
			err = fmt.Errorf("it is %s", job.Outcome)
		}
		return err
	})
	return job
}

func TestJobsAreFoundByAnythingKnownOfThem(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "3.4.2"), StartFake(t, "2.7.7")
		a.UseTrueClock()
		a.SetScheduler(fakerm.Scheduler{Queues: []fakerm.Queue{{Name: "default"}, {Name: "etl"}}})
		g := InFrontOf(t, withToken, a, b)
		client := API(g, "")
		named := func(name string) Doc { return Doc{"application_name": name} }
		alice := Dial(t, g.Address, "3.4.2", "alice")
		failed := alice.Submit("a", Doc{"application_name": "Nightly Roll-up", "queue": "etl"})
		a.Show(failed, "FINISHED", Doc{"final_application_status": "APP_FAILED", "diagnostics": "Task 7 failed\nat"})
		time.Sleep(2 * time.Hour)
		// An RM's own id is lower than any that the gateway has minted since, though its job is the newer.
		direct := Dial(t, b.Address, "2.7.7", "bob").Submit("", named("Caf\u00e9 報告 100%_done"))
		b.SetState(direct, "FINISHED")
		awaitOutcome(t, client, direct, api.Succeeded)
		Must(Command(t, g, "cluster pause b"))(t)
		alice = Dial(t, g.Address, "3.4.2", "alice") // the idle one has been closed
		queued := alice.Submit("b", Doc{"application_name": "nightly export", "applicationType": "SPARK"})

		number := failed[strings.LastIndex(failed, "_")+1:]
		for query, wanted := range map[string][]string{
			"":                            {queued, direct, failed},
			"q=NIGHTLY":                   {queued, failed},
			"q=+roll-UP+":                 {failed},
			"q=CAFE%CC%81":                {direct},
			"q=報告":                        {direct},
			"q=%25_":                      {direct},
			"q=.*":                        nil,
			"q=" + failed:                 {failed},
			"q=" + number + "&user=alice": {failed},
			"q=job" + strings.TrimPrefix(failed, "application"):                     {failed},
			"q=container_e07" + strings.TrimPrefix(failed, "application") + "_01_1": {failed},
			"q=" + url.QueryEscape("http://rm:8088/proxy/"+direct+"/"):              {direct},
			"outcome=failed":      {failed},
			"outcome=Succeeded":   {direct},
			"state=failed":        {failed},
			"state=finished":      {direct, failed},
			"queue=root.etl":      {failed},
			"type=spark":          {queued},
			"cluster=b":           {queued, direct},
			"since=1h&user=alice": {queued},
			"until=1h&user=alice": {failed},
			"since=" + time.Now().Add(time.Hour).In(time.FixedZone("", 7200)).Format(time.RFC3339): nil,
		} {
			page := Get(t, g, "/api/v1/jobs?"+query).Is(t, http.StatusOK)
			if ids := page.Each("jobs", "id"); !slices.Equal(ids, wanted) || page.Get("total") != fmt.Sprint(len(ids)) {
				t.Errorf("%s finds %v of %s, want %v", query, ids, page.Get("total"), wanted)
			}
		}
		for query, cause := range map[string]string{
			"outcome=faild":                  "the nearest is failed",
			"since=yesterday":                "since: ",
			"q=" + strings.Repeat("x", 1001): "at most 1000 bytes",
			"q=%ff":                          "UTF-8",
			"before=application_1_1":         "not on record",
		} {
			Get(t, g, "/api/v1/jobs?"+query).Is(t, http.StatusBadRequest, cause)
		}
		Check(t, g.Restart(t.Context()))
		listed := Must(Command(t, g, "jobs nightly --outcome failed --since 7d"))(t)
		WantText(t, listed, failed, "FAILED", "Task 7 failed")
		WantNoText(t, listed, "FINISHED", queued)
	})
}

func TestAJobTellsWhatHappenedToIt(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := RecoveringFake(t, "3.4.2")
		rm.UseTrueClock()
		g := StartGateway(t, "%s", ClustersWith([]*fakerm.RM{rm}, "env: {SITE: a-secret-value}")+withToken)
		client := API(g, "")
		alice := Dial(t, g.Address, "2.7.7", "alice")
		earlier := alice.Submit("", Doc{"application_name": "report 2026-03-01"})
		rm.Finish(earlier, "FINISHED")
		awaitOutcome(t, client, earlier, api.Succeeded)
		rm.Stop()
		AwaitUp(t, g, 0)
		id := alice.Submit("", Doc{"application_name": "report 2026-03-02"})
		WantText(t, awaitOutcome(t, client, id, api.Queued).Summary,
			`It is queued, because cluster "a" does not answer.`)
		time.Sleep(time.Minute)
		Check(t, rm.Start())
		awaitOutcome(t, client, id, api.Accepted)

		waits := func(at int) Doc {
			return Doc{"diagnostics": fmt.Sprintf("[Thu %d] Queue's AM resource limit exceeded. Details : %[1]d", at)}
		}
		rm.Show(id, "ACCEPTED", waits(1))
		time.Sleep(15 * time.Second)
		rm.Show(id, "ACCEPTED", waits(2))
		time.Sleep(15 * time.Second)
		job := awaitOutcome(t, client, id, api.Accepted)
		WantText(t, job.Summary, "to start its ApplicationMaster: Queue's AM resource limit exceeded.")
		WantText(t, job.Diagnostics, "Details : 1") // a new time or figure alone costs no write

		rm.SetState(id, "RUNNING")
		time.Sleep(15 * time.Second)
		second := Doc{"currentApplicationAttemptId": Doc{"application_id": native.ID(id), "attemptId": 2}}
		rm.Show(id, "RUNNING", second)
		time.Sleep(15 * time.Second)
		second["diagnostics"] = "AM Container exited with exitCode: 137\n\tat Shell.run\x1b[2J"
		second["trackingUrl"] = "javascript://%0aalert(1)"
		rm.Show(id, "FAILED", second)
		awaitOutcome(t, client, id, api.Failed)
		Check(t, g.Restart(t.Context()))
		AwaitUp(t, g, 1)

		job = Must(client.Job(t.Context(), id))(t)
		var kinds []string
		for _, step := range job.Timeline {
			kinds = append(kinds, step.Kind)
		}
		WantText(t, fmt.Sprint(kinds), "[acknowledged waited sent started attempt ended]")
		WantText(t, job.Summary, `It failed on cluster "a" after 2m`, ": AM Container exited with exitCode: 137.")
		if job.Links.Tracking != "" || job.MayKill || len(job.OtherRuns) != 1 || job.OtherRuns[0].ID != earlier {
			t.Errorf("%+v", job)
		}
		text := Must(Command(t, g, "jobs "+id))(t)
		WantText(t, text, job.Summary, "at Shell.run", `It had to wait: cluster "a" does not answer.`,
			"Attempt 2 began", "variables are set: ", "SITE", "http://"+g.Address+job.Links.Logs, earlier)
		WantNoText(t, text+fmt.Sprint(job), "a-secret-value", "javascript")
		WantNoText(t, text, "\x1b")
		rm.Stop()
		AwaitUp(t, g, 0)
		Get(t, g, "/api/v1"+job.Links.Logs).Is(t, http.StatusServiceUnavailable, "does not answer")
		_, err := Command(t, g, "jobs application_1_0001")
		WantError(t, err, "no record of application_1_0001")
	})
}

func TestAJobsDetailsAndItsKillFollowItsClustersRules(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := WithACLs(DownFake(t, "3.4.2"))
		Check(t, rm.Start())
		g := InFrontOf(t, withToken, rm)
		as := func(user string) *api.Client {
			client := API(g, "")
			client.User = user
			return client
		}
		rm.Intercept("getQueueUserAcls", func(_ context.Context, _ fakerm.Call, _ func() (Doc, error)) (Doc, error) {
			return Doc{}, nil
		})
		alice := Dial(t, g.Address, "3.4.2", "alice")
		failed, live := alice.Submit("", nil), alice.Submit("", nil)
		rm.Show(failed, "FAILED", Doc{"diagnostics": "a private cause"})
		WantText(t, awaitOutcome(t, as("alice"), failed, api.Failed).Summary, "a private cause")
		for _, path := range []string{"jobs", "jobs/" + failed, "jobs/" + live} {
			page := Get(t, g, "/api/v1/"+path+"?user.name=bob").Is(t, http.StatusOK, `"user":"alice"`)
			WantNoText(t, page.Text, "private", "am-host", "/proxy/", "may_kill", "edits")
		}
		Want(t, Get(t, g, "/api/v1/jobs/"+failed+"?user.name=bob").Doc, "restricted", "true")

		Must(Command(t, g, "cluster pause a"))(t)
		queued := alice.Submit("", nil)
		_, err := as("bob").Kill(t.Context(), queued)
		WantError(t, err, "cannot perform operation")
		Send(t, g, http.MethodPost, "/api/v1/jobs/"+queued+"/kill?user.name=alice", "", "Sec-Fetch-Site", "cross-site").
			Is(t, http.StatusForbidden)
		WantText(t, Must(as("alice").Kill(t.Context(), queued))(t).Summary, "It was killed by user alice. It never")
		Must(API(g, AdminToken).Kill(t.Context(), live))(t)
		awaitOutcome(t, as("alice"), live, api.Killed)
		WantText(t, g.Output(), "action=forceKillApplication ok=false user=bob",
			"action=forceKillApplication ok=true user=alice", `/kill" ok=true path=/api/v1/jobs/`+live)
	})
}

func TestHealthyMeansThatAJobCouldStart(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := RecoveringFake(t, "3.4.2")
		g := InFrontOf(t, withToken, rm)
		await := func(health string, kinds ...string) (cluster api.Cluster) {
			t.Helper()
			Eventually(t, health, func() error {
				status := StatusOf(t, g)
				cluster = status.Clusters[0]
				isKind := func(trouble api.Trouble, kind string) bool { return trouble.Kind == kind }
				if status.Health != health || !slices.EqualFunc(cluster.Troubles, kinds, isKind) {
					return fmt.Errorf("%s: %+v", status.Health, cluster.Troubles)
				}
				return nil
			})
			return cluster
		}
		wantSince := func(trouble api.Trouble, since time.Time) {
			t.Helper()
			if trouble.Since.Sub(since).Abs() > 3*time.Second || trouble.OrEarlier {
				t.Errorf("%+v, want it since %s", trouble, since)
			}
		}
		await(api.Healthy)
		time.Sleep(time.Minute)
		rm.SetScheduler(fakerm.Scheduler{NoNodes: true})
		began := time.Now()
		await(api.Blocked, "no nodes")
		time.Sleep(time.Minute)
		wantSince(await(api.Blocked, "no nodes").Troubles[0], began)
		rm.SetScheduler(fakerm.Scheduler{Queues: []fakerm.Queue{{Name: "default", Stopped: true}}})
		await(api.Blocked, "stopped")
		rm.SetScheduler(fakerm.Scheduler{})
		await(api.Healthy)

		rm.Stop()
		began = time.Now()
		await(api.Blocked, "down")
		alice := Dial(t, g.Address, "3.4.2", "alice")
		for range 121 {
			alice.Submit("", nil)
		}
		time.Sleep(time.Hour)
		cluster := await(api.Blocked, "down")
		wantSince(cluster.Troubles[0], began)
		WantText(t, Must(Command(t, g, "status"))(t), "a: down for 1h0m", "queued for it: 121")

		Must(Command(t, g, "cluster pause a"))(t)
		began = time.Now()
		time.Sleep(time.Minute)
		Check(t, g.Restart(t.Context()))
		cluster = await(api.Blocked, "down", "paused")
		wantSince(cluster.Troubles[1], began)
		if !cluster.Troubles[0].OrEarlier || cluster.Queued != 121 {
			t.Errorf("after a restart: %+v", cluster)
		}
	})
}

func TestAClusterThatNoRouteLeadsToMakesNothingHealthy(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		g := StartGateway(t, "%s", ClustersOf(DownFake(t, "2.7.7"), StartFake(t, "3.4.2"))+onlyToA)
		WantText(t, StatusOf(t, g).Health, api.Blocked)
	})
}

func TestTheConsolesReadsCostAnRMNothing(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := InFrontOf(t, withToken, rm)
		id := Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
		time.Sleep(time.Hour)
		calls := func() (all int) {
			for _, method := range []string{
				"getApplicationReport", "getApplications", "getApplicationAttempts", "getClusterNodes", "getQueueInfo",
				"getQueueUserAcls", "getClusterMetrics", "getNewApplication",
			} {
				all += rm.Calls(method)
			}
			return all
		}
		Settle(t)
		before := calls()
		for _, path := range []string{"status", "jobs?q=a", "jobs/" + id, "clusters/a/capacity", "migrations"} {
			Send(t, g, http.MethodGet, "/api/v1/"+path, "", "Authorization", "Bearer "+AdminToken).Is(t, http.StatusOK)
			Get(t, g, "/api/v1/"+path)
		}
		if Settle(t); calls() != before {
			t.Errorf("the RM got %d calls", calls()-before)
		}
	})
}
