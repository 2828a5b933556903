package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
)

// A Change is what a client may alter of a job that waits. What is zero stays as it is.
type Change struct {
	Queue    string
	Priority *int32
	Expires  time.Time // the end of its lifetime
}

func (c Change) apply(a *journal.Application) {
	if c.Queue != "" {
		a.Queue = c.Queue
		a.NamedQueue = c.Queue
		a.Pending.Moved = true
	}
	a.Pending.Priority = cmp.Or(c.Priority, a.Pending.Priority)
	a.Pending.Expires = cmp.Or(c.Expires, a.Pending.Expires)
}

// Change stores a change of a pending job that the caller may control, unless no cluster could run the job then.
// One that is on its way can be changed only by its RM, so the error then asks for another try.
func (q *Queue) Change(ctx context.Context, seen *journal.Application, change Change) error {
	later := fmt.Errorf("%s is %w for a change: it is %s", seen.ID, yarn.ErrUnavailable, q.Why(seen))
	if seen.Stage != journal.Queued {
		return later
	}
	defer q.awaitMemory(ctx, q.setup.Load(), seen)()
	changed := *seen
	changed.Pending = new(*seen.Pending)
	change.apply(&changed)
	job, err := q.load(ctx, q.setup.Load(), &changed)
	if errors.Is(err, errNoBody) {
		return later
	}
	if err != nil {
		return err
	}
	record := &changed
	if change.Queue != "" {
		record = nil // it is judged as a new job, since one that was accepted would wait for a drained cluster
	}
	placed, err := job.Place(ctx, record, q.Waiting())
	if err != nil {
		return err
	}
	if change.Queue != "" {
		placed.leaveOut(seen.Pending.RejectedBy)
		if err := job.CheckMove(ctx, slices.Concat(placed.Eligible, placed.WaitingOn)); err != nil {
			return err
		}
	}
	// The placement that is stored stays. It is renewed before the job is sent, or when it heads a lane that waits.
	if q.compareAndSet(ctx, seen, change.apply) == nil {
		return later
	}
	return nil
}
