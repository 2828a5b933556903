package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/yarngate/yarngate/internal/hrpc"
)

// idleTimeout matches Hadoop's own clients. An RM with many connections closes those idle for twice as long.
const idleTimeout = 10 * time.Second

// A pool has one connection per user, since a connection cannot change its user.
type pool struct {
	mu     sync.Mutex
	conns  map[hrpc.Peer]*pooled
	calls  int // in flight, over all of them
	closed bool
}

type pooled struct {
	dialled chan struct{}
	client  *hrpc.Client // set, or err is, before dialled is closed
	err     error
	calls   int
	used    time.Time
}

func (p *pool) call(
	ctx context.Context, giveUp <-chan struct{}, s *Session, peer hrpc.Peer, method string, body []byte,
) ([]byte, error) {
	conn, ready, err := p.acquire(ctx, s, peer)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", hrpc.ErrNotSent, err)
	}
	defer p.release(conn)
	if !ready {
		select {
		case <-conn.dialled:
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", hrpc.ErrNotSent, ctx.Err())
		case <-giveUp:
			return nil, fmt.Errorf("%w: %w", hrpc.ErrNotSent, errStalled)
		}
	}
	if conn.err != nil {
		return nil, fmt.Errorf("%w: %w", hrpc.ErrNotSent, conn.err)
	}
	return conn.client.CallUnless(ctx, giveUp, method, body)
}

// acquire refuses a call over the cluster's max_calls at once, so that callers do not pile up behind a slow RM.
// One user gets half of that limit.
func (p *pool) acquire(ctx context.Context, s *Session, peer hrpc.Peer) (_ *pooled, ready bool, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, false, errors.New("the ResourceManager went away")
	}
	conn := p.conns[peer]
	most := s.settings().MaxCalls
	if p.calls >= most || conn != nil && conn.calls >= (most+1)/2 {
		return nil, false, fmt.Errorf(
			"%d calls are in flight there, and max_calls is %d, of which one user gets half", p.calls, most)
	}
	if conn == nil || conn.broken() {
		conn = &pooled{dialled: make(chan struct{})}
		if p.conns == nil {
			p.conns = map[hrpc.Peer]*pooled{}
		}
		p.conns[peer] = conn
		go p.dial(ctx, s, peer, conn)
	}
	conn.calls++
	p.calls++
	return conn, conn.client != nil, nil
}

// dial belongs to no one call, so a caller that gives up does not fail the others.
func (p *pool) dial(ctx context.Context, s *Session, peer hrpc.Peer, conn *pooled) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
	defer cancel()
	client, err := s.cluster.dial(ctx, s.Address, s.control.RemoteAddr(), peer)
	p.mu.Lock()
	defer p.mu.Unlock()
	// If the control connection has ended meanwhile, this one may lead to a later RM.
	unwanted := p.closed || p.conns[peer] != conn || s.control.Ended()
	switch {
	case err != nil:
		conn.err = err
	case unwanted:
		client.Close()
		conn.err = net.ErrClosed
	default:
		conn.client = client
	}
	close(conn.dialled)
}

func (c *pooled) broken() bool {
	if c.client == nil {
		return c.err != nil
	}
	select {
	case <-c.client.Done():
		return true
	default:
		return false
	}
}

func (p *pool) release(conn *pooled) {
	p.mu.Lock()
	defer p.mu.Unlock()
	conn.calls--
	p.calls--
	if conn.calls == 0 {
		conn.used = time.Now()
	}
}

func (p *pool) recycle(peer hrpc.Peer, reply []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn := p.conns[peer]; conn != nil && conn.client != nil {
		conn.client.Recycle(reply)
	}
}

func (p *pool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for peer, conn := range p.conns {
		if p.closed || conn.calls == 0 && time.Since(conn.used) > idleTimeout {
			delete(p.conns, peer)
			if conn.client != nil {
				conn.client.Close()
			}
		}
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeIdle()
}
