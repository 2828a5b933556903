package hrpc

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"testing"
	"testing/synctest"
)

// The tests in this file hang if a goroutine waits for a mutex behind a blocked write, since the simulated
// clock then never reaches the write's deadline. A pipe has no buffer, so any write to it can block.

func pipeClient(conn net.Conn) *Client {
	peer := Peer{Dialect: IPC9, Protocol: "P", User: "alice"}
	return startClient(newStream(conn, clientBuffer, defaultTransfer), peer)
}

func TestCallsBehindABlockedWriteFailAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		client := pipeClient(near)
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() {
				if _, err := client.Call(t.Context(), "echo", nil); !errors.Is(err, os.ErrDeadlineExceeded) {
					t.Errorf("a call to a server that does not read: %v", err)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
	})
}

func TestRepliesBehindABlockedWriteFailAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			for _, frame := range [][]byte{hello(IPC9), callFrame(IPC9, 1, ""), callFrame(IPC9, 2, "")} {
				_, _ = near.Write(frame)
			}
		}()
		if err := (&Server{Accept: echo}).ServeConn(t.Context(), far); err == nil {
			t.Error("a client that does not read was served to a clean end")
		}
	})
}

func TestClientsShareNoChannel(t *testing.T) {
	for range 10 {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			go func() { _ = (&Server{Accept: echo}).ServeConn(context.Background(), far) }()
			client := pipeClient(near)
			defer client.Close()
			if reply, err := client.Call(t.Context(), "echo", []byte("x")); string(reply) != "x" {
				t.Errorf("got %q, %v", reply, err)
			}
		})
	}
}
