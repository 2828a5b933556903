package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/yarngate/yarngate/gateway/hrpc"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

const (
	heartbeatEvery = time.Second
	// An RM that leaves a heartbeat unanswered is first stalled, and left out of merged calls. Then it is down.
	stalledAfter = 2 * time.Second
	downAfter    = 20 * time.Second
	// refreshEvery paces getNewApplication, which is the only source of the maximum but writes to the RM's log.
	refreshEvery = 30 * time.Second
)

// A Session is the gateway's link to one run of one RM. Its anchor connection is never idle for long,
// so it ends when that RM stops, and no call reaches a successor whose release is not yet known.
type Session struct {
	Address   string
	Opened    time.Time
	cluster   *Cluster
	dialect   hrpc.Dialect
	anchor    *hrpc.Client
	earlier   *Profile // of the session before it, or nil
	webWorked bool     // for the RM before this one
	pool      pool
	profile   atomic.Pointer[Profile]
	nodes     atomic.Int64
	pulse     atomic.Pointer[pulse]
}

// A pulse lasts until a heartbeat is overdue.
type pulse struct {
	context.Context
	stall context.CancelFunc
}

func newSession(c *Cluster, address string, dialect hrpc.Dialect, anchor *hrpc.Client) *Session {
	s := &Session{Address: address, Opened: time.Now(), webWorked: c.Profile() != nil && c.Profile().Store.source != "", cluster: c, dialect: dialect, anchor: anchor}
	s.earlier = c.Profile()
	s.revive()
	return s
}

func (s *Session) revive() {
	ctx, stall := context.WithCancel(context.Background()) //nolint:gosec // with no parent, it holds nothing
	s.pulse.Store(&pulse{ctx, stall})
}

// Name returns the cluster's name.
func (s *Session) Name() string { return s.cluster.Name }

// Profile returns what is known of the RM.
func (s *Session) Profile() *Profile { return s.profile.Load() }

// settleNodes is how long NMs may take to find a new RM.
const settleNodes = time.Minute

// Settling tells whether the RM has just replaced another, so that its nodes may not all have registered.
func (s *Session) Settling() bool {
	return s.earlier != nil && s.earlier.Timestamp != s.Profile().Timestamp && time.Since(s.Opened) < settleNodes
}

// Nodes returns how many nodes the RM had at its last heartbeat.
func (s *Session) Nodes() int64 { return s.nodes.Load() }

func (s *Session) stalled() bool { return s.pulse.Load().Err() != nil }

// UnlessStalled returns a context that also ends when the RM stalls, for calls that have another answer to give.
func (s *Session) UnlessStalled(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.pulse.Load().Context, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (s *Session) close() {
	s.anchor.Close()
	s.pool.close()
}

// monitor returns when the RM is gone or ctx ends.
func (s *Session) monitor(ctx context.Context) error {
	var refreshing sync.WaitGroup
	defer refreshing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	refreshing.Go(func() {
		// Soon after an RM starts, its nodes register and its web side warms up, so the first refreshes come early.
		for pause := heartbeatEvery; wait.For(ctx, pause); pause = min(2*pause, refreshEvery) {
			s.refresh(ctx)
		}
	})
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.anchor.Done():
			return s.anchor.Err()
		case <-time.After(heartbeatEvery):
		}
		if err := s.beat(ctx); err != nil {
			return err
		}
		s.pool.closeIdle()
	}
}

func (s *Session) beat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, downAfter)
	defer cancel()
	overdue := time.AfterFunc(stalledAfter, s.pulse.Load().stall)
	metrics, err := s.anchor.Call(ctx, yarn.GetClusterMetrics, nil)
	if nodes, told := wire.Int(wire.Message(metrics, 1), 1); told {
		s.nodes.Store(int64(nodes))
	}
	// An RM that answers "too busy" is there, and reconnecting would only add to its load.
	if thrown, ok := errors.AsType[*hrpc.Error](err); ok && !thrown.Fatal && thrown.Class != hrpc.StandbyException {
		err = nil
	}
	if !overdue.Stop() && err == nil {
		s.revive()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer to a heartbeat in %s", downAfter)
	}
	return err
}

