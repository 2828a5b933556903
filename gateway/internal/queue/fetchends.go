package queue

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// fetchedAtOnce bounds the decoded reports that an [EndFetcher] holds.
const fetchedAtOnce = 64

// An EndFetcher records the ends in one reply that has no reports, such as a REST list. It is not for concurrent use.
type EndFetcher struct {
	q *Queue
	// These are what is left of the reply's waits. They are apart, so that a slow RM leaves the journal its time, and
	// the ends that a slow journal does not take are still fetched and kept.
	forReports, forJournal time.Duration
}

// NewEndFetcher waits so long in all for RMs, and as long again for the journal. The watcher finds the ends it misses.
func (q *Queue) NewEndFetcher(patience time.Duration) *EndFetcher {
	return &EndFetcher{q: q, forReports: patience, forJournal: patience}
}

// Record is [Queue.RecordEnd] for jobs that an RM has shown as ended.
func (f *EndFetcher) Record(ctx context.Context, rm RM, ended []*journal.Application) {
	for some := range slices.Chunk(ended, fetchedAtOnce) {
		var mu sync.Mutex
		var reports []*yarnpb.ApplicationReport
		forEachWithin(ctx, &f.forReports, some, func(ctx context.Context, a *journal.Application) {
			if report, err := reportOf(ctx, rm, a); err == nil && yarn.Ended(report.GetYarnApplicationState()) {
				mu.Lock()
				defer mu.Unlock()
				reports = append(reports, report)
			}
		})
		forEachWithin(ctx, &f.forJournal, reports, func(ctx context.Context, report *yarnpb.ApplicationReport) {
			_, _ = f.q.RecordEnd(ctx, rm, report)
		})
	}
}

// forEachWithin takes the time that it has used from left. Once that is spent, work gets a context that has ended.
func forEachWithin[T any](ctx context.Context, left *time.Duration, items []T, work func(context.Context, T)) {
	ctx, cancel := context.WithTimeout(ctx, *left)
	defer cancel()
	began := time.Now()
	_ = forEach(items, func(item T) error {
		work(ctx, item)
		return nil
	})
	*left -= time.Since(began)
}
