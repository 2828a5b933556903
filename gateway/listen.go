package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/soheilhy/cmux"

	"github.com/yarngate/yarngate/gateway/hrpc"
)

// firstBytesTimeout is how long a new connection may stay silent.
const firstBytesTimeout = 10 * time.Second

// listen serves Hadoop RPC and HTTP on one port until ctx ends.
func (g *gateway) listen(ctx context.Context, listener net.Listener) error {
	mux := cmux.New(&limitedListener{Listener: listener, limit: int64(g.config.MaxConnections), log: g.log})
	mux.SetReadTimeout(firstBytesTimeout)
	// First and by itself: a matcher that waits for more bytes would stall a client that has sent its header.
	rpcListener := mux.Match(cmux.PrefixMatcher(hrpc.Magic))
	httpListener := mux.Match(cmux.HTTP1Fast(http.MethodPatch))
	web := &http.Server{
		Handler:        g.routes(),
		ReadTimeout:    30 * time.Second,
		WriteTimeout:   time.Minute,
		IdleTimeout:    time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(g.log.Handler(), slog.LevelDebug),
	}
	// Each of these ends when the listener is closed below. The mux is not waited for: it sits out silent clients.
	go func() { _ = mux.Serve() }()
	go func() { _ = web.Serve(httpListener) }()
	defer context.AfterFunc(ctx, func() {
		mux.Close()
		_ = listener.Close()
	})()
	g.log.Info("listening", "address", listener.Addr().String())

	server := &hrpc.Server{Accept: g.accept, Exception: g.exception}
	var conns sync.WaitGroup
	for {
		conn, err := rpcListener.Accept()
		if err != nil {
			break
		}
		conns.Go(func() {
			if err := server.ServeConn(ctx, halfCloser{conn.(*cmux.MuxConn)}); err != nil {
				g.log.Info("dropped a connection", "client", conn.RemoteAddr().String(), "cause", err)
			}
		})
	}
	conns.Wait()
	_ = web.Close()
	if ctx.Err() == nil {
		return errors.New("the listener failed")
	}
	return nil
}

// halfCloser brings back the CloseWrite that cmux hides.
type halfCloser struct{ *cmux.MuxConn }

func (c halfCloser) CloseWrite() error { return c.Conn.(*countedConn).CloseWrite() }

// A limitedListener closes connections over its limit at once, and rides out a lack of descriptors.
type limitedListener struct {
	net.Listener
	limit  int64
	open   atomic.Int64
	log    *slog.Logger
	warned time.Time
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return nil, err
		case err != nil:
			l.warn("cannot accept a connection", "cause", err)
			time.Sleep(50 * time.Millisecond)
		case l.open.Load() >= l.limit:
			l.warn("refusing connections: max_connections is reached", "limit", l.limit)
			_ = conn.Close()
		default:
			l.open.Add(1)
			return &countedConn{TCPConn: conn.(*net.TCPConn), release: sync.OnceFunc(func() { l.open.Add(-1) })}, nil
		}
	}
}

func (l *limitedListener) warn(message string, args ...any) {
	if time.Since(l.warned) > 10*time.Second {
		l.warned = time.Now()
		l.log.Warn(message, args...)
	}
}

type countedConn struct {
	*net.TCPConn
	release func()
}

func (c *countedConn) Close() error {
	c.release()
	return c.TCPConn.Close()
}
