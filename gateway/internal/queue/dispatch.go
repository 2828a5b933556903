package queue

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
)

// dispatchEvery catches what no event announces, such as a cluster coming up or the ramp rising.
const dispatchEvery = 50 * time.Millisecond

func (q *Queue) dispatch(ctx, sends context.Context) {
	tick := time.NewTicker(dispatchEvery)
	defer tick.Stop()
	for clusters := q.clusterStates(); ; q.serveTurns(sends, clusters) {
		select {
		case <-ctx.Done():
			return
		case <-q.wake:
		case <-tick.C:
			clusters = q.clusterStates()
		}
	}
}

// clusterStates changes when a cluster comes, goes or is upgraded, or the settings change, and so may suit other jobs than before.
func (q *Queue) clusterStates() string {
	var states strings.Builder
	fmt.Fprintf(&states, "%p", q.setup.Load())
	for _, c := range q.setup.Load().clusters {
		if session := c.ResponsiveOrNil(); session != nil {
			states.WriteString(session.Profile().Release)
		}
		states.WriteByte('\n')
	}
	return states.String()
}

// serveTurns gives users one job each in turn, for as long as any can be sent. One who was served goes to the back.
// It also places again the jobs that cannot go anywhere.
func (q *Queue) serveTurns(ctx context.Context, clusters string) {
	if !q.leading() {
		q.forgetIdleTurns()
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for at := 0; at < len(q.turns) && q.anySlot(); {
		u := q.turns[at]
		if len(u.lanes) > 0 && !q.serve(ctx, u, clusters) {
			at++
			continue
		}
		if q.turns = slices.Delete(q.turns, at, at+1); len(u.lanes) > 0 {
			q.turns = append(q.turns, u)
		} else {
			u.inTurn = false
			q.dropIfIdle(u)
		}
	}
}

func (q *Queue) forgetIdleTurns() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.turns = slices.DeleteFunc(q.turns, func(u *user) bool {
		u.inTurn = len(u.lanes) > 0
		q.dropIfIdle(u)
		return !u.inTurn
	})
}

func (q *Queue) anySlot() bool {
	for _, o := range q.setup.Load().outlets {
		if o.cluster.Load().ResponsiveOrNil() != nil && q.hasSlot(o) {
			return true
		}
	}
	return false
}

// serve sends the oldest of a user's jobs that can go now, and tells whether there was one.
func (q *Queue) serve(ctx context.Context, u *user, clusters string) bool {
	var oldest *journal.Application
	var to *outlet
	for _, l := range u.lanes {
		a := q.head(l)
		if a == nil {
			continue
		}
		o, _ := q.outletFor(a)
		if now := placementOf(a, clusters); o == nil && l.placed != now && a == l.jobs[0] && q.placing.TryAcquire(1) {
			l.placed, q.busy[a.ID] = now, true
			q.tasks.Go(func() {
				defer q.placing.Release(1)
				defer q.unclaim(a.ID)
				q.prepare(ctx, a)
			})
		}
		if o != nil && q.isOpen(o) && o.inOrder(a) && q.noneAhead(l, a) && (oldest == nil || journal.ByAcceptance(a, oldest) < 0) {
			oldest, to = a, o
		}
	}
	if oldest == nil {
		return false
	}
	q.busy[oldest.ID] = true
	to.takeOff(oldest)
	session, why := to.surveyed, q.whyThere(oldest, to)
	q.tasks.Go(func() { q.deliver(ctx, to, session, oldest, why) })
	return true
}

func (q *Queue) isOpen(o *outlet) bool {
	session := o.cluster.Load().ResponsiveOrNil()
	return session != nil && o.surveyed == session && o.confirmed == session && !session.Run().ConfPending && q.hasSlot(o)
}

// noneAhead is false while a task is at work on an earlier job that is still queued, and may stay so.
func (q *Queue) noneAhead(l *lane, a *journal.Application) bool {
	return l.jobs[0] == a || l.jobs[0].Pending.AnswerBy.After(a.Pending.Accepted)
}
