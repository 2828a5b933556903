package pgtest

import (
	"io"
	"net"
	"sync"
	"testing"
)

// A Proxy stands for an address that can move between servers, such as a virtual IP.
type Proxy struct {
	Address string

	mu      sync.Mutex
	target  string
	servers []net.Conn
	clients []net.Conn
}

// NewProxy leads to target for the length of a test.
func NewProxy(t testing.TB, target string) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Address: listener.Addr().String(), target: target}
	t.Cleanup(func() {
		_ = listener.Close()
		p.Move("")
	})
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.join(client)
		}
	}()
	return p
}

func (p *Proxy) join(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clients = append(p.clients, client)
	if p.target == "" {
		return
	}
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	p.servers = append(p.servers, server)
	go pass(server, client)
	go pass(client, server)
}

// pass hands on the end of a stream, but not a failure, which is how [Proxy.MoveSilently] leaves a connection open.
func pass(to, from net.Conn) {
	if _, err := io.Copy(to, from); err == nil {
		_ = to.Close()
	}
}

// MoveSilently sends new connections to another server, or with "" into silence. Open ones are never answered again.
func (p *Proxy) MoveSilently(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.moveTo(target, nil)
}

// Move is [Proxy.MoveSilently], but closes the open connections.
func (p *Proxy) Move(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.moveTo(target, p.clients)
	p.clients = nil
}

func (p *Proxy) moveTo(target string, clients []net.Conn) {
	for _, conn := range append(p.servers, clients...) {
		_ = conn.Close()
	}
	p.target = target
	p.servers = nil
}
