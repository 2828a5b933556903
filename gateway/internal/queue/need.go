package queue

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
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

// obstacle applies the table at the top of room.go. opened is when the RM was found.
func (n *need) obstacle(opened time.Time) string {
	if n.needsNodes() && !n.source().HasNodes() {
		return "has no node yet, and so no room in its queues"
	}
	full := n.fullByPage()
	// A queue that takes no job at all is closed rather than full.
	hasFilled := full != "" && n.Queue.Limit.Max > 0
	switch {
	case hasFilled && n.landsForCertain():
		return full
	case clientWaits(n.job) && hasFilled && n.Known():
		return full
	case clientWaits(n.job):
		return ""
	}
	if why := n.stillStarting(opened); why != "" {
		return why
	}
	if closed := n.closed(); closed != "" && n.landsForCertain() && (n.Queue.Stopped || n.pageIsFresh()) {
		return closed
	}
	return n.doubtfulObstacle(opened)
}

// closed says why the queue takes no job now, by what the RM has told.
func (n *need) closed() string {
	if n.Queue != nil && n.Queue.Stopped {
		return fmt.Sprintf("has stopped the queue %q", n.Path)
	}
	return n.fullByPage()
}

// doubtfulObstacle looks at each queue that the job may land in, and at the limits that only hearsay has.
func (n *need) doubtfulObstacle(opened time.Time) string {
	for _, queue := range slices.Concat([]*scheduler.Queue{n.Queue}, n.Others) {
		there := *n
		if queue != n.Queue {
			there.Queue = queue
			there.Path = queue.Path
			there.Basis = scheduler.Undecided
		}
		if why := there.closed(); why != "" && there.isInDoubt(opened) {
			return why
		}
	}
	if n.isInDoubt(opened) || time.Since(n.room.learnedAt) < longestDoubt {
		return n.fullByHearsay()
	}
	return ""
}

// isInDoubt is false once it is time to try the queue with one job.
func (n *need) isInDoubt(opened time.Time) bool {
	path := pathOf(n.Queue)
	since := slices.MaxFunc([]time.Time{n.job.Pending.Accepted, opened, n.room.heardOf[path]}, time.Time.Compare)
	patience := doubtFor
	if n.Basis >= scheduler.Recalled {
		patience = backedDoubtFor
	}
	patience = min(patience<<min(n.room.rejections[path], 8), longestDoubt)
	return time.Since(since) < patience || time.Since(n.room.triedAt[path]) < stuckAfter
}

func (n *need) pageIsFresh() bool { return time.Since(n.queues.Counted) < pageFresh }

// stillStarting says what a backlog waits for just after an RM has been found.
func (n *need) stillStarting(opened time.Time) string {
	switch {
	case time.Since(opened) >= cluster.NodesRegisterWithin:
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

func (n *need) landsForCertain() bool { return n.Basis == scheduler.Observed || n.model.HasOneQueue() }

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
	count := n.unfinished - len(n.room.lost) + n.picked()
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
