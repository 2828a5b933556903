// Package queue is the life of a submission: it is synced before it is acknowledged, waits for a cluster
// that can take it, is sent once, and is followed until it ends.
//
//	checked ─► queued ─► sent ─► saved by the RM ─► ended
//	             │         └ reply lost: ask that RM before sending again; never another cluster
//	             └ killed or expired: never sent
//
// All of that is in the journal. This package keeps only indexes of it, which every replica builds alike.
//
// No job starts twice, because of three rules:
//
//  1. A record names its cluster, by a compare-and-set that has committed, before the first byte is sent there.
//     A sent job goes to another cluster only when it is certain that no copy reached a scheduler.
//  2. An RM ignores a second submission of an id that it knows. So a repeat on the same cluster is harmless
//     for as long as that cluster remembers the job.
//  3. A job that its cluster does not know is sent again only if that cluster cannot have run it and forgotten it.
//     Otherwise its end is unknown.
//
// No end is a guess. It is an RM's own report, or the gateway's decision about a job that is known not to have run.
// Any other is unknown. An end never changes, but an unknown one gives way to what a cluster shows later.
//
// The lease only keeps replicas from competing. None of the rules rests on it.
package queue

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	// workers is how many calls or writes one round of background work has under way at once.
	workers = 16
	// retryPause is the wait after the journal or an RM has turned something away.
	retryPause = 250 * time.Millisecond
	// sendGrace lets sends finish at a shutdown, so that the next start has no lost replies to resolve.
	sendGrace = 2 * time.Second
	// complainEvery is the least time between two lines in the log about a journal that fails.
	complainEvery = 10 * time.Second
)

// A Queue is safe for concurrent use.
type Queue struct {
	journal      *journal.Journal
	telemetry    *telemetry.Telemetry
	log          *slog.Logger
	memory       *semaphore.Weighted
	setup        atomic.Pointer[setup] // replaced only under mu
	leaseUntil   atomic.Pointer[time.Time]
	tasks        sync.WaitGroup
	placing      *semaphore.Weighted // bounds the jobs that are being placed again
	recent       recentEnds
	issued       *lru.Cache[yarn.AppID, string] // new ids, and the user who was given each
	unstoredEnds *lru.Cache[unstoredKey, *yarnpb.ApplicationReport]
	complaints   rate.Sometimes // paces what is logged of a journal that fails

	wake         chan struct{} // for the dispatcher
	reconfigured wait.Signal
	housekeeping wait.Signal // a job may have to expire, or be looked for after a restore

	// mu guards the rest, and each clusterQueue. The journal calls recordChanged under its own lock,
	// so mu is never held while the journal is called. Nor is it while an RM is.
	mu          sync.Mutex
	clusters    map[string]*clusterQueue // every one that is configured or has a job, or ever did
	users       map[string]*user
	roundRobin  []*user // those with queued jobs, the next to be served first
	total       usage
	parked      usage
	parkedBy    map[string]usage
	withParked  map[*user]bool           // those with calls that wait for room
	claimed     map[yarn.AppID]bool      // a task of this replica is at work on them
	reopening   map[yarn.AppID]bool      // claimed to be placed again, since a cluster or the settings have changed
	callers     map[yarn.AppID][]*caller // submit calls that are still open
	inLine      map[int64]int            // the gateway's jobs that do not run yet, by their ids' timestamps
	pendingFor  map[string]int           // the jobs that no RM has saved yet, under each cluster that they may go to
	listedBytes int64                    // of the unfinished jobs
	// epoch counts the events after which a job may suit other clusters: a reload, or a cluster coming or going.
	epoch int
	// news counts those that may end a job's wait: the planner has learnt something, or a job has moved or ended.
	news int
	// nextExpiry is when the expiry loop looks again. A job that is due before then must wake it.
	nextExpiry time.Time
}

// A setup is one version of the settings. It is never changed, and a delivery keeps the one that it began under.
type setup struct {
	config.Queue
	retention time.Duration
	planner   Planner
	clusters  []*clusterQueue // in the order of the config
	byName    map[string]*clusterQueue
}

