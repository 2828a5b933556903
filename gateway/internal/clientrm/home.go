package clientrm

import (
	"context"
	"fmt"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A sessionCall answers a call at an RM.
type sessionCall func(context.Context, *cluster.Session, *Call) ([]byte, error)

// atHome makes the handler of a method that only an application's RM can carry out.
func atHome(call sessionCall) handler {
	return func(s *Service, ctx context.Context, c *Call) ([]byte, error) {
		r, err := s.resolve(ctx, c, func(home *fleet.Member, _ *journal.Application) ([]byte, error) {
			session, err := home.AwaitSession(ctx) // there is no other answer, so even a stalled RM is waited for
			if err != nil {
				return nil, err
			}
			return call(ctx, session, c)
		})
		switch {
		case r.record == nil:
			return r.reply, err
		case r.record.Unknown != nil:
			return nil, unknownEnd(r.record)
		case r.reason != notAtHome: // on the RM's own "not found", clients turn to the history servers
			return nil, r.err
		}
		return s.withoutHome(ctx, c, r.record)
	}
}

// withoutHome answers for a job that no RM has saved, in the way of an RM whose job has no attempts.
func (s *Service) withoutHome(ctx context.Context, c *Call, record *journal.Application) ([]byte, error) {
	why := "it has ended, and no cluster knows it"
	if record.Pending != nil {
		why = "it is " + s.Queue.Why(record)
	}
	switch c.Method {
	case yarn.MoveApplicationAcrossQueues:
		return s.move(ctx, c, record)
	case yarn.UpdateApplicationPriority:
		return s.setPriority(ctx, c, record)
	case yarn.UpdateApplicationTimeouts:
		return s.setLifetime(ctx, c, record)
	case yarn.GetApplicationAttempts:
		return nil, nil
	case yarn.GetApplicationAttemptReport, yarn.GetContainers, yarn.FailApplicationAttempt:
		return nil, yarn.Throw(yarn.AttemptNotFoundException, "%s has no attempts: %s", record.ID, why)
	case yarn.GetContainerReport, yarn.SignalToContainer:
		return nil, yarn.Throw(yarn.ContainerNotFoundException, "%s has no containers: %s", record.ID, why)
	}
	return nil, fmt.Errorf("%s cannot be applied to %s: %s", c.Method, record.ID, why)
}

func forward(ctx context.Context, session *cluster.Session, c *Call) ([]byte, error) {
	return session.Call(ctx, c.User, c.Method, c.Request, nil)
}

// forwardOnce is for a call that must not be repeated after a lost reply.
func forwardOnce(ctx context.Context, session *cluster.Session, c *Call) ([]byte, error) {
	reply, err := forward(ctx, session, c)
	return reply, yarn.AsNonRetriable(err)
}

// findContainer also finds a container for a client that has cut its id to 32 bits, losing the RM's epoch.
func findContainer(ctx context.Context, session *cluster.Session, c *Call) ([]byte, error) {
	reply, thrown := forward(ctx, session, c)
	if !yarn.Threw(thrown, yarn.ContainerNotFoundException) {
		return reply, thrown
	}
	request, err := yarn.Decode[yarnpb.GetContainerReportRequest](c.Request)
	if err != nil {
		return nil, err
	}
	wanted := request.GetContainerId()
	all, err := cluster.CallTyped[yarnpb.GetContainersResponse](ctx, session, c.User, yarn.GetContainers,
		&yarnpb.GetContainersRequest{ApplicationAttemptId: wanted.GetAppAttemptId()})
	if yarn.IsRetriable(err) {
		return nil, err
	}
	for _, container := range all.GetContainers() {
		if int64(int32(container.GetContainerId().GetId())) == wanted.GetId() {
			return yarn.Encode(&yarnpb.GetContainerReportResponse{ContainerReport: container}), nil
		}
	}
	return nil, thrown
}
