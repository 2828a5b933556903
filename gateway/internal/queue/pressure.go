package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	// Jobs that a cluster is ready for may exceed the queue's limits by this much, so that no backlog shuts them out.
	spareJobs, spareBytes = 1000, 256 << 20
	// readyEvery is how often a parked call looks whether a cluster has become ready for its job.
	readyEvery = time.Second
)

// usage counts the jobs whose bodies the journal has or is about to have, or the calls that are parked.
type usage struct {
	jobs  int
	bytes int64
}

func (u *usage) add(size int64, sign int) {
	u.jobs += sign
	u.bytes += int64(sign) * size
}

func (u usage) hasRoom(size int64, jobs int, bytes config.Bytes) bool {
	return u.jobs < jobs && u.bytes+size <= int64(bytes)
}

func (q *Queue) charge(u *user, size int64, sign int) {
	q.total.add(size, sign)
	u.usage.add(size, sign)
}

func (q *Queue) hasRoom(u *user, size int64) bool {
	s := q.setup.Load()
	return q.total.hasRoom(size, s.MaxJobs, s.MaxBytes) && u.usage.hasRoom(size, s.MaxUserJobs, s.MaxUserBytes)
}

// passesThrough tells whether a job needs no room, since it would not wait.
func (q *Queue) passesThrough(u *user, a *journal.Application) bool {
	s := q.setup.Load()
	return q.total.hasRoom(a.Pending.Size, s.MaxJobs+spareJobs, s.MaxBytes+spareBytes) && s.whyWaits(u, a) == ""
}

// whyFull names the limit that keeps a user's job out.
func (q *Queue) whyFull(u *user, size int64) string {
	s := q.setup.Load()
	switch {
	case !q.total.hasRoom(size, s.MaxJobs, s.MaxBytes):
		return fmt.Sprintf("the queue is full, with %d jobs of %d bytes", q.total.jobs, q.total.bytes)
	case !u.usage.hasRoom(size, s.MaxUserJobs, s.MaxUserBytes):
		return fmt.Sprintf("user %s's share of the queue is full, with %d jobs of %d bytes",
			u.name, u.usage.jobs, u.usage.bytes)
	}
	return "the queue is full" // for the user's earlier calls, which go first
}

// tryLater is the exception that every client from 2.1.0-beta on answers by trying again, with pauses.
func tryLater(why string) error {
	return yarn.Throw(yarn.RetryException, "%s%s; try again later", yarn.DiagnosticsPrefix, why)
}

// park counts a waiting call against the bounds on those, of which one user gets half. The caller holds the lock.
func (q *Queue) park(name string, size int64, why string) error {
	s := q.setup.Load()
	own := q.parkedBy[name]
	withinShare := own.jobs == 0 || own.hasRoom(size, s.MaxParked/2, s.MaxParkedBytes/2)
	if !withinShare || !q.parked.hasRoom(size, s.MaxParked, s.MaxParkedBytes) {
		return tryLater(fmt.Sprintf("%s, and %d calls are waiting already", why, q.parked.jobs))
	}
	q.countParked(name, size, +1)
	return nil
}

func (q *Queue) countParked(name string, size int64, sign int) {
	q.parked.add(size, sign)
	own := q.parkedBy[name]
	own.add(size, sign)
	q.parkedBy[name] = own
	if own.jobs == 0 {
		delete(q.parkedBy, name)
	}
}

// pauseParked is one round of waiting for the journal, or for the cluster of a job that cannot be queued.
func (q *Queue) pauseParked(ctx context.Context, name string, size int64, why string) error {
	q.mu.Lock()
	err := q.park(name, size, why)
	q.mu.Unlock()
	if err != nil {
		return err
	}
	waited := wait.For(ctx, retryPause)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.countParked(name, size, -1)
	if !waited {
		return tryLater(why)
	}
	return nil
}

// A parkedCall waits for room in the queue.
type parkedCall struct {
	size     int64
	why      string
	since    time.Time
	admitted chan struct{} // closed once room is charged to its user
}

// reserve takes room for a job, and parks the call until there is some. Once the job is stored, or has failed to be,
// the caller gives the room back with unreserve: a stored job is counted by its record.
func (q *Queue) reserve(ctx context.Context, a *journal.Application, until time.Time) error {
	name, size := a.User, a.Pending.Size
	call, err := q.reserveOrPark(a)
	if call == nil {
		return err
	}
	for wait.ForChange(ctx, call.admitted, min(time.Until(until), readyEvery)) {
		if q.admitIfReady(call, a) || !time.Now().Before(until) {
			break
		}
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	u := q.user(name)
	defer q.dropIfIdle(u)
	q.countParked(name, size, -1)
	at := slices.Index(u.parked, call)
	switch {
	case at >= 0: // it was not admitted
		u.parked = slices.Delete(u.parked, at, at+1)
	case ctx.Err() != nil: // it was, but its client has left
		q.charge(u, size, -1)
	default:
		return nil
	}
	q.admitParked()
	return tryLater(call.why)
}

// admitIfReady tells whether a parked call has been admitted, which it now is if its job would not wait.
func (q *Queue) admitIfReady(call *parkedCall, a *journal.Application) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	select {
	case <-call.admitted:
		return true
	default:
	}
	u := q.user(a.User)
	if !q.passesThrough(u, a) {
		return false
	}
	u.parked = slices.DeleteFunc(u.parked, func(other *parkedCall) bool { return other == call })
	q.charge(u, call.size, +1)
	return true
}

// reserveOrPark returns a call only if it has to wait.
func (q *Queue) reserveOrPark(a *journal.Application) (*parkedCall, error) {
	name, size := a.User, a.Pending.Size
	q.mu.Lock()
	defer q.mu.Unlock()
	u := q.user(name)
	defer q.dropIfIdle(u)
	if len(u.parked) == 0 && q.hasRoom(u, size) || q.passesThrough(u, a) {
		q.charge(u, size, +1)
		return nil, nil
	}
	call := &parkedCall{size: size, why: q.whyFull(u, size), since: time.Now(), admitted: make(chan struct{})}
	if err := q.park(name, size, call.why); err != nil {
		return nil, err
	}
	u.parked = append(u.parked, call)
	q.withParked[u] = true
	return call, nil
}

func (q *Queue) unreserve(name string, size int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	u := q.user(name)
	q.charge(u, size, -1)
	q.admitParked()
	q.dropIfIdle(u)
}

// admitParked gives free room to the user who has the least in the queue, and to each user's calls in order.
func (q *Queue) admitParked() {
	for {
		var next *user
		for u := range q.withParked {
			if len(u.parked) == 0 {
				delete(q.withParked, u)
			} else if q.hasRoom(u, u.parked[0].size) && (next == nil || admittedBefore(u, next)) {
				next = u
			}
		}
		if next == nil {
			return
		}
		call := next.parked[0]
		next.parked = next.parked[1:]
		q.charge(next, call.size, +1)
		close(call.admitted)
	}
}

func admittedBefore(a, b *user) bool {
	return cmp.Or(cmp.Compare(a.usage.jobs, b.usage.jobs), a.parked[0].since.Compare(b.parked[0].since)) < 0
}