// refresh reads the maximum again, which moves with the nodes, and gives a web side that was down another try.
func (s *Session) refresh(ctx context.Context) {
	profile := *s.Profile()
	if body, err := s.anchor.Call(ctx, yarn.GetNewApplication, nil); err != nil || profile.readLimits(body) != nil {
		return
	}
	if len(s.cluster.settings.Load().Web) > 0 && (profile.web == "" || profile.Store.source == "") {
		known := profile.Release
		if s.readWeb(ctx, &profile); profile.Release != known {
			s.cluster.options.Log.Info("release is known", "release", profile.Release, "detected_by", profile.Source)
		}
	}
	s.profile.Store(&profile)
	s.cluster.profile.Store(&profile)
}

// Call makes a call in the newest schema, as user. What the RM threw is an [*hrpc.Error], in the newest
// release's terms. Facts may be nil.
func (s *Session) Call(ctx context.Context, user User, method string, request []byte, facts *translators.Facts) (reply []byte, err error) {
	profile := s.Profile()
	ctx, call := s.cluster.options.Telemetry.Call(ctx, method, s.Name())
	if reply, err = s.call(ctx, profile, user, method, request, facts); call.IsRecording() {
		sent, received := profile.Adapter.DescribeRequest(method, request, true), profile.Adapter.DescribeReply(method, reply, false)
		telemetry.Translated(call.Span, append(sent.Filled, received.Filled...), sent.Dropped)
		call.SetAttributes(telemetry.Release.String(profile.Release), telemetry.User.String(user.Name), semconv.ServerAddress(s.Address))
	}
	call.Finish(ctx, err)
	return reply, err
}

func (s *Session) call(ctx context.Context, profile *Profile, user User, method string, request []byte, facts *translators.Facts) ([]byte, error) {
	peerMethod, body, err := profile.Adapter.WriteRequest(method, request, facts)
	if err != nil {
		return nil, profile.Explain(s.Name(), err)
	}
	if body, err = s.CallUntranslated(ctx, user, peerMethod, body); err != nil {
		return nil, err
	}
	if body, err = profile.Adapter.ReadReply(method, body, facts); err != nil {
		return nil, fmt.Errorf("the reply of cluster %q to %s cannot be read: %w", s.Name(), method, err)
	}
	if method == yarn.GetApplicationReport && wire.Bytes(body, 1) == nil { // an alpha RM's way to say so
		id, _ := yarn.ReadID(request, 1)
		return nil, NotFound(id)
	}
	return body, nil
}

// Report returns an application's report, as user.
func (s *Session) Report(ctx context.Context, user User, id yarn.AppID) (*yarnpb.ApplicationReport, error) {
	request := yarn.Encode(&yarnpb.GetApplicationReportRequest{ApplicationId: id.Proto()})
	reply, err := s.Call(ctx, user, yarn.GetApplicationReport, request, nil)
	if err != nil {
		return nil, err
	}
	return yarn.Decode[yarnpb.ApplicationReport](wire.Message(reply, 1))
}

// CallUntranslated makes a call in the RM's own schema.
func (s *Session) CallUntranslated(ctx context.Context, user User, method string, body []byte) ([]byte, error) {
	adapter := s.Profile().Adapter
	peer := hrpc.Peer{Dialect: s.dialect, Protocol: adapter.Release().ClientProtocol(), User: user.Name}
	if s.cluster.settings.Load().ForwardRealUser {
		peer.RealUser = user.Real
	}
	reply, err := s.pool.call(ctx, s, peer, method, body)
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

// NotFound is the newest release's answer about an application that it does not know.
func NotFound(id yarn.AppID) *hrpc.Error {
	return &hrpc.Error{Class: yarn.ApplicationNotFoundException, Message: fmt.Sprintf("Application with id '%s' doesn't exist in RM.", id)}
}

// Threw tells whether err is an exception of this class.
func Threw(err error, class string) bool {
	thrown, ok := errors.AsType[*hrpc.Error](err)
	return ok && thrown.Class == class
}
