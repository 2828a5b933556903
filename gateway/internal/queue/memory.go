package queue

import (
	"context"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/budget"
)

const (
	// smallSubmission needs no room of its own. Its request, or the bound on deliveries, allows for it.
	smallSubmission = 64 << 10
	// submissionCopies counts a job as it is decoded, edited, encoded, framed and stored.
	submissionCopies = 6
	// reportOverhead is about the size of a report beside what its job's client has chosen.
	reportOverhead = 700
	// deliveries is the name under which the queue's own work draws on the budget. No user has it.
	deliveries = "\x00deliveries"
)

// WorkFor returns how many bytes it takes to work on a submission of a size.
func WorkFor(size int64) int64 {
	if size <= smallSubmission {
		return 0
	}
	return submissionCopies * size
}

// awaitMemory waits for the room to load a stored job, unless its submit call is open and has that already. The caller
// gives it back with release.
func (q *Queue) awaitMemory(ctx context.Context, s *setup, a *journal.Application) (release func()) {
	bytes := WorkFor(a.Pending.Size)
	if bytes == 0 || q.loadedByCaller(s, a) != nil {
		return func() {}
	}
	lease := q.memory.Work.Lease(deliveries)
	// Clients must not keep acknowledged jobs back for ever, so in the end one goes uncounted.
	_ = lease.Await(ctx, bytes, time.Now().Add(time.Minute))
	return lease.Release
}

// UseBudget comes before Run.
func (q *Queue) UseBudget(memory *budget.Budget) { q.memory = memory }

func listedSize(a *journal.Application) int64 {
	size := reportOverhead + len(a.Name) + len(a.Queue) + len(a.Type) + len(a.Last.Diagnostics)
	for _, tag := range a.Tags {
		size += len(tag)
	}
	return int64(size)
}

// ListedBytes is about the size of a list of all the jobs that are in memory.
func (q *Queue) ListedBytes() int64 {
	q.mu.Lock()
	bytes := q.listedBytes
	q.mu.Unlock()
	q.recent.mu.Lock()
	defer q.recent.mu.Unlock()
	for _, ends := range q.recent.clusters {
		bytes += ends.listedBytes
	}
	return bytes
}
