package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	// maxRecentEnds is the most ended jobs of one cluster that are kept for lists. Hadoop's default was never more.
	maxRecentEnds = 10_000
	// maxRecalled is the most records that are kept because a list has needed them.
	maxRecalled = 2 * maxRecentEnds
	// maxAgreed is the most failed jobs of which it is kept that their records agree with their RMs.
	maxAgreed = 200_000
	// recentBatch is how many records are read at a time.
	recentBatch = 1000
)

// recentEnds has the ended jobs that each cluster's RM would list.
type recentEnds struct {
	reading *semaphore.Weighted // guards read
	read    bool                // the ends from before this gateway's start have been added

	mu       sync.Mutex
	clusters map[string]*clusterEnds
	recalled map[yarn.AppID]*journal.Application // what [Queue.Recall] has read; nil if there was no record
	agreed   map[yarn.AppID]string               // by the cluster whose list was checked
}

type clusterEnds struct {
	most        int
	records     map[yarn.AppID]*journal.Application
	listedBytes int64 // too high, until the next trim, if a record was added twice
}

// of makes the entry if there is none. The caller holds the lock.
func (r *recentEnds) of(cluster string) *clusterEnds {
	if r.clusters[cluster] == nil {
		r.clusters[cluster] = &clusterEnds{most: maxRecentEnds, records: map[yarn.AppID]*journal.Application{}}
	}
	return r.clusters[cluster]
}

func (r *recentEnds) keep(cluster string, most int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.of(cluster).most = min(max(most, 0), maxRecentEnds)
}

// add takes in a record if it has an RM's own report of an end.
func (r *recentEnds) add(a *journal.Application) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.recalled, a.ID)
	if a.Unfinished() || a.EndedByGateway {
		return
	}
	ends := r.of(a.Cluster)
	ends.records[a.ID] = a
	ends.listedBytes += listedSize(a)
	if len(ends.records) > ends.most+ends.most/4 { // in batches, so that an end seldom costs a sort
		ends.trim()
	}
}

func (e *clusterEnds) trim() {
	if len(e.records) > e.most {
		latestFirst := slices.SortedFunc(maps.Values(e.records), func(a, b *journal.Application) int {
			return cmp.Compare(b.Last.FinishTime, a.Last.FinishTime)
		})
		for _, a := range latestFirst[e.most:] {
			delete(e.records, a.ID)
		}
	}
	e.listedBytes = 0
	for _, a := range e.records {
		e.listedBytes += listedSize(a)
	}
}

// InMemory returns the record of a job that is unfinished or has lately ended on a cluster, or else nil.
func (q *Queue) InMemory(cluster string, id yarn.AppID) *journal.Application {
	if a := q.journal.Known(id); a != nil {
		return a
	}
	q.recent.mu.Lock()
	defer q.recent.mu.Unlock()
	return q.recent.of(cluster).records[id]
}

// Recall returns the record of a job that is not in memory, or nil. Lists name the same jobs again and again, so it
// reads each only once.
func (q *Queue) Recall(ctx context.Context, id yarn.AppID) *journal.Application {
	r := &q.recent
	r.mu.Lock()
	a, found := r.recalled[id]
	r.mu.Unlock()
	if found {
		return a
	}
	a, err := q.journal.Get(ctx, id)
	if err != nil || a != nil && a.Unfinished() {
		return a
	}
	r.remember([]yarn.AppID{id}, map[yarn.AppID]*journal.Application{id: a})
	return a
}

// RecallAll prepares [Queue.Recall] for a cluster's list, with one read of the journal for each batch.
func (q *Queue) RecallAll(ctx context.Context, cluster string, apps []yarn.Listed) {
	r := &q.recent
	var missing []yarn.AppID
	for _, app := range apps[:min(len(apps), maxRecalled)] {
		if q.InMemory(cluster, app.ID) != nil {
			continue
		}
		r.mu.Lock()
		if _, found := r.recalled[app.ID]; !found {
			missing = append(missing, app.ID)
		}
		r.mu.Unlock()
	}
	for ids := range slices.Chunk(missing, recentBatch) {
		records, err := q.journal.GetAll(ctx, ids)
		if err != nil {
			return
		}
		r.remember(ids, records)
	}
}

// remember keeps the records of ended jobs, and that the other ids have none.
func (r *recentEnds) remember(ids []yarn.AppID, records map[yarn.AppID]*journal.Application) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.recalled == nil || len(r.recalled)+len(ids) > maxRecalled {
		r.recalled = map[yarn.AppID]*journal.Application{}
	}
	for _, id := range ids {
		if a := records[id]; a == nil || !a.Unfinished() {
			r.recalled[id] = a
		}
	}
}

// RecallUnlessFailed is Recall for a job that a cluster lists as failed. It returns nil if the record says the same,
// which is nearly always, and then keeps no more than that.
func (q *Queue) RecallUnlessFailed(ctx context.Context, id yarn.AppID, cluster string) *journal.Application {
	r := &q.recent
	r.mu.Lock()
	agrees := r.agreed[id] == cluster
	r.mu.Unlock()
	if agrees {
		return nil
	}
	a, err := q.journal.Get(ctx, id)
	if err != nil || a != nil && (a.Cluster != cluster || a.Last.State != failed) {
		return a
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.agreed == nil || len(r.agreed) >= maxAgreed {
		r.agreed = map[yarn.AppID]string{}
	}
	r.agreed[id] = cluster
	return nil
}

// RecentEnds returns the records of a cluster's latest ended jobs, as many as its RM remembers. The first call reads
// through the journal.
func (q *Queue) RecentEnds(ctx context.Context, cluster string) ([]*journal.Application, error) {
	if err := q.readEarlierEnds(ctx); err != nil {
		return nil, err
	}
	pruned := time.Now().Add(-q.setup.Load().retention)
	q.recent.mu.Lock()
	defer q.recent.mu.Unlock()
	ends := q.recent.of(cluster)
	maps.DeleteFunc(ends.records, func(_ yarn.AppID, a *journal.Application) bool { return a.Changed.Before(pruned) })
	ends.trim()
	return slices.Collect(maps.Values(ends.records)), nil
}

func (q *Queue) readEarlierEnds(ctx context.Context) error {
	if err := q.recent.reading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer q.recent.reading.Release(1)
	for below := journal.Newest; !q.recent.read; {
		records, err := q.journal.Before(ctx, below, recentBatch)
		if err != nil {
			return err
		}
		for _, a := range records {
			q.recent.add(a)
			below = a.ID
		}
		q.recent.read = len(records) < recentBatch
	}
	return nil
}
