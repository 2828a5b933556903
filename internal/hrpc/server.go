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

	"github.com/yarngate/yarngate/internal/budget"
)

// A Handler answers the calls of one connection, many at once. Its context ends when the client leaves.
type Handler func(ctx context.Context, call *Call) ([]byte, error)

// A Server answers Hadoop RPC connections. A zero limit has the default that is given beside it.
type Server struct {
	// Accept returns the handler for a connection whose handshake is done.
	Accept func(peer Peer, address net.Addr) Handler
	// Exception, if set, chooses what a client is sent for a handler's error or a refusal.
	Exception func(Dialect, error) *Error
	// Offers are the ways to authenticate.
	Offers []Offer
	// Simple says whether a client may skip authentication. If it is nil, a client may only where Offers is empty.
	Simple func(Dialect) bool
	// Admit, if set, stands in for Accept, and may refuse the client.
	Admit func(Peer, net.Conn) (Handler, error)

	// Memory is what calls may take, over all connections. By default the server has [budget.Default] to itself.
	Memory *budget.Budget

	MaxFrame int           // bytes in one request; 64 MiB
	MaxCalls int           // calls in flight on a connection, after which it is not read; 256
	Idle     time.Duration // silence, with no call in flight, that ends a connection; 10 minutes
	Transfer time.Duration // for the handshake, a request, or each MiB of a reply; 30 seconds

	budgeting sync.Once
	workers   workers
	handoffs  handoffs
}

func (s *Server) maxFrame() int { return cmp.Or(s.MaxFrame, 64<<20) }

const (
	// serverBuffer is what a connection keeps for reading. It has room for a poll.
	serverBuffer = 256
	// shutdownGrace lets open calls finish before their contexts are cancelled.
	shutdownGrace = 2 * time.Second
	// lingerTime lets a client read its last replies. Closing on unread bytes would reset the connection.
	lingerTime = time.Second
)

// serverConn passes through three states: handshake, reading calls, and draining those in flight.
type serverConn struct {
	stream
	server         *Server
	serving        context.Context // ends when the server stops
	calling        context.Context // of the calls
	cancelCalls    func()
	forgetShutdown func() bool
	ended          func(error)

	peer     Peer
	refused  bool // the client has been told why
	handle   Handler
	latest   Call // the names of the latest call, which the next is likely to share
	repeat   repeat
	streak   int64        // calls that came one at a time; while it is positive, the reader answers calls itself
	broken   error        // why no more can be read
	handling atomic.Int32 // calls whose handlers have yet to return
	calls    sync.WaitGroup
	slots    chan struct{} // has an item for each call in flight
	piece    budget.Lease  // for what a SASL layer has read ahead

	// writing is a lock on the stream's writes. It is a channel because it is kept while a write
	// blocks, and waiting for a mutex would stop the clock of testing/synctest.
	writing chan struct{}
}

// ServeConn serves one connection and closes it. When ctx ends, open calls are answered first.
// The error says why the client was refused or dropped; it is nil after a clean end.
func (s *Server) ServeConn(ctx context.Context, conn net.Conn) error {
	ended := make(chan error, 1)
	s.Start(ctx, conn, func(err error) { ended <- err })
	return <-ended
}

// Start is ServeConn for a server of many connections, which keeps no goroutine to wait for each. It returns after the
// handshake, and ended is called once the connection is closed.
func (s *Server) Start(ctx context.Context, conn net.Conn, ended func(error)) {
	c := &serverConn{
		stream:  newStream(conn, serverBuffer, cmp.Or(s.Transfer, defaultTransfer)),
		server:  s,
		serving: ctx,
		ended:   ended,
		slots:   make(chan struct{}, cmp.Or(s.MaxCalls, 256)),
		piece:   s.memory().Requests.Lease(""),
		writing: make(chan struct{}, 1),
	}
	s.workers.countConn(1)
	c.calling, c.cancelCalls = context.WithCancel(context.WithoutCancel(ctx))
	c.forgetShutdown = context.AfterFunc(ctx, c.shutDown)

	c.frameBy = time.Now().Add(c.transfer) // for the whole handshake
	err := c.handshake()
	c.frameBy = time.Time{}
	if err == nil && s.Admit != nil {
		c.handle, err = s.Admit(c.peer, conn)
	} else if err == nil {
		c.handle = s.Accept(c.peer, conn.RemoteAddr())
	}
	if err != nil {
		c.end(err)
		return
	}
	c.allowSilence()
	go c.readCalls() // on a stack that the handshake has not grown
}

func (c *serverConn) shutDown() {
	_ = c.conn.SetReadDeadline(time.Now()) // wakes the reader
	time.AfterFunc(shutdownGrace, c.cancelCalls)
	time.AfterFunc(2*shutdownGrace, func() { _ = c.conn.Close() })
}

// end takes the reason why no more calls will come.
func (c *serverConn) end(err error) {
	if c.serving.Err() != nil {
		err = nil
	} else {
		if err != nil {
			c.refuse(err)
		}
		c.cancelCalls()
	}
	c.piece.Release()
	c.calls.Wait()
	c.server.workers.countConn(-1)
	c.linger()
	c.forgetShutdown()
	c.cancelCalls()
	_ = c.conn.Close()
	c.ended(err)
}

// exception is what the client is sent for an error. Hadoop has separate ranges of codes for fatal errors and others.
func (c *serverConn) exception(err error, fatal bool) *Error {
	failure := Error{Class: ServerException, Message: err.Error()}
	if c.server.Exception != nil {
		failure = *c.server.Exception(c.peer.Dialect, err)
	} else if given, ok := errors.AsType[*Error](err); ok {
		failure = *given
	}
	failure.Fatal = fatal
	if codeIsFatal := failure.Code >= codeFatalUnknown; codeIsFatal != fatal {
		failure.Code = codeApplication
		if fatal {
			failure.Code = codeFatalUnknown
		}
	}
	return &failure
}

// replyBuffers are shared, so that an idle connection has none.
var replyBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (c *serverConn) reply(to *requestHeader, body []byte, failure *Error) error {
	c.writing <- struct{}{}
	defer func() { <-c.writing }()
	buffer := replyBuffers.Get().(*[]byte)
	defer replyBuffers.Put(buffer)
	out := appendResponse((*buffer)[:0], c.peer.Dialect, to, len(body), failure)
	if len(body) <= smallFrame { // one write; a large body is not worth copying
		out = append(out, body...)
		body = nil
	}
	if cap(out) <= 2*firstBuffer {
		*buffer = out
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

// linger ends our side of the connection, if it can be ended alone, and reads on until the client ends its own.
func (c *serverConn) linger() {
	if half, ok := c.conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = c.conn.SetReadDeadline(time.Now().Add(lingerTime))
		_, _ = io.Copy(io.Discard, c.conn) // below any SASL layer, which would move the deadline
	}
}
