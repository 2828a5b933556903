package queue

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
)

// DependsOn lists the unfinished jobs that a cluster has, or that no other could run.
func (q *Queue) DependsOn(ctx context.Context, cluster string) []*journal.Application {
	q.journal.Refresh(ctx)
	return q.journal.Unfinished(func(a *journal.Application) bool { return dependsOn(a, cluster) })
}

func dependsOn(a *journal.Application, cluster string) bool {
	homes := a.Homes()
	return len(homes) > 0 && !slices.ContainsFunc(homes, func(name string) bool { return name != cluster })
}

// Retire ends the jobs of a cluster that is gone for good. Those that never left the queue have failed, and how the
// others ended is unknown. It returns how many there were of each.
func (q *Queue) Retire(ctx context.Context, cluster string) (neverSent, unknown int, err error) {
	var counting sync.Mutex
	err = forEach(q.DependsOn(ctx, cluster), func(seen *journal.Application) error {
		// The dispatcher may prefer the cluster again at once, for as long as it is in the config.
		if hasOthers, err := q.placeWithout(ctx, seen, cluster); hasOthers || err != nil {
			return err
		}
		ended := false
		a, err := q.journal.Update(ctx, seen.ID, func(a *journal.Application) bool {
			ended = a.Stage != "" && a.Unfinished() && dependsOn(a, cluster)
			switch {
			case !ended:
			case a.Stage == journal.Queued && !a.Pending.Restored:
				abort(a, failed, fmt.Sprintf("cluster %q was retired, and no other could run this job", cluster))
			default:
				endUnknown(a, fmt.Sprintf("Cluster %q was retired, and this application was last seen as %s",
					cluster, a.Last.State))
			}
			return ended
		})
		counting.Lock()
		defer counting.Unlock()
		switch {
		case err != nil || !ended:
		case a.Unknown != nil:
			unknown++
		default:
			neverSent++
		}
		return err
	})
	if err == nil {
		q.log.InfoContext(ctx, "retired", "cluster", cluster, "failed", neverSent, "unknown", unknown)
	}
	return neverSent, unknown, err
}

// placeWithout gives a queued job the other clusters that could run it, and tells whether there are any. Its stored
// placement may be old, and names only those that suited it best.
func (q *Queue) placeWithout(ctx context.Context, seen *journal.Application, cluster string) (bool, error) {
	if seen.Stage != journal.Queued || seen.Pending.Restored {
		return false, nil
	}
	defer q.awaitMemory(ctx, q.setup.Load(), seen)()
	var placed *Placement
	job, err := q.load(ctx, q.setup.Load(), seen)
	if err == nil {
		placed, err = q.placeBeside(ctx, job, seen, cluster)
	}
	if errors.Is(err, yarn.ErrUnavailable) {
		return false, err
	}
	if err != nil {
		return false, nil //nolint:nilerr // no other cluster takes it
	}
	others := slices.Concat(placed.Eligible, placed.WaitingOn)
	// A cluster that lacks the job's queue is placed too, as a last resort. One whose queues are not known may have it.
	if err := job.CheckMove(ctx, others); len(others) == 0 || err != nil && !errors.Is(err, yarn.ErrUnavailable) {
		return false, nil //nolint:nilerr // no other cluster could run it
	}
	_, err = q.journal.Update(ctx, seen.ID, func(a *journal.Application) bool {
		if a.Stage == journal.Queued {
			placed.store(a.Pending)
		}
		return a.Stage == journal.Queued
	})
	return true, err
}
