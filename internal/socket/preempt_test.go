package socket

import (
	"io"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"
)

// The child has one processor and no timer. Each byte starts work that ends only when its reader has run again.
func TestWorkThatAMessageStartsIsPreempted(t *testing.T) {
	const child = "SOCKET_TEST_CHILD"
	if os.Getenv(child) != "" {
		inherited, _ := net.FileConn(os.Stdin)
		conn := Quick(inherited)
		for one := make([]byte, 1); ; {
			if _, err := conn.Read(one); err != nil {
				return
			}
			var ran atomic.Bool
			go ran.Store(true)
			for !ran.Load() { //nolint:revive // spinning is the work
			}
			_, _ = conn.Write(one)
		}
	}
	near, far := pair(t)
	command := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	command.Stdin, _ = far.File()
	command.Env = append(os.Environ(), child+"=1", "GOMAXPROCS=1")
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Wait() })
	_ = near.SetDeadline(time.Now().Add(30 * time.Second)) // unwatched, it would spin for a minute
	for pause := range 8 {
		time.Sleep(time.Duration(pause) * 25 * time.Millisecond) // idleness is part of the input
		_, _ = near.Write([]byte{1})
		if _, err := io.ReadFull(near, make([]byte, 1)); err != nil {
			t.Fatal(err)
		}
	}
}
