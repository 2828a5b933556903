package queue

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/scheduler"
)

// A need is one job's place in a cluster's queues.
type need struct {
	*clusterQueue
	scheduler.Answer
	queues *scheduler.Reading
	model  *scheduler.Model
	job    *journal.Application
}

func (c *clusterQueue) needOf(a *journal.Application) *need {
	queues := c.queues()
	return &need{c, queues.Model.Resolve(a.ForScheduler()), queues, queues.Model, a}
}

// certainObstacle holds any job.
func (n *need) certainObstacle() string {
	if n.needsNodes() && !n.source().HasNodes() {
		return "has no node yet, and so no room in its queues"
	}
	// A queue that takes no job at all is closed rather than full.
	if full := n.fullByPage(); full != "" && n.Queue.Limit.Max > 0 && n.landsForCertain() {
		return full
	}
	return ""
}

// backlogObstacle holds only a job that has been acknowledged. opened is when its RM was found.
func (n *need) backlogObstacle(opened time.Time) string {
	if why := n.stillStarting(opened); why != "" {
		return why
	}
	closed := ""
	full := n.fullByPage()
	if n.Queue != nil && n.Queue.Stopped {
		closed = fmt.Sprintf("has stopped the queue %q", n.Path)
	} else if n.pageIsFresh() {
		closed = full
	}
	if closed != "" && n.landsForCertain() {
		return closed
	}
	since := slices.MaxFunc([]time.Time{n.job.Pending.Accepted, opened, n.room.triedAt[triedKey(&n.Answer)]},
		time.Time.Compare)
	if time.Since(since) < doubtFor {
		return cmp.Or(closed, full, n.fullByHearsay())
	}
	if time.Since(n.room.learnedAt) < rejectionHolds {
		return n.fullByHearsay()
	}
	return ""
}

func (n *need) pageIsFresh() bool { return time.Since(n.queues.Counted) < pageFresh }

// stillStarting says what a backlog waits for just after an RM has been found.
func (n *need) stillStarting(opened time.Time) string {
	switch {
	case time.Since(opened) >= startsWithin:
		return ""
	case n.queues.LimitsUnread:
		return "has not told its queues' limits yet"
	case n.model.MayNeedNodes() && !n.source().HasNodes():
		// The CapacityScheduler's page shows whether a queue needs nodes, and the FairScheduler's does not.
		if n.model.Kind() == scheduler.Fair || n.queues.Counted.Before(opened) {
			return "has no node yet"
		}
	}
	return ""
}

func (n *need) needsNodes() bool {
	switch {
	case n.room.needsNodes:
		return true
	case n.Queue == nil:
		return false
	case n.Queue.Limit != nil && n.Queue.Limit.Max == 0:
		return true
	}
	return n.Queue.Absolute && !n.pageIsFresh() // an older page may be from a time when there were nodes
}

// landsForCertain also trusts a guess that the user's other jobs bear out.
func (n *need) landsForCertain() bool {
	if n.Known() || n.model.HasOneQueue() {
		return true
	}
	_, own := n.savedIn()
	return own > 0
}

// fullByPage applies the limits of the scheduler page and the config.
func (n *need) fullByPage() string {
	if n.Queue == nil || n.Queue.Limit == nil {
		return ""
	}
	limit := n.Queue.Limit
	return n.fullAt(limit.Max, cmp.Or(limit.MaxPerUser, math.MaxInt))
}

// fullByHearsay applies the limits that come from a file or from a rejection.
func (n *need) fullByHearsay() string {
	r := &n.room
	most := r.learnedLimit(limitKey{}, r.saved[countKey{}])
	if filed := n.model.MaxApplications(); filed > 0 && filed >= r.mostSaved {
		most = min(most, filed)
	}
	if n.countAll() >= most {
		return fmt.Sprintf("is at maximum-applications for all its queues (%d)", most)
	}
	if len(r.learned) == 0 {
		return ""
	}
	all, own := n.savedIn()
	return n.fullAt(r.learnedLimit(limitKey{n.Path, false}, all), r.learnedLimit(limitKey{n.Path, true}, own))
}

// countAll counts the cluster's jobs, and those on their way to it.
func (n *need) countAll() int {
	count := n.unfinished + n.picked()
	if n.pageIsFresh() {
		return max(count, n.model.Used()+n.room.picked[""])
	}
	return count
}

// learnedLimit returns the largest int if no limit is known. saved is how many jobs the RM has under it now.
func (r *room) learnedLimit(key limitKey, saved int) int {
	limit, known := r.learned[key]
	if known && saved <= limit {
		return limit
	}
	delete(r.learned, key)
	return math.MaxInt
}

func (n *need) fullAt(most, mostPerUser int) string {
	all, own := n.savedIn()
	// The jobs on their way are looked at only if they could matter, since each must be resolved.
	if onTheirWay := len(n.inFlight) + len(n.unsaved); all+onTheirWay >= most || own+onTheirWay >= mostPerUser {
		for other := range n.onTheirWay() {
			if n.model.Resolve(other.ForScheduler()).Path != n.Path {
				continue
			}
			all++
			if other.User == n.job.User {
				own++
			}
		}
	}
	// The scheduler also counts jobs that are hidden from the gateway, and those whose AMs are winding down.
	if n.Queue != nil && n.Queue.Limit != nil && n.Queue.Limit.Used > 0 && n.pageIsFresh() {
		all = max(all, n.Queue.Limit.Used+n.room.picked[n.Path])
	}
	switch {
	case all >= most:
		return fmt.Sprintf("has the queue %q at maximum-applications (%d)", n.Path, most)
	case own >= mostPerUser:
		return fmt.Sprintf("has the queue %q at maximum-applications for one user (%d)", n.Path, mostPerUser)
	}
	return ""
}

// savedIn counts the jobs that the RM has in the queue, and those of them that are the user's.
func (n *need) savedIn() (all, own int) {
	if n.Path == "" {
		return 0, 0
	}
	for _, name := range n.model.Names(n.Path) {
		all += n.room.saved[countKey{name, ""}]
		own += n.room.saved[countKey{name, n.job.User}]
	}
	return all, own
}
