// Package network is where the program listens and dials. That is TCP, unless a context carries another network,
// which lets a test run a gateway, its clusters and its clients in memory and under a simulated clock.
package network

import (
	"context"
	"net"
)

// A Network is a stand-in for TCP. Its addresses are HOST:PORT, and its errors are TCP's, such as ECONNREFUSED.
type Network interface {
	Listen(address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

type contextKey struct{}

// With returns a context under which [Listen] and [Dial] use n.
func With(ctx context.Context, n Network) context.Context {
	return context.WithValue(ctx, contextKey{}, n)
}

// Listen opens a port.
func Listen(ctx context.Context, address string) (net.Listener, error) {
	if n, ok := ctx.Value(contextKey{}).(Network); ok {
		return n.Listen(address)
	}
	return (&net.ListenConfig{}).Listen(ctx, "tcp", address)
}

// Dial connects to a port. It has the form of [net.Dialer.DialContext], so that an HTTP transport can use it.
func Dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	if n, ok := ctx.Value(contextKey{}).(Network); ok {
		return n.Dial(ctx, address)
	}
	return (&net.Dialer{}).DialContext(ctx, protocol, address)
}
