package queue

import (
	"cmp"
	"context"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// recordChanged keeps the indexes in step with the journal. Nothing else adds a stored job to them or takes one out.
func (q *Queue) recordChanged(before, after *journal.Application) {
	if after != nil {
		q.recent.add(after)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if before != nil {
		q.index(before, -1)
	}
	if after != nil && after.Unfinished() {
		q.index(after, +1)
	}
	if before == nil || after == nil || before.Cluster != after.Cluster || !after.Unfinished() {
		q.news++ // a job with an affinity may be waiting for this one
	}
	pending := after != nil && after.Pending != nil
	hasWaited := before != nil && before.Pending != nil && before.Pending.WaitReason != ""
	if pending && hasWaited && after.Pending.WaitReason == "" {
		q.user(after.User).rouse()
	}
	if pending && q.needsHousekeeping(after) {
		q.housekeeping.Broadcast()
	}
	if after != nil && !pending {
		for _, c := range q.callers[after.ID] {
			c.tell(after)
		}
	}
	if before != nil && before.Pending != nil && !pending {
		q.admitParked()
		q.dropIfIdle(q.user(before.User))
	}
	q.wakeDispatcher()
}

func (q *Queue) needsHousekeeping(a *journal.Application) bool {
	if a.Pending.Restored {
		return !a.Pending.RestoreChecked
	}
	return a.Stage == journal.Queued && q.setup.Load().deadline(a).Before(q.nextExpiry)
}

// index adds a job to every index that it belongs in if sign is +1, and takes it out if sign is -1.
func (q *Queue) index(a *journal.Application, sign int) {
	q.indexTurn(a, sign)
	q.listedBytes += int64(sign) * listedSize(a)
	if a.Cluster != "" {
		q.clusterQueue(a.Cluster).index(a, sign)
	}
	if a.Pending == nil {
		return
	}
	for _, home := range a.Homes() {
		q.pendingFor[home] += sign
	}
	u := q.user(a.User)
	q.charge(u, a.Pending.Size, sign)
	if a.Pending.Accepted.After(u.latest) {
		u.latest = a.Pending.Accepted
	}
	if a.Stage != journal.Queued || a.Pending.Restored {
		return
	}
	if sign > 0 {
		q.enqueue(u, a)
	} else {
		u.dequeue(a)
		q.dropSetbacks(a)
	}
}

// claim makes the caller the only task of this replica to work on a job, until it calls unclaim.
func (q *Queue) claim(id yarn.AppID) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	free := !q.claimed[id]
	q.claimed[id] = true
	return free
}

func (q *Queue) unclaim(id yarn.AppID) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.claimed, id)
	delete(q.reopening, id)
	q.wakeDispatcher()
}

// compareAndSet changes a job only if its record is still the one that the caller has seen. So a decision that was
// made on an old record, by this replica or another, has no effect. It returns the new record once that is durable,
// or nil if nothing was changed.
func (q *Queue) compareAndSet(
	ctx context.Context, seen *journal.Application, change func(*journal.Application),
) *journal.Application {
	unchanged := false
	a, err := q.journal.Update(ctx, seen.ID, func(a *journal.Application) bool {
		unchanged = a.Version == seen.Version
		if unchanged {
			change(a)
		}
		return unchanged
	})
	if err != nil {
		q.journalFailed(ctx, "cannot change a job's record", seen.ID, err)
		return nil
	}
	if !unchanged {
		return nil
	}
	return a
}

// journalFailed logs a failure, unless another has just been logged. It then pauses, since whoever tried again at once
// would fail too.
func (q *Queue) journalFailed(ctx context.Context, what string, id yarn.AppID, err error) {
	if ctx.Err() == nil {
		q.complaints.Do(func() { q.log.WarnContext(ctx, what, "application", id.String(), "cause", err) })
	}
	wait.For(ctx, retryPause)
}

// maxDiagnostics bounds the text that a record keeps, which can be a stack trace per attempt.
const maxDiagnostics = 4096

func truncate(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxDiagnostics)], "")
}

// adoptReport makes a record say what its home's report does, and tells whether that is worth a write.
func adoptReport(a *journal.Application, home string, report *yarnpb.ApplicationReport) bool {
	was := *a
	a.Stage = journal.Saved
	a.Cluster = home
	a.Queue = report.GetQueue()
	a.EndedByGateway = false
	a.MeantFor = nil
	a.Unknown = nil
	a.Last = journal.Status{
		State:       report.GetYarnApplicationState(),
		FinalStatus: report.GetFinalApplicationStatus(),
		Attempt:     report.GetCurrentApplicationAttemptId().GetAttemptId(),
		Host:        report.GetHost(),
		RPCPort:     report.GetRpcPort(),
		TrackingURL: report.GetTrackingUrl(),
		StartTime:   report.GetStartTime(),
		FinishTime:  report.GetFinishTime(),
		LaunchTime:  cmp.Or(was.Last.LaunchTime, report.GetLaunchTime()),
	}
	if a.Last.LaunchTime == 0 && a.Last.State == yarnpb.YarnApplicationState_RUNNING {
		a.Last.LaunchTime = a.Last.StartTime // one that is found running may have been so for long
		if was.Stage == journal.Saved && was.Last.State < a.Last.State {
			a.Last.LaunchTime = time.Now().UnixMilli()
		}
	}
	if yarn.Ended(a.Last.State) {
		a.Stage = journal.Ended
		a.Last.MemorySeconds = max(report.GetAppResource_Usage().GetMemorySeconds(), 0)
		a.Last.VCoreSeconds = max(report.GetAppResource_Usage().GetVcoreSeconds(), 0)
		a.Last.Diagnostics = truncate(report.GetDiagnostics()) // a live job's change with every scheduling pass
	} else if a.Digest != nil && yarn.Unsaved(a.Last.State) {
		a.Last.State = yarnpb.YarnApplicationState_ACCEPTED // an acknowledged job never reads as less
	}
	diagnosed := noteReport(a, &was, report)
	return diagnosed || a.Stage != was.Stage || a.Cluster != was.Cluster || a.Queue != was.Queue || a.Last != was.Last
}

// isTheJob tells a pending job from another application with its id, since an RM drops a submission in silence if it
// knows the id. Only names that are known are compared: an RM maps a principal by its own rules, and replaces bytes
// that are not UTF-8.
func isTheJob(report *yarnpb.ApplicationReport, a *journal.Application) bool {
	p := a.Pending
	unknownName := p.SentAs == "" && (p.Login != a.User || a.Principal != "" && p.Restored)
	sameUser := report.GetUser() == cmp.Or(p.SentAs, a.User) || unknownName
	sameName := report.GetName() == a.Name || strings.ContainsRune(a.Name, utf8.RuneError)
	return sameUser && sameName
}
