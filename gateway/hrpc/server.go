package hrpc

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/internal/wire"
)

// A Handler answers the calls of one connection, many at once. Its context ends when the client leaves.
type Handler func(ctx context.Context, call *Call) ([]byte, error)

// A Server answers Hadoop RPC connections. A zero limit has the default that is given beside it.
type Server struct {
	// Accept returns the handler for a connection whose handshake is done.
	Accept func(peer Peer, address net.Addr) Handler
	// Exception, if set, chooses what a client is sent for a handler's error or a refusal.
	Exception func(Dialect, error) *Error
	// Offers are the ways to authenticate. Simple says whether a client may do without; if it is nil, only where there are none.
	Offers []Offer
	Simple func(Dialect) bool
	// Authorize, if set, comes before Accept. It may refuse a peer, or give it other names.
	Authorize func(Peer, net.Addr) (Peer, error)

	MaxFrame    int           // bytes in one request; 64 MiB
	MaxBuffered int64         // bytes of large requests held over all connections, and of large replies; 512 MiB each
	MaxCalls    int           // calls in flight on a connection, after which it is not read; 256
	Idle        time.Duration // silence, with no call in flight, that ends a connection; 10 minutes
	Transfer    time.Duration // for the handshake, a request, or each MiB of a reply; 30 seconds

	requestBytes, replyBytes atomic.Int64
}

func (s *Server) maxFrame() int { return cmp.Or(s.MaxFrame, 64<<20) }

func (s *Server) maxBuffered() int64 { return cmp.Or(s.MaxBuffered, 512<<20) }

const (
	// shutdownGrace lets open calls finish before their contexts are cancelled.
	shutdownGrace = 2 * time.Second
	// lingerTime lets a client read its last replies. Closing on unread bytes would reset the connection.
	lingerTime = time.Second
)

// serverConn passes through three states: handshake, reading calls, and draining those in flight.
type serverConn struct {
	stream
	server  *Server
	peer    Peer
	refused bool // the client has been told why
	calls   sync.WaitGroup
	slots   chan struct{}

	replyBytes atomic.Int64
	writing    sync.Mutex
	out        []byte
}

// ServeConn serves one connection and closes it. When ctx ends, open calls are answered first.
// The error says why the client was refused or dropped; it is nil after a clean end.
func (s *Server) ServeConn(ctx context.Context, conn net.Conn) error {
	defer conn.Close()
	c := &serverConn{
		stream: newStream(conn, 4096, cmp.Or(s.Transfer, defaultTransfer)),
		server: s,
		slots:  make(chan struct{}, cmp.Or(s.MaxCalls, 256)),
	}
	callCtx, cancelCalls := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelCalls()
	defer context.AfterFunc(ctx, func() {
		_ = conn.SetReadDeadline(time.Now()) // wakes the reader
		time.AfterFunc(shutdownGrace, cancelCalls)
		time.AfterFunc(2*shutdownGrace, func() { _ = conn.Close() })
	})()

	c.frameBy = time.Now().Add(c.transfer) // for the whole handshake
	err := c.handshake()
	if c.frameBy = (time.Time{}); err == nil && s.Authorize != nil {
		c.peer, err = s.Authorize(c.peer, conn.RemoteAddr())
	}
	if err == nil {
		err = c.readCalls(ctx, callCtx, s.Accept(c.peer, conn.RemoteAddr()))
	}
	switch {
	case ctx.Err() != nil:
		err = nil
	case err != nil:
		c.refuse(err)
		cancelCalls()
	default:
		cancelCalls()
	}
	c.calls.Wait()
	c.linger()
	return err
}

func (c *serverConn) readCalls(ctx, callCtx context.Context, handle Handler) error {
	for {
		if more, err := c.awaitFrame(ctx); !more {
			return err
		}
		size, err := c.readInt32()
		if err != nil {
			return err
		}
		if size == noCallID && c.peer.Dialect.alpha() {
			continue // a ping
		}
		if limit := c.server.maxFrame(); size < 0 || size > limit {
			return refusal(CodeInvalidHeader, "a request of %d bytes is over the limit of %d", uint32(size), limit)
		}
		if err := c.readCall(callCtx, handle, size); err != nil {
			return err
		}
	}
}

func (c *serverConn) readCall(ctx context.Context, handle Handler, size int) error {
	if size > firstBuffer { // a slow sender must not sit on its share of the budget
		c.frameBy = time.Now().Add(c.transfer)
		defer func() { c.frameBy = time.Time{} }()
	}
	held := reservation{used: &c.server.requestBytes, limit: c.server.maxBuffered()}
	frame, err := c.read(size, held.grow)
	if busy := err; errors.Is(busy, ErrBusy) { // only this call fails
		held.release()
		header, _, _ := parseRequestHeader(frame, c.peer.Dialect)
		if _, err := c.in.Discard(size - len(frame)); err != nil {
			return cut(err)
		}
		return c.reply(&header, nil, c.exception(busy, false))
	}
	if err == nil {
		err = c.dispatch(ctx, handle, frame, held)
	}
	if err != nil {
		held.release()
	}
	return err
}

