package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/translators"
)

// Call makes a call in the newest schema, as user. What the RM threw is an [*hrpc.Error], in the newest release's
// terms. A method that the RM's release lacks is emulated where that can be done truthfully; otherwise the error
// names the method, the cluster and its release. info may be nil.
func (s *Session) Call(
	ctx context.Context, user auth.User, method string, request []byte, info *translators.CallInfo,
) ([]byte, error) {
	if !s.Profile().Adapter.HasMethod(method) {
		if emulate := emulationOf(method); emulate != nil {
			return emulate(s, ctx, user, request)
		}
	}
	return s.measure(ctx, &call{user: user, method: method, request: request, info: info})
}

// CallTyped is [Session.Call] with decoded messages.
func CallTyped[T any, M yarn.Message[T]](
	ctx context.Context, s *Session, user auth.User, method string, request proto.Message,
) (M, error) {
	reply, err := s.Call(ctx, user, method, yarn.Encode(request), nil)
	if err != nil {
		return nil, err
	}
	return yarn.Decode[T, M](reply)
}

// CallUnlessStalled is Call under [Session.UnlessStalled], without the cost of a context. It is for methods that
// every release has.
func (s *Session) CallUnlessStalled(
	ctx context.Context, user auth.User, method string, request []byte,
) ([]byte, error) {
	options := hrpc.CallOptions{GiveUp: s.Stalled()}
	return s.measure(ctx, &call{user: user, method: method, request: request, options: options})
}

// Poll is CallUnlessStalled for a client's getApplicationReport. It may overtake the user's other calls, and its reply
// may be in scratch, which is empty or nil.
func (s *Session) Poll(ctx context.Context, user auth.User, request, scratch []byte) ([]byte, error) {
	return s.measure(ctx, &call{
		user:        user,
		method:      yarn.GetApplicationReport,
		request:     request,
		options:     hrpc.CallOptions{GiveUp: s.Stalled(), Scratch: scratch},
		mayOvertake: true,
	})
}

// CallUntranslated makes a call in the RM's own schema.
func (s *Session) CallUntranslated(ctx context.Context, user auth.User, method string, body []byte) ([]byte, error) {
	return s.send(ctx, &call{user: user}, method, body)
}

// A call is in the newest schema.
type call struct {
	user    auth.User
	method  string
	request []byte
	info    *translators.CallInfo
	options hrpc.CallOptions

	mayOvertake bool // the user's other calls, on another connection
}

func (s *Session) measure(ctx context.Context, c *call) ([]byte, error) {
	profile := s.Profile()
	ctx, measured := s.cluster.options.Telemetry.Call(ctx, c.method, s.Name())
	reply, err := s.translate(ctx, profile, c)
	if measured.IsRecording() {
		sent := profile.Adapter.DescribeRequest(c.method, c.request, true)
		received := profile.Adapter.DescribeReply(c.method, reply, false)
		telemetry.Translated(measured.Span, append(sent.Filled, received.Filled...), sent.Dropped)
		measured.SetAttributes(
			telemetry.Release.String(profile.Release),
			telemetry.User.String(c.user.Name),
			semconv.ServerAddress(s.Address),
		)
	}
	measured.Finish(ctx, err)
	return reply, err
}

func (s *Session) translate(ctx context.Context, profile *Profile, c *call) ([]byte, error) {
	peerMethod, body, err := profile.Adapter.WriteRequest(c.method, c.request, c.info)
	if err != nil {
		return nil, profile.Explain(s.Name(), err)
	}
	body, err = s.send(ctx, c, peerMethod, body)
	if err != nil {
		return nil, err
	}
	reply, err := profile.Adapter.ReadReply(c.method, body, c.info)
	if err != nil {
		return nil, fmt.Errorf("the reply of cluster %q to %s cannot be read: %w", s.Name(), c.method, err)
	}
	// An alpha RM answers an unknown id with an empty reply.
	if c.method == yarn.GetApplicationReport && wire.Bytes(reply, 1) == nil {
		id, _ := yarn.ReadID(c.request, 1)
		return nil, yarn.NotFound(id)
	}
	return reply, nil
}

// send is the one way to an RM for a user, so it applies the cluster's rules. method and body are in the RM's schema.
//
// It has three kinds of error. An [*hrpc.Error] is the answer of the RM or its rules to this call. Any other
// wraps [yarn.ErrUnavailable], and the call may then have run, unless the error also wraps [hrpc.ErrNotSent].
// It wraps [hrpc.ErrBusy] too if the RM is there, and has asked for fewer calls.
func (s *Session) send(ctx context.Context, c *call, method string, body []byte) ([]byte, error) {
	name, err := s.nameFor(ctx, c.user)
	if errors.Is(err, auth.ErrUndecided) {
		return nil, marked(err, hrpc.ErrNotSent)
	}
	if err != nil {
		return nil, err
	}
	if c.user.Anonymous && !yarn.OnlyReads(method) {
		if err := s.cluster.Rules().CheckChange(c.user); err != nil {
			return nil, err
		}
	}
	reply, err := s.pool.call(ctx, s, s.peerOf(c.user, name), c, method, body)
	if err == nil {
		return reply, nil
	}
	unavailable := s.cluster.unavailable(err)
	thrown, answered := errors.AsType[*hrpc.Error](err)
	switch {
	case isBusy(err) && (answered || errors.Is(err, hrpc.ErrNotSent)):
		return nil, marked(unavailable, hrpc.ErrBusy, hrpc.ErrNotSent)
	case isBusy(err):
		return nil, marked(unavailable, hrpc.ErrBusy)
	case answered && yarn.IsInterruption(thrown.Class+": "+thrown.Message): // the RM is stopping
		return nil, unavailable
	case answered && thrown.Class == hrpc.StandbyException:
		s.control.Close()
		return nil, marked(unavailable, hrpc.ErrNotSent)
	case answered && s.refusesGateway(thrown):
		return nil, marked(unavailable, hrpc.ErrNotSent, ErrProxyRefused)
	case answered && (!thrown.Fatal || refusesUser(thrown)): // any other fatal error may be about another call
		class, message := s.Profile().Adapter.ReadException(thrown.Class, thrown.Message)
		return nil, &hrpc.Error{Class: class, Message: message, Code: thrown.Code}
	case errors.Is(err, hrpc.ErrNotSent):
		return nil, marked(unavailable, hrpc.ErrNotSent)
	}
	return nil, unavailable
}

// peerOf takes the RM's name for the user.
func (s *Session) peerOf(user auth.User, name string) hrpc.Peer {
	return hrpc.Peer{
		Dialect:  s.dialect,
		Protocol: s.Profile().Adapter.Release().ClientProtocol(),
		User:     name,
		RealUser: s.realUserFor(user),
	}
}

func refusesUser(thrown *hrpc.Error) bool {
	return thrown.Code == hrpc.CodeUnauthorized || strings.HasPrefix(thrown.Class, "org.apache.hadoop.security.")
}

// marked returns an error with err's text that also matches each of the marks.
func marked(err error, marks ...error) error { return markedError{err, marks} }

type markedError struct {
	error
	marks []error
}

func (e markedError) Unwrap() []error { return append([]error{e.error}, e.marks...) }
