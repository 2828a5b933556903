package queue

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	// stuckAfter is when a submit call stops holding up the user's next job.
	stuckAfter = 2 * time.Second
	// maxUnsaved stops feeding an RM whose store hangs. Jobs that stay here can still go elsewhere.
	maxUnsaved = 500
	// The ramp begins at this many jobs a second, and doubles ten times.
	rampRate, rampDoublings = 10, 10
	// pageFresh is how long the scheduler's own count of a queue is believed.
	pageFresh = 3 * time.Second
)

// An outlet is the queue's view of one cluster. The queue's lock guards it.
type outlet struct {
	cluster    atomic.Pointer[cluster.Cluster]
	flights    map[yarn.AppID]flight               // submit calls not yet answered
	unsaved    map[yarn.AppID]*journal.Application // sent, and not known to be saved
	load       map[loadKey]int                     // unfinished jobs, whoever submitted them
	unfinished int
	unstarted  int       // those of them that do not run yet
	resume     time.Time // after the RM turned a call away

	// New jobs go to a new run of the RM only once its queues' limits are read, and jobs that it may have lost are sent again.
	surveyed, confirmed *cluster.Session
	rampStart           time.Time
	rampSent            int

	limits    map[string]*cluster.QueueLimit
	limitsAt  time.Time
	sentSince map[*cluster.QueueLimit]int // since limitsAt

	history history
}

type flight struct {
	job   *journal.Application
	since time.Time
}

// A loadKey with no user counts a whole queue.
type loadKey struct{ queue, user string }

func newOutlet() *outlet {
	return &outlet{
		flights: map[yarn.AppID]flight{}, unsaved: map[yarn.AppID]*journal.Application{},
		load: map[loadKey]int{}, sentSince: map[*cluster.QueueLimit]int{},
	}
}

func (o *outlet) index(a *journal.Application, sign int) {
	for _, key := range []loadKey{{yarn.ShortQueue(a.Queue), ""}, {yarn.ShortQueue(a.Queue), a.User}} {
		if o.load[key] += sign; o.load[key] == 0 {
			delete(o.load, key)
		}
	}
	if o.unfinished += sign; a.Stage == journal.Sent || a.Last.State < yarnpb.YarnApplicationState_RUNNING {
		o.unstarted += sign
	}
	if a.Stage == journal.Sent && !a.Pending.Restored && sign > 0 {
		o.unsaved[a.ID] = a
	} else {
		delete(o.unsaved, a.ID)
	}
}

// outletFor returns the best of a job's clusters that could take it now, or else what each is waiting for.
func (q *Queue) outletFor(a *journal.Application) (best *outlet, why string) {
	var reasons []string
	bestScore := -1.0
	for _, name := range a.Pending.Eligible {
		o, obstacle := q.outlet(name), "is not configured"
		if o != nil {
			obstacle = o.obstacle(a, q.config().Queue.MaxInFlight)
		}
		if obstacle != "" {
			reasons = append(reasons, `cluster "`+name+`" `+obstacle)
		} else if score := q.Score(name, o.waiting()); score > bestScore {
			best, bestScore = o, score
		}
	}
	if best != nil {
		return best, ""
	}
	if a.Pending.WaitReason != "" {
		reasons = append(reasons, a.Pending.WaitReason)
	}
	return nil, strings.Join(reasons, "; ")
}

// whyThere is kept in a job's record.
func (q *Queue) whyThere(a *journal.Application, chosen *outlet) string {
	if len(a.Pending.Eligible) == 1 {
		return "it was the only cluster that suited the job"
	}
	var others []string
	for _, name := range a.Pending.Eligible {
		if o := q.outlet(name); o != nil && o != chosen {
			others = append(others, name+" "+cmp.Or(o.obstacle(a, q.config().Queue.MaxInFlight), fmt.Sprintf("scored %.0f", q.Score(name, o.waiting()))))
		}
	}
	return fmt.Sprintf("it scored %.0f; %s", q.Score(chosen.cluster.Load().Name, chosen.waiting()-1), strings.Join(others, ", "))
}

// waiting counts the jobs that the cluster has and has not started, and those on their way.
func (o *outlet) waiting() int {
	count := o.unstarted
	for id := range o.flights {
		if o.unsaved[id] == nil {
			count++
		}
	}
	return count
}

// Jobs counts a cluster's unfinished jobs, whoever submitted them, and those that have not started or are on their way.
func (q *Queue) Jobs(cluster string) (unfinished, waiting, onTheirWay int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	o := q.anyOutlet(cluster)
	return o.unfinished, o.waiting(), o.waiting() - o.unstarted + len(o.unsaved)
}

