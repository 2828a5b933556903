package hrpc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/yarngate/yarngate/internal/budget"
)

// inlineAfter is how many calls must come one at a time before the reader again answers the calls of a client that
// has sent several at once.
const inlineAfter = 100

// readCalls reads and answers calls, and ends the connection when no more will come.
//
// Most clients repeat one call and wait for each reply. The reader answers those itself, which saves starting and
// waking a goroutine. If such a call takes long, [handoffs] starts a new reader, and the old one returns once it has
// answered. So only one goroutine reads at a time, and the connection is ended once. A [Repeater] gets no new reader.
func (c *serverConn) readCalls() {
	for c.broken == nil && c.awaitFrame() {
		c.calls.Add(1)
		isReader := c.server.workers.serveFrame(c)
		c.calls.Done()
		if !isReader {
			return
		}
	}
	c.end(c.broken)
}

// serveFrame tells whether its caller is still the reader.
func (c *serverConn) serveFrame(scratch []byte) (isReader bool) {
	if c.answerRepeat(scratch) {
		return true
	}
	c.repeat.answer = nil
	previous := c.latest.Method
	call, err := c.nextCall(c.serving)
	c.broken = err
	c.allowSilence() // which would otherwise grow the reader's stack
	if call == nil {
		return true
	}
	c.streak++
	if c.handling.Add(1) > 1 || c.in.Buffered() > 0 {
		c.streak = -inlineAfter
	}
	c.slots <- struct{}{}
	if isPolling := previous == "" || previous == call.Method; !isPolling || c.streak <= 0 {
		c.calls.Go(func() { c.answer(c.calling, call) })
		return true
	}
	call.Scratch = scratch
	c.server.handoffs.begin(c, call)
	c.answer(c.calling, call)
	defer call.recycle()
	if isReader = c.server.handoffs.end(call); isReader {
		c.expectRepeat(call)
	}
	return isReader
}

// A request is a call that has been read, with the memory that is reserved for it.
type request struct {
	Call
	header         requestHeader
	encoded        []byte // the frame after the header
	reserved, work budget.Lease
	buffer         [serverBuffer]byte // for a frame that fits
}

// spentRequests spares polls from making garbage, whose collection is what delays the slowest of them.
var spentRequests = sync.Pool{New: func() any { return new(request) }}

func (r *request) recycle() {
	if r.IsSpent {
		*r = request{}
		spentRequests.Put(r)
	}
}

// nextCall returns nil for a frame that needs no handler.
func (c *serverConn) nextCall(ctx context.Context) (*request, error) {
	size, err := c.readInt32()
	if err != nil {
		return nil, err
	}
	if size == noCallID && c.peer.Dialect.alpha() {
		return nil, nil // a ping
	}
	if limit := c.server.maxFrame(); size < 0 || size > limit {
		return nil, tooLarge(size, limit)
	}
	return c.readCall(ctx, size)
}

func tooLarge(size, limit int) error {
	return refusal(CodeInvalidHeader, "a request of %d bytes is over the limit of %d", uint32(size), limit)
}

func (c *serverConn) readCall(ctx context.Context, size int) (*request, error) {
	if size > firstBuffer { // a slow sender must not sit on its share of the budget
		c.frameBy = time.Now().Add(c.transfer)
		defer func() { c.frameBy = time.Time{} }()
	}
	memory := c.server.memory()
	r := spentRequests.Get().(*request)
	r.reserved = memory.Requests.Lease(c.peer.User)
	r.work = memory.Work.Lease(c.peer.User)
	frame, err := c.readCounted(ctx, size, r)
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

func (c *serverConn) allowSilence() { c.readBy.setIn(cmp.Or(c.server.Idle, 10*time.Minute)) }

// awaitFrame returns false when no frame will follow.
func (c *serverConn) awaitFrame() bool {
	// The deadline has been set before this check, so that it cannot undo the one that wakes us.
	for c.serving.Err() == nil {
		_, err := c.in.Peek(1)
		if err == nil {
			return c.serving.Err() == nil
		}
		if !c.outlasts(err) {
			break
		}
	}
	return false
}

// outlasts tells whether the connection stays open after an error of the wait for a frame.
func (c *serverConn) outlasts(err error) bool {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.allowSilence()
		return len(c.slots) > 0
	}
	if !errors.Is(err, io.EOF) {
		c.broken = err
	}
	return false
}

// parse reads a frame into r. If r has the names of the previous call, those that are the same are not copied.
func (r *request) parse(frame []byte, d Dialect) (err error) {
	r.header, r.encoded, err = parseRequestHeader(frame, d)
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
	if r.Call, err = parseCall(r.encoded, d, r.Call); err != nil {
		return refusal(CodeInvalidHeader, "call #%d cannot be read: %v", r.header.callID, err)
	}
	return nil
}

func (c *serverConn) answer(ctx context.Context, r *request) {
	defer func() { <-c.slots }()
	defer r.reserved.Release()
	defer r.work.Release()
	r.Memory = &r.work
	ctx = WithCallerContext(ctx, bytes.Clone(r.header.callerContext)) // a context may outlive its call
	body, err := c.handle(ctx, &r.Call)
	c.handling.Add(-1) // before the reply, or the client's next call could seem to have come without waiting for it
	if len(body) <= firstBuffer {
		r.work.Release()
	} else if full := r.work.Resize(int64(len(body))); err == nil && (len(body) > smallFrame || len(c.slots) > 1) {
		err = busy(full)
	}
	var failure *Error
	if err != nil {
		failure = c.exception(err, false)
		body = nil
	}
	c.send(&r.header, body, failure)
}

func (c *serverConn) send(to *requestHeader, body []byte, failure *Error) {
	if c.reply(to, body, failure) != nil {
		_ = c.conn.Close() // half a reply may be out, so nothing can follow it
	}
}
