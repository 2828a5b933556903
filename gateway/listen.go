package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/soheilhy/cmux"
	"golang.org/x/time/rate"

	"github.com/yarngate/yarngate/internal/hrpc"
)

const (
	// firstBytesTimeout is how long a new connection may stay silent.
	firstBytesTimeout = 10 * time.Second
	// webGrace is how long HTTP requests may go on after the signal to stop, and then how long they have to answer.
	webGrace = 2 * time.Second
)

// listen serves Hadoop RPC, HTTP and HTTPS on one port until ctx ends.
func (s *server) listen(ctx context.Context, listener net.Listener) error {
	limit := func() int { return connectionLimit(s.current().config.MaxConnections) }
	wrap := func(conn streamConn) streamConn { return s.throughBalancer(ctx, conn) }
	mux := cmux.New(&limitedListener{
		Listener: listener,
		limit:    limit,
		wrap:     wrap,
		log:      s.log,
		warnings: rate.Sometimes{Interval: 10 * time.Second},
		open:     map[*countedConn]holder{},
	})
	mux.SetReadTimeout(firstBytesTimeout)
	// First and by itself: a matcher that waits for more bytes would stall a client that has sent its header.
	rpcListener := mux.Match(cmux.PrefixMatcher(hrpc.Magic))
	httpsListener := tls.NewListener(mux.Match(cmux.TLS()), &tls.Config{GetConfigForClient: s.certificate})
	httpListener := mux.Match(cmux.HTTP1Fast(http.MethodPatch))
	forged := mux.Match(hasProxyHeader)
	requests, endRequests := context.WithCancel(context.WithoutCancel(ctx))
	defer endRequests()
	web := s.webServer(requests)
	// Each of these ends when the listener is closed below. The mux is not waited for: it sits out silent clients.
	go func() { _ = mux.Serve() }()
	go func() { _ = web.Serve(httpListener) }()
	go func() { _ = web.Serve(httpsListener) }()
	go s.refuseForged(ctx, forged)
	defer context.AfterFunc(ctx, func() {
		s.health.Stopping.Store(true)
		mux.Close()
		_ = listener.Close()
	})()
	s.log.Info("listening", "address", listener.Addr().String(), "clusters", len(s.current().members.All()))
	if s.options.Ready != nil {
		s.options.Ready()
	}

	server := s.rpcServer(ctx)
	var conns sync.WaitGroup
	for {
		conn, err := rpcListener.Accept()
		if err != nil {
			break
		}
		conns.Add(1)
		go server.Start(ctx, halfCloser{conn.(*cmux.MuxConn)}, func(err error) {
			defer conns.Done()
			if err != nil {
				s.logDropped(ctx, conn.RemoteAddr(), err)
			}
		})
	}
	defer time.AfterFunc(webGrace, endRequests).Stop()
	draining, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*webGrace)
	defer cancel()
	_ = web.Shutdown(draining) // what is still open is closed next
	_ = web.Close()
	conns.Wait()
	if ctx.Err() == nil {
		return errors.New("the listener failed")
	}
	return nil
}

// webServer runs its requests under ctx.
func (s *server) webServer(ctx context.Context) *http.Server {
	serve := func(w http.ResponseWriter, r *http.Request) { s.current().web.ServeHTTP(w, r) }
	return &http.Server{
		Handler:        http.HandlerFunc(serve),
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ReadTimeout:    30 * time.Second,
		WriteTimeout:   time.Minute,
		IdleTimeout:    time.Minute,
		MaxHeaderBytes: 128 << 10, // a ticket from Active Directory may take 64 KiB as base64
		ErrorLog:       slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
}

func (s *server) certificate(*tls.ClientHelloInfo) (*tls.Config, error) {
	if loaded := s.current().config.TLS.Loaded; loaded != nil {
		return loaded, nil
	}
	return nil, errors.New("`tls` is not set")
}

// halfCloser brings back the CloseWrite that cmux hides.
type halfCloser struct{ *cmux.MuxConn }

func (c halfCloser) CloseWrite() error { return c.counted().CloseWrite() }

func (c halfCloser) counted() *countedConn { return c.Conn.(*countedConn) }
