package queue

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	// sendTimeout is when an unanswered submit call counts as a lost reply, and gives up its slot.
	sendTimeout = 30 * time.Second
	// A job that was just sent is asked about this many times, at growing pauses, before confirmSent takes over.
	quickConfirms, firstConfirmPause = 7, 2 * time.Millisecond
)

// A delivery is one attempt to take a claimed job to one run of an RM. It has a slot there.
type delivery struct {
	setup  *setup
	to     *clusterQueue
	rm     RM
	record *journal.Application // as it was when the job was picked
	reason string               // why that cluster was chosen
	note   MigrationNote
	waited blockage // the last that its lane met
}

// deliver sends a queued job, and follows it closely for a moment, since its client may be waiting.
func (q *Queue) deliver(ctx context.Context, d *delivery) {
	defer q.unclaim(d.record.ID)
	ctx, span := q.resumeTrace(ctx, d.record, "deliver")
	defer span.End()
	var taken *journal.Application
	release := q.awaitMemory(ctx, d.setup, d.record)
	if job, placed := q.placeAgain(ctx, d.setup, d.record); job != nil {
		d.note = placed.Migration[d.to.name]
		taken = q.send(ctx, d, job)
	}
	release()
	q.endSubmit(d.to, d.record.ID)
	if taken == nil || q.savesSlowly(d.to) {
		return
	}
	backoff := wait.Backoff{First: firstConfirmPause, Max: confirmEvery}
	for range quickConfirms {
		if q.confirm(ctx, d.rm, taken) != unsaved || !backoff.Wait(ctx) {
			return
		}
	}
}

// resumeTrace goes on with the trace of a job's submit call, which may have been made on another gateway.
func (q *Queue) resumeTrace(ctx context.Context, a *journal.Application, step string) (context.Context, trace.Span) {
	return q.telemetry.Resume(ctx, a.Pending.Trace, step,
		telemetry.Application.String(a.ID.String()), telemetry.User.String(a.User))
}

// placeAgain places a queued job anew, since a cluster may have been upgraded or the routes changed while it waited.
// It returns the job if its placement stands. Otherwise it brings the record up to date, and returns nil.
func (q *Queue) placeAgain(ctx context.Context, s *setup, a *journal.Application) (Job, *Placement) {
	if clientHasLeft(a) {
		q.compareAndSet(ctx, a, withdraw)
		return nil, nil
	}
	if outlived(a) {
		q.endUnwanted(ctx, s, a)
		return nil, nil
	}
	job := q.loadJob(ctx, s, a)
	if job == nil {
		return nil, nil
	}
	placed, err := job.Place(ctx, a, q.Waiting())
	if errors.Is(err, yarn.ErrUnavailable) {
		return job, &Placement{} // what was decided before stands
	}
	if err != nil {
		q.refuse(ctx, a, err)
		return nil, nil
	}
	placed.leaveOut(a.Pending.RejectedBy)
	switch {
	case len(placed.Eligible) == 0 && placed.WaitReason == "":
		q.refuse(ctx, a, errors.New("every cluster that may run it has rejected it"))
	case placed.isStored(a.Pending):
		return job, placed
	default:
		q.compareAndSet(ctx, a, func(a *journal.Application) {
			placed.store(a.Pending)
			if len(placed.Eligible) == 0 {
				noteWait(a, time.Now(), placed.WaitReason)
			}
		})
	}
	return nil, nil
}

func (p *Placement) isStored(in *journal.Pending) bool {
	sameClusters := slices.Equal(p.Eligible, in.Eligible) && slices.Equal(p.Fallbacks, in.Fallbacks)
	return sameClusters && maps.Equal(p.StandsFor, in.StandsFor) && p.WaitReason == in.WaitReason
}

func (p *Placement) store(in *journal.Pending) {
	in.Eligible = p.Eligible
	in.Fallbacks = p.Fallbacks
	in.StandsFor = p.StandsFor
	in.WaitingOn = p.WaitingOn
	in.WaitReason = p.WaitReason
}

// clientHasLeft is true of an unmanaged AM whose submit call has returned. Only that client could have run it.
func clientHasLeft(a *journal.Application) bool {
	return a.Pending.Unmanaged && time.Now().After(a.Pending.AnswerBy)
}

// send returns the job's record if the RM has taken the job, and otherwise nil.
//
// RMs take no fencing token, so the record is the fence: it names the cluster, by a compare-and-set that has
// committed, before the first byte leaves. Whoever sends late can then only repeat the id on the same cluster.
func (q *Queue) send(ctx context.Context, d *delivery, job Job) *journal.Application {
	id := d.record.ID.String()
	ctx = hrpc.WithCallerContext(ctx, d.record.Pending.CallerContext)
	prepared, err := job.Prepare(ctx, d.record, d.to.name)
	if errors.Is(err, yarn.ErrUnavailable) {
		q.setBack(ctx, d, err)
		return nil
	}
	if err != nil {
		q.refuse(ctx, d.record, err)
		return nil
	}
	run := d.rm.RunInfo()
	sent := q.compareAndSet(ctx, d.record, func(a *journal.Application) {
		a.Stage = journal.Sent
		a.Cluster = d.to.name
		a.PlacementReason = truncate(cmp.Or(d.note.Why, d.reason))
		a.Warning = truncate(prepared.Warning)
		if d.record.Stage == journal.Queued {
			a.MovedFrom = d.note.MovedFrom
			a.Stay = d.note.Stay
		}
		d.noteSend(a, run, prepared)
		a.Pending.Sends++
		a.Pending.SentAs = prepared.Owner
		a.Pending.SentAt = time.Now()
		a.Pending.RMTimestamp = run.Timestamp
		a.Pending.RMKeepsJobs = run.KeepsJobs
	})
	if sent == nil {
		return nil
	}

	err = q.submitAsLeader(ctx, d.rm, sent, prepared.Body)
	q.update(d.to, func() { d.to.pace.answered(err) })
	switch {
	case err == nil:
		q.log.InfoContext(ctx, "sent", "application", id, "cluster", sent.Cluster, "sends", sent.Pending.Sends)
		if sent.Warning != "" {
			q.log.WarnContext(ctx, "a job may not run as meant",
				"application", id, "user", sent.User, "cause", sent.Warning)
		}
		return sent
	case errors.Is(err, hrpc.ErrNotSent):
		q.takeBack(ctx, d, sent)
	case errors.Is(err, yarn.ErrUnavailable):
		q.log.WarnContext(ctx, "no reply to a submission; its RM will be asked", "application", id, "cause", err)
	case !q.movesOnAfter(ctx, sent, err):
		q.refuseSent(ctx, sent, err)
	}
	return nil
}

// submitAsLeader sends nothing if the lease has run out. This process has then stalled, and another has taken over.
func (q *Queue) submitAsLeader(ctx context.Context, rm RM, a *journal.Application, body []byte) (err error) {
	defer q.recoverJob(a.ID, &err)
	if !q.Leading() {
		return hrpc.ErrNotSent
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return rm.Submit(ctx, a.Submitter(), body)
}

// takeBack undoes the record of a send that certainly did not reach the RM's handler. A job that was queued is queued
// again, and may go elsewhere. One that had been sent before stays bound to its cluster.
func (q *Queue) takeBack(ctx context.Context, d *delivery, sent *journal.Application) {
	q.compareAndSet(ctx, sent, func(a *journal.Application) {
		a.Stage = d.record.Stage
		a.Cluster = d.record.Cluster
		a.Pending = d.record.Pending
		a.PlacementReason = d.record.PlacementReason
		a.Warning = d.record.Warning
		a.Trail = d.record.Trail
	})
}
