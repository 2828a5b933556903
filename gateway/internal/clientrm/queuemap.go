package clientrm

import (
	"context"
	"maps"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// These show clients their own names for the queues that a cluster's `queues` maps.

// modelOf returns nil for a cluster that is not configured.
func (s *Service) modelOf(name string) *scheduler.Model {
	if home := s.Members.Get(name); home != nil {
		return home.Queues().Model
	}
	return nil
}

// aliasIn returns the name to show in the place of a report's queue, or nothing. record may be nil.
func aliasIn(report []byte, record *journal.Application, model *scheduler.Model) string {
	if record == nil || !model.HasMap() {
		return ""
	}
	return model.Alias(record.NamedQueue, string(wire.Bytes(report, yarn.ReportQueue)))
}

// withAlias appends a queue to a report, if there is one.
func withAlias(report []byte, alias string) []byte {
	if alias == "" {
		return report
	}
	return wire.AppendBytes(slices.Clip(report), yarn.ReportQueue, alias)
}

// noteMove keeps the name of the queue that a client has moved a job to, so that reports show it.
func (s *Service) noteMove(ctx context.Context, id yarn.AppID, named string) {
	ctx, cancel := context.WithTimeout(ctx, recordWithin)
	defer cancel()
	_, err := s.Journal.Update(ctx, id, func(a *journal.Application) bool {
		isNews := a.Digest != nil && a.NamedQueue != named
		if isNews {
			a.NamedQueue = named
		}
		return isNews
	})
	if err != nil { // the job has moved all the same, and its reports have the cluster's name
		s.Log.Warn("cannot record the queue that a job was moved to", "application", id.String(), "cause", err)
	}
}

// queueACLs joins the user's rights on all clusters.
func (s *Service) queueACLs(ctx context.Context, c *Call) ([]byte, error) {
	return mergedFrom(merge.QueueACLs, func(ctx context.Context, session *cluster.Session, c *Call) ([]byte, error) {
		reply, err := forward(ctx, session, c)
		model := s.modelOf(session.Name())
		if err != nil || !model.HasMap() {
			return reply, err
		}
		rights, err := yarn.Decode[yarnpb.GetQueueUserAclsInfoResponse](reply)
		if err != nil {
			return nil, err
		}
		rights.QueueUserAcls = mappedACLs(rights.GetQueueUserAcls(), model)
		return yarn.Encode(rights), nil
	})(s, ctx, c)
}

// mappedACLs adds the clients' names to an RM's list. Each name has the rights of the queue that it leads to.
func mappedACLs(listed []*yarnpb.QueueUserACLInfo, model *scheduler.Model) (all []*yarnpb.QueueUserACLInfo) {
	byPath := map[string]*yarnpb.QueueUserACLInfo{}
	var mapped []string
	for _, queue := range listed {
		byPath[model.PathOf(queue.GetQueueName())] = queue
		if model.IsMapped(queue.GetQueueName()) {
			mapped = append(mapped, queue.GetQueueName())
		} else {
			all = append(all, queue)
		}
	}
	for _, name := range merge.Union(mapped, model.Aliases(maps.Keys(byPath)), yarn.ShortQueue, nil) {
		if target := byPath[model.PathOf(model.Rename(name))]; target != nil {
			all = append(all, &yarnpb.QueueUserACLInfo{QueueName: &name, UserAcls: slices.Clone(target.GetUserAcls())})
		}
	}
	return all
}

// listReservations asks each cluster under its own name for the plan.
func (s *Service) listReservations(ctx context.Context, c *Call) ([]byte, error) {
	return mergedFrom(merge.Reservations, func(ctx context.Context, session *cluster.Session, c *Call) ([]byte, error) {
		request, err := yarn.Decode[yarnpb.ReservationListRequest](c.Request)
		model := s.modelOf(session.Name())
		if err != nil || !model.IsMapped(request.GetQueue()) {
			return forward(ctx, session, c)
		}
		request.Queue = new(model.SpellPlan(request.GetQueue()))
		return session.Call(ctx, c.User, c.Method, yarn.Encode(request), nil)
	})(s, ctx, c)
}
