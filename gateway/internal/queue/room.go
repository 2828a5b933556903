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
// How long depends on how sure the gateway is of the job's queue, and on whether its client is still in its call:
//
//	what stands in the way           its client waits      it was acknowledged
//	a full queue, for certain        the job waits         it waits
//	a stopped queue, for certain     the RM judges it      it waits
//	a full queue, by a file          it waits              it waits, but not for ever
//	anything else that is in doubt   the RM judges it      it waits, but not for ever
//
// A job that the RM judges fares as it would with no gateway, and shows where the user's next one goes.
const (
	// doubtFor is how long a queue may take no job, for a reason that is in doubt, before it is tried with one.
	// That is longer if a file or an earlier job backs the reason, and doubles with each job that the queue rejects.
	doubtFor, backedDoubtFor, longestDoubt = 5 * time.Minute, 15 * time.Minute, time.Hour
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
	read  RM                  // the run whose queues have been read once, or are overdue
	saved map[countKey]int    // unfinished jobs, whoever submitted them, by the name that the RM reports
	lost  map[yarn.AppID]bool // sent jobs that the RM does not have, and that so take no room
	// picked counts, by path, the jobs that were picked since the scheduler page at counted.
	picked  map[string]int
	counted time.Time

	wanted bool // a job waits, so the queues should be read again
	// heardOf has when each queue last took or rejected a job, and triedAt when a job that may land in it was last
	// picked. Their keys are the paths of queues that exist, and "" for all others.
	heardOf, triedAt map[string]time.Time
	rejections       map[string]int // since the queue last took a job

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
		saved:      map[countKey]int{},
		lost:       map[yarn.AppID]bool{},
		picked:     map[string]int{},
		rejections: map[string]int{},
		heardOf:    map[string]time.Time{},
		triedAt:    map[string]time.Time{},
		learned:    map[limitKey]int{},
	}
}

func (r *room) index(a *journal.Application, sign int) {
	delete(r.lost, a.ID)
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
func (r *room) reconfigure() {
	clear(r.learned)
	r.needsNodes = false
}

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
	delete(c.room.lost, a.ID)
	queues := c.queues()
	answer := queues.Model.Resolve(a.ForScheduler())
	if answer.Queue != nil && !queues.Counted.IsZero() {
		c.room.picked[answer.Path]++
		c.room.picked[""]++
	}
	for _, queue := range append(answer.Others, answer.Queue) {
		c.room.triedAt[pathOf(queue)] = time.Now()
	}
}

func pathOf(queue *scheduler.Queue) string {
	if queue == nil {
		return ""
	}
	return queue.Path
}

// clientWaits tells whether a job's submit call is still open, so that its client would hear of a rejection.
func clientWaits(a *journal.Application) bool {
	return a.Version == 0 || time.Now().Before(a.Pending.AnswerBy)
}

// noRoomReason is empty unless a job must wait for the cluster's scheduler.
func (c *clusterQueue) noRoomReason(a *journal.Application, rm RM) string {
	n := c.needOf(a)
	why := n.obstacle(rm.RunInfo().Opened)
	if !c.room.wanted && (why != "" || !clientWaits(a)) {
		c.room.wanted = true
		c.changed.Broadcast()
	}
	return why
}

// onTheirWay gives the jobs that were picked for the cluster, and that its RM may have without having saved them.
func (c *clusterQueue) onTheirWay() iter.Seq[*journal.Application] {
	return func(yield func(*journal.Application) bool) {
		for _, submit := range c.inFlight {
			if !yield(submit.job) {
				return
			}
		}
		for id, a := range c.unsaved {
			if _, picked := c.inFlight[id]; !picked && !c.room.lost[id] && !yield(a) {
				return
			}
		}
	}
}

// awaitsLanding keeps a job back while the user's last one is about to show which queue they both land in.
func (c *clusterQueue) awaitsLanding(a *journal.Application) bool {
	if clientWaits(a) || len(c.unsaved) == 0 || c.needOf(a).landsForCertain() {
		return false
	}
	for _, other := range c.unsaved {
		if other.User == a.User && other.Queue == a.Queue && time.Since(other.Pending.SentAt) < stuckAfter {
			return true
		}
	}
	return false
}

// holdsLost takes the jobs that an RM has turned out not to have, and returns the test for whether one of them must
// wait for room before it is sent again.
func (q *Queue) holdsLost(c *clusterQueue, rm RM, lost []*journal.Application) func(*journal.Application) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, a := range lost {
		if c.unsaved[a.ID] != nil {
			c.room.lost[a.ID] = true
		}
	}
	return func(a *journal.Application) bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		return c.room.isRead(rm) && c.noRoomReason(a, rm) != ""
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
