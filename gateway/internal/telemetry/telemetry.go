// Package telemetry sets up OpenTelemetry from the standard OTEL_* variables, and has the gateway's spans and metrics.
package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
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
var liveHeap = collectors.WithGoCollectorRuntimeMetrics(
	collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)})

const (
	// flushTimeout bounds what a dead collector can add to a shutdown.
	flushTimeout = 2 * time.Second
	// maxScrapes bounds the requests for /metrics that are served at once.
	maxScrapes = 8
)

// Telemetry is safe for concurrent use. Nothing in it waits for a collector.
type Telemetry struct {
	Metrics http.Handler // serves them to Prometheus; nil if they are off
	Meter   metric.Meter

	tracer         trace.Tracer // nil if traces are off
	served, called *durations   // nil if metrics are off
	hasCollector   bool
	stops          []func(context.Context) error
}

// New connects to no collector yet. Call Close to send what is left.
func New(ctx context.Context, version string, log *slog.Logger) (*Telemetry, error) {
	t := &Telemetry{Meter: noop.Meter{}}
	service, err := resource.New(ctx,
		resource.WithAttributes(semconv.ServiceName("yarngate"), semconv.ServiceVersion(version)),
		resource.WithHost(),
		resource.WithTelemetrySDK(),
		resource.WithFromEnv())
	if err != nil { // the attributes that could be read are kept
		log.Warn("ignoring a part of a value", "variable", "OTEL_RESOURCE_ATTRIBUTES", "cause", err)
	}
	t.startTraces(ctx, service, log)
	if err := t.startMetrics(ctx, service, log); err != nil {
		t.Close()
		return nil, err
	}
	// OpenTelemetry has one error handler for the whole process. It is left alone unless there is a collector that
	// can fail, so that gateways in one process share nothing.
	if t.hasCollector {
		otel.SetErrorHandler(warnOnceAMinute(log))
	}
	return t, nil
}

func warnOnceAMinute(log *slog.Logger) otel.ErrorHandlerFunc {
	var lastMinute atomic.Int64
	return func(err error) {
		if minute := time.Now().Unix() / 60; lastMinute.Swap(minute) != minute {
			log.Warn("cannot export telemetry", "cause", err)
		}
	}
}

func (t *Telemetry) startTraces(ctx context.Context, service *resource.Resource, log *slog.Logger) {
	exporters, err := readExporters(log, "TRACES").forSpans(ctx)
	if err != nil {
		log.Warn("cannot export traces", "cause", err)
	}
	if len(exporters) == 0 {
		return
	}
	options := []sdktrace.TracerProviderOption{sdktrace.WithResource(service)}
	for _, exporter := range exporters {
		options = append(options, sdktrace.WithBatcher(exporter))
	}
	provider := sdktrace.NewTracerProvider(options...)
	tracing.Store(true)
	t.hasCollector = true
	t.tracer = provider.Tracer(scope)
	t.stops = append(t.stops, provider.Shutdown)
}

func (t *Telemetry) startMetrics(ctx context.Context, service *resource.Resource, log *slog.Logger) error {
	chosen := readExporters(log, "METRICS", "prometheus")
	if !chosen.on {
		return nil
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(liveHeap))
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	scraped, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(service), sdkmetric.WithReader(scraped)}
	exporters, err := chosen.forMetrics(ctx)
	if err != nil {
		log.Warn("cannot export metrics", "cause", err)
	}
	for _, exporter := range exporters {
		t.hasCollector = true
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter)))
	}
	provider := sdkmetric.NewMeterProvider(options...)
	t.stops = append(t.stops, provider.Shutdown)
	t.Meter = provider.Meter(scope)
	t.Metrics = promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
	t.served, err = newDurations(t.Meter, "rpc.server.call.duration", "Calls that the gateway has answered", dialectKey)
	if err != nil {
		return err
	}
	t.called, err = newDurations(t.Meter, "rpc.client.call.duration",
		"Calls that the gateway has made on clusters", Cluster)
	return err
}

// Traces tells whether any call may be traced.
func (t *Telemetry) Traces() bool { return t.tracer != nil }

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
