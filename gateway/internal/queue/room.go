package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	// pageFresh is how long the scheduler's own count of a queue's jobs is believed.
	pageFresh = 3 * time.Second
	// The scheduler page is read this often while jobs are queued, and otherwise this often.
	pageEveryInBacklog, pageEvery = time.Second, 30 * time.Second
)

// A roomSource tells how many jobs an RM's queues take.
type roomSource interface {
	QueueLimits(ctx context.Context) (map[string]*cluster.QueueLimit, error)
}

// A room is what is known of a cluster's queues and the jobs in them. The queue's lock guards it.
type room struct {
	counts    map[countKey]int // unfinished jobs, whoever submitted them
	read      RM               // the run whose limits have been read, or are overdue
	limits    map[string]*cluster.QueueLimit
	limitsAt  time.Time
	sentSince map[*cluster.QueueLimit]int // since limitsAt
}

// A countKey with no user counts a whole queue.
type countKey struct{ queue, user string }

func newRoom() room {
	return room{counts: map[countKey]int{}, sentSince: map[*cluster.QueueLimit]int{}}
}

func (r *room) index(a *journal.Application, sign int) {
	queue := yarn.ShortQueue(a.Queue)
	for _, key := range []countKey{{queue, ""}, {queue, a.User}} {
		r.counts[key] += sign
		if r.counts[key] == 0 {
			delete(r.counts, key)
		}
	}
}

// reconfigure has the limits read again, since the config's max_applications may have changed.
func (r *room) reconfigure() { r.limitsAt = time.Time{} }

func (r *room) isRead(rm RM) bool { return r.read == rm }

func (r *room) nextDeadline() time.Time { return r.limitsAt.Add(pageFresh) }

// take counts a job that was picked for the cluster.
func (r *room) take(a *journal.Application) {
	if limit := r.limitOf(a); limit != nil {
		r.sentSince[limit]++
	}
}

// noRoomReason is empty unless the RM would fail the job for a full queue.
func (c *clusterQueue) noRoomReason(a *journal.Application) string {
	limit := c.room.limitOf(a)
	if limit == nil {
		return ""
	}
	all, own := c.countIn(limit, a.User)
	if all >= limit.Max {
		return fmt.Sprintf("has its queue at maximum-applications (%d)", limit.Max)
	}
	if limit.MaxPerUser > 0 && own >= limit.MaxPerUser {
		return fmt.Sprintf("has its queue at maximum-applications for one user (%d)", limit.MaxPerUser)
	}
	return ""
}

func (r *room) limitOf(a *journal.Application) *cluster.QueueLimit {
	return r.limits[yarn.ShortQueue(a.Queue)]
}

// countIn counts the jobs that take up a queue's limit, and those of them that are one user's.
func (c *clusterQueue) countIn(limit *cluster.QueueLimit, user string) (all, own int) {
	for _, name := range limit.Names {
		all += c.room.counts[countKey{name, ""}]
		own += c.room.counts[countKey{name, user}]
	}
	for id, submit := range c.inFlight {
		if c.unsaved[id] != nil || c.room.limitOf(submit.job) != limit {
			continue
		}
		all++
		if submit.job.User == user {
			own++
		}
	}
	// The scheduler still counts a job that is reported as finished while its AM winds down.
	if time.Since(c.room.limitsAt) < pageFresh && limit.Used > 0 {
		all = max(all, limit.Used+c.room.sentSince[limit])
	}
	return all, own
}

// watchRoom reads a cluster's limits until ctx ends. A new run of the RM is read at once.
func (q *Queue) watchRoom(ctx context.Context, c *clusterQueue) {
	for ctx.Err() == nil {
		changed := c.rmChanged.Changed()
		rm := c.rm()
		q.mu.Lock()
		due := c.room.read != rm || len(q.roundRobin) > 0 || time.Since(c.room.limitsAt) > pageEvery
		q.mu.Unlock()
		if rm != nil && due {
			q.readLimits(ctx, c, rm)
		}
		wait.ForChange(ctx, changed, pageEveryInBacklog)
	}
}

// readLimits keeps the last good limits if the page cannot be read.
func (q *Queue) readLimits(ctx context.Context, c *clusterQueue, rm RM) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	limits, err := rm.QueueLimits(ctx)
	q.update(c, func() {
		c.room.read = rm
		if err == nil || c.room.limits == nil {
			c.room.limits = limits
			c.room.limitsAt = time.Now()
			clear(c.room.sentSince)
		}
	})
}
