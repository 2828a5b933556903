package queue

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/journal"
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
