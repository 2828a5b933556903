package sim

import (
	"net/http"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/fakerm"
)

func TestRESTRefusesAListOfAQueueThatNoClusterHas(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "3.4.2"), StartFake(t, "2.7.7")
		a.SetScheduler(fakerm.Scheduler{Queues: queues{{Name: "default"}}})
		b.SetScheduler(fakerm.Scheduler{Queues: queues{{Name: "default"}, {Name: "reports"}}})
		g := InFrontOf(t, "", a, b)
		wantStatus := func(queue string, want int) {
			t.Helper()
			if page := Get(t, g, RESTRoot+"/apps?queue="+queue); page.Status != want {
				t.Errorf("the queue %s gives %d, want %d: %s", queue, page.Status, want, page.Text)
			}
		}
		wantStatus("reports", http.StatusOK)
		wantStatus("nope", http.StatusBadRequest)
		b.Stop()
		AwaitUp(t, g, 1)
		wantStatus("nope", http.StatusOK) // b may have it by now
	})
}
