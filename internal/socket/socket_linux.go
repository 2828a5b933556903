//go:build amd64 || arm64

package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

// maxQuick bounds the copy that the runtime is not told of.
const maxQuick = 64 << 10

type quick struct {
	*net.TCPConn
	raw     syscall.RawConn
	in, out transfer
}

// A transfer is one direction's system call. It is kept, so that none allocates.
type transfer struct {
	sync.Mutex
	trap, flags uintptr
	try         func(fd uintptr) (done bool) // the method call, bound once
	buffer      []byte
	moved       int
	errno       syscall.Errno
}

// Quick gives a TCP connection cheaper reads and writes of small messages. It returns any other as it is.
func Quick(conn net.Conn) net.Conn {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return conn
	}
	c := &quick{
		TCPConn: tcp,
		raw:     raw,
		in:      transfer{trap: syscall.SYS_RECVFROM},
		out:     transfer{trap: syscall.SYS_SENDTO, flags: syscall.MSG_NOSIGNAL},
	}
	c.in.try = c.in.call
	c.out.try = c.out.call
	return c
}

// call returns false if the socket is not ready. The net package then waits for it, and calls again.
func (t *transfer) call(fd uintptr) (done bool) {
	size := uintptr(len(t.buffer))
	for {
		//nolint:gosec // as syscall.Read does
		n, _, errno := syscall.RawSyscall6(t.trap, fd, uintptr(unsafe.Pointer(&t.buffer[0])), size, t.flags, 0, 0)
		if errno != syscall.EINTR {
			t.moved = max(int(n), 0)
			t.errno = errno
			return errno != syscall.EAGAIN
		}
	}
}

func (c *quick) Read(buffer []byte) (int, error) {
	if len(buffer) == 0 || len(buffer) > maxQuick {
		return c.TCPConn.Read(buffer)
	}
	c.in.Lock()
	defer c.in.Unlock()
	c.in.buffer = buffer
	err := c.raw.Read(c.in.try)
	c.in.buffer = nil
	switch {
	case err != nil || c.in.errno != 0:
		return 0, c.failure("read", err, c.in.errno)
	case c.in.moved == 0:
		return 0, io.EOF
	}
	keepPreempting()
	return c.in.moved, nil
}

// watchTime is the longest that the work which a message starts can run without being preempted. A shorter
// one costs more in woken threads.
const watchTime = 50 * time.Millisecond

var watched atomic.Bool

// keepPreempting wakes the scheduler's monitor thread, which is also what interrupts a busy goroutine. In an idle
// process that thread sleeps until the next timer or ordinary system call, and Read makes neither. So it is given
// one of each, at most once in watchTime.
func keepPreempting() {
	if !watched.Load() && !watched.Swap(true) {
		time.AfterFunc(watchTime, func() { watched.Store(false) })
		_, _, _ = syscall.Syscall(syscall.SYS_GETPID, 0, 0, 0)
	}
}

func (c *quick) Write(data []byte) (int, error) {
	c.out.Lock()
	defer c.out.Unlock()
	if len(data) == 0 || len(data) > maxQuick {
		return c.TCPConn.Write(data)
	}
	c.out.buffer = data
	err := c.raw.Write(c.out.try)
	c.out.buffer = nil
	switch {
	case err != nil || c.out.errno != 0:
		return 0, c.failure("write", err, c.out.errno)
	case c.out.moved == len(data):
		return len(data), nil
	}
	rest, err := c.TCPConn.Write(data[c.out.moved:])
	return c.out.moved + rest, err
}

// failure is the error that the net package would give.
func (c *quick) failure(op string, waiting error, errno syscall.Errno) error {
	cause := os.NewSyscallError(op, errno)
	if waiting != nil {
		cause = errors.Unwrap(waiting)
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: cause}
}
