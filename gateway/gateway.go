// Package gateway is yarngate's server: one endpoint for YARN clients of any release, in front of
// clusters of any release. This file shows the life of a call.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/translators"
)

// A gateway is the server under one version of its settings. It is never changed: a reload makes another.
type gateway struct {
	*server
	config     *config.Config
	clusters   []*cluster.Cluster // in the order of the config
	byName     map[string]*cluster.Cluster
	keepers    map[string]*keeper
	surveyors  map[string]*surveyor
	depots     map[string]*depot
	rules      *place.Rules
	clients    map[hrpc.Dialect]func() *translators.Adapter
	adminToken string
	advertised string // the HOST:PORT at which nodes and browsers reach it
	address    string // the same as a URL, for links
	web        http.Handler
	retire     func()
}

// A connection is one client's. What its calls reveal of its release narrows its adapter.
type connection struct {
	*server
	user    auth.User
	login   hrpc.Method
	dialect hrpc.Dialect
	address string
	adapter atomic.Pointer[translators.Adapter]
}

func (s *server) accept(peer hrpc.Peer, address net.Addr) hrpc.Handler {
	conn := &connection{server: s, user: auth.User{Name: peer.User, Real: peer.RealUser, Authenticated: peer.Method != ""}, login: peer.Method, dialect: peer.Dialect, address: address.String()}
	if peer.RealUser != "" {
		s.log.Info("a proxy user connected", "user", peer.User, "real_user", peer.RealUser, "client", conn.address)
	}
	s.oldClients.saw(conn.user.Short(), peer.Dialect)
	conn.adapter.Store(s.now().clients[peer.Dialect]())
	return conn.serve
}

// serve takes a call from the client's release to the newest schema, through its handler, and back.
func (conn *connection) serve(ctx context.Context, rpc *hrpc.Call) (reply []byte, err error) {
	client := conn.adapter.Load()
	c := &call{user: conn.user, login: conn.login, dialect: conn.dialect, address: conn.address, body: rpc.Body, patience: conn.now().patienceFor(client)}
	ctx, measured := conn.telemetry.Serve(underCaller(ctx, rpc), labelOf(client, rpc.Method), conn.dialect.String())
	defer func() { finish(ctx, &measured, c, err) }()
	defer conn.contain(rpc.Method, &err)
	if err := checkProtocol(rpc, client); err != nil {
		return nil, err
	}
	switch err := c.read(ctx, client, rpc.Method); {
	case errors.Is(err, translators.ErrUnknownMethod):
		return conn.handle(ctx, c, (*gateway).passThrough)
	case err != nil:
		return nil, err
	case c.client != client:
		conn.adapter.CompareAndSwap(client, c.client)
	}
	if reply, err = conn.handle(ctx, c, handlers[c.method]); err != nil {
		return nil, err
	}
	return c.write(ctx, reply)
}

// handle is the part of a call's life that RPC and the REST API share.
func (s *server) handle(ctx context.Context, c *call, handle handler) (reply []byte, err error) {
	s.calls.Add(1)
	if err = s.rates.admit(ctx, c, s.now().config.RateLimit); err == nil {
		reply, err = s.hold(ctx, c, handle)
	}
	if !c.onlyReads() {
		s.replies.Forget(c.user.Short()) // so that the client sees at once what it has changed
		s.audit.call(ctx, c, err)
	}
	return reply, err
}

const (
	// alphaHold is long because an alpha client tries nothing twice: waiting is all that it can survive.
	alphaHold  = time.Hour
	firstPause = 50 * time.Millisecond
	lastPause  = time.Second
)

func (g *gateway) patienceFor(client *translators.Adapter) time.Duration {
	if !client.Release().Has(schemas.Retries) {
		return max(g.config.Queue.Hold, alphaHold)
	}
	return g.config.Queue.Hold
}

// hold runs a handler, and runs it again while what it needs is unavailable. In the end the client is told
// to try again. So a restart or a failover is, to the client, only a slow call.
func (s *server) hold(ctx context.Context, c *call, handle handler) ([]byte, error) {
	c.until = time.Now().Add(c.patience)
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		reply, err := handle(s.now(), ctx, c)
		if err == nil || !yarn.IsRetriable(err) || time.Until(c.until) <= 0 {
			return reply, err
		}
		if !wait.For(ctx, min(pause, time.Until(c.until))) {
			return nil, err
		}
	}
}

// contain keeps a bug met by one call from ending every other.
func (s *server) contain(method string, err *error) {
	if cause := recover(); cause != nil {
		s.log.Error("a call panicked", "method", method, "cause", cause, "stack", string(debug.Stack()))
		*err = fmt.Errorf("an internal error in %s; the gateway's log has the details", method)
	}
}
