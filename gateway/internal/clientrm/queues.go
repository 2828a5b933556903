package clientrm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// queueInfo shows the queues of one name as one queue. A request can name one cluster, as it does for Hadoop's Router.
func (s *Service) queueInfo(ctx context.Context, c *Call) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.GetQueueInfoRequest](c.Request)
	if err != nil {
		return nil, err
	}
	clusters := s.Members.Clusters()
	if name := request.GetSubClusterId(); name != "" {
		member := s.Members.Get(name)
		if member == nil {
			return nil, fmt.Errorf("no cluster is called %.100q", name)
		}
		clusters = []*cluster.Cluster{member.Cluster}
		request.SubClusterId = nil
	}
	answers, err := askAll(ctx, clusters, c,
		func(ctx context.Context, session *cluster.Session) (*yarnpb.QueueInfo, error) {
			return s.queueOn(ctx, session, c.User, request)
		})
	if err != nil {
		return nil, err
	}
	someAnswered := slices.ContainsFunc(answers, func(a cluster.Answer[*yarnpb.QueueInfo]) bool { return a.Err == nil })
	var joined *yarnpb.QueueInfo
	var errs []error
	for _, answer := range answers {
		switch {
		case yarn.IsRetriable(answer.Err) && answer.Cluster.LongDown() && someAnswered:
			// This error is final: a mistyped name must not hang for as long as some cluster is down.
			errs = append(errs, fmt.Errorf("no cluster that answers has the queue %.100q, and %s",
				request.GetQueueName(), answer.Err.Error()))
		case answer.Err != nil:
			errs = append(errs, answer.Err)
		case joined == nil:
			joined = answer.Value
		case answer.Value != nil:
			merge.Queue(joined, answer.Value)
		}
	}
	if joined == nil && len(errs) > 0 { // the queue may be on a cluster that did not answer
		return nil, cluster.BestError(errs)
	}
	return yarn.Encode(&yarnpb.GetQueueInfoResponse{QueueInfo: joined}), nil
}

// queueOn returns nil, with no error, if the cluster has no such queue.
func (s *Service) queueOn(
	ctx context.Context, session *cluster.Session, user auth.User, request *yarnpb.GetQueueInfoRequest,
) (*yarnpb.QueueInfo, error) {
	home := s.Members.Get(session.Name())
	model := home.Queues().Model
	name := request.GetQueueName()
	request = proto.CloneOf(request)
	if request.QueueName != nil {
		request.QueueName = new(model.Spell(name))
	}
	reply, err := cluster.CallTyped[yarnpb.GetQueueInfoResponse](ctx, session, user, yarn.GetQueueInfo, request)
	if isUnknownQueue(err) {
		return nil, nil
	}
	info := reply.GetQueueInfo()
	for _, report := range info.GetApplications() {
		noteListed(session, s.Journal.Known(yarn.IDOf(report.GetApplicationId())), report.GetYarnApplicationState())
	}
	if info == nil || keepsTags(session) && !model.HasMap() {
		return info, err
	}
	if model.IsMapped(name) {
		info.QueueName = &name
	}
	info.Applications, err = s.amendJobsIn(ctx, name, info.GetApplications(), home, session)
	return info, err
}

// amendJobsIn adds what the gateway knows to the jobs of a queue, and leaves out those of its other names.
func (s *Service) amendJobsIn(
	ctx context.Context, name string, reports []*yarnpb.ApplicationReport, home *fleet.Member, session *cluster.Session,
) (amended []*yarnpb.ApplicationReport, _ error) {
	model := home.Queues().Model
	for _, report := range reports {
		record, _ := s.Journal.Get(ctx, yarn.IDOf(report.GetApplicationId()))
		encoded := withOverrides(yarn.Encode(report), record, home, session)
		alias := aliasIn(encoded, record, model)
		if alias != "" && !model.IsIn(name, report.GetQueue(), alias) {
			continue
		}
		report, err := yarn.Decode[yarnpb.ApplicationReport](withAlias(encoded, alias))
		if err != nil {
			return nil, err
		}
		amended = append(amended, report)
	}
	return amended, nil
}

// LacksQueue is true only if every cluster has the CapacityScheduler, and says that it has no such queue. The other
// schedulers let a list be filtered by any name.
func (s *Service) LacksQueue(ctx context.Context, user auth.User, name string) bool {
	for _, member := range s.Members.All() {
		model := member.Queues().Model
		session := member.ResponsiveOrNil()
		hasIt := model.Find(model.Rename(name)) != nil || model.MapsBelow(name)
		if session == nil || model.Kind() != scheduler.Capacity || hasIt {
			return false
		}
		call, cancel := session.UnlessStalled(ctx)
		info, err := s.queueOn(call, session, user, &yarnpb.GetQueueInfoRequest{QueueName: &name})
		cancel()
		if info != nil || err != nil {
			return false
		}
	}
	return true
}

// isUnknownQueue goes by Hadoop's text. The first alphas throw that, where later RMs give an empty reply.
func isUnknownQueue(err error) bool {
	thrown, ok := errors.AsType[*hrpc.Error](err)
	return ok && strings.Contains(thrown.Message, "Unknown queue")
}
