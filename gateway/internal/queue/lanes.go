package queue

import (
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
)

// A user is one submitter's part of the queue.
type user struct {
	name   string
	usage  usage
	latest time.Time // when their last job was accepted
	lanes  map[laneKey]*lane
	inTurn bool
	parked []*parkedCall
}

// A lane holds, oldest first, those of a user's queued jobs that wait for the same thing. So a job that must
// wait holds up only its like, and the dispatcher looks only at the head of each lane.
type lane struct {
	jobs []*journal.Application
	// placed is the head that was last placed again, and the state of the clusters then.
	placed placement
}

type placement struct {
	head     yarn.AppID
	clusters string
	period   int64
}

// placementOf changes with the clusters, and from time to time: often if the job waits for something at one of them.
func placementOf(a *journal.Application, clusters string) placement {
	every := 30 * time.Second
	if a.Pending.WaitReason != "" {
		every = time.Second
	}
	return placement{a.ID, clusters, int64(time.Since(a.Pending.Accepted) / every)}
}

type laneKey struct {
	queue, eligible, waits string
	likeness               uint64
}

func keyOf(a *journal.Application) laneKey {
	return laneKey{yarn.ShortQueue(a.Queue), strings.Join(a.Pending.Eligible, " "), a.Pending.WaitReason, a.Pending.PlacementHash}
}

func (q *Queue) user(name string) *user {
	if q.users[name] == nil {
		q.users[name] = &user{name: name, lanes: map[laneKey]*lane{}}
	}
	return q.users[name]
}

func (q *Queue) dropIfIdle(u *user) {
	if u.usage.jobs == 0 && len(u.parked) == 0 && !u.inTurn {
		delete(q.users, u.name)
	}
}

func (q *Queue) enqueue(u *user, a *journal.Application) {
	key := keyOf(a)
	if u.lanes[key] == nil {
		u.lanes[key] = &lane{}
	}
	l := u.lanes[key]
	at, _ := slices.BinarySearchFunc(l.jobs, a, journal.ByAcceptance)
	l.jobs = slices.Insert(l.jobs, at, a)
	if !u.inTurn {
		u.inTurn, q.turns = true, append(q.turns, u)
	}
}

func (u *user) dequeue(a *journal.Application) {
	key := keyOf(a)
	l := u.lanes[key]
	switch at, _ := slices.BinarySearchFunc(l.jobs, a, journal.ByAcceptance); {
	case len(l.jobs) == 1:
		delete(u.lanes, key)
	case at == 0: // the usual case, with nothing to move
		l.jobs[0], l.jobs = nil, l.jobs[1:]
	default:
		l.jobs = slices.Delete(l.jobs, at, at+1)
	}
}

// head returns the lane's oldest job that no task has claimed, or nil.
func (q *Queue) head(l *lane) *journal.Application {
	for _, a := range l.jobs {
		if !q.busy[a.ID] {
			return a
		}
	}
	return nil
}
