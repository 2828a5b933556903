package hrpc

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/yarngate/yarngate/internal/network"
)

// A Client is one connection to a server, with any number of calls in flight.
type Client struct {
	stream
	peer     Peer
	clientID [16]byte
	wake     chan struct{}
	done     chan struct{}

	// answers has channels that are open and empty. The pool is not global, because a channel that was made
	// under testing/synctest must not be used by another test.
	answers sync.Pool

	batch []byte // the frames being written; it belongs to the goroutine that has set writing

	mu         sync.Mutex // never kept across a read or a write
	writing    bool       // a goroutine is in writeUnsent
	unsent     []byte     // frames that wait for a writer; calls that arrive together share a write
	unanswered int        // calls with no reply yet, including those whose callers gave up
	nextID     int32
	waiting    map[int32]waiter
	err        error // why the connection ended
	writeErr   error // after a failed write half a frame may be out, so nothing can follow it
}

// A waiter is a caller. Its scratch is written only with the client's mu locked, so a caller that gives up has it back.
type waiter struct {
	answer  chan response
	scratch []byte
}

// Dial connects to a server as peer, without authentication. Servers do not answer the handshake, so a refusal fails
// the first call.
func Dial(ctx context.Context, address string, peer Peer) (*Client, error) {
	conn, err := network.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	peer.Method = ""
	return startClient(newStream(conn, clientBuffer, defaultTransfer), peer), nil
}

const (
	clientBuffer = 16 << 10
	// handshakeDelay is how long the handshake waits to share a write with the first call. Servers drop a client
	// that stays silent.
	handshakeDelay = time.Second
)

func startClient(s stream, peer Peer) *Client {
	s.trustedPeer = true
	s.spare = make(chan []byte, 1)
	c := &Client{
		stream:  s,
		peer:    peer,
		wake:    make(chan struct{}, 1),
		done:    make(chan struct{}),
		answers: sync.Pool{New: func() any { return make(chan response, 1) }},
		waiting: map[int32]waiter{},
	}
	_, _ = rand.Read(c.clientID[:]) // never fails
	c.unsent = handshakeOf(peer, c.clientID[:])
	time.AfterFunc(handshakeDelay, c.wakeWriter)
	go c.writeLoop()
	go func() { c.fail(c.readLoop()) }()
	return c
}

// Call sends one request and waits for its reply. What the server threw is an [*Error]. After any other
// error the call may have run, unless the error is [ErrNotSent].
func (c *Client) Call(ctx context.Context, method string, body []byte) ([]byte, error) {
	return c.CallWith(ctx, method, body, CallOptions{})
}

// CallOptions make frequent calls cheaper. Each may be nil.
type CallOptions struct {
	// GiveUp cancels the call when it is closed. That costs far less than a context for each call.
	GiveUp <-chan struct{}
	// Scratch is empty. A small reply that fits is returned in it.
	Scratch []byte
}

