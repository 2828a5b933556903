package gateway

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

func (g *gateway) mintReservation(ctx context.Context) (*yarnpb.ReservationId, error) {
	id, err := g.journal.NewID(ctx)
	return &yarnpb.ReservationId{ClusterTimestamp: &id.Timestamp, Id: new(int64(id.Number))}, err
}

// newReservation mints the id, since the queue that decides its cluster is not known yet.
func (g *gateway) newReservation(ctx context.Context, _ *call) ([]byte, error) {
	id, err := g.mintReservation(ctx)
	return yarn.Encode(&yarnpb.GetNewReservationResponse{ReservationId: id}), err
}

// noteReservation records a home until the reservation is over. An empty home removes the record.
func (g *gateway) noteReservation(ctx context.Context, id *yarnpb.ReservationId, home string, definition *yarnpb.ReservationDefinition) error {
	longest := time.Now().AddDate(10, 0, 0)
	expires := time.UnixMilli(min(definition.GetDeadline(), longest.UnixMilli())).Add(g.config.Retention)
	if home == "" {
		expires = time.Now()
	} else if definition.GetRecurrenceExpression() != "0" {
		expires = longest
	}
	return g.journal.PutValue(ctx, yarn.ReservationName(id), home, expires)
}

// notedHome returns nil if no configured cluster is on record.
func (g *gateway) notedHome(ctx context.Context, id *yarnpb.ReservationId) (*cluster.Cluster, error) {
	var name string
	_, err := g.journal.GetValue(ctx, yarn.ReservationName(id), &name)
	return g.byName[name], err
}

// submitReservation offers a reservation to the clusters of its route in turn, until one has room for it.
func (g *gateway) submitReservation(ctx context.Context, c *call) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.ReservationSubmissionRequest](c.request)
	if err != nil {
		return nil, err
	}
	if home, err := g.notedHome(ctx, request.GetReservationId()); err != nil {
		return nil, err
	} else if home != nil { // a repeat
		return g.reserveOn(ctx, c, home, request, true)
	}
	job := place.Job{User: c.user.Short(), Queue: request.GetQueue(), Name: request.GetReservationDefinition().GetReservationName()}
	job.Reserves = true
	question, err := g.rules.Read(job)
	if err != nil {
		return nil, err
	}
	decision := question.Decide(g.views(ctx, question, c.user, c.method, c.request))
	if decision.Refusal != nil {
		return nil, decision.Refusal
	}
	failures := []error{fmt.Errorf("its clusters are %w: %s", yarn.ErrUnavailable, decision.Reasons(place.Waiting))}
	if len(decision.Eligible) > 0 {
		failures = nil
	}
	for _, name := range decision.Eligible {
		reply, err := g.reserveOn(ctx, c, g.byName[name], request, false)
		if _, refused := errors.AsType[*hrpc.Error](err); !refused && !errors.Is(err, hrpc.ErrNotSent) {
			return reply, err
		}
		failures = append(failures, err)
	}
	return nil, cluster.BestError(failures)
}

func (g *gateway) reserveOn(ctx context.Context, c *call, home *cluster.Cluster, request *yarnpb.ReservationSubmissionRequest, repeat bool) ([]byte, error) {
	session, err := home.AwaitSession(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", err, hrpc.ErrNotSent)
	}
	if request.GetReservationId() == nil {
		return g.reserveWithoutID(ctx, c, session, request)
	}
	id, definition := request.GetReservationId(), request.GetReservationDefinition()
	if err := g.noteReservation(ctx, id, home.Name, definition); err != nil {
		return nil, err
	}
	reply, err := session.Call(ctx, c.user, c.method, c.request, nil)
	if err != nil && !repeat && (!yarn.IsRetriable(err) || errors.Is(err, hrpc.ErrNotSent)) {
		if err := g.noteReservation(ctx, id, "", definition); err != nil {
			return nil, err
		}
	}
	return reply, err
}

