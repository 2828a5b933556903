package memnet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/internal/network"
)

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func connect(from, to context.Context, t *testing.T) (l net.Listener, client, server net.Conn) {
	t.Helper()
	l, err := network.Listen(to, "127.0.0.1:0")
	wantError(t, err, nil)
	client, err = network.Dial(from, "tcp", l.Addr().String())
	wantError(t, err, nil)
	server, err = l.Accept()
	wantError(t, err, nil)
	t.Cleanup(func() { _ = errors.Join(l.Close(), client.Close(), server.Close()) })
	return l, client, server
}

// likeTCP runs a test on loopback TCP too, which shows that what it expects is what TCP does.
func likeTCP(t *testing.T, test func(t *testing.T, ctx context.Context)) {
	t.Run("tcp", func(t *testing.T) { test(t, t.Context()) })
	t.Run("memory", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, New().Context(t.Context())) })
	})
}

func TestAPortHasOneListener(t *testing.T) {
	likeTCP(t, func(t *testing.T, ctx context.Context) {
		l, client, server := connect(ctx, ctx, t)
		if client.LocalAddr().(*net.TCPAddr).Port != server.RemoteAddr().(*net.TCPAddr).Port {
			t.Errorf("%s is seen as %s", client.LocalAddr(), server.RemoteAddr())
		}
		wantError(t, errorOf(network.Listen(ctx, l.Addr().String())), syscall.EADDRINUSE)
		wantError(t, l.Close(), nil)
		wantError(t, errorOf(l.Accept()), net.ErrClosed)
	})
}

func TestAHalfClosedConnectionStillCarriesTheReply(t *testing.T) {
	likeTCP(t, func(t *testing.T, ctx context.Context) {
		_, client, server := connect(ctx, ctx, t)
		sent := bytes.Repeat([]byte("0123456789"), bufferSize/2)
		go func() {
			_, _ = client.Write(sent)
			_ = client.(interface{ CloseWrite() error }).CloseWrite()
		}()
		go func() {
			request, _ := io.ReadAll(server)
			_, _ = server.Write(request)
			_ = server.Close()
		}()
		if got, err := io.ReadAll(client); err != nil || !bytes.Equal(got, sent) {
			t.Errorf("got %d bytes of %d: %v", len(got), len(sent), err)
		}
	})
}

func TestClosingWithUnreadBytesResets(t *testing.T) {
	likeTCP(t, func(t *testing.T, ctx context.Context) {
		_, client, server := connect(ctx, ctx, t)
		wantError(t, errorOf(client.Write([]byte("ab"))), nil)
		wantError(t, errorOf(server.Read(make([]byte, 1))), nil)
		wantError(t, server.Close(), nil)
		wantError(t, errorOf(client.Read(make([]byte, 1))), syscall.ECONNRESET)
		wantError(t, errorOf(client.Write([]byte("c"))), syscall.EPIPE)
		wantError(t, errorOf(server.Read(make([]byte, 1))), net.ErrClosed)
	})
}

func TestDeadlinesFollowTheSimulatedClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := New().Context(t.Context())
		_, client, _ := connect(ctx, ctx, t)
		began := time.Now()
		wantError(t, client.SetWriteDeadline(began.Add(time.Hour)), nil)
		written, err := client.Write(make([]byte, bufferSize+1))
		wantError(t, err, os.ErrDeadlineExceeded)

		// A deadline also applies to a read that is waiting already.
		time.AfterFunc(time.Hour, func() { _ = client.SetDeadline(time.Now().Add(time.Hour)) })
		wantError(t, errorOf(client.Read(make([]byte, 1))), os.ErrDeadlineExceeded)
		if took := time.Since(began); written != bufferSize || took != 3*time.Hour {
			t.Errorf("%d bytes were written, and it took %s", written, took)
		}
	})
}

func TestClosingAViewClosesOnlyItsSockets(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := New()
		dying := n.Fork()
		ctx := n.Context(t.Context())
		l, client, _ := connect(ctx, dying.Context(ctx), t)
		unaccepted, err := n.Dial(ctx, l.Addr().String())
		wantError(t, err, nil)
		dying.Close()
		wantError(t, errorOf(client.Read(make([]byte, 1))), io.EOF)
		wantError(t, errorOf(unaccepted.Read(make([]byte, 1))), syscall.ECONNRESET)
		wantError(t, errorOf(n.Dial(ctx, l.Addr().String())), syscall.ECONNREFUSED)
		wantError(t, errorOf(n.Listen(l.Addr().String())), nil)
		wantError(t, errorOf(dying.Dial(ctx, l.Addr().String())), syscall.ECONNREFUSED)
	})
}
