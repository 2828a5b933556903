package telemetry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// exporters says where one signal goes, traces or metrics.
//
// OpenTelemetry's autoexport package reads the same variables, but it takes only one exporter for a signal, sends to
// localhost when no endpoint is set, and serves Prometheus on a port of its own.
type exporters struct {
	on      bool
	otlp    bool
	grpc    bool // and not HTTP
	console bool
}

// readExporters reads the variables of a signal, "TRACES" or "METRICS". OTLP is on if it is named, or if no exporter
// is named and it has an endpoint. The exporters in builtIn are on unless the whole signal is off. A value that it
// does not know is logged and ignored, as the specification asks.
func readExporters(log *slog.Logger, signal string, builtIn ...string) exporters {
	variable := "OTEL_" + signal + "_EXPORTER"
	given := strings.FieldsFunc(strings.ToLower(os.Getenv(variable)), func(r rune) bool { return r == ',' || r == ' ' })
	known := append([]string{"otlp", "console", "logging", "none"}, builtIn...)
	var names []string
	for _, name := range given {
		if slices.Contains(known, name) {
			names = append(names, name)
		} else {
			log.Warn("ignoring a value", "variable", variable, "value", name, "known", strings.Join(known, ", "))
		}
	}
	disabled := strings.EqualFold(strings.TrimSpace(os.Getenv("OTEL_SDK_DISABLED")), "true")
	if disabled || slices.Contains(names, "none") {
		return exporters{}
	}
	e := exporters{
		otlp:    slices.Contains(names, "otlp") || len(names) == 0 && otlpSetting(signal, "ENDPOINT") != "",
		console: slices.Contains(names, "console") || slices.Contains(names, "logging"),
	}
	e.on = e.otlp || e.console || len(builtIn) > 0
	protocol := strings.ToLower(strings.TrimSpace(cmp.Or(otlpSetting(signal, "PROTOCOL"), "http/protobuf")))
	e.grpc = e.otlp && protocol == "grpc"
	// The exporter of traces reads the variable itself, and that of metrics has no JSON.
	isKnown := e.grpc || protocol == "http/protobuf" || protocol == "http/json" && signal == "TRACES"
	if e.otlp && !isKnown {
		log.Warn("ignoring a value, and using http/protobuf",
			"variable", "OTEL_EXPORTER_OTLP_PROTOCOL", "value", protocol, "signal", strings.ToLower(signal))
	}
	return e
}

// otlpSetting prefers the signal's own variable to the common one.
func otlpSetting(signal, name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func (e exporters) forSpans(ctx context.Context) (all []sdktrace.SpanExporter, errs error) {
	add := func(exporter sdktrace.SpanExporter, err error) {
		if errs = errors.Join(errs, err); err == nil {
			all = append(all, exporter)
		}
	}
	if e.grpc {
		add(otlptracegrpc.New(ctx))
	} else if e.otlp {
		add(otlptracehttp.New(ctx))
	}
	if e.console {
		add(stdouttrace.New())
	}
	return all, errs
}

func (e exporters) forMetrics(ctx context.Context) (all []sdkmetric.Exporter, errs error) {
	add := func(exporter sdkmetric.Exporter, err error) {
		if errs = errors.Join(errs, err); err == nil {
			all = append(all, exporter)
		}
	}
	if e.grpc {
		add(otlpmetricgrpc.New(ctx))
	} else if e.otlp {
		add(otlpmetrichttp.New(ctx))
	}
	if e.console {
		add(stdoutmetric.New())
	}
	return all, errs
}
