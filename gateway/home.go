package gateway

import (
	"context"
	"fmt"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A target is the application that a call is about.
type target struct {
	id     yarn.AppID
	home   *cluster.Cluster     // nil if the record answers
	record *journal.Application // nil if the journal has none
}

// recordAnswers is true until an RM has saved the job, and for good if the gateway stopped it before then.
func (t target) recordAnswers() bool {
	r := t.record
	return r != nil && (r.Pending != nil || r.EndedByGateway && (r.Cluster == "" || r.Kill != ""))
}

// forward sends the call to the home. It gives up on a stalled RM, so that the record can answer.
func (t target) forward(ctx context.Context, c *call) ([]byte, *cluster.Session, error) {
	session, err := t.home.AwaitResponsive(ctx)
	if err != nil {
		return nil, nil, err
	}
	reply, err := session.CallUnlessStalled(ctx, c.user, c.method, c.request)
	return reply, session, err
}

// sentTo returns the target at the cluster that a pending job was sent to. That RM may have saved the job
// although the journal, being away, could not record it.
func (g *gateway) sentTo(t target) (target, bool) {
	if t.record == nil || t.record.Stage != journal.Sent {
		return t, false
	}
	t.home = g.byName[t.record.Cluster]
	return t, t.home != nil && t.home.ResponsiveOrNil() != nil
}

// locate finds the home of the application that a call is about. With no home on record,
// every cluster is asked, and the application is not found only when all of them say so.
func (g *gateway) locate(ctx context.Context, c *call) (target, error) {
	id, given := yarn.ReadID(c.request, applicationPaths[c.method]...)
	if !given {
		return target{}, fmt.Errorf("the %s request names no application", c.method)
	}
	record, unknown := g.journal.Get(ctx, id)
	t := target{id: id, record: record}
	if t.recordAnswers() {
		return t, nil
	}
	if record != nil {
		if t.home = g.byName[record.Cluster]; t.home != nil {
			return t, nil
		}
	}
	if len(g.clusters) == 1 && record == nil && unknown == nil {
		t.home = g.clusters[0]
		return t, nil
	}
	search := cluster.FanOut(ctx, g.clusters, func(ctx context.Context, s *cluster.Session) (*yarnpb.ApplicationReport, error) {
		return s.Report(ctx, c.user, id)
	})
	for answer := range search {
		switch {
		case answer.Err == nil && !yarn.QueueWasFull(answer.Value):
			t.home = answer.Cluster
			return t, nil
		case answer.Err == nil: // it may have moved on from here
			t.home = answer.Cluster
		case !yarn.IsNotFound(answer.Err):
			unknown = fmt.Errorf("%s may be on a cluster that did not answer: %w", id, answer.Err)
		}
	}
	switch {
	case unknown != nil || t.home != nil:
		return t, unknown
	case record != nil && record.Unfinished():
		return t, fmt.Errorf("%s is on cluster %q, which is not in the gateway's config", id, record.Cluster)
	}
	return t, yarn.NotFound(id)
}

// toHome serves a method that only needs to reach its application's home.
func (g *gateway) toHome(ctx context.Context, c *call) ([]byte, error) {
	return g.atHome(ctx, c, func(s *cluster.Session) ([]byte, error) { return s.Call(ctx, c.user, c.method, c.request, nil) })
}

func (g *gateway) signal(ctx context.Context, c *call) ([]byte, error) {
	return g.atHome(ctx, c, func(s *cluster.Session) ([]byte, error) {
		reply, err := s.Call(ctx, c.user, c.method, c.request, nil)
		return reply, yarn.AsNonRetriable(err)
	})
}

// atHome never says "not found" of an application that is on record.
func (g *gateway) atHome(ctx context.Context, c *call, call func(*cluster.Session) ([]byte, error)) (reply []byte, err error) {
	t, err := g.locate(ctx, c)
	if err == nil && !t.recordAnswers() {
		var session *cluster.Session
		if session, err = t.home.AwaitSession(ctx); err == nil {
			reply, err = call(session)
		}
	}
	if !t.recordAnswers() && (t.record == nil || !yarn.IsNotFound(err)) {
		return reply, err
	}
	why := "it has ended, and no cluster knows it"
	if t.record.Pending != nil {
		why = "it is " + g.queue.Why(t.record)
	}
	switch c.method {
	case yarn.GetApplicationAttempts:
		return nil, nil
	case yarn.GetApplicationAttemptReport, yarn.GetContainers, yarn.FailApplicationAttempt:
		return nil, yarn.Throw(yarn.AttemptNotFoundException, "%s has no attempts: %s", t.id, why)
	case yarn.GetContainerReport, yarn.SignalToContainer:
		return nil, yarn.Throw(yarn.ContainerNotFoundException, "%s has no containers: %s", t.id, why)
	}
	return nil, fmt.Errorf("%s cannot be applied to %s: %s", c.method, t.id, why)
}

// containerReport also finds a container for a client that has cut its id to 32 bits, losing the RM's epoch.
func (g *gateway) containerReport(ctx context.Context, c *call) ([]byte, error) {
	return g.atHome(ctx, c, func(s *cluster.Session) ([]byte, error) { return findContainer(ctx, s, c) })
}

func findContainer(ctx context.Context, session *cluster.Session, c *call) ([]byte, error) {
	reply, failure := session.Call(ctx, c.user, c.method, c.request, nil)
	if !yarn.Threw(failure, yarn.ContainerNotFoundException) {
		return reply, failure
	}
	request, err := yarn.Decode[yarnpb.GetContainerReportRequest](c.request)
	if err != nil {
		return nil, err
	}
	wanted := request.GetContainerId()
	all, err := cluster.CallTyped[yarnpb.GetContainersResponse](ctx, session, c.user, yarn.GetContainers,
		&yarnpb.GetContainersRequest{ApplicationAttemptId: wanted.GetAppAttemptId()})
	if yarn.IsRetriable(err) {
		return nil, err
	}
	for _, container := range all.GetContainers() {
		if int64(int32(container.GetContainerId().GetId())) == wanted.GetId() {
			return yarn.Encode(&yarnpb.GetContainerReportResponse{ContainerReport: container}), nil
		}
	}
	return nil, failure
}
