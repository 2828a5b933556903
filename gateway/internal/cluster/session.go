package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/polls"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hadoopconf"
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
	// NodesRegisterWithin is how long NMs may take to find a new RM.
	NodesRegisterWithin = time.Minute
)

// A Session is the gateway's link to one run of one RM. Its control connection carries the heartbeats, and the session
// ends with that connection. So no call reaches a later RM at the same address before its release is known.
type Session struct {
	Address   string
	Opened    time.Time
	cluster   *Cluster
	dialect   hrpc.Dialect
	control   control
	earlier   *Profile // of the session before it, or nil
	pool      pool
	profile   atomic.Pointer[Profile]
	watch     *polls.Watch
	nodeCount atomic.Int64
	liveness  atomic.Pointer[liveness]

	page         atomic.Pointer[hadoopconf.Conf]   // this RM's /conf, as it was last read
	queueAdmins  atomic.Pointer[map[string]string] // as its scheduler page last had them
	adminFailure atomic.Pointer[adminFailure]      // the last time that its admin port was silent
	// Only learnRules uses these, and it runs on one goroutine at a time.
	authorization *bool
	daemon        string
	refreshes     refreshCounts // as they were last told
}

// A liveness is a context that is cancelled when a heartbeat is overdue. The next answer replaces it.
type liveness struct {
	context.Context
	cancel context.CancelFunc
}

func newSession(c *Cluster, address string, peer hrpc.Peer, client *hrpc.Client) *Session {
	s := &Session{
		Address: address,
		Opened:  time.Now(),
		cluster: c,
		dialect: peer.Dialect,
		earlier: c.Profile(),
	}
	s.watch = s.newWatch()
	s.control.client.Store(client)
	s.control.dial = func(ctx context.Context) (*hrpc.Client, error) {
		return c.dial(ctx, address, client.RemoteAddr(), peer)
	}
	s.markResponsive()
	return s
}

func (s *Session) markResponsive() {
	ctx, cancel := context.WithCancel(context.Background())
	s.liveness.Store(&liveness{ctx, cancel})
}

func (s *Session) stalled() bool { return s.liveness.Load().Err() != nil }

func (s *Session) settings() *settings { return s.cluster.settings.Load() }

// Name returns the cluster's name.
func (s *Session) Name() string { return s.cluster.Name }

// OwnUser returns the user of the gateway's own calls.
func (s *Session) OwnUser() auth.User { return auth.User{Name: s.settings().User} }

// Profile returns what is known of the RM.
func (s *Session) Profile() *Profile { return s.profile.Load() }

// Settling tells whether the RM has just replaced another, so that its nodes may not all have registered.
func (s *Session) Settling() bool {
	replaced := s.earlier != nil && s.earlier.Timestamp != s.Profile().Timestamp
	return replaced && time.Since(s.Opened) < NodesRegisterWithin
}

// NodeCount returns how many nodes the RM had at its last heartbeat.
func (s *Session) NodeCount() int64 { return s.nodeCount.Load() }

// UnlessStalled returns a context that also ends when the RM stalls, for calls that have another answer to give.
func (s *Session) UnlessStalled(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.liveness.Load().Context, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

func (s *Session) close() {
	s.control.Close()
	s.pool.close()
}

// monitor returns when the RM is gone or ctx ends.
func (s *Session) monitor(ctx context.Context) error {
	var refreshing sync.WaitGroup
	defer refreshing.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	refreshing.Go(func() {
		// Soon after an RM starts, its nodes register and its web server comes up, so the first refreshes come early.
		backoff := wait.Backoff{First: heartbeatEvery, Max: refreshEvery}
		for backoff.Wait(ctx) {
			s.refresh(ctx)
		}
	})
	refreshing.Go(func() { s.followRules(ctx) })
	for {
		client, err := s.control.current(ctx)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-client.Done():
			continue
		case <-time.After(heartbeatEvery):
		}
		if err := s.heartbeat(ctx); err != nil {
			return err
		}
		s.pool.closeIdle()
		s.watch.Sweep()
	}
}

func (s *Session) heartbeat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, downAfter)
	defer cancel()
	current := s.liveness.Load()
	overdue := time.AfterFunc(stalledAfter, func() {
		current.cancel()
		s.cluster.changed.Broadcast()
	})
	metrics, err := s.control.callOnce(ctx, yarn.GetClusterMetrics, nil)
	stalled := !overdue.Stop()
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer to a heartbeat in %s", downAfter)
	}
	if err != nil && !showsLife(err) {
		return err
	}
	s.cluster.answered.Store(new(time.Now()))
	count, told := wire.Int(wire.Message(metrics, 1), 1)
	recounted := told && s.nodeCount.Swap(int64(count)) != int64(count)
	if stalled {
		s.markResponsive()
	}
	if stalled || recounted {
		s.cluster.changed.Broadcast()
	}
	return nil
}

// showsLife is true of an answer such as "too busy". That RM is there, and reconnecting would only add to its load.
func showsLife(err error) bool {
	thrown, ok := errors.AsType[*hrpc.Error](err)
	return isBusy(err) || ok && !thrown.Fatal && thrown.Class != hrpc.StandbyException
}

// refresh reads the maximum again, which moves with the nodes, and gives a web server that was down another try.
func (s *Session) refresh(ctx context.Context) {
	profile := *s.Profile()
	if s.readLimits(ctx, &profile) != nil {
		return
	}
	if len(s.settings().Web) > 0 && (profile.web == "" || !profile.Store.fromWeb) {
		known := profile.Release
		s.readWeb(ctx, &profile)
		if profile.Release != known {
			s.cluster.options.Log.Info("release is known", "release", profile.Release, "detected_by", profile.Source)
		}
	}
	s.profile.Store(&profile)
	s.cluster.profile.Store(&profile)
	s.cluster.changed.Broadcast()
}
