package gateway

import (
	"context"
	"fmt"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A target is the application that a call is about.
type target struct {
	id     yarn.AppID
	home   *cluster.Cluster
	record *journal.Application // nil if the journal has none
}

// locate finds the home of the application whose id is at path in the request. With no home on record,
// every cluster is asked, and the application is not found only when all of them say so.
func (g *gateway) locate(ctx context.Context, c *call, path ...wire.Number) (target, error) {
	id, given := yarn.ReadID(c.request, path...)
	if !given {
		return target{}, fmt.Errorf("the %s request names no application", c.method)
	}
	record, unknown := g.journal.Get(ctx, id)
	t := target{id: id, record: record}
	if record != nil {
		if t.home = g.byName[record.Cluster]; t.home != nil {
			return t, nil
		}
	}
	if len(g.clusters) == 1 && record == nil && unknown == nil {
		t.home = g.clusters[0]
		return t, nil
	}
	search := askEach(ctx, g.clusters, func(ctx context.Context, s *cluster.Session) ([]byte, error) {
		return s.Call(ctx, c.user, yarn.GetApplicationReport, reportRequest(id), nil)
	})
	for i, answer := range search {
		if answer.err == nil {
			t.home = g.clusters[i]
			return t, nil
		}
		if !notFound(answer.err) {
			unknown = fmt.Errorf("%s may be on a cluster that did not answer: %w", id, answer.err)
		}
	}
	if unknown != nil {
		return t, unknown
	}
	if record != nil && record.Unfinished() {
		return t, fmt.Errorf("%s is on cluster %q, which is not in the gateway's config", id, record.Cluster)
	}
	return t, cluster.NotFound(id)
}

func reportRequest(id yarn.AppID) []byte {
	return yarn.Encode(&yarnpb.GetApplicationReportRequest{ApplicationId: id.Proto()})
}

// toHome makes the handler of a method that only needs to reach its application's home.
func toHome(path ...wire.Number) handler {
	return func(g *gateway, ctx context.Context, c *call) ([]byte, error) {
		session, err := g.homeSession(ctx, c, path...)
		if err != nil {
			return nil, err
		}
		return ask(ctx, session, c.user, c.method, c.request)
	}
}

func (g *gateway) homeSession(ctx context.Context, c *call, path ...wire.Number) (*cluster.Session, error) {
	t, err := g.locate(ctx, c, path...)
	if err != nil {
		return nil, err
	}
	return t.home.Session(ctx)
}

// kill says that it is complete only once the application has ended, for clients repeat it until then.
func (g *gateway) kill(ctx context.Context, c *call) ([]byte, error) {
	t, err := g.locate(ctx, c, 1)
	var reply []byte
	if err == nil {
		reply, err = killAtHome(ctx, c, t)
	}
	if notFound(err) && t.record != nil { // its home has forgotten it, so nothing is left to kill
		return killReply(true), nil
	}
	return reply, err
}

func killAtHome(ctx context.Context, c *call, t target) ([]byte, error) {
	session, err := t.home.Session(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := session.Call(ctx, c.user, c.method, c.request, nil)
	if _, told := wire.Int(reply, 1); err != nil || told {
		return reply, err
	}
	report, err := reportOf(ctx, session, c.user, t.id)
	return killReply(yarn.Ended(report.GetYarnApplicationState())), err
}

func killReply(completed bool) []byte {
	return yarn.Encode(&yarnpb.KillApplicationResponse{IsKillCompleted: &completed})
}

// containerReport also finds a container for a client that has cut its id to 32 bits, losing the RM's epoch.
func (g *gateway) containerReport(ctx context.Context, c *call) ([]byte, error) {
	session, err := g.homeSession(ctx, c, 1, 2, 1)
	if err != nil {
		return nil, err
	}
	reply, failure := ask(ctx, session, c.user, c.method, c.request)
	if !cluster.Threw(failure, yarn.ContainerNotFoundException) {
		return reply, failure
	}
	request, err := yarn.Decode[yarnpb.GetContainerReportRequest](c.request)
	if err != nil {
		return nil, err
	}
	wanted := request.GetContainerId()
	all, err := askFor[yarnpb.GetContainersResponse](ctx, session, c.user, yarn.GetContainers,
		&yarnpb.GetContainersRequest{ApplicationAttemptId: wanted.GetAppAttemptId()})
	if mayPass(err) {
		return nil, err
	}
	for _, container := range all.GetContainers() {
		if int64(int32(container.GetContainerId().GetId())) == wanted.GetId() {
			return yarn.Encode(&yarnpb.GetContainerReportResponse{ContainerReport: container}), nil
		}
	}
	return nil, failure
}
