package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/internal/native"
)

func TestACollectorGetsTracesAndMetrics(t *testing.T) {
	needLong(t)
	for _, protocol := range []string{"grpc", "http/protobuf"} {
		t.Run(protocol, func(t *testing.T) {
			c, rm := startCollector(t), StartFake(t, "2.2.0")
			g := StartAsWritten(t, ClustersOf(rm),
				append(c.env(protocol), "OTEL_SERVICE_NAME=named-by-the-operator")...)
			AwaitUp(t, g, 1)
			alice := Dial(t, g.Address, "3.4.2", "alice")
			id := alice.NewID()
			trace, parent := traceparent("a")
			alice.Invoke("submitApplication",
				native.Submission(id, map[string]string{"TRACEPARENT": parent, "PASSWORD": "hunter2"},
					Doc{"applicationTags": []string{"t"}}))
			c.awaitTrace(t, trace,
				"\nsubmitApplication [rpc.system.name=hadoop,rpc.method=submitApplication,"+
					"yarngate.client.dialect=IPC 9,user.name=alice", "yarn.application.id="+id,
				"\nsubmitApplication > translate request",
				"\nsubmitApplication > place [yarngate.placement.eligible=[a]", "\nsubmitApplication > journal",
				"\nsubmitApplication > deliver > journal", "\nsubmitApplication > deliver > submitApplication [",
				"yarngate.cluster=a", "yarngate.release=2.2.0",
				"dropped=[ApplicationSubmissionContext.applicationTags]", "\nsubmitApplication > translate reply")
			handed := fmt.Sprint(rm.Submission(id))
			WantText(t, handed, "00-"+trace+"-")
			WantNoText(t, handed, parent)
			WantText(t, regexp.MustCompile(`msg=sent .*`).FindString(g.Output()), "trace_id="+trace)

			trace, parent = traceparent("b")
			Send(t, g, http.MethodGet, RESTRoot+"/apps/"+id+"/state", "", "traceparent", parent).Is(t, http.StatusOK)
			c.awaitTrace(t, trace,
				"\nGET /ws/v1/cluster/apps/{id}/state > getApplicationReport > getApplicationReport [")

			trace, parent = traceparent("c")
			Must(sharedJVM(t, "3.4.2").Client(g.Address, "alice", "context=hive_query_1,"+parent).Call(t.Context(),
				"getApplicationReport", id))(t)
			c.awaitTrace(t, trace, "\ngetApplicationReport > getApplicationReport [")

			Eventually(t, "metrics", func() error {
				return Holds(strings.Contains(c.received(), `"name":"rpc.server.call.duration"`))
			})
			WantText(t, c.received(), "named-by-the-operator", `"name":"yarngate.queue.age"`)
			WantNoText(t, c.received(), "hunter2")
		})
	}
}

// The span queue holds 2,048, and no export ever ends. A call that waited for it would never return.
func TestADeadCollectorHoldsUpNothing(t *testing.T) {
	NeedWallClock(t)
	t.Parallel()
	g := StartAsWritten(t, ClustersOf(StartFake(t, "3.4.2")), "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+silentServer(t),
		"OTEL_BSP_SCHEDULE_DELAY=1",
		"OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000", "OTEL_METRIC_EXPORT_INTERVAL=10")
	alice := Dial(t, g.Address, "3.4.2", "alice")
	for range 1500 {
		alice.NewID()
	}
	Get(t, g, "/metrics").Is(t, http.StatusOK, `yarngate_client_dialect="IPC 9"} 1500`)
}
