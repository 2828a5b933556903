package sim

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

func TestTelemetryThatIsOffOrMisspelt(t *testing.T) {
	t.Setenv("OTEL_SDK_DISABLED", "true")
	SimulateAlone(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := StartAsWritten(t, ClustersOf(rm))
		id := Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
		AwaitStart(t, rm, id)
		WantNoText(t, fmt.Sprint(rm.Submission(id))+g.Output(), "TRACEPARENT", "trace_id")
		Get(t, g, "/metrics").Is(t, http.StatusNotFound, "turned off")
	})
	t.Setenv("OTEL_SDK_DISABLED", "")
	t.Setenv("OTEL_TRACES_EXPORTER", "jaeger")
	SimulateAlone(t, func(t testing.TB) {
		WantText(t, InFrontOf(t, "", StartFake(t, "3.4.2")).Output(), "variable=OTEL_TRACES_EXPORTER value=jaeger")
	})
}

func TestTheDashboardAlertsAndManualNameRealMetrics(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		g := InFrontOf(t, "", StartFake(t, "3.4.2"), StartFake(t, "3.4.2"))
		Must(Command(t, g, "migrate start a b --percent 0"))(t)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		alice.Submit("", nil)
		WantError(t, alice.Try("getApplicationReport", ByID("application_1_1")))
		for i := range 20 {
			_, err := alice.Call(t.Context(), fmt.Sprint("madeUp", i), nil)
			WantError(t, err)
		}
		served := Get(t, g, "/metrics").Is(t, http.StatusOK, `error_type="ApplicationNotFoundException"`,
			`rpc_method="_OTHER"`, `yarngate_cluster_up{yarngate_cluster="a"} 1`).Text
		WantNoText(t, served, "madeUp", "alice", "application_")

		words := regexp.MustCompile(`\b[a-z]+(_[a-z]+)+\b`)
		known := append(words.FindAllString(regexp.MustCompile(`(?m)^#.*`).ReplaceAllString(served, ""), -1),
			"histogram_quantile")
		var files struct {
			Panels []struct{ Targets []struct{ Expr string } }
			Groups []struct{ Rules []struct{ Expr string } }
		}
		Check(t, yaml.Unmarshal(Must(os.ReadFile("../../deploy/grafana-dashboard.json"))(t), &files))
		Check(t, yaml.Unmarshal(Must(os.ReadFile("../../deploy/alerts.yaml"))(t), &files))
		used := words.FindAllString(fmt.Sprint(files), -1)
		if len(files.Panels) == 0 || len(files.Groups) == 0 || len(used) < 30 {
			t.Fatalf("the files hold only %v", files)
		}
		for _, name := range used {
			if !slices.Contains(known, name) {
				t.Errorf("%s is no metric or label", name)
			}
		}
		manual := string(Must(os.ReadFile("../../docs/telemetry.md"))(t))
		for _, family := range regexp.MustCompile(`# TYPE ((?:yarngate|rpc)_\w+)`).FindAllStringSubmatch(served, -1) {
			if !strings.Contains(manual, "`"+family[1]+"`") {
				t.Errorf("docs/telemetry.md lacks %s", family[1])
			}
		}
	})
}
