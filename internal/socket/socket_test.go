package socket

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func pair(t testing.TB) (near, far *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if near, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)); err == nil {
		far, err = listener.AcceptTCP()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(near.Close(), far.Close()) })
	return near, far
}

// The sender's buffer is smaller than most pieces, so sends are partial and must wait.
func TestBytesArriveWholeInPiecesOfAnySize(t *testing.T) {
	sent := make([]byte, 600_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	for _, size := range []int{100, 60_000, 200_000} {
		near, far := pair(t)
		_ = near.SetWriteBuffer(16 << 10)
		go func() {
			conn := Quick(near)
			defer func() { _ = near.CloseWrite() }()
			for piece := range slices.Chunk(sent, size) {
				if n, err := conn.Write(piece); n != len(piece) || err != nil {
					t.Errorf("wrote %d of %d: %v", n, len(piece), err)
				}
			}
		}()
		if got, err := io.ReadAll(Quick(far)); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("pieces of %d: %d bytes arrived: %v", size, len(got), err)
		}
	}
}

func TestErrorsAreThoseOfTheNetPackage(t *testing.T) {
	for name, cause := range map[string]func(near, far *net.TCPConn){
		"closed":  func(near, _ *net.TCPConn) { _ = near.Close() },
		"timeout": func(near, _ *net.TCPConn) { _ = near.SetDeadline(time.Now().Add(time.Millisecond)) },
		"reset":   func(_, far *net.TCPConn) { _ = errors.Join(far.SetLinger(0), far.Close()) },
	} {
		met := func(wrap func(net.Conn) net.Conn) string {
			near, far := pair(t)
			conn := wrap(near)
			cause(near, far)
			read, readErr := conn.Read(make([]byte, 1))
			written, writeErr := conn.Write([]byte{1})
			text := fmt.Sprintf("%d %v %T; %d %v %T",
				read, readErr, errors.Unwrap(readErr), written, writeErr, errors.Unwrap(writeErr))
			return strings.ReplaceAll(text, near.LocalAddr().String()+"->"+near.RemoteAddr().String(), "")
		}
		got, want := met(Quick), met(asItIs)
		if got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func asItIs(conn net.Conn) net.Conn { return conn }

// BenchmarkEcho sends small messages back and forth on 32 connections, with Quick and without, in turns.
func BenchmarkEcho(b *testing.B) {
	var quick, plain time.Duration
	for b.Loop() {
		quick += echo(b, Quick)
		plain += echo(b, asItIs)
	}
	b.ReportMetric(float64(quick)/float64(plain), "time/plain")
}

func echo(b *testing.B, wrap func(net.Conn) net.Conn) time.Duration {
	var ends sync.WaitGroup
	began := time.Now()
	for range 32 {
		near, far := pair(b)
		for _, conn := range []net.Conn{wrap(near), wrap(far)} {
			ends.Go(func() {
				message := make([]byte, 100)
				for range 500 {
					_, writeErr := conn.Write(message)
					_, readErr := io.ReadFull(conn, message)
					if err := errors.Join(writeErr, readErr); err != nil {
						b.Error(err)
						return
					}
				}
			})
		}
	}
	ends.Wait()
	return time.Since(began)
}
