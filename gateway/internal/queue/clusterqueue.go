package queue

import (
	"cmp"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	// stuckAfter is when an unanswered submit call stops keeping back its user's next job.
	stuckAfter = 2 * time.Second
	// maxUnsaved stops feeding an RM whose store hangs. Jobs that stay in the queue can still go elsewhere.
	maxUnsaved = 500
)

// A clusterQueue is what the queue knows of one cluster. The queue's lock guards the fields from inFlight on.
type clusterQueue struct {
	name    string
	cluster atomic.Pointer[Cluster] // nil if it has never been configured
	// rmChanged follows [Cluster.Changed]. changed does too, and also tells when this replica has got the lease,
	// a job has been sent, a slot has come free, or polled or confirmed has been set.
	rmChanged, changed wait.Signal

	inFlight   map[yarn.AppID]inFlightSubmit       // jobs that were picked, until their submit call returns
	unsaved    map[yarn.AppID]*journal.Application // sent, and not known to be saved
	setbacks   map[yarn.AppID]setback
	unfinished int // whoever submitted them
	unstarted  int // those of them that do not run yet

	// New jobs go to a run of the RM only once both polled and confirmed are that run.
	//
	// polled is the run for which the first poll of live jobs has returned, or is overdue. Waiting for it counts
	// the jobs that fill the RM's queues, and finds a job that is running although the journal has it as queued.
	// A poll that fails does not keep jobs back, so neither is a guarantee; none of the package's three rules rests
	// on it.
	polled RM
	// confirmed is the run that has been asked about every job sent earlier, and has been sent those that it lost.
	// Before that, a new job could overtake them.
	confirmed RM

	pace pace
	room room
}

type inFlightSubmit struct {
	job   *journal.Application
	since time.Time
}

// clusterQueue makes one if there is none. The caller holds the lock.
func (q *Queue) clusterQueue(name string) *clusterQueue {
	if q.clusters[name] == nil {
		q.clusters[name] = &clusterQueue{
			name:     name,
			inFlight: map[yarn.AppID]inFlightSubmit{},
			unsaved:  map[yarn.AppID]*journal.Application{},
			setbacks: map[yarn.AppID]setback{},
			pace:     newPace(),
			room:     newRoom(),
		}
	}
	return q.clusters[name]
}

func (c *clusterQueue) source() Cluster { return *c.cluster.Load() }

// rm returns nil if the cluster does not answer, or if c is nil because the cluster is not configured.
func (c *clusterQueue) rm() RM {
	if c == nil {
		return nil
	}
	return c.source().RM()
}

func (c *clusterQueue) index(a *journal.Application, sign int) {
	c.room.index(a, sign)
	c.unfinished += sign
	if a.Stage == journal.Sent || a.Last.State < yarnpb.YarnApplicationState_RUNNING {
		c.unstarted += sign
	}
	if a.Stage == journal.Sent && !a.Pending.Restored && sign > 0 {
		c.unsaved[a.ID] = a
		c.changed.Broadcast()
	} else {
		delete(c.unsaved, a.ID)
	}
}

// picked counts the jobs that were chosen for the cluster, and whose records do not say so yet.
func (c *clusterQueue) picked() (count int) {
	for id := range c.inFlight {
		if c.unsaved[id] == nil {
			count++
		}
	}
	return count
}

// waiting counts the jobs that the cluster has and has not started, and those on their way to it.
func (c *clusterQueue) waiting() int { return c.unstarted + c.picked() }

// blockedReason is empty unless a job had better go to another cluster, or wait.
func (c *clusterQueue) blockedReason(a *journal.Application, s *setup) string {
	rm := c.rm()
	if rm == nil {
		return "does not answer"
	}
	if reason := cmp.Or(c.stuckReason(s), c.setbackReason(a)); reason != "" {
		return reason
	}
	return c.noRoomReason(a, rm)
}

func (c *clusterQueue) stuckReason(s *setup) string {
	switch {
	case len(c.inFlight) >= s.MaxInFlight && c.allStuck():
		return "does not answer submissions"
	case len(c.unsaved) >= maxUnsaved:
		return "has not saved the jobs that it was sent"
	}
	return ""
}

func (c *clusterQueue) allStuck() bool {
	for _, submit := range c.inFlight {
		if time.Since(submit.since) < stuckAfter {
			return false
		}
	}
	return true
}

// slow tells whether the RM has already left some job unsaved for longer than a submit call would wait.
func (c *clusterQueue) slow(longest time.Duration) bool {
	now := time.Now()
	for _, a := range c.unsaved {
		if now.Sub(a.Pending.SentAt) > longest {
			return true
		}
	}
	return false
}

// isOpen tells whether a new job may be sent now.
func (c *clusterQueue) isOpen(s *setup) bool {
	rm := c.rm()
	caughtUp := rm != nil && c.polled == rm && c.confirmed == rm && c.room.isRead(rm)
	return caughtUp && c.hasSlot(s) && !rm.RunInfo().ConfPending()
}

// hasSlot applies the bound on calls in flight, and the pause after a call was turned away.
func (c *clusterQueue) hasSlot(s *setup) bool {
	return len(c.inFlight) < s.MaxInFlight && !time.Now().Before(c.pace.resumeAt)
}

// nextDeadline returns the first moment after from at which time alone changes what may be sent, or else latest.
// Every other change comes with a signal.
func (c *clusterQueue) nextDeadline(s *setup, from, latest time.Time) time.Time {
	consider := func(deadline time.Time) {
		if deadline.After(from) && deadline.Before(latest) {
			latest = deadline
		}
	}
	if rm := c.rm(); rm != nil {
		consider(rm.RunInfo().ConfPendingUntil)
	}
	consider(c.pace.resumeAt)
	consider(c.pace.rampAllowsAt(s.Ramp))
	consider(c.room.nextDeadline())
	for _, submit := range c.inFlight {
		consider(submit.since.Add(stuckAfter))
	}
	for _, setback := range c.setbacks {
		consider(setback.until)
	}
	return latest
}

// inOrder is false while an earlier job of the same user is on its way to this cluster. A job is earlier if its user
// had heard back about it before submitting this one. Calls that overlapped have no order to keep.
func (c *clusterQueue) inOrder(a *journal.Application) bool {
	for _, submit := range c.inFlight {
		earlier := submit.job.User == a.User && !submit.job.Pending.AnswerBy.After(a.Pending.Accepted)
		if earlier && time.Since(submit.since) < stuckAfter {
			return false
		}
	}
	return true
}

// beginSubmit takes a slot, which endSubmit gives back. The caller holds the lock.
func (c *clusterQueue) beginSubmit(a *journal.Application, s *setup) {
	c.inFlight[a.ID] = inFlightSubmit{a, time.Now()}
	c.pace.take(a, s)
	c.takeRoom(a)
}

func (q *Queue) endSubmit(c *clusterQueue, id yarn.AppID) {
	q.update(c, func() { delete(c.inFlight, id) })
}

// update makes a change to a clusterQueue under the lock, and wakes the loops that may wait for it.
func (q *Queue) update(c *clusterQueue, change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
	c.changed.Broadcast()
	q.wakeDispatcher()
}
