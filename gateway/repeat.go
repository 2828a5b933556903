package gateway

import (
	"bytes"
	"context"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
)

// A poll that a connection repeats is known to be sound, so it takes a short way. If anything is unusual, that way
// gives no reply, and the poll takes the long one. So does a traced call, which needs every step's span, and a limited
// one, which may have to wait.

// maxRepeated bounds the request that a connection remembers. A poll has about a dozen bytes.
const maxRepeated = 64

// expectRepeat takes a call that has been answered.
func (conn *connection) expectRepeat(c *clientrm.Call, rpc *hrpc.Call, reply []byte) {
	s := conn.server
	settings := s.current().config
	if c.Method != yarn.GetApplicationReport || len(c.Body) > maxRepeated || settings.RateLimit.PerSecond > 0 {
		return
	}
	id, _ := c.Application()
	if c.IsFromWatch && len(reply) <= cap(rpc.Scratch) && !s.telemetry.Traces() {
		rpc.Repeater = func(ctx context.Context, scratch []byte) []byte { return conn.repeatPoll(ctx, id, scratch) }
	}
	if settings.Cache.TTL == 0 {
		conn.forwarded.Store(&forwardedPoll{
			protocol: rpc.Protocol,
			version:  rpc.Version,
			body:     bytes.Clone(c.Body),
			request:  bytes.Clone(c.Request),
			id:       id,
		})
	}
}

// repeatPoll is [connection.serve] for a poll that its cluster's watch can answer at once.
func (conn *connection) repeatPoll(ctx context.Context, id yarn.AppID, scratch []byte) []byte {
	s := conn.server
	defer clientrm.RecoverPanic(s.log, yarn.GetApplicationReport, new(error))
	g := s.current()
	if g.config.RateLimit.PerSecond > 0 { // after a reload
		return nil
	}
	ctx, measured := s.telemetry.Serve(ctx, yarn.GetApplicationReport, conn.dialect.String())
	reply := g.clientRM.RepeatPoll(ctx, id, conn.admit(ctx), scratch)
	if reply == nil {
		return nil
	}
	reply, err := conn.adapter.Load().WriteReply(yarn.GetApplicationReport, reply, nil)
	if err != nil || len(reply) > cap(scratch) {
		return nil
	}
	conn.socket.countCall(0)
	s.health.Calls.Add(1)
	s.replies.CountHit()
	measured.Finish(ctx, nil)
	return reply
}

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

// forwardAgain asks the RM if a call repeats the connection's forwarded poll. Otherwise it returns nothing. An error
// is for the long way to go on from.
func (conn *connection) forwardAgain(ctx context.Context, rpc *hrpc.Call, admission *fleet.Admission) ([]byte, error) {
	g := conn.server.current()
	poll := conn.forwarded.Load()
	if poll == nil || !poll.isRepeatedBy(rpc) || g.config.RateLimit.PerSecond > 0 {
		return nil, nil
	}
	reply, err := g.clientRM.ForwardPoll(ctx, poll.id, admission, poll.request, rpc.Scratch)
	if reply == nil {
		return nil, err
	}
	return conn.adapter.Load().WriteReply(yarn.GetApplicationReport, reply, nil)
}
