package queue

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	failed = yarnpb.YarnApplicationState_FAILED
	killed = yarnpb.YarnApplicationState_KILLED

	expireEvery = 500 * time.Millisecond
)

// endHere ends a job on the gateway's own word.
func endHere(a *journal.Application, state yarnpb.YarnApplicationState, why string) {
	a.Stage, a.EndedByGateway = journal.Ended, true
	a.Last.State, a.Last.FinalStatus = state, yarnpb.FinalApplicationStatus_APP_FAILED
	if state == killed {
		a.Last.FinalStatus = yarnpb.FinalApplicationStatus_APP_KILLED
	}
	a.Last.Diagnostics, a.Last.FinishTime = yarn.DiagnosticsPrefix+why+".", time.Now().UnixMilli()
}

// stop ends a pending job for good. If it may have reached an RM, it is killed whenever that RM shows it.
func stop(a *journal.Application, state yarnpb.YarnApplicationState, why string) {
	if a.Stage == journal.Sent || a.Pending.Restored {
		a.Kill = yarn.DiagnosticsPrefix + why
		why += ". It may have reached a cluster, and is killed there as soon as it shows"
	} else {
		why += ". It never started"
	}
	endHere(a, state, why)
}

// withdraw takes back an unmanaged AM that could not be sent while its client waited. Its id stays free.
func withdraw(a *journal.Application) {
	const why = "an unmanaged AM is never queued, and no cluster could take this one in time"
	endHere(a, failed, why)
	a.Refusal = &journal.Refusal{Class: yarn.RetryException, Message: yarn.DiagnosticsPrefix + why}
}

// refuse ends a job that an RM or placement has turned down. A client that is still waiting gets the exception.
func (q *Queue) refuse(ctx context.Context, a *journal.Application, err error) {
	refusal := &journal.Refusal{Class: yarn.Exception, Message: cut(yarn.DiagnosticsPrefix + err.Error())}
	text := refusal.Message
	if thrown, ok := errors.AsType[*hrpc.Error](err); ok {
		refusal.Class, refusal.Message = thrown.Class, cut(thrown.Message)
		if text = thrown.Text(); a.Cluster != "" {
			text = fmt.Sprintf("Cluster %q refused the application: %s", a.Cluster, thrown)
		}
	}
	if q.swap(ctx, a, func(a *journal.Application) {
		// After one send that was answered, nothing is on its way. After more, an earlier one may be.
		if a.Stage == journal.Sent && (a.Pending.Sends > 1 || text == refusal.Message) {
			a.Kill = yarn.DiagnosticsPrefix + "it was reported as refused"
		} else {
			a.Cluster = ""
		}
		endHere(a, failed, "")
		a.Refusal, a.Last.Diagnostics = refusal, cut(text)
	}) != nil {
		q.Log.InfoContext(ctx, "refused", "application", a.ID.String(), "cluster", a.Cluster, "exception", refusal.Class)
	}
}

// Kill stores a kill for a job that the caller may kill, and returns its record. A pending job ends at once.
// One that an RM has saved ends when that RM has killed it.
func (q *Queue) Kill(ctx context.Context, id yarn.AppID, by string) (*journal.Application, error) {
	stored := false
	a, err := q.Journal.Update(ctx, id, func(a *journal.Application) bool {
		why := "killed by " + by
		if stored = a.Pending != nil || a.Stage == journal.Saved && a.Kill == ""; a.Pending != nil {
			stop(a, killed, why)
		} else {
			a.Kill = yarn.DiagnosticsPrefix + why
		}
		return stored
	})
	if err != nil || !stored {
		return a, err
	}
	q.Log.InfoContext(ctx, "killed", "application", id.String(), "by", by)
	if o := q.outlet(a.Cluster); o != nil {
		if session := o.cluster.Load().ResponsiveOrNil(); session != nil {
			_ = applyKill(ctx, session, a) // the watcher tries again
		}
	}
	return a, nil
}

// applyKill acts as the job's owner: an admin of the gateway need not be one of the cluster.
func applyKill(ctx context.Context, session *cluster.Session, a *journal.Application) error {
	ctx, cancel := context.WithTimeout(ctx, stuckAfter)
	defer cancel()
	request := yarn.Encode(&yarnpb.KillApplicationRequest{ApplicationId: a.ID.Proto(), Diagnostics: &a.Kill})
	_, err := session.Call(ctx, auth.User{Name: a.User}, yarn.ForceKillApplication, request, nil)
	return err
}

// MarkLost ends the record of a saved job that its home no longer knows, and returns it as it then stands.
// "Not found" would make clients submit the job again.
func (q *Queue) MarkLost(ctx context.Context, seen *journal.Application) (*journal.Application, error) {
	if seen.Stage != journal.Saved {
		return seen, nil
	}
	return q.Journal.Update(ctx, seen.ID, func(a *journal.Application) bool {
		if a.Stage != journal.Saved || a.Cluster != seen.Cluster {
			return false
		}
		endHere(a, failed, fmt.Sprintf("outcome unknown. Cluster %q no longer knows this application, which was last seen as %s. "+
			"Its ResourceManager may have restarted without recovery", a.Cluster, a.Last.State))
		return true
	})
}

// expire fails the jobs that no RM has saved within max_wait. Those from a backup wait for the operator.
func (q *Queue) expire(ctx context.Context) {
	before := time.Now().Add(-q.config().Queue.MaxWait)
	var work errgroup.Group
	work.SetLimit(workers)
	for _, a := range q.Journal.Unfinished(func(a *journal.Application) bool {
		return a.Pending != nil && !a.Pending.Restored && a.Pending.Accepted.Before(before)
	}) {
		if a.Stage == journal.Sent && !q.hadItsChance(a) {
			continue
		}
		why := fmt.Sprintf("expired after queue.max_wait (%s) while %s", q.config().Queue.MaxWait, q.Why(a))
		work.Go(func() error {
			if q.swap(ctx, a, func(a *journal.Application) { stop(a, failed, why) }) != nil {
				q.Log.Warn("expired", "application", a.ID.String(), "user", a.User, "cause", why)
			}
			return nil
		})
	}
	_ = work.Wait() // no task fails
}

// hadItsChance is false while a sent job may be running and its RM has yet to be asked, as just after a start.
func (q *Queue) hadItsChance(a *journal.Application) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	o := q.outlet(a.Cluster)
	if o == nil || o.cluster.Load().LongDown() {
		return true
	}
	session := o.cluster.Load().ResponsiveOrNil()
	return o.confirmed != nil && (session == nil || session == o.confirmed) && time.Since(a.Pending.SentAt) > min(q.config().Queue.MaxWait, time.Minute)
}

// prune forgets jobs that ended longer ago than the retention. If a cluster still knows one, a search finds it.
func (q *Queue) prune(ctx context.Context) {
	if err := q.Journal.Prune(ctx, time.Now().Add(-q.config().Retention)); err != nil && ctx.Err() == nil {
		q.Log.Warn("cannot prune the journal", "cause", err)
	}
}
