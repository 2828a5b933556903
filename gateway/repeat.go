package gateway

import (
	"context"

	"github.com/yarngate/yarngate/gateway/internal/clientrm"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
)

// repeaterOf returns the short way to answer a call again, or nil. There is one only for a poll that a cluster's watch
// has answered. A traced call needs every step's span, and a limited one may have to wait, so they take the long way.
func (conn *connection) repeaterOf(c *clientrm.Call) hrpc.Repeater {
	s := conn.server
	if !c.IsFromWatch || s.telemetry.Traces() || s.current().config.RateLimit.PerSecond > 0 {
		return nil
	}
	id, _ := c.Application()
	return func(ctx context.Context, scratch []byte) []byte { return conn.repeatPoll(ctx, id, scratch) }
}

// repeatPoll is [connection.serve] for a request that is known to be sound. It returns nil if anything is unusual.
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
