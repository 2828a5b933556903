package queue

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// unmanagedWait is the least time that an unmanaged AM's call waits for its RM. It leaves time for another replica
// to take the lease.
const unmanagedWait = 10 * time.Second

// maxCallerContext bounds what a record keeps of one. Hadoop's own audit logs cut it at 128 bytes.
const maxCallerContext = 4096

// A Submission is a submitApplication call, as its client sent it.
type Submission struct {
	User    auth.User
	Dialect hrpc.Dialect
	Body    []byte
	Until   time.Time // how long the call may be parked
}

// A caller is a submit call that is still open. Its fields change only while it is not in [Queue.callers].
type caller struct {
	*Submission
	Description
	digest   []byte
	setup    *setup
	job      Job                       // as that setup's planner loaded it
	answered chan *journal.Application // has the job's latest record, once that is no longer pending
}

// Submit returns nil once the job is synced, and that acknowledgement is a promise. If a cluster is ready for the
// job, Submit first waits briefly for that RM, so that a refusal reaches the client in place of the promise.
// Repeating a submission is harmless.
func (q *Queue) Submit(ctx context.Context, s *Submission) error {
	limits := q.setup.Load()
	size := int64(len(s.Body))
	if limit := min(limits.MaxSubmission, limits.MaxBytes, limits.MaxUserBytes); size > int64(limit) {
		return fmt.Errorf("the submission has %d bytes, and the gateway takes at most %d; move large values into files",
			size, limit)
	}
	digest := sha256.Sum256(s.Body)
	c := &caller{Submission: s, digest: digest[:], answered: make(chan *journal.Application, 1)}
	err := q.submitUntil(ctx, c)
	if yarn.Threw(err, yarn.RetryException) {
		q.log.WarnContext(ctx, "told a client to try again",
			"application", c.ID.String(), "user", s.User.Short(), "cause", err)
	}
	return err
}

// submitUntil tries again while the journal, or the cluster of an unmanaged AM, is unavailable.
func (q *Queue) submitUntil(ctx context.Context, c *caller) error {
	for {
		if current := q.setup.Load(); current != c.setup {
			job, err := current.planner.Load(c.User, c.Dialect, c.Body)
			if err != nil {
				return err
			}
			c.setup = current
			c.job = job
			c.Description = job.Describe()
		}
		err := q.submitOnce(ctx, c)
		if !errors.Is(err, yarn.ErrUnavailable) {
			return err
		}
		if !time.Now().Before(c.Until) {
			return tryLater(err.Error())
		}
		if err := q.pauseParked(ctx, c.User.Short(), int64(len(c.Body)), err.Error()); err != nil {
			return err
		}
	}
}

func (q *Queue) submitOnce(ctx context.Context, c *caller) error {
	q.addCaller(c)
	defer q.removeCaller(c)
	a, err := q.journal.Get(ctx, c.ID)
	if err == nil && a == nil {
		a, err = q.findUnrecorded(ctx, c)
	}
	if err == nil && c.idIsFree(a) {
		a, err = q.store(ctx, c)
	}
	if err != nil {
		return err
	}
	if !c.isAbout(a) {
		return fmt.Errorf("%s was already used for another submission; get a new id", c.ID)
	}
	if a.Unknown != nil {
		return q.submitRepeated(ctx, a)
	}
	if a.Pending != nil {
		a = c.awaitAnswer(ctx, a)
	}
	return q.answer(context.WithoutCancel(ctx), a)
}

// isAbout tells whether a record is that of the caller's job. Of one that was first sent straight to its cluster, only
// the user and the name are known.
func (c *caller) isAbout(a *journal.Application) bool {
	return a.User == c.User.Short() && (bytes.Equal(a.Digest, c.digest) || a.Digest == nil && a.Name == c.Name)
}

