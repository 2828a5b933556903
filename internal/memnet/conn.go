package memnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/yarngate/yarngate/internal/wait"
)

// bufferSize is how many unread bytes a connection holds in each direction before a write waits.
const bufferSize = 256 << 10

// A stream is one direction of a connection.
type stream struct {
	changed wait.Signal

	mu            sync.Mutex
	unread        bytes.Buffer
	ended         bool // the writer will send no more
	reset         bool // once it has read all, the reader gets ECONNRESET and not EOF
	broken        bool // the writer has learnt that the reader is gone
	readerClosed  bool
	writerClosed  bool
	readDeadline  time.Time
	writeDeadline time.Time
}

func (s *stream) update(change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	s.changed.Broadcast()
}

// await releases the lock until the stream changes or the deadline passes.
func (s *stream) await(deadline time.Time) {
	changed := s.changed.Changed()
	s.mu.Unlock()
	defer s.mu.Lock()
	if deadline.IsZero() {
		<-changed
		return
	}
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	select {
	case <-changed:
	case <-timer.C:
	}
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

func (s *stream) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.readerClosed:
			return 0, net.ErrClosed
		case passed(s.readDeadline):
			return 0, os.ErrDeadlineExceeded
		case s.unread.Len() > 0 || len(p) == 0:
			s.changed.Broadcast()
			return s.unread.Read(p)
		case s.reset:
			return 0, os.NewSyscallError("read", syscall.ECONNRESET)
		case s.ended:
			return 0, io.EOF
		}
		s.await(s.readDeadline)
	}
}

func (s *stream) write(p []byte) (written int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.writerClosed:
			return written, net.ErrClosed
		case passed(s.writeDeadline):
			return written, os.ErrDeadlineExceeded
		case s.ended || s.broken:
			return written, os.NewSyscallError("write", syscall.EPIPE)
		}
		part := p[written:min(len(p), written+bufferSize-s.unread.Len())]
		written += len(part)
		if s.readerClosed {
			// As in TCP, the first write to a peer that has closed is taken, and only the next one fails.
			s.broken = true
		} else if len(part) > 0 {
			s.unread.Write(part)
			s.changed.Broadcast()
		}
		if written == len(p) {
			return written, nil
		}
		if !s.broken {
			s.await(s.writeDeadline)
		}
	}
}

type conn struct {
	owner         *Network
	local, remote *net.TCPAddr
	in, out       *stream
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

// wrap gives an error the form that package net does, which leaves EOF bare.
func (c *conn) wrap(op string, err error) error {
	if err == nil || err == io.EOF { //nolint:errorlint // only a bare EOF stays bare
		return err
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.local, Addr: c.remote, Err: err}
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.in.read(p)
	return n, c.wrap("read", err)
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.out.write(p)
	return n, c.wrap("write", err)
}

// CloseWrite gives the peer EOF, and leaves the other direction open.
func (c *conn) CloseWrite() error {
	c.out.update(func() { c.out.ended = true })
	return nil
}

// Close resets the connection if there are bytes that were not read, as TCP does.
func (c *conn) Close() error {
	var again, unread bool
	c.in.update(func() {
		again = c.in.readerClosed
		unread = c.in.unread.Len() > 0
		c.in.readerClosed = true
		c.in.broken = c.in.broken || unread
		c.in.unread = bytes.Buffer{}
	})
	if again {
		return c.wrap("close", net.ErrClosed)
	}
	c.out.update(func() {
		c.out.reset = c.out.reset || unread && !c.out.ended
		c.out.ended = true
		c.out.writerClosed = true
	})
	c.owner.forget(c)
	return nil
}

func (c *conn) SetDeadline(deadline time.Time) error {
	_ = c.SetReadDeadline(deadline)
	return c.SetWriteDeadline(deadline)
}

func (c *conn) SetReadDeadline(deadline time.Time) error {
	c.in.update(func() { c.in.readDeadline = deadline })
	return nil
}

func (c *conn) SetWriteDeadline(deadline time.Time) error {
	c.out.update(func() { c.out.writeDeadline = deadline })
	return nil
}