// reserveWithoutID serves a client up to 2.7, which learns the id from the reply. So does the gateway,
// if the RM is as old; a later one is given an id.
func (g *gateway) reserveWithoutID(ctx context.Context, c *call, s *cluster.Session, given *yarnpb.ReservationSubmissionRequest) (_ []byte, err error) {
	request := &yarnpb.ReservationSubmissionRequest{Queue: given.Queue, ReservationDefinition: given.GetReservationDefinition()}
	var facts translators.CallInfo
	if s.Profile().Adapter.HasMethod(yarn.GetNewReservation) {
		if request.ReservationId, err = g.mintReservation(ctx); err != nil {
			return nil, err
		}
		facts.ReservationID = yarn.Encode(request.GetReservationId())
	}
	reply, err := s.Call(ctx, c.user, c.method, yarn.Encode(request), &facts)
	if err != nil {
		return nil, yarn.AsNonRetriable(err)
	}
	id, err := yarn.Decode[yarnpb.ReservationId](facts.ReservationID)
	if err != nil {
		return nil, err
	}
	if err := g.noteReservation(ctx, id, s.Name(), request.GetReservationDefinition()); err != nil {
		g.log.Warn("cannot record a reservation's home", "reservation", yarn.ReservationName(id), "cluster", s.Name(), "cause", err)
	}
	c.facts.ReservationID = facts.ReservationID
	return reply, nil
}

func (g *gateway) updateReservation(ctx context.Context, c *call) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.ReservationUpdateRequest](c.request)
	if err != nil {
		return nil, err
	}
	home, reply, err := g.changeReservation(ctx, c, request.GetReservationId())
	if err != nil {
		return nil, err
	}
	return reply, g.noteReservation(ctx, request.GetReservationId(), home, request.GetReservationDefinition())
}

func (g *gateway) deleteReservation(ctx context.Context, c *call) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.ReservationDeleteRequest](c.request)
	if err != nil {
		return nil, err
	}
	_, reply, err := g.changeReservation(ctx, c, request.GetReservationId())
	return reply, err
}

// changeReservation sends a call to a reservation's home. With none on record it goes to every cluster,
// and all but the one that has the id refuse it.
func (g *gateway) changeReservation(ctx context.Context, c *call, id *yarnpb.ReservationId) (home string, reply []byte, err error) {
	clusters := g.clusters
	if noted, err := g.notedHome(ctx, id); err != nil {
		return "", nil, err
	} else if noted != nil {
		clusters = []*cluster.Cluster{noted}
	}
	var failures []error
	for a := range cluster.FanOut(ctx, clusters, func(ctx context.Context, s *cluster.Session) ([]byte, error) {
		reply, err := s.Call(ctx, c.user, c.method, c.request, nil)
		if c.method == yarn.DeleteReservation { // a second one would fail, and hide that the first did not
			err = yarn.AsNonRetriable(err)
		}
		return reply, err
	}) {
		if a.Err == nil {
			return a.Cluster.Name, a.Value, nil
		}
		if failures = append(failures, a.Err); yarn.IsRetriable(a.Err) {
			err = a.Err
		}
	}
	if err == nil {
		err = cluster.BestError(failures)
	}
	return "", nil, err
}

// reservationHomes names the clusters that may hold a job's reservation.
func (g *gateway) reservationHomes(ctx context.Context, user auth.User, id *yarnpb.ReservationId, queue string) ([]string, error) {
	if home, err := g.notedHome(ctx, id); err != nil {
		return nil, err
	} else if home != nil {
		return []string{home.Name}, nil
	}
	request := &yarnpb.ReservationListRequest{Queue: &queue, ReservationId: new(yarn.ReservationName(id))}
	var cannotSay []string
	var down error
	for a := range cluster.FanOut(ctx, g.clusters, func(ctx context.Context, s *cluster.Session) (*yarnpb.ReservationListResponse, error) {
		return cluster.CallTyped[yarnpb.ReservationListResponse](ctx, s, user, yarn.ListReservations, request)
	}) {
		switch {
		case len(a.Value.GetReservations()) > 0:
			return []string{a.Cluster.Name}, nil
		case yarn.IsRetriable(a.Err):
			down = a.Err
		case a.Err != nil: // too old to list them, or not for this user
			cannotSay = append(cannotSay, a.Cluster.Name)
		}
	}
	return cannotSay, down
}
