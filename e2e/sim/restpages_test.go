package sim

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/wait"
)

// A site is a fake RM's web server, with pages that a test has written.
type site struct {
	*fakerm.RM
	web string

	mu    sync.Mutex
	pages map[string]http.HandlerFunc
	asked []*http.Request
}

func startSite(t testing.TB) *site {
	s := &site{RM: StartFake(t, "3.4.2"), pages: map[string]http.HandlerFunc{}}
	own := ProxyTo(t, s.RM)
	s.web = WebServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		page := s.pages[strings.TrimPrefix(r.URL.Path, RESTRoot)]
		s.asked = append(s.asked, r)
		s.mu.Unlock()
		if page == nil {
			page = own.ServeHTTP
		}
		page(w, r)
	})).URL
	return s
}

func (s *site) handle(path string, page http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pages[path] = page
}

func (s *site) show(path, format string, args ...any) {
	s.handle(path, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, format, args...)
	})
}

func (s *site) requests(path string) (found []*http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.asked {
		if r.URL.Path == RESTRoot+path {
			found = append(found, r)
		}
	}
	return found
}

func beforeSites(t testing.TB, sites ...*site) *gate.Gateway {
	settings := "admin_token: " + AdminToken + "\nclusters:\n"
	for i, s := range sites {
		settings += fmt.Sprintf("  - {name: %c, rpc: %q, web: %q}\n", 'a'+i, s.Address, s.web)
	}
	g := StartGateway(t, "%s", settings)
	AwaitUp(t, g, len(sites))
	return g
}

func TestCountsAreAddedAndSharesWorkedOutAgain(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := startSite(t), startSite(t)
		g := beforeSites(t, a, b)
		a.show("/metrics", `{"clusterMetrics":{"appsPending":1,"totalMB":1000,"allocatedMB":100}}`)
		b.show("/metrics", `{"clusterMetrics":{"appsPending":2,"totalMB":3000,"utilizedMBPercent":40,"later":5,
			"totalClusterResourcesAcrossPartition":{"memory":3500}}}`)
		const page = `{"scheduler":{"schedulerInfo":{"type":"capacityScheduler","usedCapacity":%d,"queueName":"root",
			"queues":{"queue":[%s]}}}}`
		const queue = `{"queueName":%q,"capacity":0,"usedCapacity":0,"absoluteCapacity":%d,"absoluteUsedCapacity":%d,
			"numApplications":1,"userLimit":100,"maximumAllocation":{"memory":%d},"resourcesUsed":{"memory":7}}`
		a.show("/scheduler", page, 20, fmt.Sprintf(queue, "etl", 100, 20, 4096))
		b.show("/scheduler", page, 60, fmt.Sprintf(queue+","+queue, "ml", 50, 50, 1, "etl", 50, 10, 8192))

		Want(t, Get(t, g, RESTRoot+"/metrics").Doc.Doc("clusterMetrics"), "appsPending", "3", "totalMB", "4000",
			"utilizedMBPercent", "40", "later", "5", "totalClusterResourcesAcrossPartition.memory", "4500")
		Want(t, Get(t, g, "/"+RESTRoot+"/metrics/?cluster=a").Doc, "clusterMetrics.totalMB", "1000")
		WantText(t, Send(t, g, http.MethodGet, RESTRoot+"/metrics", "", "Accept", "application/xml").Text,
			"<clusterMetrics><appsPending>3</appsPending>")
		joined := Get(t, g, RESTRoot+"/scheduler").Doc.Doc("scheduler.schedulerInfo")
		Want(t, joined, "usedCapacity", "50.0", "queues.queue.#", "2", "queues.queue.1.capacity", "37.5")
		Want(t, joined.Doc("queues.queue.0"), "capacity", "62.5", "absoluteUsedCapacity", "12.5",
			"usedCapacity", "20.0", "numApplications", "2", "userLimit", "100",
			"maximumAllocation.memory", "8192", "resourcesUsed.memory", "14")
		Get(t, g, RESTRoot+"/metrics?cluster=c").Is(t, http.StatusBadRequest, `no cluster is called \"c\"`, a.web)
	})
}

