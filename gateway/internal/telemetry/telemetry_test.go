package telemetry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	traceID     = "0af7651916cd43dd8448eb211c80319c"
	traceparent = "00-" + traceID + "-b7ad6b7169203331-01"
)

// TestMain keeps the tests from a collector that the developer's shell may name.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	os.Exit(m.Run())
}

func start(t *testing.T) *Telemetry {
	t.Helper()
	telemetry, err := New(t.Context(), "1.0", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(telemetry.Close)
	return telemetry
}

func TestVariablesChooseTheExporters(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://collector "
	off := exporters{}
	scraped := exporters{on: true}
	overHTTP := exporters{on: true, otlp: true}
	overGRPC := exporters{on: true, otlp: true, grpc: true}
	for _, c := range []struct {
		variables       string
		traces, metrics exporters
		logged          string
	}{
		{variables: "", traces: off, metrics: scraped},
		{variables: endpoint, traces: overHTTP, metrics: overHTTP},
		{variables: "EXPORTER_OTLP_TRACES_ENDPOINT=http://collector", traces: overHTTP, metrics: scraped},
		{variables: endpoint + "EXPORTER_OTLP_PROTOCOL=grpc", traces: overGRPC, metrics: overGRPC},
		{variables: endpoint + "EXPORTER_OTLP_METRICS_PROTOCOL=grpc", traces: overHTTP, metrics: overGRPC},
		{variables: endpoint + "TRACES_EXPORTER=none METRICS_EXPORTER=prometheus", traces: off, metrics: scraped},
		{variables: "TRACES_EXPORTER=OTLP METRICS_EXPORTER=prometheus,otlp", traces: overHTTP, metrics: overHTTP},
		{variables: "METRICS_EXPORTER=none", traces: off, metrics: off},
		{variables: endpoint + "SDK_DISABLED=TRUE", traces: off, metrics: off},
		{variables: "EXPORTER_OTLP_PROTOCOL=http/json", traces: off, metrics: scraped},
		{endpoint + "EXPORTER_OTLP_PROTOCOL=http/json", overHTTP, overHTTP, "value=http/json signal=metrics"},
		{endpoint + "EXPORTER_OTLP_PROTOCOL=thrift", overHTTP, overHTTP, "value=thrift signal=traces"},
		{variables: "TRACES_EXPORTER=zipkin", metrics: scraped, logged: "value=zipkin"},
		{variables: "TRACES_EXPORTER=console", traces: exporters{on: true, console: true}, metrics: scraped},
		{variables: "RESOURCE_ATTRIBUTES=team=data,", metrics: scraped, logged: "OTEL_RESOURCE_ATTRIBUTES"},
		{variables: "PROPAGATORS=b3 LOGS_EXPORTER=otlp BSP_SCHEDULE_DELAY=soon", metrics: scraped},
	} {
		t.Run(c.variables, func(t *testing.T) {
			for variable := range strings.FieldsSeq(c.variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv("OTEL_"+name, value)
			}
			var logged strings.Builder
			log := slog.New(slog.NewTextHandler(&logged, nil))
			traces := readExporters(log, "TRACES")
			metrics := readExporters(log, "METRICS", "prometheus")
			if traces != c.traces || metrics != c.metrics {
				t.Errorf("traces %+v, metrics %+v", traces, metrics)
			}
			if !traces.otlp && !metrics.otlp { // closing would call the collector
				telemetry, err := New(t.Context(), "1.0", log)
				if err != nil {
					t.Fatal(err)
				}
				telemetry.Close()
			}
			if (logged.Len() > 0) != (c.logged != "") || !strings.Contains(logged.String(), c.logged) {
				t.Errorf("it logged %q, want %q", &logged, c.logged)
			}
		})
	}
}

func TestGatewaysInOneProcessCountOnlyTheirOwnCalls(t *testing.T) {
	for seconds := 1; seconds <= 4; seconds++ {
		t.Run(fmt.Sprint(seconds), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				telemetry := start(t)
				ctx, served := telemetry.Serve(t.Context(), "submitApplication", "ipc9")
				_, called := telemetry.Call(ctx, "submitApplication", "prod")
				time.Sleep(time.Duration(seconds) * time.Second)
				called.Finish(ctx, yarn.ErrUnavailable)
				served.Finish(ctx, nil)

				page := httptest.NewRecorder()
				telemetry.Metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
				const method = `rpc_method="ApplicationClientProtocol/submitApplication",rpc_system_name="hadoop"`
				for _, series := range []string{
					`rpc_server_call_duration_seconds_sum{` + method + `,yarngate_client_dialect="ipc9"}`,
					`rpc_client_call_duration_seconds_sum{error_type="unavailable",` + method +
						`,yarngate_cluster="prod"}`,
				} {
					if line := fmt.Sprintln(series, seconds); !strings.Contains(page.Body.String(), line) {
						t.Errorf("no %sin\n%s", line, page.Body)
					}
				}
			})
		})
	}
}

