package gateway

import (
	"bytes"
	"cmp"
	"context"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/submission"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/translators"
)

const traceparentLength = 55

// traceEntry opens the trace variable in an encoded launch context of any release: its name, then the tag of field 2
// and the value's length.
var traceEntry = append([]byte(submission.TraceVariable), 0x12, traceparentLength)

// underCaller joins the trace that a job's environment names, or else the call's caller context. It decodes nothing.
func underCaller(ctx context.Context, rpc *hrpc.Call) context.Context {
	ctx = telemetry.Under(ctx, hrpc.CallerContext(ctx))
	if rpc.Method != yarn.SubmitApplication {
		return ctx
	}
	if _, value, found := bytes.Cut(rpc.Body, traceEntry); found && len(value) >= traceparentLength {
		return telemetry.Under(ctx, string(value[:traceparentLength]))
	}
	return ctx
}

// labelOf keeps a client from making up labels.
func labelOf(client *translators.Adapter, method string) string {
	return cmp.Or(client.MethodName(method), telemetry.Other)
}

func finishMeasuring(ctx context.Context, measured *telemetry.Call, c *clientrm.Call, err error) {
	describeCall(measured.Span, c)
	measured.Finish(ctx, err)
}

func describeCall(span trace.Span, c *clientrm.Call) {
	if span.IsRecording() {
		span.SetAttributes(telemetry.User.String(c.User.Name), semconv.ClientAddress(c.Address))
		if id, found := c.Application(); found {
			span.SetAttributes(telemetry.Application.String(id.String()))
		}
	}
}