func TestManyMonitorsCostAnRMWhatOneDoes(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a := startSite(t)
		g := beforeSites(t, a)
		a.show("/metrics", `{"clusterMetrics":{"appsPending":1}}`)
		before := len(a.requests("/metrics"))
		for i := range 300 {
			Get(t, g, fmt.Sprint(RESTRoot, "/metrics?user.name=m", i%100)).Is(t, http.StatusOK)
			time.Sleep(10 * time.Millisecond)
		}
		if asked := len(a.requests("/metrics")) - before; asked != 3 {
			t.Errorf("in three seconds the RM was asked %d times", asked)
		}
	})
}

func TestASlowOrDeadClusterNeitherStallsNorPassesForEmpty(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := startSite(t), startSite(t)
		g := beforeSites(t, a, b)
		job := Dial(t, g.Address, "3.4.2", "alice").Submit("b", nil)
		a.show("/metrics", `{"clusterMetrics":{"totalMB":1}}`)
		b.show("/metrics", `{"clusterMetrics":{"totalMB":2}}`)
		a.show("/apps", `{"apps":{}}`)
		expect := func(total, stale, missing string) {
			t.Helper()
			time.Sleep(2 * time.Second)
			began := time.Now()
			page := Get(t, g, RESTRoot+"/metrics")
			Want(t, Doc{
				"total": page.Get("clusterMetrics.totalMB"), "quick": fmt.Sprint(time.Since(began) < 6*time.Second),
				"stale": page.Header.Get("Yarngate-Stale"), "missing": page.Header.Get("Yarngate-Missing"),
			}, "total", total, "quick", "true", "stale", stale, "missing", missing)
			WantSet(t, Get(t, g, RESTRoot+"/apps").Each("apps.app", "id"), job)
		}
		expect("3", "", "")
		hang := func(_ http.ResponseWriter, r *http.Request) { wait.For(r.Context(), time.Hour) }
		b.handle("/metrics", hang)
		b.handle("/apps", hang)
		expect("3", "b", "")
		alone := InBackground(func() error {
			return Holds(Get(t, g, RESTRoot+"/metrics?cluster=b").Status == http.StatusOK)
		})
		expect("3", "b", "")
		Check(t, <-alone)
		b.Stop()
		Get(t, g, RESTRoot+"/nodes/n:1").Is(t, http.StatusServiceUnavailable)
		expect("3", "b", "")
		time.Sleep(5 * time.Minute)
		expect("1", "", "b")
		a.Stop()
		Settle(t) // until the gateway has noticed, the page that it has just read is still good
		Get(t, g, RESTRoot+"/metrics").Is(t, http.StatusServiceUnavailable)
		Want(t, Get(t, g, RESTRoot+"/info").Doc, "clusterInfo.haState", "ACTIVE")
	})
}

func TestAListThatBreaksOffIsNotTakenForWhole(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a := startSite(t)
		g := beforeSites(t, a)
		a.show("/apps", `{"apps":{"app":[{"id":"application_1_0001","state":"RUNNING"},{"id":"appl`)
		address := "http://" + g.Address + RESTRoot + "/apps"
		request := Must(http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil))(t)
		response, err := gate.Transport().RoundTrip(request)
		if err == nil {
			_, err = io.ReadAll(response.Body)
			Check(t, response.Body.Close())
		}
		WantError(t, err, "EOF")
	})
}

func TestTheGatewayAddsOnlyWhatItKnowsBetter(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a := startSite(t)
		g := beforeSites(t, a)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		ended, running := alice.Submit("", nil), alice.Submit("", nil)
		a.SetState(ended, "KILLED")
		alice.AwaitReport(ended, "yarn_application_state", "KILLED")
		Must(Command(t, g, "cluster pause a"))(t)
		waiting := alice.Submit("", nil)
		const app = `{"id":%q,"name":"n","state":%q,"later":{"entry":1,"entry":2}}`
		// The RM has crashed before it saved the end, and is recovering both jobs.
		a.show("/apps", `{"apps":{"app":[`+app+","+app+"]}}", ended, "RUNNING", running, "NEW")
		a.show("/apps/"+running, `{"app":`+app+"}", running, "RUNNING")
		a.show("/apps/"+ended, `{"app":`+app+"}", ended, "RUNNING")
		list := Get(t, g, RESTRoot+"/apps").Is(t, http.StatusOK, fmt.Sprintf(app, running, "ACCEPTED")).Doc
		WantSet(t, list.Each("apps.app", "id"), ended, running, waiting)
		WantSet(t, list.Each("apps.app", "state"), "KILLED", "ACCEPTED", "ACCEPTED")
		WantSet(t, Get(t, g, RESTRoot+"/apps?states=accepted").Each("apps.app", "id"), running, waiting)
		WantText(t, a.requests("/apps")[1].URL.RawQuery, "SUBMITTED")
		WantSet(t, Get(t, g, RESTRoot+"/apps?states=new").Each("apps.app", "id"))
		Get(t, g, RESTRoot+"/apps/"+running).Is(t, http.StatusOK, fmt.Sprintf(app, running, "RUNNING"))
		Want(t, Get(t, g, RESTRoot+"/apps/"+ended).Doc, "app.state", "KILLED")
		WantSet(t, Get(t, g, RESTRoot+"/apps?name=other").Each("apps.app", "id"))
	})
}