func TestEachScrapeCountsEveryCallThatHasEnded(t *testing.T) {
	telemetry, _ := traced(t)
	untraced := *telemetry
	untraced.tracer = nil
	ended := 0
	for _, calls := range []int{1, batchSize - 1, batchSize, 3*batchSize + 1} {
		for i := range calls {
			by := &untraced
			if i%100 == 99 {
				by = telemetry
			}
			ctx, served := by.Serve(t.Context(), "getApplicationReport", "ipc9")
			served.Finish(ctx, nil)
		}
		ended += calls
		page := httptest.NewRecorder()
		telemetry.Metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		count := fmt.Sprintf(`(?m)^rpc_server_call_duration_seconds_count\{.*\} %d$`, ended)
		if text := page.Body.String(); !regexp.MustCompile(count).MatchString(text) || strings.Contains(text, "flush") {
			t.Errorf("after %d calls, the page is\n%s", ended, text)
		}
	}
}

func TestCallsAreHarmlessWhenAllIsOff(t *testing.T) {
	t.Setenv("OTEL_SDK_DISABLED", "true")
	telemetry := start(t)
	ctx, served := telemetry.Serve(t.Context(), Other, "ipc9")
	served.Finish(ctx, nil)
	_, called := (*Telemetry)(nil).Call(ctx, Other, "prod")
	called.Finish(ctx, nil)
	if telemetry.Metrics != nil || served.IsRecording() || Traceparent(ctx) != "" {
		t.Error("something is measured")
	}
}

func TestErrorTypesAreAKnownFew(t *testing.T) {
	for want, err := range map[string]error{
		"":                       nil,
		"YarnException":          errors.New("a refusal of the gateway's own"),
		"unavailable":            fmt.Errorf("the cluster is %w", yarn.ErrUnavailable),
		"AccessControlException": &hrpc.Error{Class: hrpc.AccessControlException},
		Other:                    &hrpc.Error{Class: "com.vendor.OddException"},
	} {
		if got := errorType(err); got != want {
			t.Errorf("%v is %q, want %q", err, got, want)
		}
	}
}

// traced returns a Telemetry whose spans are kept in memory.
func traced(t *testing.T) (*Telemetry, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	telemetry := start(t)
	telemetry.tracer = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer(scope)
	tracing.Store(true)
	return telemetry, spans
}

func TestSpansJoinTheClientsTraceAndQuoteNoError(t *testing.T) {
	telemetry, spans := traced(t)
	ctx, served := telemetry.Serve(Under(t.Context(), "job="+traceparent+";"), "submitApplication", "ipc9")
	stepCtx, step := Start(ctx, "journal")
	_, called := telemetry.Call(stepCtx, "getApplicationReport", "prod")
	called.Finish(stepCtx, errors.New("a secret"))
	End(step, nil)
	served.Finish(ctx, nil)
	_, resumed := telemetry.Resume(t.Context(), Traceparent(ctx), "deliver")
	End(resumed, nil)

	ended := spans.Ended()
	if len(ended) != 4 {
		t.Fatalf("%d spans", len(ended))
	}
	for child, parent := range map[int]int{0: 1, 1: 2, 3: 2} {
		if ended[child].Parent().SpanID() != ended[parent].SpanContext().SpanID() {
			t.Errorf("%s is not under %s", ended[child].Name(), ended[parent].Name())
		}
	}
	root := ended[2]
	if root.Name() != "ApplicationClientProtocol/submitApplication" || root.Parent().TraceID().String() != traceID {
		t.Errorf("%s is in trace %s", root.Name(), root.Parent().TraceID())
	}
	failed := fmt.Sprint(ended[0].Status(), ended[0].Attributes(), ended[0].Events())
	if strings.Contains(failed, "secret") || !strings.Contains(failed, "YarnException") {
		t.Errorf("the failed span has %s", failed)
	}
}

func TestBackgroundWorkStartsNoTrace(t *testing.T) {
	telemetry, spans := traced(t)
	telemetry.Call(t.Context(), "getClusterMetrics", "prod")
	telemetry.Resume(t.Context(), "", "deliver")
	Start(t.Context(), "journal")
	if started := spans.Started(); len(started) > 0 {
		t.Errorf("%s was started", started[0].Name())
	}
}

func TestLogLinesNameTheirTrace(t *testing.T) {
	var text bytes.Buffer
	log := WithTraceIDs(slog.New(slog.NewTextHandler(&text, nil))).With("cluster", "prod")
	log.InfoContext(Under(context.Background(), traceparent), "traced")
	log.InfoContext(Under(context.Background(), "no traceparent"), "not traced")
	if strings.Count(text.String(), "trace_id=") != 1 || !strings.Contains(text.String(), "trace_id="+traceID) {
		t.Errorf("the log is\n%s", &text)
	}
}

func TestExportErrorsAreLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var text bytes.Buffer
		warn := warnOnceAMinute(slog.New(slog.NewTextHandler(&text, nil)))
		for range 180 {
			warn(errors.New("the collector is down"))
			time.Sleep(time.Second)
		}
		if lines := strings.Count(text.String(), "\n"); lines != 3 {
			t.Errorf("%d lines in three minutes", lines)
		}
	})
}
