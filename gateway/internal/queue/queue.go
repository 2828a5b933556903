// Package queue is the life of a submission: it is synced before it is acknowledged, waits for a cluster
// that can take it, is sent once, and is followed until it ends.
//
//	checked ─► queued ─► sent ─► saved by the RM ─► ended
//	             │         └ reply lost: ask that RM before sending again; never another cluster
//	             └ killed or expired: never sent
//
// All of that is in the journal. This package keeps only indexes of it, which every replica builds alike.
package queue

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// Options is what a queue works with.
type Options struct {
	Journal   *journal.Journal
	Telemetry *telemetry.Telemetry
	Log       *slog.Logger
	// Read translates a client's submission into the newest schema, and gives the oldest release that could have sent it.
	Read func(dialect hrpc.Dialect, body []byte) ([]byte, *schemas.Release, error)
	// Place decides which clusters may run a job.
	Place func(context.Context, *Request) (*Placement, error)
	// Score ranks a cluster that has so many jobs still to start. It must not block.
	Score func(cluster string, waiting int) float64
	// Fit makes a job ready for the cluster that was chosen.
	Fit func(context.Context, *Request, *cluster.Session) (*Fitted, error)
}

// A Request is a submission in the newest schema.
type Request struct {
	ID       yarn.AppID
	User     auth.User
	Body     []byte
	Client   *schemas.Release
	Accepted time.Time // zero until it is stored
	Eligible []string  // as it was last placed
}

// A Placement has the clusters that may take a job, in its route's order, and why others cannot yet.
type Placement struct {
	Eligible []string
	Awaited  []string
	Waits    string
	// Likeness is the same for jobs that placement cannot tell apart.
	Likeness uint64
}

// Fitted is a submission as it is sent.
type Fitted struct {
	Body    []byte
	Warning string
}

// A Queue is safe for concurrent use. Its lock is never held while the journal or a cluster is called.
type Queue struct {
	Options
	setup     atomic.Pointer[setup]
	leadUntil atomic.Pointer[time.Time]
	wake      chan struct{}
	tasks     sync.WaitGroup
	placing   *semaphore.Weighted // bounds the jobs that are being placed again

	mu       sync.Mutex
	outlets  map[string]*outlet // of every cluster that is configured or has a job, or ever was
	total    usage
	users    map[string]*user
	turns    []*user // those with queued jobs, the next to be served first
	parked   usage
	parkedBy map[string]usage
	waiting  map[*user]bool                             // those with parked calls
	busy     map[yarn.AppID]bool                        // a task of this replica is at work on them
	callers  map[yarn.AppID][]chan *journal.Application // submit calls that wait for the RM's answer
}

// A setup is never changed, only replaced.
type setup struct {
	config   *config.Config
	clusters []*cluster.Cluster
	outlets  map[string]*outlet // of those
}

func (q *Queue) config() *config.Config { return q.setup.Load().config }

// outlet returns nil for a cluster that is not configured.
func (q *Queue) outlet(name string) *outlet { return q.setup.Load().outlets[name] }

func (q *Queue) anyOutlet(name string) *outlet {
	if q.outlets[name] == nil {
		q.outlets[name] = newOutlet()
	}
	return q.outlets[name]
}

// Configure comes before Run, and again whenever the settings change.
func (q *Queue) Configure(settings *config.Config, clusters []*cluster.Cluster) {
	q.mu.Lock()
	defer q.mu.Unlock()
	next := &setup{settings, clusters, map[string]*outlet{}}
	for _, c := range clusters {
		o := q.anyOutlet(c.Name)
		o.cluster.Store(c)
		next.outlets[c.Name], o.limitsAt = o, time.Time{}
	}
	q.setup.Store(next)
	q.admitParked()
	q.nudge()
}

// New indexes the journal's unfinished jobs.
func New(options Options) *Queue {
	q := &Queue{
		Options: options, wake: make(chan struct{}, 1), placing: semaphore.NewWeighted(workers),
		outlets: map[string]*outlet{}, users: map[string]*user{}, waiting: map[*user]bool{}, parkedBy: map[string]usage{},
		busy: map[yarn.AppID]bool{}, callers: map[yarn.AppID][]chan *journal.Application{},
	}
	q.setup.Store(&setup{})
	q.leadUntil.Store(&time.Time{})
	q.Journal.Subscribe(q.changed)
	return q
}

// sendGrace lets sends under way finish at a shutdown, so that the next start has no lost replies to resolve.
const sendGrace = 2 * time.Second

