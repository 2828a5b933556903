// Package memnet is a network in memory that behaves as TCP on one host does. It waits only on channels and timers,
// so a test that uses it can run under the simulated clock of [testing/synctest].
package memnet

import (
	"context"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"github.com/yarngate/yarngate/internal/network"
)

// backlog is how many connections a listener keeps that nobody has accepted. It refuses any more.
const backlog = 1024

var loopback = netip.MustParseAddr("127.0.0.1")

// ports is what all the views of one network share.
type ports struct {
	mu        sync.Mutex
	last      uint16
	listeners map[uint16]*listener
}

// A Network is one program's view of the network: it knows which sockets that program has open.
type Network struct {
	ports *ports

	mu      sync.Mutex
	sockets map[socket]bool // nil once the network is closed
}

type socket interface{ Close() error }

// New returns a network on which nothing listens.
func New() *Network {
	return &Network{ports: &ports{last: 20_000, listeners: map[uint16]*listener{}}, sockets: map[socket]bool{}}
}

// Fork returns another program's view of the same network, which can be closed by itself.
func (n *Network) Fork() *Network {
	return &Network{ports: n.ports, sockets: map[socket]bool{}}
}

// Close does what the death of a process does: it closes every socket of this view, and lets it open no more.
func (n *Network) Close() {
	n.mu.Lock()
	sockets := n.sockets
	n.sockets = nil
	n.mu.Unlock()
	for s := range sockets {
		_ = s.Close()
	}
}

// adopt makes s a socket of this view. If the view is closed, it closes s and returns false.
func (n *Network) adopt(s socket) bool {
	n.mu.Lock()
	open := n.sockets != nil
	if open {
		n.sockets[s] = true
	}
	n.mu.Unlock()
	if !open {
		_ = s.Close()
	}
	return open
}

func (n *Network) forget(s socket) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.sockets, s)
}

type contextKey struct{}

// Context returns a context under which package network listens and dials on n.
func (n *Network) Context(ctx context.Context) context.Context {
	return network.With(context.WithValue(ctx, contextKey{}, n), n)
}

// From returns the network of a context that [Network.Context] made, or nil.
func From(ctx context.Context) *Network {
	n, _ := ctx.Value(contextKey{}).(*Network)
	return n
}

// FreeAddress returns a loopback address that the network will not give out again.
func (n *Network) FreeAddress() string {
	n.ports.mu.Lock()
	defer n.ports.mu.Unlock()
	return netip.AddrPortFrom(loopback, n.ports.next()).String()
}

// next needs the lock.
func (p *ports) next() uint16 {
	for {
		p.last = max(p.last+1, 1024)
		if p.listeners[p.last] == nil {
			return p.last
		}
	}
}

// resolve knows IP addresses and the name localhost.
func resolve(address string) (netip.AddrPort, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return netip.AddrPort{}, err
	}
	switch host {
	case "":
		host = "0.0.0.0"
	case "localhost":
		host = loopback.String()
	}
	if net.ParseIP(host) == nil {
		return netip.AddrPort{}, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	return netip.ParseAddrPort(net.JoinHostPort(host, port))
}

func opError(op string, address net.Addr, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Addr: address, Err: err}
}

// Listen opens a port. Port 0 stands for a free one.
func (n *Network) Listen(address string) (net.Listener, error) {
	local, err := resolve(address)
	if err != nil {
		return nil, opError("listen", nil, err)
	}
	l, err := n.bind(local)
	if err != nil {
		return nil, opError("listen", net.TCPAddrFromAddrPort(local), err)
	}
	if !n.adopt(l) {
		return nil, opError("listen", l.Addr(), os.NewSyscallError("bind", syscall.ENETDOWN))
	}
	return l, nil
}

func (n *Network) bind(local netip.AddrPort) (*listener, error) {
	n.ports.mu.Lock()
	defer n.ports.mu.Unlock()
	if local.Port() == 0 {
		local = netip.AddrPortFrom(local.Addr(), n.ports.next())
	}
	if n.ports.listeners[local.Port()] != nil {
		return nil, os.NewSyscallError("bind", syscall.EADDRINUSE)
	}
	l := &listener{owner: n, address: local, pending: make(chan *conn, backlog)}
	n.ports.listeners[local.Port()] = l
	return l, nil
}

// Dial connects at once, as TCP does, whether or not the listener is accepting.
func (n *Network) Dial(ctx context.Context, address string) (net.Conn, error) {
	remote, err := resolve(address)
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return nil, opError("dial", nil, err)
	}
	c := n.connect(remote)
	if c == nil || !n.adopt(c) {
		return nil, opError("dial", net.TCPAddrFromAddrPort(remote),
			os.NewSyscallError("connect", syscall.ECONNREFUSED))
	}
	return c, nil
}

// connect returns nil if the connection is refused.
func (n *Network) connect(remote netip.AddrPort) *conn {
	n.ports.mu.Lock()
	defer n.ports.mu.Unlock()
	l := n.ports.listeners[remote.Port()]
	if l == nil || !l.serves(remote.Addr()) {
		return nil
	}
	near := net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, n.ports.next()))
	far := net.TCPAddrFromAddrPort(remote)
	up := &stream{}
	down := &stream{}
	select {
	case l.pending <- &conn{owner: l.owner, local: far, remote: near, in: up, out: down}:
		return &conn{owner: n, local: near, remote: far, in: down, out: up}
	default:
		return nil
	}
}

type listener struct {
	owner   *Network
	address netip.AddrPort
	pending chan *conn // sent to and closed under the lock of the ports
}

func (l *listener) serves(host netip.Addr) bool {
	return l.address.Addr() == host || l.address.Addr().IsUnspecified() && host.IsLoopback()
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.address) }

func (l *listener) Accept() (net.Conn, error) {
	c, open := <-l.pending
	if !open || !l.owner.adopt(c) {
		return nil, opError("accept", l.Addr(), net.ErrClosed)
	}
	return c, nil
}

// Close resets the connections that were not accepted.
func (l *listener) Close() error {
	ports := l.owner.ports
	ports.mu.Lock()
	open := ports.listeners[l.address.Port()] == l
	if open {
		delete(ports.listeners, l.address.Port())
		close(l.pending)
	}
	ports.mu.Unlock()
	if !open {
		return opError("close", l.Addr(), net.ErrClosed)
	}
	l.owner.forget(l)
	for c := range l.pending {
		c.out.update(func() { c.out.reset = true })
		_ = c.Close()
	}
	return nil
}
