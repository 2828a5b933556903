package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/native"
)

func TestACollectorGetsTracesAndMetrics(t *testing.T) {
	needLong(t)
	for _, protocol := range []string{"grpc", "http/protobuf"} {
		t.Run(protocol, func(t *testing.T) {
			c, rm := startCollector(t), StartFake(t, "2.2.0")
			g := StartAsWritten(t, ClustersOf(rm), append(c.env(protocol), "OTEL_SERVICE_NAME=named-by-the-operator")...)
			Check(t, g.AwaitLog(t.Context(), "cluster is up", 1))
			alice := Dial(t, g.Address, "3.4.2", "alice")
			id := alice.NewID()
			trace, parent := traceparent("a")
			alice.Invoke("submitApplication", native.Submission(id, map[string]string{"TRACEPARENT": parent, "PASSWORD": "hunter2"}, Doc{"applicationTags": []string{"t"}}))
			c.awaitTrace(t, trace, "\nsubmitApplication [rpc.system.name=hadoop,rpc.method=submitApplication,yarngate.client.dialect=IPC 9,user.name=alice", "yarn.application.id="+id,
				"\nsubmitApplication > translate request", "\nsubmitApplication > place [yarngate.placement.eligible=[a]", "\nsubmitApplication > journal",
				"\nsubmitApplication > deliver > journal", "\nsubmitApplication > deliver > submitApplication [", "yarngate.cluster=a", "yarngate.release=2.2.0",
				"dropped=[ApplicationSubmissionContext.applicationTags]", "\nsubmitApplication > translate reply")
			handed := fmt.Sprint(rm.Submission(id))
			WantText(t, handed, "00-"+trace+"-")
			WantNoText(t, handed, parent)
			WantText(t, regexp.MustCompile(`msg=sent .*`).FindString(g.Output()), "trace_id="+trace)

			trace, parent = traceparent("b")
			Send(t, g, http.MethodGet, RESTRoot+"/apps/"+id+"/state", "", "traceparent", parent).Is(t, http.StatusOK)
			c.awaitTrace(t, trace, "\nGET /ws/v1/cluster/apps/{id}/state > getApplicationReport > getApplicationReport [")

			trace, parent = traceparent("c")
			Must(sharedJVM(t, "3.4.2").Client(g.Address, "alice", "context=hive_query_1,"+parent).Call(t.Context(), "getApplicationReport", id))(t)
			c.awaitTrace(t, trace, "\ngetApplicationReport > getApplicationReport [")

			Eventually(t, "metrics", func() error { return Holds(strings.Contains(c.received(), `"name":"rpc.server.call.duration"`)) })
			WantText(t, c.received(), "named-by-the-operator", `"name":"yarngate.queue.age"`)
			WantNoText(t, c.received(), "hunter2")
		})
	}
}

// The span queue holds 2,048, and no export ever ends. A call that waited for it would never return.
func TestADeadCollectorHoldsUpNothing(t *testing.T) {
	t.Parallel()
	g := StartAsWritten(t, ClustersOf(StartFake(t, "3.4.2")), "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+silentServer(t), "OTEL_BSP_SCHEDULE_DELAY=1",
		"OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000", "OTEL_METRIC_EXPORT_INTERVAL=10")
	alice := Dial(t, g.Address, "3.4.2", "alice")
	for range 1500 {
		alice.NewID()
	}
	Get(t, g, "/metrics").Is(t, http.StatusOK, `yarngate_client_dialect="IPC 9"} 1500`)
}

func TestTelemetryThatIsOffOrMisspelt(t *testing.T) {
	t.Parallel()
	rm := StartFake(t, "3.4.2")
	g := StartAsWritten(t, ClustersOf(rm), "OTEL_SDK_DISABLED=true")
	id := Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
	AwaitStart(t, rm, id)
	WantNoText(t, fmt.Sprint(rm.Submission(id))+g.Output(), "TRACEPARENT", "trace_id")
	Get(t, g, "/metrics").Is(t, http.StatusNotFound, "turned off")
	_, err := gate.Start(t.Context(), binary, t.TempDir(), ClustersOf(rm), "OTEL_TRACES_EXPORTER=jaeger")
	WantError(t, err, `OTEL_TRACES_EXPORTER has "jaeger"`)
}

func TestTheDashboardAlertsAndManualNameRealMetrics(t *testing.T) {
	t.Parallel()
	g := InFrontOf(t, "", StartFake(t, "3.4.2"))
	alice := Dial(t, g.Address, "3.4.2", "alice")
	alice.Submit("", nil)
	WantError(t, alice.Try("getApplicationReport", ByID("application_1_1")))
	for i := range 20 {
		_, err := alice.Call(t.Context(), fmt.Sprint("madeUp", i), nil)
		WantError(t, err)
	}
	served := Get(t, g, "/metrics").Is(t, http.StatusOK, `error_type="ApplicationNotFoundException"`, `rpc_method="_OTHER"`, `yarngate_cluster_up{yarngate_cluster="a"} 1`).Text
	WantNoText(t, served, "madeUp", "alice", "application_")

	words := regexp.MustCompile(`\b[a-z]+(_[a-z]+)+\b`)
	known := append(words.FindAllString(regexp.MustCompile(`(?m)^#.*`).ReplaceAllString(served, ""), -1), "histogram_quantile")
	var files struct {
		Panels []struct{ Targets []struct{ Expr string } }
		Groups []struct{ Rules []struct{ Expr string } }
	}
	Check(t, yaml.Unmarshal(Must(os.ReadFile("../deploy/grafana-dashboard.json"))(t), &files))
	Check(t, yaml.Unmarshal(Must(os.ReadFile("../deploy/alerts.yaml"))(t), &files))
	used := words.FindAllString(fmt.Sprint(files), -1)
	if len(files.Panels) == 0 || len(files.Groups) == 0 || len(used) < 30 {
		t.Fatalf("the files hold only %v", files)
	}
	for _, name := range used {
		if !slices.Contains(known, name) {
			t.Errorf("%s is no metric or label", name)
		}
	}
	manual := string(Must(os.ReadFile("../docs/telemetry.md"))(t))
	for _, family := range regexp.MustCompile(`# TYPE ((?:yarngate|rpc)_\w+)`).FindAllStringSubmatch(served, -1) {
		if !strings.Contains(manual, "`"+family[1]+"`") {
			t.Errorf("docs/telemetry.md lacks %s", family[1])
		}
	}
}
