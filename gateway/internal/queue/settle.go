package queue

import (
	"context"
	"fmt"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// settle takes a job out of the stage "sent", by the report of an application that its RM has saved under its id.
func (q *Queue) settle(ctx context.Context, a *journal.Application, report *yarnpb.ApplicationReport) {
	switch {
	case !isTheJob(report, a):
		q.compareAndSet(ctx, a, func(a *journal.Application) {
			finishLocally(a, failed, fmt.Sprintf(
				"cluster %q already has another application with this id, so this one cannot run", a.Cluster))
			a.Cluster = ""
		})
	case a.Kill == "" && q.movesOn(ctx, a, report):
	case yarn.WasInterrupted(report):
		q.settleInterrupted(ctx, a, report)
	default:
		ctx, span := q.resumeTrace(ctx, a, "confirm")
		defer span.End()
		q.compareAndSet(ctx, a, func(a *journal.Application) { adoptReport(a, a.Cluster, report) })
	}
}

// settleInterrupted is for a job that its RM has saved as failed, and so ignores from now on, and that no other
// cluster can take.
func (q *Queue) settleInterrupted(ctx context.Context, a *journal.Application, report *yarnpb.ApplicationReport) {
	q.log.WarnContext(ctx, "an RM failed a job as it stopped", "application", a.ID.String(), "cluster", a.Cluster)
	q.compareAndSet(ctx, a, func(a *journal.Application) {
		adoptReport(a, a.Cluster, report)
		a.Warning = fmt.Sprintf("the ResourceManager of cluster %q was stopping or failing over when this job came, "+
			"and saved it as failed. It never ran; submit it again under a new id", a.Cluster)
		a.Last.Diagnostics = truncate(a.Last.Diagnostics + "\n" + yarn.DiagnosticsPrefix + a.Warning + ".")
	})
}
