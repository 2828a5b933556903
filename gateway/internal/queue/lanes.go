package queue

import (
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
)

// A user is one submitter's part of the queue.
type user struct {
	name   string
	usage  usage
	latest time.Time // when their last job was accepted
	lanes  map[laneKey]*lane
	// Each lane is in one of these two, where it may stay for a while after it has become empty. See [Queue.letSleep].
	awake, asleep []*lane
	epoch         int // the queue's, when they were last looked at
	roused        time.Time
	inRoundRobin  bool
	parked        []*parkedCall
}

// A lane has, oldest first, those of a user's queued jobs that wait for the same thing. It ends when it is empty.
// A job that must wait keeps back only its own lane, and the dispatcher looks only at the head of each.
type lane struct {
	jobs    []*journal.Application
	placed  placementStamp
	placing bool // its first job is being placed again
	blocked blockage
	wakeAt  time.Time // zero while it is awake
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
		u.awake = append(u.awake, u.lanes[key])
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
		l.jobs = nil
		delete(u.lanes, key)
		if len(u.awake)+len(u.asleep) > 2*len(u.lanes)+manyLanes { // as on a replica that does not dispatch
			u.awake = slices.DeleteFunc(u.awake, (*lane).isEmpty)
			u.asleep = slices.DeleteFunc(u.asleep, (*lane).isEmpty)
		}
	case at == 0: // the usual case, with nothing to move
		l.jobs[0] = nil
		l.jobs = l.jobs[1:]
	default:
		l.jobs = slices.Delete(l.jobs, at, at+1)
	}
}

// isInLane tells whether this very record is that of a queued job. The caller holds the lock.
func (q *Queue) isInLane(a *journal.Application) bool {
	u := q.users[a.User]
	if u == nil {
		return false
	}
	l := u.lanes[keyOf(a)]
	if l == nil {
		return false
	}
	at, found := slices.BinarySearchFunc(l.jobs, a, journal.ByAcceptance)
	return found && l.jobs[at] == a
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

func (l *lane) isEmpty() bool { return len(l.jobs) == 0 }

const (
	// manyLanes is how many of a user's lanes one round looks at. From that many on, blocked ones sleep.
	manyLanes = 100
	// sleepPerLane has the sleeping ones looked at in turn, 250 a second, but each at least every longestSleep.
	sleepPerLane, longestSleep = 4 * time.Millisecond, time.Minute
)

// letSleep takes a blocked lane out of the rounds for a while if there are many, since every submission of anybody's
// would otherwise cost a look at all of them. It returns when the lane is due, which is due if it stays awake.
func (q *Queue) letSleep(u *user, l *lane, due time.Time) time.Time {
	crowd := max(len(u.lanes), len(q.roundRobin))
	if crowd <= manyLanes {
		return due
	}
	l.wakeAt = time.Now().Add(min(time.Duration(crowd)*sleepPerLane, longestSleep))
	u.asleep = append(u.asleep, l)
	if len(u.awake) > manyLanes {
		q.wakeDispatcher() // for the lanes that now come into view
	}
	return l.wakeAt
}

// rouse is for when a blocked lane can go, since earlier jobs that sleep may then go too. It wakes them at most once
// a second, and tells whether it has.
func (u *user) rouse() bool {
	if len(u.asleep) == 0 || time.Since(u.roused) < time.Second {
		return false
	}
	u.roused = time.Now()
	for _, l := range u.asleep {
		l.wakeAt = u.roused
	}
	return true
}

// awakeLanes returns the lanes that a round looks at, by their first jobs. It brings next forward to when another
// wakes. They all do when a cluster comes or goes, or the settings change.
func (q *Queue) awakeLanes(u *user, next *time.Time) []*lane {
	u.awake = slices.DeleteFunc(u.awake, func(l *lane) bool { return l.isEmpty() || !l.wakeAt.IsZero() })
	for len(u.asleep) > 0 {
		l := u.asleep[0]
		if u.epoch == q.epoch && l.wakeAt.After(time.Now()) {
			if l.wakeAt.Before(*next) {
				*next = l.wakeAt
			}
			break
		}
		u.asleep = u.asleep[1:]
		l.wakeAt = time.Time{}
		if !l.isEmpty() {
			u.awake = append(u.awake, l)
		}
	}
	u.epoch = q.epoch
	slices.SortFunc(u.awake, func(a, b *lane) int { return journal.ByAcceptance(a.jobs[0], b.jobs[0]) })
	return u.awake[:min(len(u.awake), manyLanes)]
}
