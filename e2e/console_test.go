package e2e

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
)

// A site is a gateway in front of the clusters prod, batch and legacy.
type site struct {
	t   *testing.T
	g   *gate.Gateway
	rms []*fakerm.RM
}

func startSite(t *testing.T, settings string) site {
	NeedWallClock(t)
	t.Parallel()
	s := site{t: t, rms: []*fakerm.RM{DownFake(t, "3.4.2"), DownFake(t, "2.10.2"), DownFake(t, "2.7.7")}}
	for _, rm := range s.rms {
		rm.UseTrueClock()
		rm.SetScheduler(fakerm.Scheduler{Queues: []fakerm.Queue{{Name: "default"}, {Name: "etl"}}})
	}
	names := strings.NewReplacer("name: a", "name: prod", "name: b", "name: batch", "name: c", "name: legacy")
	s.g = StartGateway(t, "admin_token: %s\nattribute_types: {disks: long}\n%s%s", AdminToken,
		names.Replace(ClustersWith(s.rms, "attributes: {disks: 12}", "attributes: {disks: 4}", "")), settings)
	return s
}

func (s site) startClusters() {
	for _, rm := range s.rms {
		Check(s.t, rm.Start())
	}
	AwaitUp(s.t, s.g, len(s.rms))
}

func (s site) submit(user, cluster, name string) string {
	c := Dial(s.t, s.g.Address, "2.7.7", user)
	defer c.Close()
	return c.Submit(cluster, Doc{"application_name": name, "applicationType": "SPARK"})
}

// show waits until a job has started, and then changes its report.
func (s site) show(id, state string, fields Doc) {
	Eventually(s.t, "the start of "+id, func() error {
		for _, rm := range s.rms {
			if rm.Starts(id) > 0 {
				rm.Show(id, state, fields)
				return nil
			}
		}
		return Holds(false)
	})
}

var failure = Doc{
	"final_application_status": "APP_FAILED",
	"diagnostics": "User class threw exception: Path does not exist: hdfs://prod/in/2026-03-04\n" +
		"\tat org.apache.spark.sql.execution.datasources.DataSource.resolveRelation(DataSource.scala:369)",
}

