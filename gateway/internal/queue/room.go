package queue

import (
	"context"
	"iter"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
)

// An RM fails a job for which it has no room, and the job's id is then used up. So a job waits here instead.
// How long depends on how sure the gateway is, and on whether the job's client is still in its submit call:
//
//	what stands in the way          its client waits          it was acknowledged
//	a full queue, for certain       the job waits             it waits
//	a stopped queue, for certain    the RM judges it          it waits
//	either, or a limit, in doubt    the RM judges it          it waits, but for doubtFor at most
//
// A job that the RM judges fares as it would with no gateway.
const (
	// doubtFor is how long a queue may take no job, for a reason that is in doubt, before it is tried with one.
	doubtFor = 5 * time.Minute
	// rejectionHolds takes its place for a limit that the RM has shown by rejecting a job.
	rejectionHolds = time.Hour
	// startsWithin is how long a new RM's nodes and web server are waited for.
	startsWithin = time.Minute
	// pageFresh is how long the scheduler's own count of jobs is believed.
	pageFresh = 3 * time.Second
	// While jobs wait, a cluster's queues are read this often, but for no more than a quarter of the time.
	roomEvery, roomShare = time.Second, 4
)

// A roomSource tells what a cluster's scheduler has room for. Only ReadQueues may block.
type roomSource interface {
	Queues() *scheduler.Reading
	// ReadQueues brings Queues up to date, as far as the RM answers.
	ReadQueues(ctx context.Context)
	HasNodes() bool
}

// A room has the counts of a cluster's jobs. The queue's lock guards it.
type room struct {
	read  RM               // the run whose queues have been read once, or are overdue
	saved map[countKey]int // unfinished jobs, whoever submitted them, by the name that the RM reports
	// picked counts, by path, the jobs that were picked since the scheduler page at counted.
	picked  map[string]int
	counted time.Time

	wanted bool // a job waits, so the queues should be read again
	// triedAt has when each queue was last sent a job that had waited.
	triedAt map[string]time.Time

	// The rest is what rejections have shown, and no page does. A limit that the RM is seen to exceed is out of date.
	learned    map[limitKey]int
	learnedAt  time.Time
	needsNodes bool
	mostSaved  int // the most jobs that the cluster has been seen to take
}

// A countKey with no user counts a whole queue.
type countKey struct{ queue, user string }

// A limitKey with no path stands for the whole cluster.
type limitKey struct {
	path    string
	perUser bool
}

func newRoom() room {
	return room{
		saved:   map[countKey]int{},
		picked:  map[string]int{},
		triedAt: map[string]time.Time{},
		learned: map[limitKey]int{},
	}
}

func (r *room) index(a *journal.Application, sign int) {
	if a.Stage != journal.Saved {
		return
	}
	queue := yarn.ShortQueue(a.Queue)
	for _, key := range []countKey{{}, {queue, ""}, {queue, a.User}} {
		r.saved[key] += sign
		if r.saved[key] == 0 {
			delete(r.saved, key)
		}
	}
	r.mostSaved = max(r.mostSaved, r.saved[countKey{}])
}

// reconfigure forgets what was learnt, since the operator may have changed limits too.
func (r *room) reconfigure() { clear(r.learned) }

func (r *room) isRead(rm RM) bool { return r.read == rm }

func (r *room) nextDeadline() time.Time { return r.counted.Add(pageFresh) }

// queues also begins the count of picked jobs anew if the page has been read again.
func (c *clusterQueue) queues() *scheduler.Reading {
	queues := c.source().Queues()
	if !queues.Counted.Equal(c.room.counted) {
		c.room.counted = queues.Counted
		clear(c.room.picked)
	}
	return queues
}

// takeRoom counts a job that was picked for the cluster.
func (c *clusterQueue) takeRoom(a *journal.Application) {
	queues := c.queues()
	answer := queues.Model.Resolve(a.ForScheduler())
	if answer.Queue != nil && !queues.Counted.IsZero() {
		c.room.picked[answer.Path]++
		c.room.picked[""]++
	}
	if !clientWaits(a) {
		c.room.triedAt[triedKey(&answer)] = time.Now()
	}
}

// triedKey is the same for all queues that do not exist, since jobs can make up any number of them.
func triedKey(answer *scheduler.Answer) string {
	if answer.Queue == nil {
		return ""
	}
	return answer.Path
}

// clientWaits tells whether a job's submit call is still open, so that its client would hear of a rejection.
func clientWaits(a *journal.Application) bool {
	return a.Version == 0 || time.Now().Before(a.Pending.AnswerBy)
}

// noRoomReason is empty unless a job must wait for the cluster's scheduler.
func (c *clusterQueue) noRoomReason(a *journal.Application, rm RM) string {
	n := c.needOf(a)
	why := n.certainObstacle()
	if why == "" && !clientWaits(a) {
		why = n.backlogObstacle(rm.RunInfo().Opened)
	}
	if !c.room.wanted && (why != "" || !clientWaits(a)) {
		c.room.wanted = true
		c.changed.Broadcast()
	}
	return why
}

// onTheirWay gives the jobs that were picked for the cluster, and that it has not been seen to save.
func (c *clusterQueue) onTheirWay() iter.Seq[*journal.Application] {
	return func(yield func(*journal.Application) bool) {
		for _, a := range c.unsaved {
			if !yield(a) {
				return
			}
		}
		for id, submit := range c.inFlight {
			if c.unsaved[id] == nil && !yield(submit.job) {
				return
			}
		}
	}
}

// watchRoom reads a cluster's queues at each new run of its RM, and often while jobs wait for it, until ctx ends.
func (q *Queue) watchRoom(ctx context.Context, c *clusterQueue) {
	var rm RM
	hasWork := func() bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		rm = c.rm()
		return rm != nil && (c.room.read != rm || c.room.wanted)
	}
	for c.changed.Until(ctx, hasWork) {
		began := time.Now()
		reading, cancel := context.WithTimeout(ctx, callTimeout)
		c.source().ReadQueues(reading)
		cancel()
		q.update(c, func() {
			c.room.read = rm
			c.room.wanted = false // the dispatcher asks again if a job still waits
		})
		pause := max(roomEvery, min(roomShare*time.Since(began), doubtFor))
		replaced, cancel := context.WithTimeout(ctx, pause)
		c.rmChanged.Until(replaced, func() bool { return c.rm() != rm })
		cancel()
	}
}
