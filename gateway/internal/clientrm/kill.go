package clientrm

import (
	"context"
	"fmt"

	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// kill says that it is complete only once the application has ended, for clients repeat it until then.
// A kill that no RM can take now is stored.
func (s *Service) kill(ctx context.Context, c *Call) ([]byte, error) {
	r, err := s.resolve(ctx, c, func(home *fleet.Member, _ *journal.Application) ([]byte, error) {
		return killAtHome(ctx, c, home)
	})
	if r.record == nil {
		return r.reply, err
	}
	if r.reason == homeForgotten || !r.record.Unfinished() {
		return killReply(true), nil // nothing is left to kill
	}
	if !s.mayControl(c.User, r.record) {
		if r.reason == homeDown {
			return nil, r.err // its RM may allow more, and will judge once it is back
		}
		return nil, fmt.Errorf("%w: user %s cannot kill %s: until a cluster has it, only its owner, its ACL and "+
			"the gateway's admins can", yarn.ErrDenied, c.User.Short(), r.record.ID)
	}
	record, err := s.Queue.Kill(ctx, r.record.ID, "user "+c.User.Short())
	if err != nil && r.sentTo != nil {
		if reply, err := killAtHome(ctx, c, r.sentTo); err == nil {
			return reply, nil
		}
	}
	return killReply(record == nil || !record.Unfinished()), err
}

// killAtHome gives up on a stalled RM, so that the kill can be stored.
func killAtHome(ctx context.Context, c *Call, home *fleet.Member) ([]byte, error) {
	session, err := home.AwaitResponsive(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := session.CallUnlessStalled(ctx, c.User, c.Method, c.Request)
	if _, told := wire.Int(reply, 1); told || err != nil {
		return reply, err
	}
	// An old RM's reply does not say whether the kill is complete, so its report must.
	ctx, cancel := session.UnlessStalled(ctx)
	defer cancel()
	id, _ := c.Application()
	report, err := session.Report(ctx, c.User, id)
	return killReply(yarn.Ended(report.GetYarnApplicationState())), err
}

func killReply(completed bool) []byte {
	return yarn.Encode(&yarnpb.KillApplicationResponse{IsKillCompleted: &completed})
}
