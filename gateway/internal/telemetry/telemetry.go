// Package telemetry sets up OpenTelemetry from the standard OTEL_* variables, and has the gateway's spans and metrics.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

const scope = "github.com/yarngate/yarngate"

// liveHeap adds the heap without its garbage, which is what shows a leak.
var liveHeap = collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)})

// flushTimeout bounds what a dead collector can add to a shutdown.
const flushTimeout = 2 * time.Second

// Telemetry is safe for concurrent use. Nothing in it waits for a collector.
type Telemetry struct {
	Metrics http.Handler // serves them to Prometheus; nil if they are off
	Meter   metric.Meter

	tracer         trace.Tracer // nil if traces are off
	served, called *durations   // nil if metrics are off
	hasCollector   bool
	stops          []func(context.Context) error
}

// exporters reads which a signal has, such as "TRACES". OTLP is on if it has an endpoint.
func exporters(signal string, preset ...string) (names []string, grpc bool, err error) {
	variable := "OTEL_" + signal + "_EXPORTER"
	if names = strings.FieldsFunc(strings.ToLower(os.Getenv(variable)), func(r rune) bool { return r == ',' || r == ' ' }); len(names) == 0 {
		if names = preset; cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_ENDPOINT")) != "" {
			names = append(names, "otlp")
		}
	} else if !slices.Contains(names, "none") {
		names = append(names, preset...)
	}
	known := append([]string{"otlp", "none"}, preset...)
	if i := slices.IndexFunc(names, func(name string) bool { return !slices.Contains(known, name) }); i >= 0 {
		return nil, false, fmt.Errorf("%s has %q, which is not one of %s", variable, names[i], strings.Join(known, ", "))
	}
	if slices.Contains(names, "none") || strings.EqualFold(strings.TrimSpace(os.Getenv("OTEL_SDK_DISABLED")), "true") {
		return nil, false, nil
	}
	protocol := strings.TrimSpace(cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), "http/protobuf"))
	if protocol != "grpc" && protocol != "http/protobuf" && slices.Contains(names, "otlp") {
		err = fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q, which is neither grpc nor http/protobuf", protocol)
	}
	return names, protocol == "grpc", err
}

// New connects to no collector yet. Call Close to send what is left.
func New(ctx context.Context, version string, log *slog.Logger) (*Telemetry, error) {
	t := &Telemetry{Meter: noop.Meter{}}
	service, err := resource.New(ctx, resource.WithAttributes(semconv.ServiceName("yarngate"), semconv.ServiceVersion(version)),
		resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	if err := cmp.Or(t.startTraces(ctx, service), t.startMetrics(ctx, service)); err != nil {
		t.Close()
		return nil, err
	}
	if !t.hasCollector {
		return t, nil
	}
	var warned atomic.Int64
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		if minute := time.Now().Unix() / 60; warned.Swap(minute) != minute {
			log.Warn("cannot export telemetry", "cause", err)
		}
	}))
	return t, nil
}

func (t *Telemetry) startTraces(ctx context.Context, service *resource.Resource) error {
	names, grpc, err := exporters("TRACES")
	if err != nil || len(names) == 0 {
		return err
	}
	var exporter sdktrace.SpanExporter
	if grpc {
		exporter, err = otlptracegrpc.New(ctx)
	} else {
		exporter, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		return fmt.Errorf("exporting traces: %w", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithResource(service), sdktrace.WithBatcher(exporter))
	tracing.Store(true)
	t.hasCollector = true
	t.tracer, t.stops = provider.Tracer(scope), append(t.stops, provider.Shutdown)
	return nil
}

func (t *Telemetry) startMetrics(ctx context.Context, service *resource.Resource) error {
	names, grpc, err := exporters("METRICS", "prometheus")
	if err != nil || len(names) == 0 {
		return err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(liveHeap), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(service), sdkmetric.WithReader(scraped)}
	if slices.Contains(names, "otlp") {
		t.hasCollector = true
		var exporter sdkmetric.Exporter
		if grpc {
			exporter, err = otlpmetricgrpc.New(ctx)
		} else {
			exporter, err = otlpmetrichttp.New(ctx)
		}
		if err != nil {
			return fmt.Errorf("exporting metrics: %w", err)
		}
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	t.Meter, t.Metrics, t.stops = provider.Meter(scope), promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8}), append(t.stops, provider.Shutdown)
	var badServed, badCalled error
	t.served, badServed = newDurations(t.Meter, "rpc.server.call.duration", "Calls that the gateway has answered", Dialect)
	t.called, badCalled = newDurations(t.Meter, "rpc.client.call.duration", "Calls that the gateway has made on clusters", Cluster)
	return errors.Join(badServed, badCalled)
}

// Close sends what is left, if the collector is quick to take it.
func (t *Telemetry) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	for _, stop := range t.stops {
		if err := stop(ctx); err != nil {
			otel.Handle(err)
		}
	}
}