// idIsFree follows an RM, where the id of a submission that was turned down can be used again. The very same
// submission gets the same refusal, since its client may only have missed the reply.
func (c *caller) idIsFree(a *journal.Application) bool {
	if a == nil || a.Stage == "" {
		return true
	}
	if a.Refusal == nil || a.User != c.User.Short() || a.Kill != "" {
		return false
	}
	return a.Refusal.Class == yarn.RetryException || a.Refusal.Reported && !bytes.Equal(a.Digest, c.digest)
}

// longestWait is how long the call may wait for an RM's answer.
func (c *caller) longestWait() time.Duration {
	if c.Unmanaged {
		return max(c.setup.Confirm, unmanagedWait)
	}
	return c.setup.Confirm
}

// awaitAnswer returns the job's record once an RM has saved or refused it, or else the pending one.
func (c *caller) awaitAnswer(ctx context.Context, a *journal.Application) *journal.Application {
	timeout := time.After(min(time.Until(a.Pending.AnswerBy), c.longestWait()))
	for {
		select {
		case later := <-c.answered:
			if later.Version > a.Version { // an earlier version is about an earlier use of the id
				return later
			}
		case <-timeout:
			return a
		case <-ctx.Done():
			return a
		}
	}
}

// store places a job and syncs it. It returns the id's record, which is another call's if that was quicker.
func (q *Queue) store(ctx context.Context, c *caller) (*journal.Application, error) {
	placed, err := c.job.Place(ctx, nil, q.Waiting())
	if err != nil {
		return nil, err
	}
	fresh := c.newRecord(placed)
	fresh.Pending.Trace = telemetry.Traceparent(ctx)
	fresh.Trail.TraceID = telemetry.TraceID(ctx)
	if given := hrpc.EncodedCallerContext(ctx); len(given) <= maxCallerContext {
		fresh.Pending.CallerContext = bytes.Clone(given) // it shares the memory of the whole request
	}
	if err := q.reserve(ctx, fresh, c.Until); err != nil {
		return nil, err
	}
	defer q.unreserve(fresh.User, fresh.Pending.Size)
	if why := q.accept(fresh, c.longestWait()); why != "" && c.Unmanaged {
		return nil, fmt.Errorf("an unmanaged AM is never queued, and its clusters are %w: %s", yarn.ErrUnavailable, why)
	}
	if c.Lifetime > 0 {
		fresh.Pending.Expires = time.Now().Add(c.Lifetime)
	}
	stored := false
	a, err := q.journal.UpdateWithBody(ctx, c.ID, c.Body, func(a *journal.Application) bool {
		stored = c.idIsFree(a)
		if stored {
			*a = *fresh
		}
		return stored
	})
	if stored && err == nil {
		q.log.InfoContext(ctx, "queued",
			"application", c.ID.String(), "user", fresh.User, "dialect", c.Dialect.String(), "bytes", len(c.Body))
	}
	return a, err
}

func (c *caller) newRecord(placed *Placement) *journal.Application {
	return &journal.Application{
		ID:         c.ID,
		Stage:      journal.Queued,
		Digest:     c.digest,
		User:       c.User.Short(),
		Principal:  c.User.Principal,
		Name:       c.Name,
		Queue:      c.Queue,
		NamedQueue: cmp.Or(c.Queue, scheduler.DefaultQueue),
		Type:       c.Type,
		Tags:       c.Tags,
		Label:      c.Label,
		ViewACL:    c.ViewACL,
		ModifyACL:  c.ModifyACL,
		Pending: &journal.Pending{
			Dialect:       c.Dialect,
			Login:         c.User.Name,
			RealUser:      c.User.Real,
			Authenticated: c.User.Authenticated,
			From:          c.User.From,
			ProxyFrom:     c.User.ProxyFrom,
			Protection:    c.User.Protection,
			Anonymous:     c.User.Anonymous,
			ByREST:        c.User.ByREST,
			Size:          int64(len(c.Body)),
			Unmanaged:     c.Unmanaged,
			Priority:      c.Priority,
			Eligible:      placed.Eligible,
			Fallbacks:     placed.Fallbacks,
			StandsFor:     placed.StandsFor,
			WaitReason:    placed.WaitReason,
			WaitingOn:     placed.WaitingOn,
			PlacementHash: placed.Hash,
		},
	}
}

