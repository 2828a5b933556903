package relay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/dialects"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

const (
	// schedulerRetryLimit is how long the relay tries to reach an RM. It is Hadoop's own default.
	schedulerRetryLimit = 15 * time.Minute
	callTimeout         = time.Minute
	// failoverTimeout is how long an RM may take to accept a connection before the next is tried.
	failoverTimeout = 5 * time.Second
)

// dial connects to an RM or an NM. Only alphas take no token.
func (r *relay) dial(
	ctx context.Context, address string, service protoreflect.ServiceDescriptor, token *yarnpb.Token,
) (*hrpc.Client, error) {
	peer := hrpc.Peer{Dialect: dialects.Of(r.release), Protocol: schemas.Protocol(service), User: r.user}
	if token == nil {
		return hrpc.Dial(ctx, address, peer)
	}
	login := hrpc.TokenLogin(token.GetIdentifier(), token.GetPassword(), hrpc.AnyProtection)
	return login.Dial(ctx, address, peer)
}

// A scheduler is the link to whichever RM is active. The lock of the amrmProxy guards it.
type scheduler struct {
	*relay
	token  *yarnpb.Token
	active int
	client *hrpc.Client
}

// send repeats a call until some RM answers it.
func (s *scheduler) send(
	ctx context.Context, method string, request, reply proto.Message, info *translators.CallInfo,
) error {
	info.AttemptID = yarn.Encode(s.attempt)
	body := yarn.Encode(request)
	deadline := time.Now().Add(schedulerRetryLimit)
	// The jitter matters here: when an RM fails over, every AM of the cluster dials again at the same moment.
	backoff := wait.Backoff{First: 20 * time.Millisecond, Max: time.Second}
	for first := true; ; first = false {
		answer, err := s.try(ctx, method, body, info)
		switch {
		case err == nil:
			return proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(answer, reply)
		case isWrongServer(err):
			s.fail(fmt.Errorf("%s is not the scheduler of a Hadoop %s cluster: %w",
				s.Schedulers[s.active], s.Release, err))
			return err
		case isFinalAnswer(err):
			return err
		}
		if first {
			s.log.Warn("the scheduler does not answer", "address", s.Schedulers[s.active], "cause", err)
		}
		s.disconnect()
		s.active = (s.active + 1) % len(s.Schedulers)
		if time.Now().After(deadline) {
			s.fail(fmt.Errorf("no scheduler of cluster %q has answered for %s: %w",
				s.Cluster, schedulerRetryLimit, err))
		}
		if !backoff.Wait(ctx) {
			return err
		}
	}
}

// isWrongServer tells whether an address belongs to something other than a scheduler of the plan's release.
func isWrongServer(err error) bool {
	if thrown, ok := errors.AsType[*hrpc.Error](err); ok {
		return thrown.Class == hrpc.VersionMismatch || thrown.Code == hrpc.CodeNoSuchProtocol
	}
	return errors.Is(err, hrpc.ErrNotHadoop)
}

// isFinalAnswer tells whether an error is the active RM's answer, which another try would not change.
func isFinalAnswer(err error) bool {
	thrown, ok := errors.AsType[*hrpc.Error](err)
	return ok && thrown.Class != hrpc.StandbyException && thrown.Class != hrpc.RetriableException
}

func (s *scheduler) try(
	ctx context.Context, method string, request []byte, info *translators.CallInfo,
) (_ []byte, err error) {
	if s.client == nil || s.client.Err() != nil {
		dialling, cancel := context.WithTimeout(ctx, failoverTimeout)
		defer cancel()
		if s.client, err = s.dial(dialling, s.Schedulers[s.active], s.release.MasterService(), s.token); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return s.exchange(ctx, s.client, method, request, info)
}

func (s *scheduler) disconnect() {
	if s.client != nil {
		s.client.Close()
		s.client = nil
	}
}

// rollOver has the next call log in with a new token. Until then, the RM would send that token with every reply.
func (s *scheduler) rollOver(token *yarnpb.Token) {
	s.log.Info("the AM's token has rolled over")
	s.token = token
	s.disconnect()
}
