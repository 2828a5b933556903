package gateway

import (
	"bytes"
	"context"
	"net/http"
	"strings"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/translators"
)

const (
	traceVariable     = "TRACEPARENT"
	traceparentLength = 55
)

// traceEntry opens that variable in a launch context of any release: its name, then field 2 and the value's length.
var traceEntry = append([]byte(traceVariable), 0x12, traceparentLength)

// underCaller joins the trace that the job's environment names, or else the caller context. Nothing is decoded for it.
func underCaller(ctx context.Context, rpc *hrpc.Call) context.Context {
	if rpc.Method == yarn.SubmitApplication {
		if _, value, found := bytes.Cut(rpc.Body, traceEntry); found && len(value) >= traceparentLength {
			return telemetry.Under(telemetry.Under(ctx, hrpc.CallerContext(ctx)), string(value[:traceparentLength]))
		}
	}
	return telemetry.Under(ctx, hrpc.CallerContext(ctx))
}

// labelOf keeps a client from making up labels.
func labelOf(client *translators.Adapter, method string) string {
	if name := client.MethodName(method); name != "" {
		return name
	}
	return telemetry.Other
}

func finish(ctx context.Context, measured *telemetry.Call, c *call, err error) {
	if measured.IsRecording() {
		measured.SetAttributes(telemetry.User.String(c.user.Name), semconv.ClientAddress(c.address))
		if id := c.application(); id != "" {
			measured.SetAttributes(telemetry.Application.String(id))
		}
	}
	measured.Finish(ctx, err)
}

func (s *server) traced(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, span := s.telemetry.Request(r.Context(), r.Header.Get("Traceparent"), r.Pattern)
		defer span.End()
		if span.IsRecording() {
			span.SetAttributes(semconv.HTTPRequestMethodKey.String(r.Method), semconv.HTTPRoute(r.Pattern[strings.IndexByte(r.Pattern, '/'):]))
		}
		next.ServeHTTP(w, r.WithContext(ctx))
	}
}