// accept gives a job its place in line, and decides whether its call waits for the RM. If not, it says why.
func (q *Queue) accept(a *journal.Application, longestWait time.Duration) (why string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := q.setup.Load()
	u := q.user(a.User)
	now := time.Now().Round(0)
	a.Pending.Accepted = now
	if !now.After(u.latest) { // it comes after the user's last job, even if this replica's clock is behind
		a.Pending.Accepted = u.latest.Add(time.Microsecond)
	}
	u.latest = a.Pending.Accepted
	a.Pending.AnswerBy = a.Pending.Accepted
	a.Submitted = now.UnixMilli()
	a.Last = journal.Status{State: yarnpb.YarnApplicationState_ACCEPTED, StartTime: a.Submitted}
	if why = s.whyWaits(u, a); why == "" {
		a.Pending.AnswerBy = now.Add(longestWait)
	} else {
		noteWait(a, now, why)
	}
	return why
}

// whyWaits is empty if a cluster is ready for a new job. The caller holds the lock.
func (s *setup) whyWaits(u *user, a *journal.Application) string {
	c, why := s.bestCluster(a)
	if c == nil {
		return cmp.Or(why, "no cluster suits it")
	}
	l := u.lanes[keyOf(a)]
	if l != nil && l.jobs[0].Pending.AnswerBy.Before(time.Now()) && !a.Pending.Unmanaged {
		return "earlier jobs are waiting"
	}
	if c.slow(s.Confirm) && !a.Pending.Unmanaged {
		return "its cluster is slow"
	}
	return ""
}

// answer returns what the client hears of a stored job.
func (q *Queue) answer(ctx context.Context, a *journal.Application) error {
	if a.Pending != nil && a.Pending.Unmanaged {
		// Its client must be there to run the AM, so it hears of success only from an RM.
		if a.Stage == journal.Queued {
			q.compareAndSet(ctx, a, withdraw)
		}
		return fmt.Errorf("an unmanaged AM is never queued, and its cluster is %w: it has not saved the job yet",
			yarn.ErrUnavailable)
	}
	if a.Refusal == nil {
		return nil
	}
	if !a.Refusal.Reported {
		q.compareAndSet(ctx, a, func(a *journal.Application) {
			a.Refusal = &journal.Refusal{Class: a.Refusal.Class, Message: a.Refusal.Message, Reported: true}
		})
	}
	return &hrpc.Error{Class: a.Refusal.Class, Message: a.Refusal.Message}
}

func (q *Queue) addCaller(c *caller) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.callers[c.ID] = append(q.callers[c.ID], c)
}

func (q *Queue) removeCaller(c *caller) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.callers[c.ID] = slices.DeleteFunc(q.callers[c.ID], func(other *caller) bool { return other == c })
	if len(q.callers[c.ID]) == 0 {
		delete(q.callers, c.ID)
	}
	c.discardAnswer()
}

// tell never blocks: it runs under the lock, so nothing else can fill the channel.
func (c *caller) tell(a *journal.Application) {
	c.discardAnswer()
	c.answered <- a
}

func (c *caller) discardAnswer() {
	select {
	case <-c.answered:
	default:
	}
}

// loadedByCaller returns the job as an open submit call has loaded it, if loading it again would give the same.
// So a job that goes straight through is decoded once, and its body is not read back.
func (q *Queue) loadedByCaller(s *setup, a *journal.Application) Job {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range q.callers[a.ID] {
		sameCall := c.User == a.Submitter() && c.Dialect == a.Pending.Dialect && bytes.Equal(c.digest, a.Digest)
		if sameCall && c.setup == s {
			return c.job
		}
	}
	return nil
}
