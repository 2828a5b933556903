package queue

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A Submission is a checked submitApplication call.
type Submission struct {
	Request
	Job       place.Job
	Unmanaged bool
	Dialect   hrpc.Dialect
	Original  []byte    // as the client sent it
	Until     time.Time // how long the call may be parked
}

// Submit returns nil once the job is synced, and the acknowledgement is then a promise. If a cluster is ready
// for the job, it first waits briefly for that RM, so that a refusal reaches the client in place of the promise.
func (q *Queue) Submit(ctx context.Context, s *Submission) (err error) {
	defer func() {
		if yarn.Threw(err, yarn.RetryException) {
			q.Log.WarnContext(ctx, "told a client to try again", "application", s.ID.String(), "user", s.Job.User, "cause", err)
		}
	}()
	size := int64(len(s.Original))
	if limit := min(q.config().Queue.MaxSubmission, q.config().Queue.MaxBytes, q.config().Queue.MaxUserBytes); size > int64(limit) {
		return fmt.Errorf("the submission has %d bytes, and the gateway takes at most %d; move large values into files", size, limit)
	}
	digest := sha256.Sum256(s.Original)
	for {
		err := q.submit(ctx, s, digest[:])
		if !errors.Is(err, yarn.ErrUnavailable) {
			return err
		}
		if !time.Now().Before(s.Until) {
			return tryLater(err.Error())
		}
		if err := q.pauseParked(ctx, s.Job.User, size, err.Error()); err != nil {
			return err
		}
	}
}

// pauseParked is one round of waiting for the journal, or for a cluster where the job cannot be queued.
func (q *Queue) pauseParked(ctx context.Context, name string, size int64, why string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if err := q.park(name, size, why); err != nil {
		return err
	}
	defer q.unpark(name, size)
	q.mu.Unlock()
	defer q.mu.Lock()
	if !wait.For(ctx, retryPause) {
		return tryLater(why)
	}
	return nil
}

func (q *Queue) submit(ctx context.Context, s *Submission, digest []byte) error {
	answered := q.expect(s.ID)
	defer q.stopExpecting(s.ID, answered)
	a, err := q.Journal.Get(ctx, s.ID)
	if err == nil && idIsFree(a, s, digest) {
		a, err = q.store(ctx, s, digest)
	}
	if err != nil {
		return err
	}
	if a.User != s.Job.User || !bytes.Equal(a.Digest, digest) {
		return fmt.Errorf("%s was already used for another submission; get a new id", s.ID)
	}
	if a.Pending != nil {
		a = awaitAnswer(ctx, a, answered, min(time.Until(a.Pending.AnswerBy), q.patience(s)))
	}
	return q.answer(context.WithoutCancel(ctx), a)
}

// awaitAnswer passes over what another replica had stored about an earlier use of the id.
func awaitAnswer(ctx context.Context, a *journal.Application, answered <-chan *journal.Application, patience time.Duration) *journal.Application {
	for timeout := time.After(patience); ; {
		select {
		case later := <-answered:
			if later.Version > a.Version {
				return later
			}
		case <-timeout:
			return a
		case <-ctx.Done():
			return a
		}
	}
}

// idIsFree follows an RM, where the id of a submission that it turned down can be used again.
func idIsFree(a *journal.Application, s *Submission, digest []byte) bool {
	if a == nil || a.Stage == "" {
		return true
	}
	refusal := a.Refusal
	return refusal != nil && a.User == s.Job.User && a.Kill == "" &&
		(refusal.Class == yarn.RetryException || refusal.Reported && !bytes.Equal(a.Digest, digest))
}

// unmanagedPatience leaves time for another replica to take the lead.
const unmanagedPatience = 10 * time.Second

func (q *Queue) patience(s *Submission) time.Duration {
	if s.Unmanaged {
		return max(q.config().Queue.Confirm, unmanagedPatience)
	}
	return q.config().Queue.Confirm
}

