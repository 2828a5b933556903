package hrpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"time"

	"github.com/yarngate/yarngate/internal/budget"
)

const (
	// inlineTime is how long a connection may go unread while its reader answers a call.
	inlineTime = 10 * time.Millisecond
	// inlineAfter is how many calls must come one at a time before the reader again answers the calls of a client
	// that has sent several at once.
	inlineAfter = 100
)

// readCalls reads and answers calls, and calls end with the reason when no more will come.
//
// Most clients wait for each reply, so the reader answers their calls itself, which saves starting and waking a
// goroutine. If such a call takes long, the handoff timer starts a new reader, and the old one returns once it has
// answered. So only one goroutine reads at a time, and end is called once.
func (c *serverConn) readCalls(ctx, callCtx context.Context, end func(error)) {
	handoffTimer := time.AfterFunc(math.MaxInt64, func() { c.readCalls(ctx, callCtx, end) })
	handoffTimer.Stop()
	for {
		call, err := c.nextCall(ctx)
		if call == nil {
			end(err)
			return
		}
		c.streak++
		if len(c.slots) > 0 || c.in.Buffered() > 0 {
			c.streak = -inlineAfter
		}
		c.slots <- struct{}{}
		c.calls.Add(1)
		if c.streak <= 0 {
			go c.answer(callCtx, call)
			continue
		}
		handoffTimer.Reset(inlineTime)
		c.answer(callCtx, call)
		if !handoffTimer.Stop() {
			return
		}
	}
}

// A request is a call that has been read, with the memory that is reserved for it.
type request struct {
	Call
	header         requestHeader
	reserved, work budget.Lease
}

// nextCall returns nil when none will follow.
func (c *serverConn) nextCall(ctx context.Context) (*request, error) {
	for {
		if more, err := c.awaitFrame(ctx); !more {
			return nil, err
		}
		size, err := c.readInt32()
		if err != nil {
			return nil, err
		}
		if size == noCallID && c.peer.Dialect.alpha() {
			continue // a ping
		}
		if limit := c.server.maxFrame(); size < 0 || size > limit {
			return nil, tooLarge(size, limit)
		}
		if call, err := c.readCall(ctx, size); call != nil || err != nil {
			return call, err
		}
	}
}

func tooLarge(size, limit int) error {
	return refusal(CodeInvalidHeader, "a request of %d bytes is over the limit of %d", uint32(size), limit)
}

// readCall returns nil for a frame that needs no handler.
func (c *serverConn) readCall(ctx context.Context, size int) (*request, error) {
	if size > firstBuffer { // a slow sender must not sit on its share of the budget
		c.frameBy = time.Now().Add(c.transfer)
		defer func() { c.frameBy = time.Time{} }()
	}
	memory := c.server.memory()
	r := &request{reserved: memory.Requests.Lease(c.peer.User), work: memory.Work.Lease(c.peer.User)}
	frame, err := c.readCounted(ctx, size, &r.reserved)
	if full := err; errors.Is(full, ErrBusy) { // only this call fails
		r.reserved.Release()
		header, _, _ := parseRequestHeader(frame, c.peer.Dialect)
		c.expect(size - len(frame))
		if _, err := c.in.Discard(size - len(frame)); err != nil {
			return nil, unexpectedEOF(err)
		}
		return nil, c.reply(&header, nil, c.exception(full, false))
	}
	if err == nil {
		r.Call = c.latest
		err = r.parse(frame, c.peer.Dialect)
		c.latest = Call{Protocol: r.Protocol, Method: r.Method}
	}
	if err != nil || r.header.callID == pingCallID {
		r.reserved.Release()
		return nil, err
	}
	return r, nil
}

// awaitFrame returns false when no frame will follow.
func (c *serverConn) awaitFrame(ctx context.Context) (bool, error) {
	for c.in.Buffered() == 0 {
		// The deadline is set before ctx is checked, so that it cannot undo the one that wakes us.
		c.readBy.setIn(cmp.Or(c.server.Idle, 10*time.Minute))
		if ctx.Err() != nil {
			return false, nil
		}
		switch _, err := c.in.Peek(1); {
		case errors.Is(err, io.EOF):
			return false, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			if len(c.slots) == 0 {
				return false, nil
			}
		case err != nil:
			return false, err
		}
	}
	return ctx.Err() == nil, nil
}

// parse reads a frame into r. If r has the names of the previous call, those that are the same are not copied.
func (r *request) parse(frame []byte, d Dialect) (err error) {
	r.header, frame, err = parseRequestHeader(frame, d)
	switch {
	case err != nil:
		return refusal(CodeInvalidHeader, "the request header cannot be read: %v", err)
	case r.header.callID == pingCallID:
		return nil
	case r.header.callID < 0:
		return refusal(CodeInvalidHeader, "Unknown out of band call #%d", r.header.callID)
	case r.header.kind != protobufKind:
		return refusal(codeSerialization, "RPC kind %d is not supported, only protobuf", r.header.kind)
	}
	if r.Call, err = parseCall(frame, d, r.Call); err != nil {
		return refusal(CodeInvalidHeader, "call #%d cannot be read: %v", r.header.callID, err)
	}
	return nil
}

func (c *serverConn) answer(ctx context.Context, r *request) {
	defer c.calls.Done()
	defer func() { <-c.slots }()
	defer r.reserved.Release()
	defer r.work.Release()
	r.Memory = &r.work
	body, err := c.handle(WithCallerContext(ctx, r.header.callerContext), &r.Call)
	if len(body) <= firstBuffer {
		r.work.Release()
	} else if err == nil {
		err = busy(r.work.Resize(int64(len(body))))
	}
	var failure *Error
	if err != nil {
		failure = c.exception(err, false)
		body = nil
	}
	if c.reply(&r.header, body, failure) != nil {
		_ = c.conn.Close() // half a reply may be out, so nothing can follow it
	}
}
