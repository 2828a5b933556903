package queue

import (
	"context"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// maxUnstoredEnds is the most ends that are kept in memory because they could not be stored when they were seen.
const maxUnstoredEnds = 1000

// An unstoredKey names a job as one cluster has it.
type unstoredKey struct {
	cluster string
	id      yarn.AppID
}

// RecordEnds is [Queue.RecordEnd] for several reports. It decodes only a few at a time.
func (q *Queue) RecordEnds(ctx context.Context, rm RM, apps []yarn.Listed) error {
	return forEach(apps, func(app yarn.Listed) error {
		report, err := app.Decode()
		if err == nil {
			_, err = q.RecordEnd(ctx, rm, report)
		}
		return err
	})
}

// RecordEnd stores the end that an RM has reported, and returns the job's record as it then stands, which may be nil.
// Whoever passes an end on to a client calls it first, so that the client is never told otherwise.
//
// A client does not wait long for the journal. So an end that cannot be stored now is kept, in case its RM forgets it.
func (q *Queue) RecordEnd(ctx context.Context, rm RM, report *yarnpb.ApplicationReport) (*journal.Application, error) {
	a, err := q.storeEnd(ctx, rm, report)
	if err != nil || a != nil && a.Cluster == rm.Name() && !a.HasEnd() {
		kept := proto.CloneOf(report)
		kept.Diagnostics = new(strings.Clone(truncate(report.GetDiagnostics())))
		q.unstoredEnds.Add(unstoredKey{rm.Name(), yarn.IDOf(report.GetApplicationId())}, kept)
	}
	return a, err
}

// unstoredEnd returns the report of an end that a client may have been told and that the record lacks, or nil.
func (q *Queue) unstoredEnd(a *journal.Application) *yarnpb.ApplicationReport {
	report, _ := q.unstoredEnds.Peek(unstoredKey{a.Cluster, a.ID})
	return report
}

func (q *Queue) storeEnd(ctx context.Context, rm RM, report *yarnpb.ApplicationReport) (*journal.Application, error) {
	id := yarn.IDOf(report.GetApplicationId())
	a, err := q.journal.Get(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case a == nil && !q.deservesRecord(ctx, rm, report):
		return nil, nil
	case a == nil:
	case a.HasEnd():
		return a, nil
	case a.Pending != nil && (a.Cluster != rm.Name() || a.Pending.Restored):
		return a, nil
	case report.GetDiagnostics() == yarn.NotAvailable: // whoever asked may not view the job
		if whole, err := rm.Report(ctx, a.Owner(), id); err == nil && yarn.Ended(whole.GetYarnApplicationState()) {
			report = whole
		}
	}
	if a != nil && a.Pending != nil {
		q.settle(ctx, a, report)
		now, err := q.journal.Get(ctx, id)
		if now != nil && now.Version != a.Version && !now.HasEnd() { // another task may have gone by an older report
			return q.storeEnd(ctx, rm, report)
		}
		return now, err
	}
	return q.journal.Update(ctx, id, func(a *journal.Application) bool { return q.follow(a, rm.Name(), report) })
}

// deservesRecord is false for an end that is older than the retention, and for the rejection of a job that may have
// gone on to another cluster. One whose id is its RM's own was sent straight there, or while it was the only cluster.
func (q *Queue) deservesRecord(ctx context.Context, rm RM, report *yarnpb.ApplicationReport) bool {
	s := q.setup.Load()
	id := yarn.IDOf(report.GetApplicationId())
	switch {
	case time.Since(time.UnixMilli(report.GetFinishTime())) > s.retention:
		return false
	case !MayBeRejected(report) || len(s.clusters) == 1 || id.Timestamp == rm.RunInfo().Timestamp:
		return true
	case yarn.Rejected(report):
		return false
	}
	whole, err := rm.Report(ctx, auth.User{Name: report.GetUser()}, id)
	return err != nil || !yarn.Rejected(whole) // the gateway has sent no job of a user whom it cannot act for
}