// New indexes the journal's unfinished jobs.
func New(j *journal.Journal, t *telemetry.Telemetry, log *slog.Logger) *Queue {
	issued, _ := lru.New[yarn.AppID, string](maxIssued) // it fails only for a size of 0
	unstoredEnds, _ := lru.New[unstoredKey, *yarnpb.ApplicationReport](maxUnstoredEnds)
	q := &Queue{
		recent:       recentEnds{reading: semaphore.NewWeighted(1), clusters: map[string]*clusterEnds{}},
		issued:       issued,
		unstoredEnds: unstoredEnds,
		complaints:   rate.Sometimes{Interval: complainEvery},
		journal:      j,
		telemetry:    t,
		log:          log,
		memory:       semaphore.NewWeighted(maxDeliveryWork),
		placing:      semaphore.NewWeighted(workers),
		wake:         make(chan struct{}, 1),
		clusters:     map[string]*clusterQueue{},
		users:        map[string]*user{},
		parkedBy:     map[string]usage{},
		withParked:   map[*user]bool{},
		inLine:       map[int64]int{},
		pendingFor:   map[string]int{},
		claimed:      map[yarn.AppID]bool{},
		reopening:    map[yarn.AppID]bool{},
		callers:      map[yarn.AppID][]*caller{},
	}
	q.setup.Store(&setup{})
	q.leaseUntil.Store(&time.Time{})
	j.Subscribe(q.recordChanged)
	return q
}

// Configure comes before Run, and again whenever the settings change. Ended jobs stay on record for retention.
func (q *Queue) Configure(limits config.Queue, retention time.Duration, clusters []Cluster, planner Planner) {
	q.mu.Lock()
	defer q.mu.Unlock()
	next := &setup{Queue: limits, retention: retention, planner: planner, byName: map[string]*clusterQueue{}}
	for _, cluster := range clusters {
		c := q.clusterQueue(cluster.Name())
		c.cluster.Store(&cluster)
		c.room.reconfigure()
		next.clusters = append(next.clusters, c)
		next.byName[c.name] = c
	}
	q.setup.Store(next)
	q.epoch++
	q.admitParked()
	q.reconfigured.Broadcast()
	q.wakeAll()
}

// PlaceAgain has the waiting jobs placed again, for when something other than the settings changes where they may go.
func (q *Queue) PlaceAgain() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.epoch++
	q.wakeDispatcher()
}

// configured returns nil for a cluster that is not in the settings.
func (q *Queue) configured(name string) *clusterQueue { return q.setup.Load().byName[name] }

// Run delivers and follows jobs until ctx ends.
func (q *Queue) Run(ctx context.Context) {
	sends, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var loops sync.WaitGroup
	renewal := q.renewLease(ctx)
	loops.Go(func() { q.keepLease(ctx, renewal) })
	loops.Go(func() { q.dispatch(ctx, sends) })
	loops.Go(func() { q.followPlanner(ctx) })
	loops.Go(func() { q.expireJobs(ctx) })
	loops.Go(func() { q.checkRestored(ctx) })
	loops.Go(func() { q.prune(ctx) })
	started := map[*clusterQueue]bool{} // the loops of a cluster that is dropped stay, with nothing to do
	for ctx.Err() == nil {
		reconfigured := q.reconfigured.Changed()
		for _, c := range q.setup.Load().clusters {
			if !started[c] {
				started[c] = true
				loops.Go(func() { q.followCluster(ctx, c) })
				loops.Go(func() { q.watch(ctx, c) })
				loops.Go(func() { q.watchEnds(ctx, c) })
				loops.Go(func() { q.watchRoom(ctx, c) })
				loops.Go(func() { q.confirmSent(ctx, sends, c) })
			}
		}
		wait.ForChange(ctx, reconfigured, wait.Forever)
	}
	loops.Wait()
	defer time.AfterFunc(sendGrace, abandon).Stop()
	q.tasks.Wait()
}

// followPlanner has waiting jobs placed again when the planner learns something.
func (q *Queue) followPlanner(ctx context.Context) {
	for {
		reconfigured := q.reconfigured.Changed()
		changed := q.setup.Load().planner.Changed()
		q.mu.Lock()
		q.news++
		q.mu.Unlock()
		q.wakeDispatcher()
		select {
		case <-reconfigured:
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// followCluster wakes the loops that wait for a cluster's RM.
func (q *Queue) followCluster(ctx context.Context, c *clusterQueue) {
	known := "" // the release of the RM that answers
	for {
		reconfigured := q.reconfigured.Changed()
		changed := c.source().Changed()
		release := ""
		if rm := c.rm(); rm != nil {
			release = rm.RunInfo().Release
		}
		q.mu.Lock()
		q.news++
		if release != known {
			known = release
			q.epoch++
		}
		q.mu.Unlock()
		c.rmChanged.Broadcast()
		c.changed.Broadcast()
		q.wakeDispatcher()
		select {
		case <-reconfigured:
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (q *Queue) wakeDispatcher() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *Queue) wakeAll() {
	q.wakeDispatcher()
	q.housekeeping.Broadcast()
	for _, c := range q.setup.Load().clusters {
		c.changed.Broadcast()
	}
}

// forEach works on the items with a bounded number of goroutines, and returns the first error once all are done.
func forEach[T any](items []T, work func(T) error) error {
	var group errgroup.Group
	group.SetLimit(workers)
	for _, item := range items {
		group.Go(func() error { return work(item) })
	}
	return group.Wait()
}