func TestTheConsoleFollowsAFleetAsItChanges(t *testing.T) {
	s := startSite(t, "routes: [{match: {user: billing}, to: [legacy]}, {to: [prod, batch, legacy]}]\n")
	b := openBrowser(t, "http://"+s.g.Address)
	b.open("/")
	b.sees("body", "blocked", "No cluster can start a job", "not reached yet", "or earlier", "Nobody has connected")
	b.inspect("empty-clusters")
	b.click("Jobs")
	b.sees("main", "No jobs yet", s.g.Address)
	b.inspect("empty-jobs")
	b.click("Clusters")
	s.startClusters()
	b.sees("#health", "healthy")
	s.show(s.submit("alice", "prod", "train-ranker"), "RUNNING", nil)
	Dial(t, s.g.Address, "2.0.5-alpha", "samza").NewID()

	s.rms[2].Stop()
	b.sees("#health", "degraded")
	var id string
	for day := range 3 {
		id = s.submit("billing", "", fmt.Sprint("invoice-export 2026-03-0", day+1))
	}
	b.sees("#clusters article", "legacy", "down", "Since", "3 jobs wait for it")
	b.sees("main", "samza", "2.0.5-alpha")
	b.until("2", `document.querySelectorAll("time-chart canvas").length`)
	b.inspect("clusters")
	b.click("3 jobs wait")
	b.sees("#total", "3 jobs")
	b.click("invoice-export 2026-03-03")
	b.sees("#summary", `It is queued, because cluster "legacy" does not answer.`)
	Check(t, s.rms[2].Start())
	s.show(id, "RUNNING", nil)
	b.sees("main", `It is running on cluster "legacy".`, "It had to wait", "It was sent", "Logs", "2026-03-02")

	b.click("legacy")
	b.sees("main", "root.etl", "Largest container 8192 MB")
	WantNoText(t, b.text("main"), "Pause")
	b.click("Sign in")
	b.fill("Admin token", "wröng"+kb.Enter)
	b.sees("dialog", "not this gateway's admin token")
	b.press(kb.Escape)
	b.signIn("", AdminToken)
	b.click("Drain")
	b.sees("dialog", "go on: 3 now", "1 route", "will be refused")
	b.inspect("drain")
	b.click("Cancel")
	b.confirm("Pause", "Pause", "will wait in the queue")
	b.sees("main", "legacy is now paused", "An operator has paused it")
	waiting := s.submit("billing", "", "invoice-export 2026-03-04")
	b.sees("main", "1 job waits for it")
	b.inspect("cluster")
	b.confirm("Drain", "Drain", "otherwise wait: 1 now")
	b.sees("main", "An operator has drained it")

	s.g.Kill()
	b.sees("body", "no answer", "The gateway does not answer", "What you see is old", "drained")
	b.inspect("away")
	WantText(t, s.g.Output(), `/pause" ok=true`, `/drain" ok=true`)
	Check(t, s.g.Restart(t.Context()))
	b.sees("#health", "degraded")
	WantNoText(t, b.text("main"), "is old")
	b.confirm("Resume", "Resume", "1 job to take")
	b.sees("#health", "healthy")
	s.show(waiting, "FINISHED", failure)
	b.open("/cluster/app/application_1_0001")
	b.sees("main", "no record of application_1_0001")
	b.open("/jobs/" + waiting)
	b.sees("main", "failed", "Path does not exist", "DataSource.scala", "is paused", "final status FAILED")
	b.inspect("job")
	b.click("Logs")
	b.sees("main", "does not say where its logs are")

	b.open("/jobs/" + id)
	b.tabTo("Kill")
	b.press(kb.Enter)
	b.sees("dialog", "It is running on legacy. All its containers will be stopped.")
	b.tabTo("Kill the job")
	b.press(kb.Enter)
	b.sees("#summary", "It was killed")
	WantText(t, s.g.Output(), `/kill" ok=true`)
	b.click("Jobs")
	b.sees("#total", "5 jobs")
	b.inspect("jobs")
}

// quietProxy logs nothing of the requests that a page gives up.
func quietProxy(t *testing.T, address string) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(Must(url.Parse("http://" + address))(t))
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {}
	return proxy
}