// CallWith is Call with options.
func (c *Client) CallWith(ctx context.Context, method string, body []byte, options CallOptions) ([]byte, error) {
	header := requestHeader{clientID: c.clientID[:], callerContext: EncodedCallerContext(ctx)}
	answer := c.answers.Get().(chan response)

	c.mu.Lock()
	if err := errors.Join(c.err, c.writeErr, ctx.Err()); err != nil {
		c.mu.Unlock()
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	header.callID = c.nextID
	c.nextID = (c.nextID + 1) & math.MaxInt32
	c.waiting[header.callID] = waiter{answer, options.Scratch}
	call := Call{Protocol: c.peer.Protocol, Version: 1, Method: method, Body: body}
	c.unsent = appendCall(c.unsent, c.peer.Dialect, &header, &call)
	c.unanswered++
	// A lone small call cannot fill the socket, so its caller writes it and wakes nobody.
	if c.unanswered == 1 && len(c.unsent) < firstBuffer && !c.writing {
		c.writeUnsent()
	} else {
		c.mu.Unlock()
		c.wakeWriter()
	}

	select {
	case r, ok := <-answer:
		if !ok {
			return nil, c.Err()
		}
		c.answers.Put(answer)
		if r.failure != nil {
			return nil, r.failure
		}
		return r.body, nil
	case <-ctx.Done():
	case <-options.GiveUp:
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.waiting, header.callID)
	return nil, cmp.Or(ctx.Err(), context.Canceled)
}

// Recycle offers the memory of an earlier reply, which nothing may use any more, for the next large one.
func (c *Client) Recycle(reply []byte) {
	select {
	case c.spare <- reply:
	default:
	}
}

// RemoteAddr is the address that was reached, with the host resolved.
func (c *Client) RemoteAddr() string { return c.conn.RemoteAddr().String() }

// LocalAddr returns the address that the server sees, unless something between them changes it.
func (c *Client) LocalAddr() string { return c.conn.LocalAddr().String() }

// Done is closed when the connection has ended.
func (c *Client) Done() <-chan struct{} { return c.done }

// Err says why the connection ended, and is nil until then.
func (c *Client) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Close ends the connection, and fails the calls in flight.
func (c *Client) Close() { c.fail(net.ErrClosed) }

func (c *Client) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return
	}
	c.err = err
	close(c.done)
	for _, w := range c.waiting {
		close(w.answer)
	}
	c.waiting = nil
	c.unsent = nil
	_ = c.conn.Close()
}

// claim returns the channel of a reply's caller, or nil if that has given up. It moves a small body out of the
// reader's buffer.
func (c *Client) claim(r *response) chan response {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unanswered--
	w := c.waiting[r.callID]
	delete(c.waiting, r.callID)
	if r.isInBuffer && w.scratch != nil {
		r.body = append(w.scratch, r.body...)
	} else if r.isInBuffer {
		r.body = bytes.Clone(r.body)
	}
	return w.answer
}

func (c *Client) wakeWriter() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Client) writeLoop() {
	for {
		select {
		case <-c.wake:
		case <-c.done:
			return
		}
		// Under load, more calls are about to be added. One write for all saves both sides a system call each.
		runtime.Gosched()
		c.mu.Lock()
		c.writeUnsent()
	}
}

// writeUnsent is called with mu locked, and unlocks it. If another goroutine is writing it does not wait:
// that one wakes the write loop for whatever was added meanwhile.
func (c *Client) writeUnsent() {
	if c.writing || c.writeErr != nil {
		c.mu.Unlock()
		return
	}
	c.writing = true
	c.batch, c.unsent = c.unsent, c.batch[:0]
	c.mu.Unlock()

	err := c.write(c.batch)
	if cap(c.batch) > smallFrame {
		c.batch = nil
	}

	c.mu.Lock()
	c.writing = false
	c.writeErr = err
	more := len(c.unsent) > 0
	c.mu.Unlock()

	if err != nil {
		// A server that hung up may have said why. The reader gets a moment to find that first.
		time.AfterFunc(lingerTime, func() { c.fail(err) })
	} else if more {
		c.wakeWriter()
	}
}

func (c *Client) readLoop() error {
	buffer := make([]byte, firstBuffer)
	for first := true; ; first = false {
		if c.in.Buffered() == 0 {
			c.readBy.setAt(time.Time{}) // how long a reply may take is for each caller to say
			if _, err := c.in.Peek(1); errors.Is(err, io.EOF) {
				return fmt.Errorf("the server closed the connection: %w", err)
			} else if err != nil {
				return err
			}
		}
		if first {
			if err := c.checkFirstReply(c.peer.Dialect); err != nil {
				return err
			}
		}
		r, err := c.readResponse(c.peer.Dialect, buffer)
		if err != nil {
			return fmt.Errorf("reading a reply: %w", err)
		}
		fatal := r.failure != nil && r.failure.Fatal
		if fatal && !r.failure.BacksOff() {
			return r.failure
		}
		answer := c.claim(&r)
		if fatal { // only this call is known not to have run, so the others must not get its error
			c.fail(fmt.Errorf("%w, and has closed the connection", ErrBusy))
		}
		if answer != nil {
			answer <- r
		}
		if fatal {
			return c.Err()
		}
	}
}