// Run delivers and follows jobs until ctx ends.
func (q *Queue) Run(ctx context.Context) {
	sends, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var loops sync.WaitGroup
	q.renewLead(ctx)
	loops.Go(func() { every(ctx, renewEvery, func() { q.renewLead(ctx) }) })
	loops.Go(func() { q.dispatch(ctx, sends) })
	loops.Go(func() { q.asLeader(ctx, expireEvery, q.expire) })
	loops.Go(func() { q.asLeader(ctx, askEvery, q.askAboutHeld) })
	loops.Go(func() { q.asLeader(ctx, min(q.config().Retention, 10*time.Minute), q.prune) })
	for followed, more := map[*outlet]bool{}, true; more; more = wait.For(ctx, dispatchEvery) {
		for _, o := range q.setup.Load().outlets {
			if !followed[o] { // its loops are idle while its cluster is not configured
				followed[o] = true
				loops.Go(func() { q.watch(ctx, o) })
				loops.Go(func() { every(ctx, confirmEvery, func() { q.confirmAll(ctx, sends, o) }) })
			}
		}
	}
	loops.Wait()
	defer time.AfterFunc(sendGrace, abandon).Stop()
	q.tasks.Wait()
}

func every(ctx context.Context, pause time.Duration, work func()) {
	for wait.For(ctx, pause) {
		work()
	}
}

func (q *Queue) asLeader(ctx context.Context, pause time.Duration, work func(context.Context)) {
	every(ctx, pause, func() {
		if q.leading() {
			work(ctx)
		}
	})
}

const renewEvery = 500 * time.Millisecond

// renewLead counts the lease from before it was asked for, so that it ends here no later than in the database.
func (q *Queue) renewLead(ctx context.Context) {
	reach, asked, was := 0, time.Now(), q.leading()
	for _, c := range q.setup.Load().clusters {
		if c.ResponsiveOrNil() != nil {
			reach++
		}
	}
	lease, err := q.Journal.Lead(ctx, reach)
	if err != nil {
		return
	}
	if lease > 0 && !was {
		q.Journal.Refresh(ctx)
		q.Log.Info("this gateway delivers the queue")
	}
	q.leadUntil.Store(new(asked.Add(lease)))
}

// leading tells whether this replica is the one that delivers. With bbolt, it always is.
func (q *Queue) leading() bool { return time.Now().Before(*q.leadUntil.Load()) }

func (q *Queue) nudge() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

// changed keeps the indexes in step with the journal.
func (q *Queue) changed(before, after *journal.Application) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if before != nil {
		q.index(before, -1)
	}
	if after != nil && after.Unfinished() {
		q.index(after, +1)
	}
	if after != nil && after.Pending == nil {
		for _, caller := range q.callers[after.ID] {
			select { // only the latest matters
			case <-caller:
			default:
			}
			caller <- after
		}
	}
	if before != nil && before.Pending != nil && (after == nil || after.Pending == nil) {
		q.admitParked()
		q.dropIfIdle(q.user(before.User))
	}
	q.nudge()
}

// index adds a job to every index that it belongs in, or takes it out.
func (q *Queue) index(a *journal.Application, sign int) {
	if a.Cluster != "" {
		q.anyOutlet(a.Cluster).index(a, sign)
	}
	if a.Pending == nil {
		return
	}
	u := q.user(a.User)
	q.charge(u, a.Pending.Size, sign)
	if a.Pending.Accepted.After(u.latest) {
		u.latest = a.Pending.Accepted
	}
	switch {
	case a.Stage != journal.Queued || a.Pending.Restored:
	case sign > 0:
		q.enqueue(u, a)
	default:
		u.dequeue(a)
	}
}

// claim makes the caller the only task of this replica to work on a job, until it calls unclaim.
func (q *Queue) claim(id yarn.AppID) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	free := !q.busy[id]
	q.busy[id] = true
	return free
}

func (q *Queue) unclaim(id yarn.AppID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.busy, id)
	q.nudge()
}

// swap is the compare-and-set: it changes a job only if its record is still the one that the caller has seen.
// It returns the new record, or nil if nothing was changed.
func (q *Queue) swap(ctx context.Context, seen *journal.Application, change func(*journal.Application)) *journal.Application {
	swapped := false
	a, err := q.Journal.Update(ctx, seen.ID, func(a *journal.Application) bool {
		if swapped = a.Version == seen.Version; swapped {
			change(a)
		}
		return swapped
	})
	if err != nil {
		q.Log.Debug("cannot change a job's record", "application", seen.ID.String(), "cause", err)
		wait.For(ctx, retryPause) // whoever tries next would fail too
	}
	if err != nil || !swapped {
		return nil
	}
	return a
}

// retryPause is the wait after the journal or an RM has turned something away.
const retryPause = 250 * time.Millisecond