func (q *Queue) store(ctx context.Context, s *Submission, digest []byte) (*journal.Application, error) {
	placed, err := q.Place(ctx, &s.Request)
	if err != nil {
		return nil, err
	}
	fresh := journal.Application{
		ID: s.ID, Stage: journal.Queued, Digest: digest,
		User: s.Job.User, Name: s.Job.Name, Queue: s.Job.Queue, Type: s.Job.Type, Tags: s.Job.Tags, Label: s.Job.Label,
		ViewACL: s.Job.ViewACL, ModifyACL: s.Job.ModifyACL,
		Pending: &journal.Pending{
			Dialect: s.Dialect, Login: s.User.Name, RealUser: s.User.Real, Authenticated: s.User.Authenticated, Size: int64(len(s.Original)),
			Unmanaged: s.Unmanaged, Eligible: placed.Eligible, WaitReason: placed.Waits, WaitingOn: placed.Awaited,
			PlacementHash: placed.Likeness, Trace: telemetry.Traceparent(ctx),
		},
	}
	if err := q.reserve(ctx, fresh.User, fresh.Pending.Size, s.Until); err != nil {
		return nil, err
	}
	defer q.unreserve(fresh.User, fresh.Pending.Size)
	if why := q.accept(&fresh, q.patience(s)); why != "" && s.Unmanaged {
		return nil, fmt.Errorf("an unmanaged AM is never queued, and its clusters are %w: %s", yarn.ErrUnavailable, why)
	}
	stored := false
	a, err := q.Journal.UpdateWithBody(ctx, s.ID, s.Original, func(a *journal.Application) bool {
		if stored = idIsFree(a, s, digest); stored {
			*a = fresh
		}
		return stored
	})
	if stored && err == nil {
		q.Log.InfoContext(ctx, "queued", "application", s.ID.String(), "user", fresh.User, "dialect", s.Dialect.String(), "bytes", len(s.Original))
	}
	return a, err
}

// accept gives a job its place in line, and decides whether its call waits for the RM. If not, it says why.
func (q *Queue) accept(a *journal.Application, patience time.Duration) (why string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	u, now := q.user(a.User), time.Now().Round(0)
	// After the user's last job, even if this replica's clock is behind.
	if a.Pending.Accepted = now; !now.After(u.latest) {
		a.Pending.Accepted = u.latest.Add(time.Microsecond)
	}
	u.latest, a.Pending.AnswerBy = a.Pending.Accepted, a.Pending.Accepted
	a.Submitted = now.UnixMilli()
	a.Last = journal.Status{State: yarnpb.YarnApplicationState_ACCEPTED, StartTime: a.Submitted}
	if l := u.lanes[keyOf(a)]; l != nil && l.jobs[0].Pending.AnswerBy.Before(now) && !a.Pending.Unmanaged {
		return "earlier jobs are waiting"
	}
	o, why := q.outletFor(a)
	if o == nil {
		return why
	}
	if o.slow(q.config().Queue.Confirm) && !a.Pending.Unmanaged {
		return "its cluster is slow"
	}
	a.Pending.AnswerBy = now.Add(patience)
	return ""
}

// expect returns a channel that gets the job's record once it is no longer pending.
func (q *Queue) expect(id yarn.AppID) chan *journal.Application {
	q.mu.Lock()
	defer q.mu.Unlock()
	answered := make(chan *journal.Application, 1)
	q.callers[id] = append(q.callers[id], answered)
	return answered
}

func (q *Queue) stopExpecting(id yarn.AppID, answered chan *journal.Application) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.callers[id] = slices.DeleteFunc(q.callers[id], func(c chan *journal.Application) bool { return c == answered }); len(q.callers[id]) == 0 {
		delete(q.callers, id)
	}
}

// answer is what the client hears of a stored job.
func (q *Queue) answer(ctx context.Context, a *journal.Application) error {
	if a.Pending != nil && a.Pending.Unmanaged {
		// Its client must be there to run the AM, so it hears success only from an RM.
		if a.Stage == journal.Queued {
			q.swap(ctx, a, withdraw)
		}
		return fmt.Errorf("an unmanaged AM is never queued, and its cluster is %w: it has not saved the job yet", yarn.ErrUnavailable)
	}
	if a.Refusal == nil {
		return nil
	}
	if !a.Refusal.Reported {
		q.swap(ctx, a, func(a *journal.Application) {
			a.Refusal = &journal.Refusal{Class: a.Refusal.Class, Message: a.Refusal.Message, Reported: true}
		})
	}
	return &hrpc.Error{Class: a.Refusal.Class, Message: a.Refusal.Message}
}
