package telemetry

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
)

// Other stands for a method or an error that is not one of a known few, so that labels stay bounded.
const Other = "_OTHER"

var system = semconv.RPCSystemNameKey.String("hadoop")

// methodName adds the protocol's newest name, so that a method has one label in every release.
func methodName(method string) string {
	if method == Other {
		return Other
	}
	return "ApplicationClientProtocol/" + method
}

func methodAttribute(method string) attribute.KeyValue {
	return semconv.RPCMethodKey.String(methodName(method))
}

var knownErrors = []string{
	yarn.Exception,
	yarn.ApplicationNotFoundException,
	yarn.AttemptNotFoundException,
	yarn.ContainerNotFoundException,
	yarn.InvalidResourceRequestException,
	yarn.FeatureNotEnabledException,
	hrpc.NoSuchMethodException,
	hrpc.NoSuchProtocolException,
	hrpc.AccessControlException,
	hrpc.RetriableException,
}

// errorType is empty for success. A refusal of the gateway's own is a YarnException, as it is to the client.
func errorType(err error) string {
	if err == nil {
		return ""
	}
	class := yarn.Exception
	if thrown, ok := errors.AsType[*hrpc.Error](err); ok {
		class = thrown.Class
	}
	switch {
	case errors.Is(err, yarn.ErrUnavailable) || class == yarn.RetryException:
		return "unavailable"
	case slices.Contains(knownErrors, class):
		return class[strings.LastIndexByte(class, '.')+1:]
	}
	return Other
}

// A Call is one RPC that is being measured. Its span records nothing unless the call is traced.
type Call struct {
	trace.Span
	durations    *durations // nil if metrics are off
	method, peer string
	began        time.Duration // since the epoch of durations
}

// These are made once, to spare each call an allocation.
var (
	serverSpan = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer)}
	clientSpan = trace.WithSpanKind(trace.SpanKindClient)
)

// Serve begins a client's call. The method is one of the newest schema's, or [Other].
func (t *Telemetry) Serve(ctx context.Context, method, dialect string) (context.Context, Call) {
	call := t.served.begin(method, dialect)
	if t.tracer != nil {
		ctx, call.Span = t.tracer.Start(ctx, method, serverSpan...)
		// Most spans are not sampled, so the full name is built only for one that is.
		if call.IsRecording() {
			call.SetName(methodName(method))
			call.SetAttributes(system, methodAttribute(method), dialectKey.String(dialect))
		}
	}
	return ctx, call
}

// Call begins a call on a cluster. It is traced only within a traced request. A nil Telemetry measures nothing.
func (t *Telemetry) Call(ctx context.Context, method, cluster string) (context.Context, Call) {
	if t == nil {
		return ctx, Call{Span: noSpan}
	}
	call := t.called.begin(method, cluster)
	if t.tracer != nil && trace.SpanFromContext(ctx).IsRecording() {
		ctx, call.Span = t.tracer.Start(ctx, methodName(method), clientSpan,
			trace.WithAttributes(system, methodAttribute(method), Cluster.String(cluster)))
	}
	return ctx, call
}

func (d *durations) begin(method, peer string) Call {
	if d == nil {
		return Call{Span: noSpan}
	}
	return Call{Span: noSpan, durations: d, method: method, peer: peer, began: time.Since(d.epoch)}
}

// Finish ends the call.
func (c *Call) Finish(ctx context.Context, err error) {
	if c.durations != nil {
		took := time.Since(c.durations.epoch) - c.began
		key := labels{method: c.method, peer: c.peer, errorType: errorType(err)}
		if c.IsRecording() {
			c.durations.addTraced(ctx, key, took)
		} else {
			c.durations.add(key, took)
		}
	}
	End(c.Span, err)
}
