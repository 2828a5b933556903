package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// exporters says where one signal goes, traces or metrics.
//
// OpenTelemetry's autoexport package reads the same variables, but it takes only one exporter for a signal, sends to
// localhost when no endpoint is set, and serves Prometheus on a port of its own.
type exporters struct {
	on   bool
	otlp bool
	grpc bool // and not HTTP
}

// readExporters reads the variables of a signal, "TRACES" or "METRICS". OTLP is on if it is named, or if no exporter
// is named and it has an endpoint. The exporters in builtIn are on unless the whole signal is off.
func readExporters(signal string, builtIn ...string) (exporters, error) {
	variable := "OTEL_" + signal + "_EXPORTER"
	names := strings.FieldsFunc(strings.ToLower(os.Getenv(variable)), func(r rune) bool { return r == ',' || r == ' ' })
	known := append([]string{"otlp", "none"}, builtIn...)
	for _, name := range names {
		if !slices.Contains(known, name) {
			return exporters{}, fmt.Errorf("%s has %q, which is not one of %s",
				variable, name, strings.Join(known, ", "))
		}
	}
	disabled := strings.EqualFold(strings.TrimSpace(os.Getenv("OTEL_SDK_DISABLED")), "true")
	if disabled || slices.Contains(names, "none") {
		return exporters{}, nil
	}
	otlp := slices.Contains(names, "otlp") || len(names) == 0 && otlpSetting(signal, "ENDPOINT") != ""
	protocol := strings.TrimSpace(cmp.Or(otlpSetting(signal, "PROTOCOL"), "http/protobuf"))
	if otlp && protocol != "grpc" && protocol != "http/protobuf" {
		return exporters{}, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q, which is neither grpc nor http/protobuf",
			protocol)
	}
	return exporters{on: otlp || len(builtIn) > 0, otlp: otlp, grpc: protocol == "grpc"}, nil
}

// otlpSetting prefers the signal's own variable to the common one.
func otlpSetting(signal, name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_"+signal+"_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func (e exporters) newSpanExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	if e.grpc {
		return otlptracegrpc.New(ctx)
	}
	return otlptracehttp.New(ctx)
}

func (e exporters) newMetricExporter(ctx context.Context) (sdkmetric.Exporter, error) {
	if e.grpc {
		return otlpmetricgrpc.New(ctx)
	}
	return otlpmetrichttp.New(ctx)
}