// obstacle is empty unless a job had better go to another cluster, or wait.
func (o *outlet) obstacle(a *journal.Application, maxInFlight int) string {
	switch {
	case o.cluster.Load().ResponsiveOrNil() == nil:
		return "does not answer"
	case len(o.flights) >= maxInFlight && o.stuck() == len(o.flights):
		return "does not answer submissions"
	case len(o.unsaved) >= maxUnsaved:
		return "has not saved the jobs that it was sent"
	}
	limit := o.limits[yarn.ShortQueue(a.Queue)]
	if limit == nil {
		return ""
	}
	all, own := 0, 0
	for _, name := range limit.Names {
		all, own = all+o.load[loadKey{name, ""}], own+o.load[loadKey{name, a.User}]
	}
	for id, f := range o.flights {
		if o.unsaved[id] == nil && o.limits[yarn.ShortQueue(f.job.Queue)] == limit { // picked, and not yet on record
			if all++; f.job.User == a.User {
				own++
			}
		}
	}
	// The scheduler still counts a job that is reported as finished while its AM winds down.
	if time.Since(o.limitsAt) < pageFresh && limit.Used > 0 {
		all = max(all, limit.Used+o.sentSince[limit])
	}
	if all >= limit.Max {
		return fmt.Sprintf("has its queue at maximum-applications (%d)", limit.Max)
	}
	if limit.MaxPerUser > 0 && own >= limit.MaxPerUser {
		return fmt.Sprintf("has its queue at maximum-applications for one user (%d)", limit.MaxPerUser)
	}
	return ""
}

func (o *outlet) stuck() (count int) {
	for _, f := range o.flights {
		if time.Since(f.since) > stuckAfter {
			count++
		}
	}
	return count
}

// slow tells whether the RM has already kept some job waiting for longer than a call would.
func (o *outlet) slow(patience time.Duration) bool {
	now := time.Now()
	for _, a := range o.unsaved {
		if now.Sub(a.Pending.SentAt) > patience {
			return true
		}
	}
	return false
}

// hasSlot applies the bound on calls in flight, and the ramp.
func (q *Queue) hasSlot(o *outlet) bool {
	if len(o.flights) >= q.config().Queue.MaxInFlight || time.Now().Before(o.resume) {
		return false
	}
	elapsed := time.Since(o.rampStart)
	return elapsed >= q.config().Queue.Ramp || float64(o.rampSent) < rampAllowance(elapsed, q.config().Queue.Ramp)
}

// rampAllowance is how many jobs may have been sent so far: the integral of the doubling rate, and one to begin with.
func rampAllowance(elapsed, ramp time.Duration) float64 {
	step := ramp.Seconds() / rampDoublings
	return 1 + rampRate*step/math.Ln2*(math.Exp2(elapsed.Seconds()/step)-1)
}

// inOrder is false while a job that its user submitted, and heard back about, before this one is on its way here.
// Calls that overlapped have no order to keep.
func (o *outlet) inOrder(a *journal.Application) bool {
	for _, f := range o.flights {
		if f.job.User == a.User && !f.job.Pending.AnswerBy.After(a.Pending.Accepted) && time.Since(f.since) < stuckAfter {
			return false
		}
	}
	return true
}

func (o *outlet) takeOff(a *journal.Application) {
	o.flights[a.ID] = flight{a, time.Now()}
	o.rampSent++
	if limit := o.limits[yarn.ShortQueue(a.Queue)]; limit != nil {
		o.sentSince[limit]++
	}
}

func (q *Queue) land(o *outlet, id yarn.AppID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(o.flights, id)
	q.nudge()
}

// Why says what a pending job is waiting for.
func (q *Queue) Why(a *journal.Application) string {
	switch {
	case a.Pending.Restored && a.Pending.RestoreChecked:
		return "restored from a backup. No cluster knows it; it waits for an operator to release it"
	case a.Pending.Restored:
		return "restored from a backup, and may have been sent since. It waits until every cluster has been asked"
	case a.Stage == journal.Sent:
		if o := q.outlet(a.Cluster); o == nil || o.cluster.Load().ResponsiveOrNil() == nil {
			return fmt.Sprintf("sent to cluster %q, which does not answer; it will be asked whether it has the job", a.Cluster)
		}
		return fmt.Sprintf("sent to cluster %q, which has not saved it yet", a.Cluster)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if o, why := q.outletFor(a); o == nil {
		return "queued, because " + why
	}
	return "queued, waiting for its turn"
}