func TestTheConsoleKeepsItsUsersPlace(t *testing.T) {
	s := startSite(t, "")
	s.startClusters()
	for i := range 60 {
		s.submit([]string{"alice", "bob"}[i%2], "prod", fmt.Sprintf("job-%02d.", i))
	}
	// The reply to a search for "slow" comes only when the test lets it.
	var polls atomic.Int32
	asked, late := make(chan struct{}, 10), make(chan struct{})
	proxy := quietProxy(t, s.g.Address)
	front := WebServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("q") == "slow" {
			asked <- struct{}{}
			<-late
		}
		proxy.ServeHTTP(w, r)
		if r.URL.Path == "/api/v1/status" {
			polls.Add(1)
		}
	}))
	awaitRefresh := func() {
		before := polls.Load()
		Eventually(t, "a refresh", func() error { return Holds(polls.Load() >= before+2) })
	}
	b := openBrowser(t, front.URL)
	b.open("/jobs")
	b.sees("main", "60 jobs", "1–25 of 60", "job-59.")
	x, y := b.find("Older")
	b.do(chromedp.MouseClickXY(x, y), chromedp.MouseClickXY(x, y), chromedp.MouseClickXY(x, y))
	b.sees("main", " of 60")
	b.until("true", `(first => document.querySelector("tbody").innerText.trim().startsWith(
		"job-" + String(60 - first).padStart(2, "0")))(parseInt(document.querySelector(".pager span").innerText))`)
	b.open("/jobs")
	b.click("Older")
	b.sees("main", "26–50 of 60", "job-34.")

	b.eval("scrollTo(0, 500)")
	b.click("job-22.")
	b.sees("h1", "job-22.")
	b.until("0 H1", "scrollY + ' ' + document.activeElement.tagName")
	b.eval("history.back()")
	b.sees("main", "26–50 of 60")
	b.until("500", "scrollY")
	b.do(chromedp.Reload())
	b.sees("main", "26–50 of 60")
	b.until("500", "scrollY")
	b.click("Newer")
	b.sees("main", "1–25 of 60")

	b.tabTo("User")
	b.press("bob")
	b.sees("#total", "30 jobs")
	b.fill("Id or name", "slow")
	<-asked
	b.fill("Id or name", "JOB-1")
	b.sees("#total", "5 jobs")
	close(late)
	awaitRefresh()
	b.sees("main", "5 jobs", "job-19.")
	b.until("?q=JOB-1&user=bob q", "location.search + ' ' + document.activeElement.name")
	b.eval("history.back()")
	b.sees("#total", "30 jobs")
	b.until(",bob", `["q", "user"].map(name => document.querySelector("main form")[name].value)`)

	// The last row has the focus and the selection, and new jobs would push it off the page.
	b.eval(`(a => {a.focus(); getSelection().selectAllChildren(a.firstChild)})(%s)`, control("job-11."))
	s.submit("bob", "prod", "newcomer")
	b.sees("main", "31 jobs", "held while you are in the list")
	b.until("job-11. true", `getSelection() + " " + document.activeElement.innerText.startsWith("job-11.")`)
	b.click("Queue")
	b.sees("tbody", "newcomer")

	// A cluster that goes down moves to the top.
	b.click("Clusters")
	b.tabTo("legacy")
	s.rms[2].Stop()
	b.sees("#clusters article", "legacy")
	b.until("legacy", "document.activeElement.innerText")
}

// The fleet's trouble stands above every view, and its reply may be the last to come.
func TestTheConsoleDoesNotJumpAsItOpens(t *testing.T) {
	NeedWallClock(t)
	t.Parallel()
	g := StartGateway(t, "%s", ClustersOf(DownFake(t, "3.4.2")))
	id := Dial(t, g.Address, "3.4.2", "alice").Submit("", Doc{"application_name": "nightly"})
	late := make(chan struct{})
	proxy := quietProxy(t, g.Address)
	front := WebServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/v1/status" {
			select {
			case <-late:
			case <-r.Context().Done():
			}
		}
		proxy.ServeHTTP(w, r)
	}))
	b := openBrowser(t, front.URL)
	b.open("/jobs/" + id)
	b.until("nightly · yarngate", "document.title")
	if b.eval(`document.querySelector("#summary") && !document.querySelector("#trouble .notice")`) == "true" {
		t.Error("the job is shown where the fleet's trouble will stand")
	}
	close(late)
	b.sees("main", "See the clusters", "nightly")
}

