// Package wait pauses in a way that a context can end.
package wait

import (
	"context"
	"time"
)

// For returns true after the pause, or false as soon as ctx has ended.
func For(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
