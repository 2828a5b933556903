package network_test

import (
	"context"
	"errors"
	"net"
	"syscall"
	"testing"

	"github.com/yarngate/yarngate/internal/memnet"
	"github.com/yarngate/yarngate/internal/network"
)

func TestTheContextChoosesTheNetwork(t *testing.T) {
	for name, ctx := range map[string]context.Context{
		"TCP":    t.Context(),
		"memory": network.With(t.Context(), memnet.New()),
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := network.Listen(ctx, "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer listener.Close()
			address := listener.Addr().String()
			// Background work gets its context in this way, and must stay on the same network.
			conn, err := network.Dial(context.WithoutCancel(ctx), "tcp", address)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if _, isTCP := conn.(*net.TCPConn); isTCP != (name == "TCP") {
				t.Errorf("dialled a %T", conn)
			}
			if _, err := network.Listen(ctx, address); !errors.Is(err, syscall.EADDRINUSE) {
				t.Errorf("a second listener: %v", err)
			}
			elsewhere := network.With(ctx, memnet.New())
			if _, err := network.Dial(elsewhere, "tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("from another network: %v", err)
			}
			ended, cancel := context.WithCancel(ctx)
			cancel()
			if _, err := network.Dial(ended, "tcp", address); !errors.Is(err, context.Canceled) {
				t.Errorf("after the context has ended: %v", err)
			}
		})
	}
}