// awaitFrame returns false when no frame will follow.
func (c *serverConn) awaitFrame(ctx context.Context) (bool, error) {
	for c.in.Buffered() == 0 {
		// The deadline is set before ctx is checked, so that it cannot undo the one that wakes us.
		_ = c.conn.SetReadDeadline(time.Now().Add(cmp.Or(c.server.Idle, 10*time.Minute)))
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

// dispatch starts the call in frame. Unless it fails, it takes over the frame's reservation.
func (c *serverConn) dispatch(ctx context.Context, handle Handler, frame []byte, held reservation) error {
	header, rest, err := parseRequestHeader(frame, c.peer.Dialect)
	switch {
	case err != nil:
		return refusal(CodeInvalidHeader, "the request header cannot be read: %v", err)
	case header.callID == pingCallID:
		held.release()
		return nil
	case header.callID < 0:
		return refusal(CodeInvalidHeader, "Unknown out of band call #%d", header.callID)
	case header.kind != protobufKind:
		return refusal(codeSerialization, "RPC kind %d is not supported, only protobuf", header.kind)
	}
	call, err := parseCall(rest, c.peer.Dialect)
	if err != nil {
		return refusal(CodeInvalidHeader, "call #%d cannot be read: %v", header.callID, err)
	}
	// The next server would close a shared connection on a context that it cannot parse.
	if wire.Check(header.callerContext) == nil && wire.Bytes(header.callerContext, 1) != nil {
		ctx = context.WithValue(ctx, callerContextKey{}, header.callerContext)
	}
	c.slots <- struct{}{}
	c.calls.Go(func() {
		defer func() { <-c.slots }()
		defer held.release()
		body, err := handle(ctx, call)
		if size := len(body); size > smallFrame {
			// A client that does not read gets an eighth of the budget, and the reply that takes it past that.
			own := reservation{used: &c.replyBytes, limit: c.server.maxBuffered()/8 + int64(size)}
			all := reservation{used: &c.server.replyBytes, limit: c.server.maxBuffered() + int64(size)}
			if err = cmp.Or(err, own.grow(size), all.grow(size)); err != nil {
				own.release()
				all.release()
			}
			defer own.release()
			defer all.release()
		}
		var failure *Error
		if err != nil {
			failure, body = c.exception(err, false), nil
		}
		if c.reply(&header, body, failure) != nil {
			_ = c.conn.Close() // half a reply may be out, so nothing can follow it
		}
	})
	return nil
}

// callerContextKey carries Hadoop's CallerContext from a served call to the calls made for it,
// so that the next server's audit log still shows it.
type callerContextKey struct{}

// CallerContext returns the text that the client of a served call has attached to it, or "".
func CallerContext(ctx context.Context) string {
	encoded, _ := ctx.Value(callerContextKey{}).([]byte)
	return string(wire.Bytes(encoded, 1))
}

func (c *serverConn) exception(err error, fatal bool) *Error {
	failure := Error{Class: ServerException, Message: err.Error()}
	if c.server.Exception != nil {
		failure = *c.server.Exception(c.peer.Dialect, err)
	} else if given, ok := errors.AsType[*Error](err); ok {
		failure = *given
	}
	if failure.Fatal = fatal; fatal != (failure.Code >= codeFatalUnknown) {
		failure.Code = CodeApplication
		if fatal {
			failure.Code = codeFatalUnknown
		}
	}
	return &failure
}

func (c *serverConn) reply(to *requestHeader, body []byte, failure *Error) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	out := appendResponse(c.out[:0], c.peer.Dialect, to, len(body), failure)
	if len(body) <= smallFrame { // one write; a large body is not worth copying
		out, body = append(out, body...), nil
	}
	if cap(out) <= 4096 {
		c.out = out
	}
	if err := c.write(out); err != nil {
		return err
	}
	return c.write(body)
}

// refuse tells the client why its connection ends, if its framing is known.
func (c *serverConn) refuse(err error) {
	switch {
	case c.peer.Dialect == 0 || c.refused:
		return
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = refusal(CodeInvalidHeader, "the connection ended inside a frame")
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = refusal(codeFatalUnknown, "the rest of a frame did not arrive within %s", c.transfer)
	}
	_ = c.reply(&requestHeader{callID: noCallID}, nil, c.exception(err, true))
}

func (c *serverConn) linger() {
	if half, ok := c.conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = c.conn.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, c.in)
	}
}
