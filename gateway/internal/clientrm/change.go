package clientrm

import (
	"context"
	"errors"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// These answer as an RM would for a job that no RM has saved: one that waits, or that the gateway has ended.

// expiryLayout is Hadoop's form of a time.
const expiryLayout = "2006-01-02T15:04:05.000-0700"

func (s *Service) move(ctx context.Context, c *Call, record *journal.Application) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.MoveApplicationAcrossQueuesRequest](c.Request)
	switch {
	case err != nil:
		return nil, err
	case !record.Unfinished():
		return nil, yarn.Throw(yarn.Exception, "App in %s state cannot be moved.", record.Last.State)
	case request.GetTargetQueue() == "":
		return nil, errors.New("the request names no queue to move to")
	}
	return nil, s.change(ctx, c, record, queue.Change{Queue: request.GetTargetQueue()})
}

func (s *Service) setPriority(ctx context.Context, c *Call, record *journal.Application) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.UpdateApplicationPriorityRequest](c.Request)
	if err != nil {
		return nil, err
	}
	priority := new(request.GetApplicationPriority().GetPriority())
	reply := &yarnpb.UpdateApplicationPriorityResponse{ApplicationPriority: &yarnpb.Priority{Priority: priority}}
	return yarn.Encode(reply), s.change(ctx, c, record, queue.Change{Priority: priority})
}

func (s *Service) setLifetime(ctx context.Context, c *Call, record *journal.Application) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.UpdateApplicationTimeoutsRequest](c.Request)
	if err != nil {
		return nil, err
	}
	timeouts := request.GetApplicationTimeouts()
	if len(timeouts) == 0 {
		return nil, yarn.Throw(yarn.Exception,
			"At least one ApplicationTimeoutType should be configured for updating timeouts.")
	}
	given := timeouts[len(timeouts)-1].GetExpireTime()
	expires, err := time.Parse(expiryLayout, given)
	if err != nil {
		return nil, yarn.Throw(yarn.Exception, "Expire time is not in ISO8601 format. ISO8601 supported format is "+
			"yyyy-MM-dd'T'HH:mm:ss.SSSZ. Configured timeout value is %.100s", given)
	}
	if now := time.Now(); expires.Before(now) {
		return nil, yarn.Throw(yarn.Exception, "Expire time is less than current time, current-time=%s expire-time=%s",
			now.Format(expiryLayout), given)
	}
	reply := &yarnpb.UpdateApplicationTimeoutsResponse{ApplicationTimeouts: timeouts}
	return yarn.Encode(reply), s.change(ctx, c, record, queue.Change{Expires: expires})
}

// change leaves a job that has ended as it is, with no error.
func (s *Service) change(ctx context.Context, c *Call, record *journal.Application, change queue.Change) error {
	if record.Stage != journal.Sent { // the RM of a sent job is about to judge
		if err := s.checkControl(ctx, c.User, record); err != nil {
			return err
		}
	}
	if record.Stage == journal.Queued && change.Queue != "" {
		if err := s.checkMover(ctx, c.User, record, change.Queue); err != nil {
			return err
		}
	}
	if !record.Unfinished() {
		return nil
	}
	return s.Queue.Change(ctx, record, change)
}

// lifetimeOf describes a pending job's lifetime for its report.
func lifetimeOf(pending *journal.Pending) []*yarnpb.AppTimeoutsMap {
	kind := yarnpb.ApplicationTimeoutType_APP_TIMEOUT_LIFETIME.Enum()
	timeout := &yarnpb.ApplicationTimeout{
		ApplicationTimeoutType: kind,
		ExpireTime:             new("UNLIMITED"),
		RemainingTime:          new(int64(-1)),
	}
	if !pending.Expires.IsZero() {
		timeout.ExpireTime = new(pending.Expires.Format(expiryLayout))
		timeout.RemainingTime = new(int64(max(time.Until(pending.Expires), 0).Seconds()))
	}
	return []*yarnpb.AppTimeoutsMap{{ApplicationTimeoutType: kind, ApplicationTimeout: timeout}}
}

// moveApplication gives the job's RM the spelling of the queue that it understands.
func (s *Service) moveApplication(ctx context.Context, c *Call) ([]byte, error) {
	return atHome(func(ctx context.Context, session *cluster.Session, c *Call) ([]byte, error) {
		request, err := yarn.Decode[yarnpb.MoveApplicationAcrossQueuesRequest](c.Request)
		if err != nil {
			return nil, err
		}
		model := s.modelOf(session.Name())
		named := request.GetTargetQueue()
		request.TargetQueue = new(model.Spell(named))
		reply, err := session.Call(ctx, c.User, c.Method, yarn.Encode(request), nil)
		if err == nil && model.HasMap() {
			s.noteMove(ctx, yarn.IDOf(request.GetApplicationId()), named)
		}
		return reply, err
	})(s, ctx, c)
}
