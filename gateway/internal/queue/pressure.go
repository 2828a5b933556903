package queue

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
)

// usage counts the jobs whose bodies the journal holds or is about to, or the calls that are parked.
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

// full returns "" if a user may add a job of this size, and otherwise the limit that is in the way.
func (q *Queue) full(u *user, size int64) string {
	switch {
	case !q.total.hasRoom(size, q.config().Queue.MaxJobs, q.config().Queue.MaxBytes):
		return fmt.Sprintf("the queue is full, with %d jobs of %d bytes", q.total.jobs, q.total.bytes)
	case !u.usage.hasRoom(size, q.config().Queue.MaxUserJobs, q.config().Queue.MaxUserBytes):
		return fmt.Sprintf("user %s's share of the queue is full, with %d jobs of %d bytes", u.name, u.usage.jobs, u.usage.bytes)
	}
	return ""
}

// tryLater is the signal that every client from 2.1.0-beta on answers by trying again, with pauses.
func tryLater(why string) error {
	return &hrpc.Error{Class: yarn.RetryException, Message: yarn.DiagnosticsPrefix + why + "; try again later"}
}

// park counts a waiting call against the bounds on those, of which one user gets half.
// The caller holds the lock, as it does for unpark.
func (q *Queue) park(name string, size int64, why string) error {
	own := q.parkedBy[name]
	if !q.parked.hasRoom(size, q.config().Queue.MaxParked, q.config().Queue.MaxParkedBytes) ||
		own.jobs > 0 && !own.hasRoom(size, q.config().Queue.MaxParked/2, q.config().Queue.MaxParkedBytes/2) {
		return tryLater(fmt.Sprintf("%s, and %d calls are waiting already", why, q.parked.jobs))
	}
	own.add(size, +1)
	q.parked.add(size, +1)
	q.parkedBy[name] = own
	return nil
}

func (q *Queue) unpark(name string, size int64) {
	own := q.parkedBy[name]
	own.add(size, -1)
	q.parked.add(size, -1)
	if q.parkedBy[name] = own; own.jobs == 0 {
		delete(q.parkedBy, name)
	}
}

type parkedCall struct {
	size     int64
	since    time.Time
	admitted chan struct{}
}

// reserve takes room for a job, and parks the call until there is some. Once the job is stored or has failed
// to be, the caller gives the room back with unreserve: a stored job is counted by itself.
func (q *Queue) reserve(ctx context.Context, name string, size int64, until time.Time) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	u := q.user(name)
	defer q.dropIfIdle(u)
	why := q.full(u, size)
	if why == "" && len(u.parked) == 0 {
		q.charge(u, size, +1)
		return nil
	} else if why == "" {
		why = "the queue is full"
	}
	if err := q.park(name, size, why); err != nil {
		return err
	}
	defer q.unpark(name, size)
	call := &parkedCall{size, time.Now(), make(chan struct{})}
	u.parked, q.waiting[u] = append(u.parked, call), true

	q.mu.Unlock()
	select {
	case <-call.admitted:
	case <-ctx.Done():
	case <-time.After(time.Until(until)):
	}
	q.mu.Lock()

	if at := slices.Index(u.parked, call); at >= 0 {
		u.parked = slices.Delete(u.parked, at, at+1)
	} else if ctx.Err() == nil {
		return nil
	} else {
		q.charge(u, size, -1)
	}
	q.admitParked()
	return tryLater(why)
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
		for u := range q.waiting {
			switch {
			case len(u.parked) == 0:
				delete(q.waiting, u)
			case !q.fits(u, u.parked[0].size):
			case next == nil || u.usage.jobs < next.usage.jobs || u.usage.jobs == next.usage.jobs && u.parked[0].since.Before(next.parked[0].since):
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

func (q *Queue) fits(u *user, size int64) bool {
	return q.total.hasRoom(size, q.config().Queue.MaxJobs, q.config().Queue.MaxBytes) && u.usage.hasRoom(size, q.config().Queue.MaxUserJobs, q.config().Queue.MaxUserBytes)
}

// Load is how full the queue is.
type Load struct {
	Jobs   int
	Bytes  int64
	Parked int           // calls, on this replica
	Oldest time.Duration // how long the first job that is not sent yet has waited
}

// Load returns how full the queue is now.
func (q *Queue) Load() Load {
	q.mu.Lock()
	defer q.mu.Unlock()
	load := Load{Jobs: q.total.jobs, Bytes: q.total.bytes, Parked: q.parked.jobs}
	for _, u := range q.turns {
		for _, l := range u.lanes {
			load.Oldest = max(load.Oldest, time.Since(l.jobs[0].Pending.Accepted))
		}
	}
	return load
}
