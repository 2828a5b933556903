package hrpc

import (
	"fmt"
	"sync/atomic"
)

// A reservation is one message's share of a budget of bytes.
type reservation struct {
	used  *atomic.Int64
	limit int64
	bytes int64
}

// grow counts the bytes even when it fails, so the caller must call release either way.
func (r *reservation) grow(bytes int) error {
	r.bytes += int64(bytes)
	if r.used.Add(int64(bytes)) > r.limit {
		return fmt.Errorf("%w: large messages already fill its memory for them", ErrBusy)
	}
	return nil
}

func (r *reservation) release() {
	if r != nil && r.bytes > 0 {
		r.used.Add(-r.bytes)
		r.bytes = 0
	}
}
