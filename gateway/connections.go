package gateway

import (
	"cmp"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/time/rate"

	"github.com/yarngate/yarngate/internal/socket"
)

// A limitedListener bounds the open connections, and rides out a lack of descriptors.
//
// At the limit it turns no newcomer away, since that may be a health check, or another user than the one who has taken
// them all. It closes some of the connections of whoever has the most.
type limitedListener struct {
	net.Listener
	limit func() int
	wrap  func(streamConn) streamConn
	log   *slog.Logger

	warnings rate.Sometimes
	accepted atomic.Int64 // is the clock by which connections are idle
	mu       sync.Mutex
	open     map[*countedConn]holder
	heavy    []*countedConn // the oldest first
}

// A holder is whom a connection counts against. It has no user until its client has said who it is.
type holder struct{ host, user string }

// connectionLimit leaves a tenth of the process's descriptors for the clusters and the journal.
func connectionLimit(configured int) int {
	var descriptors syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &descriptors) != nil {
		return configured
	}
	return int(min(uint64(configured), descriptors.Cur-descriptors.Cur/10))
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		if err == nil {
			return l.admit(conn), nil
		}
		l.warnings.Do(func() { l.log.Warn("cannot accept a connection", "cause", err) })
		if errors.Is(err, syscall.EMFILE) {
			l.makeRoom(1)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (l *limitedListener) admit(conn net.Conn) *countedConn {
	l.makeRoom(l.limit())
	counted := &countedConn{streamConn: l.wrap(socket.Quick(conn).(streamConn)), listener: l}
	counted.active.Store(l.accepted.Add(1))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[counted] = holder{host: hostOf(conn.RemoteAddr())}
	return counted
}

func hostOf(address net.Addr) string {
	host, _, _ := net.SplitHostPort(address.String())
	return host
}

// makeRoom closes connections if so many are open. It takes a hundredth at a time, so that it seldom has to choose.
func (l *limitedListener) makeRoom(limit int) {
	l.mu.Lock()
	if len(l.open) < limit {
		l.mu.Unlock()
		return
	}
	greediest, conns := l.ofGreediest()
	count := min(max(len(l.open)/100, 1), len(conns))
	l.mu.Unlock()
	l.warnings.Do(func() {
		l.log.Warn("closing connections: max_connections is reached",
			"limit", limit, "host", greediest.host, "user", greediest.user, "connections", len(conns))
	})
	type ranked struct {
		conn *countedConn
		rank int64
	}
	order := make([]ranked, len(conns))
	for i, conn := range conns {
		order[i] = ranked{conn, conn.active.Load()}
	}
	slices.SortFunc(order, func(a, b ranked) int { return cmp.Compare(a.rank, b.rank) })
	for _, victim := range order[:count] {
		_ = victim.conn.Close() // its client connects again
	}
}

// ofGreediest returns the connections of the user who has the most, unless one host has twice as many.
func (l *limitedListener) ofGreediest() (greediest holder, conns []*countedConn) {
	byHost, byUser := map[string]int{}, map[string]int{}
	for _, h := range l.open {
		byHost[h.host]++
		byUser[h.user]++
	}
	user, host := mostOf(byUser), mostOf(byHost)
	isByHost := user == "" || byHost[host] > 2*byUser[user]
	greediest = holder{user: user}
	if isByHost {
		greediest = holder{host: host}
	}
	for conn, h := range l.open {
		if isByHost && h.host == host || !isByHost && h.user == user {
			conns = append(conns, conn)
		}
	}
	return greediest, conns
}

func mostOf(counts map[string]int) string {
	if len(counts) == 0 {
		return ""
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(counts)), func(a, b string) int { return counts[a] - counts[b] })
}

// A streamConn is TCP's, or behaves like it.
type streamConn interface {
	net.Conn
	CloseWrite() error
}

type countedConn struct {
	streamConn
	listener *limitedListener
	// active ranks it for closing: by when it was last used, but last of all while a call waits for its reply.
	active       atomic.Int64
	calls        atomic.Int32
	isIdentified atomic.Bool
	unanswered   atomic.Int64 // bytes that it has read since it last wrote, unless it is identified
}

// busyRank is above any count of connections.
const busyRank = 1 << 60

// What a client sends before it has logged in, and the start of an HTTP request, can be charged to no user's budget.
// So only maxHeavy connections may have sent over heavyBytes of that, and have no answer yet.
const heavyBytes, maxHeavy = 8 << 10, 1000

func (c *countedConn) Read(buffer []byte) (int, error) {
	n, err := c.streamConn.Read(buffer)
	if !c.isIdentified.Load() {
		c.countUnanswered(int64(n))
	}
	return n, err
}

func (c *countedConn) Write(data []byte) (int, error) {
	if !c.isIdentified.Load() {
		c.lighten()
	}
	return c.streamConn.Write(data)
}

func (c *countedConn) countUnanswered(bytes int64) {
	if all := c.unanswered.Add(bytes); all <= heavyBytes || all-bytes > heavyBytes {
		return
	}
	l := c.listener
	l.mu.Lock()
	l.heavy = append(l.heavy, c)
	oldest, isOver := l.heavy[0], len(l.heavy) > maxHeavy
	if isOver {
		l.heavy = slices.Delete(l.heavy, 0, 1)
	}
	l.mu.Unlock()
	if isOver {
		_ = oldest.Close() // its client connects again
	}
}

func (c *countedConn) lighten() {
	if c.unanswered.Swap(0) > heavyBytes {
		c.listener.mu.Lock()
		defer c.listener.mu.Unlock()
		c.listener.heavy = slices.DeleteFunc(c.listener.heavy, func(other *countedConn) bool { return other == c })
	}
}

// identify counts the connection against a user, and against the host that a balancer has named.
func (c *countedConn) identify(user string, address net.Addr) {
	c.isIdentified.Store(true)
	c.lighten()
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	if _, isOpen := c.listener.open[c]; isOpen {
		c.listener.open[c] = holder{host: hostOf(address), user: user}
	}
}

// countCall is told when a call begins, with 1, and when it ends, with -1. One that takes no time is told with 0.
func (c *countedConn) countCall(change int32) {
	rank := c.listener.accepted.Load()
	if c.calls.Add(change) > 0 {
		rank += busyRank
	}
	c.active.Store(rank)
}

func (c *countedConn) Close() error {
	c.lighten()
	c.listener.mu.Lock()
	delete(c.listener.open, c)
	c.listener.mu.Unlock()
	return c.streamConn.Close()
}
