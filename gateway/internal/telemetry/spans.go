package telemetry

import (
	"context"
	"log/slog"
	"regexp"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// The attributes that the gateway adds to those of OpenTelemetry's RPC conventions.
const (
	User        = semconv.UserNameKey
	Application = attribute.Key("yarn.application.id")
	Cluster     = attribute.Key("yarngate.cluster")
	Release     = attribute.Key("yarngate.release")
	Eligible    = attribute.Key("yarngate.placement.eligible")
	Reasons     = attribute.Key("yarngate.placement.reasons")
	Stage       = attribute.Key("yarngate.stage")

	dialectKey = attribute.Key("yarngate.client.dialect")
	filledKey  = attribute.Key("yarngate.translation.filled")
	droppedKey = attribute.Key("yarngate.translation.dropped")
)

// tracing is set for good once any Telemetry has a tracer. Until then, Start need not search its context for a span.
// It changes no result, so gateways in one process can share it.
var tracing atomic.Bool

var noSpan trace.Span = noop.Span{}

// Start begins a step of whatever is being traced in ctx. If nothing is, it costs no more than finding that out.
func Start(ctx context.Context, name string) (context.Context, trace.Span) {
	if !tracing.Load() {
		return ctx, noSpan
	}
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return ctx, noSpan
	}
	return parent.TracerProvider().Tracer(scope).Start(ctx, name)
}

// Resume begins a span under a traceparent that was stored or received. With none, it begins nothing.
func (t *Telemetry) Resume(
	ctx context.Context, traceparent, name string, attributes ...attribute.KeyValue,
) (context.Context, trace.Span) {
	ctx = Under(ctx, traceparent)
	if t.tracer == nil || traceparent == "" {
		return ctx, noSpan
	}
	return t.tracer.Start(ctx, name, trace.WithAttributes(attributes...))
}

// Request begins the span of an HTTP request.
func (t *Telemetry) Request(ctx context.Context, traceparent, name string) (context.Context, trace.Span) {
	ctx = Under(ctx, traceparent)
	if t.tracer == nil {
		return ctx, noSpan
	}
	return t.tracer.Start(ctx, name, serverSpan...)
}

// End ends a span. It gives only an error's type, since an RM's text may quote the job.
func End(span trace.Span, err error) {
	if err != nil && span.IsRecording() {
		span.SetAttributes(semconv.ErrorTypeKey.String(errorType(err)))
		span.SetStatus(codes.Error, errorType(err))
	}
	span.End()
}

// Translated notes on a span what translation supplied and left out.
func Translated(span trace.Span, filled, dropped []string) {
	if len(filled) > 0 {
		span.SetAttributes(filledKey.StringSlice(filled))
	}
	if len(dropped) > 0 {
		span.SetAttributes(droppedKey.StringSlice(dropped))
	}
}

var traceparentForm = regexp.MustCompile(`\b[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}\b`)

// Under makes the first W3C traceparent in text, if there is one, the parent of what follows.
func Under(ctx context.Context, text string) context.Context {
	if text == "" {
		return ctx
	}
	carrier := propagation.MapCarrier{"traceparent": traceparentForm.FindString(text)}
	return propagation.TraceContext{}.Extract(ctx, carrier)
}

// Traceparent is empty if ctx is part of no trace.
func Traceparent(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"]
}

// TraceID is empty if ctx is part of no trace, or of one that is not sampled.
func TraceID(ctx context.Context) string {
	if span := trace.SpanContextFromContext(ctx); span.IsSampled() {
		return span.TraceID().String()
	}
	return ""
}

// WithTraceIDs adds to each line the trace that it is logged in.
func WithTraceIDs(log *slog.Logger) *slog.Logger { return slog.New(tracedHandler{log.Handler()}) }

type tracedHandler struct{ slog.Handler }

func (h tracedHandler) Handle(ctx context.Context, record slog.Record) error {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		record.AddAttrs(slog.String("trace_id", span.TraceID().String()))
		record.AddAttrs(slog.String("span_id", span.SpanID().String()))
	}
	return h.Handler.Handle(ctx, record)
}

func (h tracedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return tracedHandler{h.Handler.WithAttrs(attrs)}
}

func (h tracedHandler) WithGroup(name string) slog.Handler {
	return tracedHandler{h.Handler.WithGroup(name)}
}
