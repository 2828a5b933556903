// Package gateway is yarngate's server: one endpoint for YARN clients of any release, in front of
// clusters of any release. This file shows the life of a call.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/hrpc"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/translators"
)

type gateway struct {
	config     *config.Config
	log        *slog.Logger
	journal    *journal.Journal
	clusters   []*cluster.Cluster // in the order of the config
	byName     map[string]*cluster.Cluster
	queue      *queue.Queue
	keepers    map[string]*keeper
	surveyors  map[string]*surveyor
	depots     map[string]*depot
	memo       *cache.Memo
	replies    *cache.Replies // nil if they are not shared
	adminToken string
	rules      *place.Rules
	clients    map[hrpc.Dialect]*translators.Adapter
}

// A call is one request, in the newest schema.
type call struct {
	method  string
	request []byte
	body    []byte    // the request as it came
	until   time.Time // how long the call may be held
	user    cluster.User
	dialect hrpc.Dialect
	client  *translators.Adapter // for the releases that the caller could be
	facts   translators.Facts    // for the reply
}

// A connection is one client's. What its calls reveal of its release narrows its adapter.
type connection struct {
	*gateway
	peer    hrpc.Peer
	adapter atomic.Pointer[translators.Adapter]
}

func (g *gateway) accept(peer hrpc.Peer, address net.Addr) hrpc.Handler {
	if peer.RealUser != "" {
		g.log.Info("a proxy user connected", "user", peer.User, "real_user", peer.RealUser, "client", address)
	}
	conn := &connection{gateway: g, peer: peer}
	conn.adapter.Store(g.clients[peer.Dialect])
	return conn.serve
}

// serve takes a call from the client's release to the newest schema, through its handler, and back.
func (conn *connection) serve(ctx context.Context, rpc *hrpc.Call) (reply []byte, err error) {
	defer conn.contain(rpc.Method, &err)
	client := conn.adapter.Load()
	if err := checkProtocol(rpc, client); err != nil {
		return nil, err
	}
	c := &call{user: cluster.User{Name: conn.peer.User, Real: conn.peer.RealUser}, dialect: conn.peer.Dialect, body: rpc.Body}
	c.method, c.request, c.client, err = client.ReadRequest(rpc.Method, rpc.Body)
	if errors.Is(err, translators.ErrUnknownMethod) {
		c.method, c.request = rpc.Method, rpc.Body
		return conn.hold(ctx, c, (*gateway).passThrough)
	} else if err != nil {
		return nil, err
	}
	if c.client != client {
		conn.adapter.CompareAndSwap(client, c.client)
	}
	if reply, err = conn.hold(ctx, c, handlers[c.method]); err != nil {
		return nil, err
	}
	return c.client.WriteReply(c.method, reply, &c.facts)
}

const (
	// alphaHold is long because an alpha client tries nothing twice: waiting is all that it can survive.
	alphaHold  = time.Hour
	firstPause = 50 * time.Millisecond
	lastPause  = time.Second
)

// hold runs a handler, and runs it again while what it needs is unavailable. In the end the client is told
// to try again. So a restart or a failover is, to the client, only a slow call.
func (g *gateway) hold(ctx context.Context, c *call, handle handler) ([]byte, error) {
	patience := g.config.Queue.Hold
	if c.client.Release().Alpha() {
		patience = max(patience, alphaHold)
	}
	defer g.showEffect(c)
	c.until = time.Now().Add(patience)
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		reply, err := handle(g, ctx, c)
		if err == nil || !mayPass(err) || time.Until(c.until) <= 0 {
			return reply, err
		}
		if !wait.For(ctx, min(pause, time.Until(c.until))) {
			return nil, err
		}
	}
}

// contain keeps a bug met by one call from ending every other.
func (g *gateway) contain(method string, err *error) {
	if cause := recover(); cause != nil {
		g.log.Error("a call panicked", "method", method, "cause", cause, "stack", string(debug.Stack()))
		*err = fmt.Errorf("an internal error in %s; the gateway's log has the details", method)
	}
}
