package hrpc

import (
	"context"
	"fmt"
	"time"

	"github.com/yarngate/yarngate/internal/budget"
)

// A connection's lone call of up to firstBuffer is not counted, and its reply of up to smallFrame is never refused. So
// such a poll never waits for memory, and the limit on connections is what bounds those.
const (
	// callOverhead allows for an open call's goroutine, and for a small reply.
	callOverhead = 12 << 10
	// smallCopies allows for what a handler decodes of a small request. For a large one, it takes room itself.
	smallCopies = 2
)

func (s *Server) memory() *budget.Budget {
	s.budgeting.Do(func() {
		if s.Memory == nil {
			s.Memory = budget.New(budget.Default)
		}
	})
	return s.Memory
}

func busy(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrBusy, err)
}

// awaitRoom reads nothing while it waits, which holds the client back. That time is not the client's to make up.
func (s *stream) awaitRoom(ctx context.Context, lease *budget.Lease, bytes int) error {
	began := time.Now()
	err := lease.Await(ctx, int64(bytes), began.Add(s.transfer))
	if !s.frameBy.IsZero() {
		s.frameBy = s.frameBy.Add(time.Since(began))
	}
	return busy(err)
}

// readCounted reads a request of size bytes. If there is no room for it, it returns the start and an error that wraps
// [ErrBusy]. Room for all of a large one is taken only once its start has come.
func (c *serverConn) readCounted(ctx context.Context, size int, r *request) ([]byte, error) {
	switch isLone := len(c.slots) == 0; {
	case isLone && size <= len(r.buffer):
		frame := r.buffer[:size:size]
		if err := c.fill(frame); err != nil {
			return nil, err
		}
		return frame, nil
	case isLone && size <= firstBuffer:
		return c.read(size, nil)
	}
	lease := &r.reserved
	if full := c.awaitRoom(ctx, lease, callOverhead+smallCopies*min(size, smallFrame)); full != nil {
		start, err := c.read(min(size, smallFrame), nil)
		if err != nil {
			return nil, err
		}
		return start, full
	}
	return c.read(size, func() error { return c.awaitRoom(ctx, lease, callOverhead+size) })
}
