package queue

import (
	"context"
	"time"

	"github.com/yarngate/yarngate/internal/wait"
)

const (
	// leaseRetry is how often a replica asks for the lease while it does not have it.
	leaseRetry = 500 * time.Millisecond
	// renewalsPerLease lets several renewals fail before the lease runs out.
	renewalsPerLease = 6
)

func (q *Queue) keepLease(ctx context.Context, pause time.Duration) {
	for wait.For(ctx, pause) {
		pause = q.renewLease(ctx)
	}
}

// renewLease returns the pause before the next renewal. It counts the lease from before it was asked for, so that
// it ends here no later than in the database.
func (q *Queue) renewLease(ctx context.Context) time.Duration {
	asked := time.Now()
	wasLeading := q.leading()
	reachable := 0
	for _, c := range q.setup.Load().clusters {
		if c.rm() != nil {
			reachable++
		}
	}
	lease, err := q.journal.Lead(ctx, reachable)
	if err != nil {
		return leaseRetry
	}
	if lease > 0 && !wasLeading {
		q.journal.Refresh(ctx)
		q.log.Info("this gateway delivers the queue")
	}
	lapsed := !q.leading()
	q.leaseUntil.Store(new(asked.Add(lease)))
	if lease > 0 && lapsed {
		q.wakeAll()
	}
	return max(lease/renewalsPerLease, leaseRetry)
}

// leading tells whether this replica is the one that delivers. With a state folder, it always is.
func (q *Queue) leading() bool { return time.Now().Before(*q.leaseUntil.Load()) }