func TestTheConsoleShowsWhatUsersWriteAsText(t *testing.T) {
	s := startSite(t, "")
	s.startClusters()
	markup := `<img src=x onerror="document.title='run'">`
	name := markup + " تقرير يومي 夜間バッチ " + strings.Repeat("W", 3000)
	id := Dial(t, s.g.Address, "3.4.2", "<b>eve").
		Submit("", Doc{"application_name": name, "applicationTags": []string{markup}})
	s.show(id, "FAILED", Doc{"diagnostics": name, "trackingUrl": "javascript:alert(1)"})
	WantText(t, Get(t, s.g, "/jobs").Header.Get("Content-Security-Policy"),
		"default-src 'none'", "frame-ancestors 'none'")
	b := openBrowser(t, "http://"+s.g.Address)
	b.open("/jobs?q=" + url.QueryEscape(markup))
	b.sees("tbody", markup, "<b>eve", "failed")
	b.inspect("markup-jobs")
	b.click(markup)
	b.sees("#diagnostics", name)
	b.inspect("markup-job")
	b.until("0", `document.querySelectorAll("main img, main dd b, a[href^=javascript]").length`)
	b.open("/jobs/%3Cb%3E%FF")
	b.sees("main", "is not an application id")
	b.open("/jobs?outcome=faild")
	b.sees("main", "the nearest is failed")
	b.open("/clusters/prud")
	b.sees("main", `the nearest is "prod"`)

	b.click("Grant")
	b.click("Work it out")
	b.sees("#answer", "prod granted It grants 2048 MB and 1 vcore.", "The steps", "s old at")
	b.click("The settings")
	b.do(chromedp.Reload())
	b.sees("#answer", "It grants 2048 MB")
	b.click("The settings")
	b.inspect("grant")
	s.rms[1].Stop()
	b.sees("#health", "degraded")
	b.until("1", `document.querySelectorAll("details[open]").length`)
	b.fill("Memory", "64g"+kb.Enter)
	b.sees("#answer", "It refuses this container.", "could not be read again")
	b.click("Dry run")
	b.fill("Constraint", "disks >="+kb.Enter)
	b.sees("#answer > :first-child", "The job would be refused.", "YARNGATE_CONSTRAINT")
	b.fill("Constraint", "disks >= 8"+kb.Enter)
	b.sees("#answer > :first-child", "The job would go to prod.")
	b.sees("#answer", "batch ruled out")
	b.inspect("dry-run")
	b.fill("User", "never asked")
	b.eval("history.back()")
	b.until(",disks >=", `["user", "constraint"].map(name => document.querySelector("main form")[name].value)`)

	// Another origin's page can send a request, but not one that changes anything.
	live := s.submit("alice", "prod", "a bystander")
	other := WebServer(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }))
	elsewhere := openBrowser(t, "http://127.0.0.1:")
	elsewhere.do(chromedp.Navigate(other.URL))
	elsewhere.eval(`fetch(%q, {method: "POST", mode: "no-cors", credentials: "include"})`,
		"http://"+s.g.Address+"/api/v1/jobs/"+live+"/kill?user.name=alice")
	Want(t, Get(t, s.g, "/api/v1/jobs/"+live).Doc, "outcome", api.Accepted)
}

func TestAMigrationIsRunFromTheConsole(t *testing.T) {
	s := startSite(t, "routes: [{to: [legacy]}]\n")
	s.startClusters()
	round := 0
	runAll := func(failing string) {
		round++
		for _, name := range []string{"nightly-rollup", "invoice-export", "train-ranker", "page-views"} {
			fields := map[bool]Doc{true: failure}[name == failing]
			s.show(s.submit("etl", "", fmt.Sprintf("%s 2026-03-%02d", name, round)), "FINISHED", fields)
		}
	}
	for range 8 {
		runAll("")
	}
	b := openBrowser(t, "http://"+s.g.Address)
	b.open("/migrations")
	b.sees("main", "they are for operators")
	b.signIn("", AdminToken)
	b.sees("main", "No migration has been started")
	b.inspect("empty-migrations")
	Eventually(t, "the inventory", func() error {
		plan := Must(API(s.g, AdminToken).Plan(t.Context(), "legacy", "prod", api.Scope{}))(t)
		return Holds(plan.AsIs.Runs+plan.Changed.Runs == 32)
	})
	b.eval(`document.querySelector("main select").focus()`)
	b.press("l" + kb.Tab + "p" + kb.Tab + kb.Enter)
	b.sees("main", "legacy to prod", "has not been started", "4 recurring jobs", "can move")
	b.click("Start")
	b.fill("Share", "50")
	b.sees("dialog", "About 2 of the 4 recurring jobs")
	b.press(kb.Enter)
	b.sees("#summary", "It is at 50% of all jobs")
	b.click("Change the share")
	b.fill("Share", "100")
	b.click("Raise it")
	b.sees("dialog", "At 100%, 4 of 4 recurring jobs")
	b.click("Set the share")
	b.sees("#summary", "It is at 100%")
	for range 3 {
		runAll("invoice-export")
	}
	b.sees("main", "Pinned jobs", "the gateway", "pin-back", "0 of 8 → ", "its AM reported a failure")
	b.inspect("migration")
	b.confirm("Lift", "Lift the pin", "no longer be kept on legacy")
	b.confirm("Roll back", "Roll back", "will run on legacy again")
	b.sees("main", "rolled back", "unpin")
	Must(Command(t, s.g, "migrate start legacy prod --percent 1 --user etl"))(t)
	Must(Command(t, s.g, "migrate rollback legacy prod"))(t)
	b.sees("#summary", " 0% of the jobs of user etl")
	b.click("Start")
	b.fill("Share", "100"+kb.Enter)
	b.sees("#summary", "100% of the jobs of user etl")
	b.confirm("Finish", "Finish", "will stay on prod")
	b.sees("#outcome", "to prod is finished", "routes:")
	WantText(t, s.g.Output(), `/start" ok=true`, `/set" ok=true`, `/rollback" ok=true`, `/finish" ok=true`)
	b.click("Migrations")
	b.sees("tbody", "legacy to prod", "finished")
	b.inspect("migrations")
}