func TestAnRMIsAskedAsTheCallerAndForNothingElse(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, other := startSite(t), startSite(t)
		a.Configure("hadoop.proxyuser.hue.users", "*")
		a.Configure("hadoop.proxyuser.hue.hosts", "*")
		g := beforeSites(t, a)
		a.show("/later", `{}`)
		for query, want := range map[string]string{
			"?x=1":                                   "x=1",
			"?user.name=bob&cluster=a":               "user.name=bob",
			"?user.name=hue&doAs=bob":                "user.name=bob",
			"?user.name=hue&DOAS=ann&callback=alert": "user.name=ann",
			"?User.Name=ops&delegation=t&op=GET":     "",
		} {
			Send(t, g, http.MethodGet, RESTRoot+"/later"+query, "", "Authorization", "Basic eA==", "Cookie", "a=b").
				Is(t, http.StatusOK)
			asked := a.requests("/later")
			last := asked[len(asked)-1]
			if last.URL.RawQuery != want || last.Header.Get("Authorization")+last.Header.Get("Cookie") != "" {
				t.Errorf("for %s the RM got %q and %v", query, last.URL.RawQuery, last.Header)
			}
		}
		for _, path := range []string{"/%2e%2e/%2e%2e/%2e%2e/conf", "/..;/conf", "/a%2F..%2F..%2Fconf", "/%252e%252e"} {
			if page := Get(t, g, RESTRoot+path); page.Status == http.StatusOK {
				t.Errorf("%s gives %.100s", path, page.Text)
			}
		}
		a.handle("/later", func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, other.web+r.URL.Path, http.StatusTemporaryRedirect)
		})
		Get(t, g, RESTRoot+"/later").Is(t, http.StatusServiceUnavailable, "not in the cluster's `web`")
		if len(other.requests("/later")) > 0 {
			t.Error("a redirect to another host was followed")
		}
		a.handle("/later", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html><script>x</script>") })
		WantNoText(t, Get(t, g, RESTRoot+"/later").Is(t, http.StatusBadGateway).Text, "script")
	})
}

