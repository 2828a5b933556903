package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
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
