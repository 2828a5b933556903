package gateway

import (
	"context"
	"fmt"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// kill says that it is complete only once the application has ended, for clients repeat it until then.
func (g *gateway) kill(ctx context.Context, c *call) ([]byte, error) {
	t, err := g.locate(ctx, c)
	if err == nil && !t.recordAnswers() {
		var reply []byte
		if reply, err = killAtHome(ctx, c, t); err == nil {
			return reply, nil
		}
	}
	switch {
	case t.record == nil || err != nil && !yarn.IsNotFound(err) && !yarn.IsRetriable(err):
		return nil, err
	case yarn.IsNotFound(err) || !t.record.Unfinished(): // nothing is left to kill
		return killReply(true), nil
	case !g.mayControl(c.user, t.record) && err != nil: // its RM will judge, once it is back
		return nil, err
	case !g.mayControl(c.user, t.record):
		return nil, fmt.Errorf("%w: user %s cannot kill %s: until a cluster has it, only its owner, its ACL and the gateway's admins can", yarn.ErrDenied, c.user.Short(), t.id)
	}
	record, err := g.queue.Kill(ctx, t.id, "user "+c.user.Short())
	if sent, ok := g.sentTo(t); ok && err != nil {
		if reply, err := killAtHome(ctx, c, sent); err == nil {
			return reply, nil
		}
	}
	return killReply(record == nil || !record.Unfinished()), err
}

func killAtHome(ctx context.Context, c *call, t target) ([]byte, error) {
	reply, session, err := t.forward(ctx, c)
	if _, told := wire.Int(reply, 1); told || err != nil {
		return reply, err
	}
	ctx, cancel := session.UnlessStalled(ctx)
	defer cancel()
	report, err := session.Report(ctx, c.user, t.id)
	return killReply(yarn.Ended(report.GetYarnApplicationState())), err
}

func killReply(completed bool) []byte {
	return yarn.Encode(&yarnpb.KillApplicationResponse{IsKillCompleted: &completed})
}
