package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/hrpc"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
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
	Address string
	cluster *Cluster
	dialect hrpc.Dialect
	anchor  *hrpc.Client
	pool    pool
	profile atomic.Pointer[Profile]
	stalled atomic.Pointer[chan struct{}]
}

func newSession(c *Cluster, address string, dialect hrpc.Dialect, anchor *hrpc.Client) *Session {
	s := &Session{Address: address, cluster: c, dialect: dialect, anchor: anchor}
	s.stalled.Store(new(make(chan struct{})))
	return s
}

// Name returns the cluster's name.
func (s *Session) Name() string { return s.cluster.Name }

// Profile returns what is known of the RM.
func (s *Session) Profile() *Profile { return s.profile.Load() }

// Stalled is closed once a heartbeat is overdue. After the RM recovers, it returns a new channel.
func (s *Session) Stalled() <-chan struct{} { return *s.stalled.Load() }

func (s *Session) close() {
	s.anchor.Close()
	s.pool.close()
}

// monitor returns when the RM is gone or ctx ends.
func (s *Session) monitor(ctx context.Context) error {
	heartbeat := time.NewTicker(heartbeatEvery)
	defer heartbeat.Stop()
	// Soon after an RM starts, its nodes register and its web side warms up, so the first refreshes come early.
	for refreshed, pause := time.Now(), heartbeatEvery; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.anchor.Done():
			return s.anchor.Err()
		case <-heartbeat.C:
		}
		if _, err := s.beat(ctx, yarn.GetClusterMetrics); err != nil {
			return err
		}
		s.pool.closeIdle()
		if time.Since(refreshed) > pause {
			refreshed, pause = time.Now(), min(2*pause, refreshEvery)
			if err := s.refresh(ctx); err != nil {
				return err
			}
		}
	}
}

func (s *Session) beat(ctx context.Context, method string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, downAfter)
	defer cancel()
	stalled := *s.stalled.Load()
	overdue := time.AfterFunc(stalledAfter, func() { close(stalled) })
	body, err := s.anchor.Call(ctx, method, nil)
	if !overdue.Stop() && err == nil {
		s.stalled.Store(new(make(chan struct{})))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer to a heartbeat in %s", downAfter)
	}
	return body, err
}

// refresh reads the maximum again, which moves with the nodes, and gives a web side that was down another try.
func (s *Session) refresh(ctx context.Context) error {
	body, err := s.beat(ctx, yarn.GetNewApplication)
	if err != nil {
		return err
	}
	profile := *s.Profile()
	if err := profile.readLimits(body); err != nil {
		return err
	}
	if profile.Source == FromRPC && s.nameRelease(ctx, &profile) {
		s.cluster.options.Log.Info("release is known", "release", profile.Release, "detected_by", profile.Source)
	}
	s.profile.Store(&profile)
	s.cluster.profile.Store(&profile)
	return nil
}

// Call makes a call in the newest schema, as user. What the RM threw is an [*hrpc.Error], in the newest
// release's terms. Facts may be nil.
func (s *Session) Call(ctx context.Context, user User, method string, request []byte, facts *translators.Facts) ([]byte, error) {
	profile := s.Profile()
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

// CallUntranslated makes a call in the RM's own schema.
func (s *Session) CallUntranslated(ctx context.Context, user User, method string, body []byte) ([]byte, error) {
	adapter := s.Profile().Adapter
	peer := hrpc.Peer{Dialect: s.dialect, Protocol: adapter.Release().ClientProtocol(), User: user.Name}
	if s.cluster.config.ForwardRealUser {
		peer.RealUser = user.Real
	}
	reply, err := s.pool.call(ctx, s, peer, method, body)
	if err == nil {
		return reply, nil
	}
	thrown, answered := errors.AsType[*hrpc.Error](err)
	if answered && thrown.Class == hrpc.StandbyException {
		s.anchor.Close()
	} else if answered {
		class, message := adapter.ReadException(thrown.Class, thrown.Message)
		return nil, &hrpc.Error{Class: class, Message: message, Code: thrown.Code}
	}
	if answered || errors.Is(err, hrpc.ErrNotSent) {
		return nil, notSent{s.cluster.unavailable(err)}
	}
	return nil, s.cluster.unavailable(err)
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
