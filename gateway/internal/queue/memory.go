package queue

import (
	"context"

	"github.com/yarngate/yarngate/gateway/internal/journal"
)

const (
	// smallSubmission needs no room of its own. Its request, or the bound on deliveries, allows for it.
	smallSubmission = 64 << 10
	// submissionCopies counts a job as it is decoded, edited, encoded, framed and stored.
	submissionCopies = 6
	// reportOverhead is about the size of a report beside what its job's client has chosen.
	reportOverhead = 700
	// maxDeliveryWork is for the stored jobs that are being placed or sent. It is apart from the clients' budget, which
	// parked calls may fill while they wait for just those jobs to leave.
	maxDeliveryWork = 96 << 20
)

// WorkFor returns how many bytes it takes to work on a submission of a size.
func WorkFor(size int64) int64 {
	if size <= smallSubmission {
		return 0
	}
	return submissionCopies * size
}

// workOn returns what it takes to load a stored job, which is nothing if its submit call is open and has done so.
func (q *Queue) workOn(s *setup, a *journal.Application) int64 {
	if bytes := WorkFor(a.Pending.Size); bytes > 0 && q.loadedByCaller(s, a) == nil {
		return min(bytes, maxDeliveryWork)
	}
	return 0
}

// awaitMemory waits for the room to load a stored job, or until ctx ends.
func (q *Queue) awaitMemory(ctx context.Context, s *setup, a *journal.Application) (release func()) {
	bytes := q.workOn(s, a)
	if bytes == 0 || q.memory.Acquire(ctx, bytes) != nil {
		return func() {}
	}
	return func() { q.memory.Release(bytes) }
}

func listedSize(a *journal.Application) int64 {
	size := reportOverhead + len(a.Name) + len(a.Queue) + len(a.Type) + len(a.Last.Diagnostics)
	for _, tag := range a.Tags {
		size += len(tag)
	}
	return int64(size)
}

// UnfinishedBytes is about the size of a list of all unfinished jobs.
func (q *Queue) UnfinishedBytes() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.listedBytes
}

// ListedBytes adds the ended jobs that are in memory.
func (q *Queue) ListedBytes() int64 {
	bytes := q.UnfinishedBytes()
	q.recent.mu.Lock()
	defer q.recent.mu.Unlock()
	for _, ends := range q.recent.clusters {
		bytes += ends.listedBytes
	}
	return bytes
}
