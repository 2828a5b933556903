package queue

import (
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
)

// A user is one submitter's part of the queue.
type user struct {
	name         string
	usage        usage
	latest       time.Time // when their last job was accepted
	lanes        map[laneKey]*lane
	inRoundRobin bool
	parked       []*parkedCall
}

// A lane has, oldest first, those of a user's queued jobs that wait for the same thing. It is never empty.
// A job that must wait keeps back only its own lane, and the dispatcher looks only at the head of each.
type lane struct {
	jobs    []*journal.Application
	placed  placementStamp
	placing bool // its first job is being placed again
	blocked blockage
}

type laneKey struct {
	queue, eligible, waitReason string
	placementHash               uint64
}

func keyOf(a *journal.Application) laneKey {
	return laneKey{
		queue:         a.Queue,
		eligible:      strings.Join(a.Pending.Eligible, " "),
		waitReason:    a.Pending.WaitReason,
		placementHash: a.Pending.PlacementHash,
	}
}

func (q *Queue) user(name string) *user {
	if q.users[name] == nil {
		q.users[name] = &user{name: name, lanes: map[laneKey]*lane{}}
	}
	return q.users[name]
}

func (q *Queue) dropIfIdle(u *user) {
	if u.usage.jobs == 0 && len(u.parked) == 0 && !u.inRoundRobin {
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
	if !u.inRoundRobin {
		u.inRoundRobin = true
		q.roundRobin = append(q.roundRobin, u)
	}
}

func (u *user) dequeue(a *journal.Application) {
	key := keyOf(a)
	l := u.lanes[key]
	at, _ := slices.BinarySearchFunc(l.jobs, a, journal.ByAcceptance)
	switch {
	case len(l.jobs) == 1:
		delete(u.lanes, key)
	case at == 0: // the usual case, with nothing to move
		l.jobs[0] = nil
		l.jobs = l.jobs[1:]
	default:
		l.jobs = slices.Delete(l.jobs, at, at+1)
	}
}

// head returns the lane's oldest job that no task has claimed, or nil.
func (q *Queue) head(l *lane) *journal.Application {
	for _, a := range l.jobs {
		if !q.claimed[a.ID] {
			return a
		}
	}
	return nil
}

// noneAhead is false while a task is at work on an earlier job of the lane. That job may stay queued, and must then
// not have been overtaken.
func (l *lane) noneAhead(a *journal.Application) bool {
	return l.jobs[0] == a || l.jobs[0].Pending.AnswerBy.After(a.Pending.Accepted)
}