func TestTheConsoleOverHTTPS(t *testing.T) {
	NeedWallClock(t)
	t.Parallel()
	cert, key := CertificateOf(t, TLSServer(t, http.NotFoundHandler()))
	g := StartGateway(t, "%sadmin_token: %s\ntls: {cert: %s, key: %s}", ClustersOf(WithACLs(StartFake(t, "3.4.2"))),
		AdminToken, cert, key)
	id := Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
	b := openBrowser(t, "https://"+g.Address, chromedp.IgnoreCertErrors)
	b.open("/jobs/" + id)
	b.signIn("alice", "")
	b.sees("header", "alice", "healthy")
	b.confirm("Kill", "Kill the job", id)
	b.sees("#summary", "It was killed")
	WantText(t, g.Output(), "action=forceKillApplication ok=true user=alice")
	b.click("Sign out")
	b.sees("header", "Sign in")
	b.do(chromedp.Reload())
	b.sees("header", "healthy", "Sign in")
}

func TestTheConsoleWithKerberos(t *testing.T) {
	NeedWallClock(t)
	t.Parallel()
	r := sharedRealm(t)
	g := StartGateway(t, "%sadmin_token: %s\n%s", ClustersOf(DownFake(t, "3.4.2")), AdminToken, r.settings(""))
	own := r.dial(t, g, "alice").Submit("", Doc{"application_name": "of alice"})
	others := r.dial(t, g, "bob").Submit("", Doc{"application_name": "of bob"})
	origin := "http://" + strings.Replace(g.Address, "127.0.0.1", "localhost", 1)
	tickets := filepath.Join(t.TempDir(), "tickets")
	b := openBrowser(t, origin, chromedp.Env("KRB5CCNAME="+tickets, "KRB5_CONFIG="+r.Conf),
		chromedp.Flag("auth-server-allowlist", "localhost"))
	b.open("/jobs")
	b.sees("main", "needs a Kerberos ticket")
	b.inspect("sign-in")
	b.signIn("", AdminToken)
	b.sees("tbody", "of alice", "of bob")
	b.click("Sign out")
	b.sees("main", "needs a Kerberos ticket")

	Check(t, r.Command("kinit", "-c", tickets, "-k", "-t", r.Keytab("alice"), "alice").Run())
	b.open("/jobs")
	b.sees("main", "1 job", "of alice")
	b.open("/jobs/" + others)
	b.sees("main", "may not view")
	b.open("/jobs/" + own)
	b.confirm("Kill", "Kill the job", "will never start")
	b.sees("#summary", "It was killed by user alice")
}