func TestAStandbysRedirectIsFollowedWithinItsCluster(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a := startSite(t)
		twin := WebServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"for":%q}`, r.URL.Query().Get("user.name"))
		})).URL
		g := StartGateway(t, "clusters: [{name: a, rpc: %q, web: [%q, %q]}]", a.Address, a.web, twin)
		AwaitUp(t, g, 1)
		a.handle("/later", func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, twin+r.URL.Path, http.StatusTemporaryRedirect)
		})
		Want(t, Get(t, g, RESTRoot+"/later?user.name=bob").Doc, "for", "bob")
	})
}

func TestAStandbysRedirectIsFollowedToADiscoveredRM(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, twin := startSite(t), startSite(t)
		for key, value := range map[string]string{
			"ha.enabled": "true", "ha.rm-ids": "a,b", "address.a": a.Address,
			"address.b":        DownFake(t, "3.4.2").Address,
			"webapp.address.a": strings.TrimPrefix(a.web, "http://"),
			"webapp.address.b": strings.TrimPrefix(twin.web, "http://"),
		} {
			a.Configure("yarn.resourcemanager."+key, value)
		}
		twin.handle("/info", http.NotFound) // so that it is not taken for the active RM
		g := StartGateway(t, "clusters: [{name: a, web: %q}]", a.web)
		AwaitUp(t, g, 1)
		twin.show("/later", `{"from":"twin"}`)
		a.handle("/later", func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, twin.web+r.URL.Path, http.StatusTemporaryRedirect)
		})
		Get(t, g, RESTRoot+"/later?user.name=bob").Is(t, http.StatusOK, "twin")
	})
}

func TestLinksLeadToTheJobsOwnCluster(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := startSite(t), startSite(t)
		g := beforeSites(t, a, b)
		id := Dial(t, g.Address, "3.4.2", "alice").Submit("b", nil)
		attempt := "/cluster/appattempt/" + strings.Replace(id, "application", "appattempt", 1) + "_000001"
		for link, want := range map[string]string{
			"/proxy/" + id + "/api/v1/a%2Fb?cluster=x": b.Web + "/proxy/" + id + "/api/v1/a%2Fb?cluster=x",
			"/proxy/" + id + "?delegation=secret":      b.Web + "/proxy/" + id,
			"/cluster/app/" + id + "/":                 b.web + "/cluster/app/" + id + "/",
			attempt:                                    b.web + attempt,
			"/cluster/app/application_1_0001":          "/jobs/application_1_0001",
			"/cluster/scheduler":                       "/",
			"/cluster/apps/RUNNING?cluster=a":          a.web + "/cluster/apps/RUNNING",
		} {
			if got := Get(t, g, link).Is(t, http.StatusFound).Header.Get("Location"); got != want {
				t.Errorf("%s leads to %s, want %s", link, got, want)
			}
		}
		Get(t, g, "/proxy/application_1_0001/").Is(t, http.StatusNotFound)
		Send(t, g, http.MethodPost, RESTRoot+"/add-node-labels", "{}").Is(t, http.StatusBadRequest, a.web, b.web)
		b.show("/nodes/n:1", `{"node":{}}`)
		WantText(t, Send(t, g, http.MethodPost, RESTRoot+"/nodes/n:1/resource", "{}").
			Is(t, http.StatusTemporaryRedirect).Header.Get("Location"), b.web)
	})
}

func TestALongListIsWholeOrRefused(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := startSite(t), startSite(t)
		g := beforeSites(t, a, b)
		for i, s := range []*site{a, b} {
			var apps []string
			for number := range 2000 {
				apps = append(apps, fmt.Sprintf(`{"id":"application_%d_%04d","state":"RUNNING"}`, i+1, number+1))
			}
			s.show("/apps", `{"apps":{"app":[%s]}}`, strings.Join(apps, ","))
		}
		Want(t, Get(t, g, RESTRoot+"/apps").Doc, "apps.app.#", "4000")
		Want(t, Get(t, g, RESTRoot+"/apps?limit=2500").Doc, "apps.app.#", "2500")
		zipped := Send(t, g, http.MethodGet, RESTRoot+"/apps", "", "Accept-Encoding", "gzip")
		unzipped := Must(io.ReadAll(Must(gzip.NewReader(strings.NewReader(zipped.Text)))(t)))(t)
		WantText(t, string(unzipped), "application_1_2000", "application_2_2000", "]}}")
		b.handle("/apps", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"RemoteException":{"message":"Invalid deSelects string"}}`)
		})
		Get(t, g, RESTRoot+"/apps?deSelects=x").Is(t, http.StatusBadRequest, "deSelects")
	})
}

func TestABeanWithNoNumberIsJoined(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := startSite(t), startSite(t)
		g := beforeSites(t, a, b)
		const page = `{"beans" : [{"name" : "Hadoop:service=ResourceManager,name=QueueMetrics,q0=root",
			"AbsoluteUsedCapacity" : %s, "AppsRunning" : 2}, {"name" : "java.lang:type=Runtime", "Uptime" : 5}]}`
		a.show("/jmx", page, "NaN")
		b.show("/jmx", page, "0.5")
		a.show("/metrics", `{"clusterMetrics":{"totalMB":1000}}`)
		b.show("/metrics", `{"clusterMetrics":{"totalMB":3000}}`)
		Want(t, Get(t, g, "/jmx").Doc, "beans.0.AppsRunning", "4", "beans.0.AbsoluteUsedCapacity", "0.375",
			"beans.1.Uptime", "5")
	})
}
