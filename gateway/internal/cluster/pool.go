package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/yarngate/yarngate/internal/hrpc"
)

const (
	// idleTimeout matches Hadoop's own clients. An RM with many connections closes those idle for twice as long.
	idleTimeout = 10 * time.Second
	// An RM's handlers wait for each other to write to one connection. So a user gets another for each callsPerConn
	// calls in flight, up to connsPerUser.
	callsPerConn, connsPerUser = 4, 4
)

// A pool has connections for each user, since a connection cannot change its user.
type pool struct {
	mu     sync.Mutex
	users  map[hrpc.Peer]*userConns
	calls  int // in flight, over all of them
	closed bool
}

// userConns are one user's connections. The first carries every call whose order matters, so that the queue's question
// about a job never overtakes that job's submission. Only clients' polls use the others, and never wait for one to
// open. One that has failed is tried again once closeIdle has dropped it.
type userConns struct {
	conns [connsPerUser]*pooled // each may be nil
	calls int                   // in flight, over all of them
	turn  uint
}

// next gives one connection several calls in a row, since those that come together can then share a write.
func (u *userConns) next() (index uint) {
	u.turn++
	return u.turn / callsPerConn % uint(min(1+u.calls/callsPerConn, connsPerUser))
}

type pooled struct {
	user    *userConns
	dialled chan struct{}
	client  *hrpc.Client // set, or err is, before dialled is closed
	err     error
	calls   int
	used    time.Time
}

func (p *pool) call(
	ctx context.Context, s *Session, peer hrpc.Peer, c *call, method string, body []byte,
) ([]byte, error) {
	conn, ready, err := p.acquire(ctx, s, peer, c.mayOvertake)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", hrpc.ErrNotSent, err)
	}
	defer p.release(conn)
	if !ready {
		select {
		case <-conn.dialled:
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", hrpc.ErrNotSent, ctx.Err())
		case <-c.options.GiveUp:
			return nil, fmt.Errorf("%w: %w", hrpc.ErrNotSent, errStalled)
		}
	}
	if conn.err != nil {
		return nil, fmt.Errorf("%w: %w", hrpc.ErrNotSent, conn.err)
	}
	return conn.client.CallWith(ctx, method, body, c.options)
}

// acquire refuses a call over the cluster's max_calls at once, so that callers do not pile up behind a slow RM.
// One user gets half of that limit.
func (p *pool) acquire(
	ctx context.Context, s *Session, peer hrpc.Peer, mayOvertake bool,
) (_ *pooled, ready bool, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, false, errors.New("the ResourceManager went away")
	}
	user := p.connsOf(peer)
	most := s.settings().MaxCalls
	if p.calls >= most || user.calls >= (most+1)/2 {
		return nil, false, fmt.Errorf(
			"%d calls are in flight there, and max_calls is %d, of which one user gets half", p.calls, most)
	}
	var index uint
	if mayOvertake {
		index = user.next()
	}
	if index > 0 && user.conns[index] == nil {
		user.conns[index] = p.open(ctx, s, peer, user)
	}
	conn := user.conns[index]
	if !conn.isOpen() {
		if user.conns[0] == nil || user.conns[0].broken() {
			user.conns[0] = p.open(ctx, s, peer, user)
		}
		conn = user.conns[0]
	}
	conn.calls++
	user.calls++
	p.calls++
	return conn, conn.client != nil, nil
}

// connsOf and open are called with mu locked.
func (p *pool) connsOf(peer hrpc.Peer) *userConns {
	user := p.users[peer]
	if user == nil {
		user = &userConns{}
		if p.users == nil {
			p.users = map[hrpc.Peer]*userConns{}
		}
		p.users[peer] = user
	}
	return user
}

func (p *pool) open(ctx context.Context, s *Session, peer hrpc.Peer, user *userConns) *pooled {
	conn := &pooled{user: user, dialled: make(chan struct{}), used: time.Now()}
	go p.dial(ctx, s, peer, conn)
	return conn
}

// dial belongs to no one call, so a caller that gives up does not fail the others.
func (p *pool) dial(ctx context.Context, s *Session, peer hrpc.Peer, conn *pooled) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
	defer cancel()
	client, err := s.cluster.dial(ctx, s.Address, s.control.RemoteAddr(), peer)
	p.mu.Lock()
	defer p.mu.Unlock()
	// If the control connection has ended meanwhile, this one may lead to a later RM.
	unwanted := p.closed || !slices.Contains(conn.user.conns[:], conn) || s.control.Ended()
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

func (c *pooled) isOpen() bool { return c != nil && c.client != nil && !c.broken() }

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
	conn.user.calls--
	p.calls--
	if conn.calls == 0 {
		conn.used = time.Now()
	}
}

func (p *pool) recycle(peer hrpc.Peer, reply []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if user := p.users[peer]; user != nil && user.conns[0].isOpen() {
		user.conns[0].client.Recycle(reply)
	}
}

func (p *pool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for peer, user := range p.users {
		for i, conn := range user.conns {
			if conn != nil && (p.closed || conn.calls == 0 && time.Since(conn.used) > idleTimeout) {
				user.conns[i] = nil
				if conn.client != nil {
					conn.client.Close()
				}
			}
		}
		if user.conns == [connsPerUser]*pooled{} {
			delete(p.users, peer)
		}
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.closeIdle()
}
