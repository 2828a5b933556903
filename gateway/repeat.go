package gateway

import (
	"bytes"
	"context"
	"errors"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

// A poll that a connection repeats is known to be sound, so it takes a short way. If anything is unusual, that way
// gives no reply, and the poll takes the long one.

// maxRepeated bounds the request that a connection remembers. A poll has about a dozen bytes.
const maxRepeated = 64

// A forwardedPoll is a connection's latest, while the cache is off. It is never changed.
type forwardedPoll struct {
	protocol string
	version  uint64
	body     []byte // as the client sent it
	request  []byte // in the newest schema
	id       yarn.AppID
}

func (p *forwardedPoll) isRepeatedBy(rpc *hrpc.Call) bool {
	isPoll := rpc.Method == yarn.GetApplicationReport && rpc.Protocol == p.protocol && rpc.Version == p.version
	return isPoll && bytes.Equal(rpc.Body, p.body)
}

// allowsShortWay is false for a traced call, which needs every step's span, and for a limited one, which may wait.
func (s *server) allowsShortWay() bool {
	return !s.telemetry.Traces() && s.current().config.RateLimit.PerSecond == 0
}

// expectRepeat takes a call that has been answered.
func (conn *connection) expectRepeat(c *clientrm.Call, rpc *hrpc.Call, reply []byte) {
	if c.Method != yarn.GetApplicationReport || len(c.Body) > maxRepeated || !conn.server.allowsShortWay() {
		return
	}
	id, _ := c.Application()
	if c.IsFromWatch && len(reply) <= cap(rpc.Scratch) {
		rpc.Repeater = func(ctx context.Context, scratch []byte) []byte { return conn.watchAgain(ctx, id, scratch) }
	}
	if conn.server.current().config.Cache.TTL == 0 {
		conn.forwarded.Store(&forwardedPoll{
			protocol: rpc.Protocol,
			version:  rpc.Version,
			body:     bytes.Clone(c.Body),
			request:  bytes.Clone(c.Request),
			id:       id,
		})
	}
}

// watchAgain is an [hrpc.Repeater], so it waits for no RM.
func (conn *connection) watchAgain(ctx context.Context, id yarn.AppID, scratch []byte) []byte {
	conn.socket.countCall(0)
	return conn.takeShortWay(ctx, func(service *clientrm.Service, admission *fleet.Admission) []byte {
		reply := conn.reportFor(service.RepeatPoll(ctx, id, admission, scratch))
		if reply == nil || len(reply) > cap(scratch) {
			return nil
		}
		conn.server.replies.CountHit()
		return reply
	})
}

// forwardAgain answers a call if it repeats the connection's forwarded poll.
func (conn *connection) forwardAgain(ctx context.Context, rpc *hrpc.Call) []byte {
	poll := conn.forwarded.Load()
	if poll == nil || !poll.isRepeatedBy(rpc) {
		return nil
	}
	reply := conn.takeShortWay(ctx, func(service *clientrm.Service, admission *fleet.Admission) []byte {
		reply, err := service.ForwardPoll(ctx, poll.id, admission, poll.request, rpc.Scratch)
		if errors.Is(err, hrpc.ErrBusy) { // the long way's first attempt is then this RM's second
			wait.For(ctx, firstRetryPause)
		}
		return conn.reportFor(reply)
	})
	if reply == nil {
		conn.forwarded.Store(nil)
	}
	return reply
}

// takeShortWay is what a repeated poll needs of [connection.serve] and [server.handle].
func (conn *connection) takeShortWay(ctx context.Context, ask func(*clientrm.Service, *fleet.Admission) []byte) []byte {
	s := conn.server
	defer clientrm.RecoverPanic(s.log, yarn.GetApplicationReport, new(error))
	admission := conn.admit(ctx)
	if admission.Refusal != nil || !s.allowsShortWay() {
		return nil
	}
	ctx, measured := s.telemetry.Serve(ctx, yarn.GetApplicationReport, conn.dialect.String())
	reply := ask(s.current().clientRM, admission)
	if reply != nil {
		s.health.Calls.Add(1)
		measured.Finish(ctx, nil)
	}
	return reply
}

// reportFor translates a poll's reply, which may be nil, for the client. It returns nil if it cannot.
func (conn *connection) reportFor(reply []byte) []byte {
	if reply == nil {
		return nil
	}
	reply, _ = conn.adapter.Load().WriteReply(yarn.GetApplicationReport, reply, nil) // the long way gives the error
	return reply
}
