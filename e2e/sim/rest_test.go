package sim

import (
	"net/http"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

func TestTheRESTAPITreatsQueuedJobsAsRPCDoes(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		old := StartFake(t, "2.2.0")
		g := StartGateway(t, "%s", ClustersOf(old, DownFake(t, "3.4.2")))
		alice := Dial(t, g.Address, "3.4.2", "alice")
		running := alice.Submit("a", Doc{
			"applicationType":  "SPARK",
			"applicationTags":  []string{"one"},
			"application_name": "first",
		})
		queued := Dial(t, g.Address, "3.4.2", "bob").Submit("b", Doc{"queue": "etl"})
		old.SetState(running, "RUNNING")

		for filter, ids := range map[string][]string{
			"":                                    {running, queued},
			"states=accepted,NEW":                 {queued},
			"state=RUNNING":                       {running},
			"user=bob":                            {queued},
			"queue=etl":                           {queued},
			"applicationTypes=spark":              {running},
			"applicationTags=ONE,two":             {running},
			"name=first":                          {running},
			"limit=1":                             {running},
			"finalStatus=UNDEFINED&limit=1":       {running},
			"finalStatus=KILLED":                  nil,
			"startedTimeBegin=1&startedTimeEnd=2": nil,
			"finishedTimeBegin=1":                 nil,
		} {
			t.Log("with", filter)
			WantSet(t, Get(t, g, RESTRoot+"/apps?"+filter).Is(t, http.StatusOK).Each("apps.app", "id"), ids...)
		}
		for _, bad := range []string{
			"/apps?states=done", "/apps?limit=0", "/apps?startedTimeBegin=5&startedTimeEnd=1", "/apps/job_1_1",
			"/nodes?states=gone",
		} {
			Want(t, Get(t, g, RESTRoot+bad).Is(t, http.StatusBadRequest).Doc,
				"RemoteException.exception", "BadRequestException")
		}
		Want(t, Get(t, g, RESTRoot+"/metrics").Doc, "clusterMetrics.appsPending", "1",
			"clusterMetrics.appsRunning", "1", "clusterMetrics.appsKilled", "0")
		Want(t, Get(t, g, RESTRoot+"/apps/"+queued+"/appattempts").Doc, "appAttempts.appAttempt.#", "0")
		tracking := "/proxy/" + queued + "/"
		Want(t, Get(t, g, RESTRoot+"/apps/"+queued+"?user.name=bob").Is(t, http.StatusOK, `cluster \"b\"`).Doc,
			"app.state", "ACCEPTED", "app.trackingUrl", "http://"+g.Address+tracking)
		for _, link := range []string{tracking, "/cluster/app/" + queued} {
			WantText(t, Get(t, g, link).Is(t, http.StatusFound).Header.Get("Location"), "/jobs/"+queued)
		}
		Want(t, Get(t, g, RESTRoot+"/appstatistics?states=accepted").Doc, "appStatInfo.statItem.0.count", "1")

		kill := func(id, query, state string) Page {
			return Send(t, g, http.MethodPut, RESTRoot+"/apps/"+id+"/state"+query, `{"state": "`+state+`"}`)
		}
		kill(queued, "", "KILLED").Is(t, http.StatusForbidden, "dr.who")
		kill(queued, "?user.name=alice", "KILLED").Is(t, http.StatusForbidden, "only its owner")
		kill(queued, "?user.name=bob", "FAILED").Is(t, http.StatusBadRequest, "Only 'KILLED'")
		kill(queued, "?user.name=hue&doAs=bob", "KILLED").Is(t, http.StatusOK, "KILLED")
		Want(t, alice.Report(queued), "yarn_application_state", "KILLED")
	})
}
