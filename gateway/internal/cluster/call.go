package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

// Call makes a call in the newest schema, as user. What the RM threw is an [*hrpc.Error], in the newest
// release's terms. Facts may be nil.
func (s *Session) Call(ctx context.Context, user auth.User, method string, request []byte, facts *translators.CallInfo) ([]byte, error) {
	return s.measure(ctx, nil, user, method, request, facts)
}

// CallUnlessStalled is Call under [Session.UnlessStalled], without the cost of a context.
func (s *Session) CallUnlessStalled(ctx context.Context, user auth.User, method string, request []byte) ([]byte, error) {
	return s.measure(ctx, s.pulse.Load().Done(), user, method, request, nil)
}

func (s *Session) measure(ctx context.Context, giveUp <-chan struct{}, user auth.User, method string, request []byte, facts *translators.CallInfo) (reply []byte, err error) {
	profile := s.Profile()
	ctx, call := s.cluster.options.Telemetry.Call(ctx, method, s.Name())
	if reply, err = s.translate(ctx, giveUp, profile, user, method, request, facts); call.IsRecording() {
		sent, received := profile.Adapter.DescribeRequest(method, request, true), profile.Adapter.DescribeReply(method, reply, false)
		telemetry.Translated(call.Span, append(sent.Filled, received.Filled...), sent.Dropped)
		call.SetAttributes(telemetry.Release.String(profile.Release), telemetry.User.String(user.Name), semconv.ServerAddress(s.Address))
	}
	call.Finish(ctx, err)
	return reply, err
}

func (s *Session) translate(ctx context.Context, giveUp <-chan struct{}, profile *Profile, user auth.User, method string, request []byte, facts *translators.CallInfo) ([]byte, error) {
	peerMethod, body, err := profile.Adapter.WriteRequest(method, request, facts)
	if err != nil {
		return nil, profile.Explain(s.Name(), err)
	}
	if body, err = s.send(ctx, giveUp, user, peerMethod, body); err != nil {
		return nil, err
	}
	if body, err = profile.Adapter.ReadReply(method, body, facts); err != nil {
		return nil, fmt.Errorf("the reply of cluster %q to %s cannot be read: %w", s.Name(), method, err)
	}
	if method == yarn.GetApplicationReport && wire.Bytes(body, 1) == nil { // an alpha RM's way to say so
		id, _ := yarn.ReadID(request, 1)
		return nil, yarn.NotFound(id)
	}
	return body, nil
}

// Report returns an application's report, as user.
func (s *Session) Report(ctx context.Context, user auth.User, id yarn.AppID) (*yarnpb.ApplicationReport, error) {
	request := yarn.Encode(&yarnpb.GetApplicationReportRequest{ApplicationId: id.Proto()})
	reply, err := s.Call(ctx, user, yarn.GetApplicationReport, request, nil)
	if err != nil {
		return nil, err
	}
	return yarn.Decode[yarnpb.ApplicationReport](wire.Message(reply, 1))
}

// CallUntranslated makes a call in the RM's own schema.
func (s *Session) CallUntranslated(ctx context.Context, user auth.User, method string, body []byte) ([]byte, error) {
	return s.send(ctx, nil, user, method, body)
}

func (s *Session) send(ctx context.Context, giveUp <-chan struct{}, user auth.User, method string, body []byte) ([]byte, error) {
	adapter := s.Profile().Adapter
	peer := hrpc.Peer{Dialect: s.dialect, Protocol: adapter.Release().ClientProtocol(), User: user.Name}
	if s.cluster.settings.Load().ForwardRealUser {
		peer.RealUser = user.Real
	}
	reply, err := s.pool.call(ctx, giveUp, s, peer, method, body)
	if err == nil {
		return reply, nil
	}
	thrown, answered := errors.AsType[*hrpc.Error](err)
	standby := answered && thrown.Class == hrpc.StandbyException
	if standby {
		s.anchor.Close()
	} else if answered && s.refusesGateway(thrown) {
		return nil, notSent{s.cluster.unavailable(err)}
	} else if answered && (!thrown.Fatal || refusesUser(thrown)) { // any other fatal error may be about another call
		class, message := adapter.ReadException(thrown.Class, thrown.Message)
		return nil, &hrpc.Error{Class: class, Message: message, Code: thrown.Code}
	}
	if standby || errors.Is(err, hrpc.ErrNotSent) {
		return nil, notSent{s.cluster.unavailable(err)}
	}
	return nil, s.cluster.unavailable(err)
}

func refusesUser(thrown *hrpc.Error) bool {
	return thrown.Code == hrpc.CodeUnauthorized || strings.HasPrefix(thrown.Class, "org.apache.hadoop.security.")
}

// notSent adds [hrpc.ErrNotSent] to an error, and nothing to its text.
type notSent struct{ error }

func (e notSent) Unwrap() []error { return []error{e.error, hrpc.ErrNotSent} }

// Explain names the cluster and its release in an error from its adapter.
func (p *Profile) Explain(cluster string, err error) error {
	if _, lacks := errors.AsType[*translators.UnsupportedError](err); !lacks {
		return err
	}
	advice := ""
	if p.Source == FromRPC {
		advice = " (its release was told over RPC; set `web` or `release` for it if it is newer)"
	}
	return fmt.Errorf("cluster %q runs Hadoop %s, which has %w%s", cluster, p.Release, err, advice)
}
