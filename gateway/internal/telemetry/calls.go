package telemetry

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
)

// Other stands for a method or an error that is not one of a known few, so that labels stay bounded.
const Other = "_OTHER"

var system = semconv.RPCSystemNameKey.String("hadoop")

// methodName is the same in every release, whatever the peer calls it.
func methodName(method string) string {
	if method == Other {
		return Other
	}
	return "ApplicationClientProtocol/" + method
}

var knownErrors = []string{
	yarn.Exception, yarn.ApplicationNotFoundException, yarn.AttemptNotFoundException, yarn.ContainerNotFoundException, yarn.InvalidResourceRequestException,
	yarn.FeatureNotEnabledException, hrpc.NoSuchMethodException, hrpc.NoSuchProtocolException, hrpc.AccessControlException, hrpc.RetriableException,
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

// durations keeps each set of labels, so that a call allocates nothing.
type durations struct {
	histogram metric.Float64Histogram
	peerKey   attribute.Key
	epoch     time.Time
	mu        sync.RWMutex
	labels    map[[3]string][]metric.RecordOption
}

func newDurations(meter metric.Meter, name, description string, peerKey attribute.Key) (*durations, error) {
	histogram, err := meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
		metric.WithExplicitBucketBoundaries(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60))
	return &durations{histogram: histogram, peerKey: peerKey, epoch: time.Now(), labels: map[[3]string][]metric.RecordOption{}}, err
}

func (d *durations) record(ctx context.Context, took time.Duration, method, peer, failure string) {
	key := [3]string{method, peer, failure}
	d.mu.RLock()
	options := d.labels[key]
	d.mu.RUnlock()
	if options == nil {
		labels := []attribute.KeyValue{system, semconv.RPCMethodKey.String(methodName(method)), d.peerKey.String(peer)}
		if failure != "" {
			labels = append(labels, semconv.ErrorTypeKey.String(failure))
		}
		options = []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(labels...))}
		d.mu.Lock()
		d.labels[key] = options
		d.mu.Unlock()
	}
	d.histogram.Record(ctx, took.Seconds(), options...)
}

// A Call is one RPC that is being measured. Its span records nothing unless the call is traced.
type Call struct {
	trace.Span
	durations    *durations
	method, peer string
	began        time.Duration // since epoch
}

var serverSpan, clientSpan = []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer)}, trace.WithSpanKind(trace.SpanKindClient)

// Serve begins a client's call. The method is one of the newest schema's, or [Other].
func (t *Telemetry) Serve(ctx context.Context, method, dialect string) (context.Context, Call) {
	call := t.served.begin(method, dialect)
	if t.tracer != nil {
		// The name is given only to a span that is kept: most are not, and would not be worth building it for.
		if ctx, call.Span = t.tracer.Start(ctx, method, serverSpan...); call.IsRecording() {
			call.SetName(methodName(method))
			call.SetAttributes(system, semconv.RPCMethodKey.String(methodName(method)), Dialect.String(dialect))
		}
	}
	return ctx, call
}

// Call begins a call on a cluster. It is traced only as a part of something else. A nil Telemetry measures nothing.
func (t *Telemetry) Call(ctx context.Context, method, cluster string) (context.Context, Call) {
	if t == nil {
		return ctx, Call{Span: noSpan}
	}
	call := t.called.begin(method, cluster)
	if t.tracer != nil && trace.SpanFromContext(ctx).IsRecording() {
		ctx, call.Span = t.tracer.Start(ctx, methodName(method), clientSpan,
			trace.WithAttributes(system, semconv.RPCMethodKey.String(methodName(method)), Cluster.String(cluster)))
	}
	return ctx, call
}

func (d *durations) begin(method, peer string) Call {
	if d == nil {
		return Call{Span: noSpan}
	}
	return Call{noSpan, d, method, peer, time.Since(d.epoch)}
}

// Finish ends the call.
func (c *Call) Finish(ctx context.Context, err error) {
	if c.durations != nil {
		if !c.IsRecording() { // the SDK would search ctx for an exemplar
			ctx = context.Background()
		}
		c.durations.record(ctx, time.Since(c.durations.epoch)-c.began, c.method, c.peer, errorType(err))
	}
	End(c.Span, err)
}
