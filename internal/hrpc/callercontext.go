package hrpc

import (
	"context"

	"github.com/yarngate/yarngate/internal/wire"
)

// callerContextKey carries Hadoop's CallerContext from a served call to the calls made for it,
// so that the next server's audit log still shows it.
type callerContextKey struct{}

// CallerContext returns the text that the client of a served call has attached to it, or "".
func CallerContext(ctx context.Context) string {
	return string(wire.Bytes(EncodedCallerContext(ctx), 1))
}

// EncodedCallerContext returns that text and its signature as they were sent, or nil.
func EncodedCallerContext(ctx context.Context) []byte {
	encoded, _ := ctx.Value(callerContextKey{}).([]byte)
	return encoded
}

// WithCallerContext attaches an encoded caller context to the calls that are made under ctx, if it is well formed.
// A server would close the connection, which other calls may share, on one that it cannot parse.
func WithCallerContext(ctx context.Context, encoded []byte) context.Context {
	if encoded == nil || wire.Check(encoded) != nil || wire.Bytes(encoded, 1) == nil {
		return ctx
	}
	return context.WithValue(ctx, callerContextKey{}, encoded)
}
