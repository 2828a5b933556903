package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

// A job that cannot go anywhere is placed again at once when the epoch changes. One that waits for something, such as
// a node or a file, is also placed again after any news, but no sooner than placePause. Any such job is after
// placeEvery, since time alone can change the outcome, as when a token expires.
const placePause, placeEvery = time.Second, 30 * time.Second

// dispatch starts deliveries until ctx ends. They run under sends, which lasts a little longer.
func (q *Queue) dispatch(ctx, sends context.Context) {
	for {
		pause := q.dispatchRound(sends)
		if !wait.ForChange(ctx, q.wake, pause) {
			return
		}
	}
}

// dispatchRound gives users one job each in turn, for as long as any can be sent. One who was served goes to the back.
// It returns how soon another round is due if nothing wakes the dispatcher.
func (q *Queue) dispatchRound(ctx context.Context) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.Leading() {
		q.roundRobin = slices.DeleteFunc(q.roundRobin, q.leaveIfIdle)
		return wait.Forever
	}
	s := q.setup.Load()
	began := time.Now()
	next := began.Add(placeEvery)
	for at := 0; at < len(q.roundRobin) && q.anySlot(s); {
		u := q.roundRobin[at]
		if len(u.lanes) > 0 && !q.serve(ctx, s, u, &next) {
			at++
			continue
		}
		q.roundRobin = slices.Delete(q.roundRobin, at, at+1)
		if !q.leaveIfIdle(u) {
			q.roundRobin = append(q.roundRobin, u)
		}
	}
	if len(q.roundRobin) == 0 {
		return wait.Forever
	}
	for _, c := range s.clusters {
		next = c.nextDeadline(s, began, next)
	}
	return time.Until(next)
}

// leaveIfIdle tells whether a user has no queued jobs left. The caller then takes the user out of the round robin.
func (q *Queue) leaveIfIdle(u *user) bool {
	u.inRoundRobin = len(u.lanes) > 0
	q.dropIfIdle(u)
	return !u.inRoundRobin
}

// anySlot spares a round that could send nothing. The ramp holds back no job whose submit call is still open.
func (q *Queue) anySlot(s *setup) bool {
	return slices.ContainsFunc(s.clusters, func(c *clusterQueue) bool {
		rampAllows := len(q.callers) > 0 || !time.Now().Before(c.pace.rampAllowsAt(s.Ramp))
		return c.rm() != nil && c.hasSlot(s) && rampAllows
	})
}

// serve starts the delivery of the oldest of a user's jobs that can go now, and tells whether there was one.
// On the way it has the jobs that cannot go anywhere placed again, or brings next forward to when that is due.
func (q *Queue) serve(ctx context.Context, s *setup, u *user, next *time.Time) bool {
	var oldest *journal.Application
	var to *clusterQueue
	for _, l := range q.awakeLanes(u, next) {
		if oldest != nil && journal.ByAcceptance(l.jobs[0], oldest) > 0 {
			break
		}
		a := q.head(l)
		if a == nil {
			continue
		}
		c, why := s.bestCluster(a)
		if c == nil {
			l.blocked.renew(why)
			if due := q.placingDue(l, a); !due.After(time.Now()) {
				q.startPlacing(ctx, s, l, a)
			} else if due = q.letSleep(u, l, due); due.Before(*next) {
				*next = due
			}
			continue
		}
		if l.blocked.lift() && u.rouse() {
			q.wakeDispatcher()
			return false
		}
		canGo := c.isOpen(s) && c.pace.allows(a, s) && c.inOrder(a) && l.noneAhead(a) && !c.awaitsLanding(a)
		if canGo && (oldest == nil || journal.ByAcceptance(a, oldest) < 0) {
			oldest = a
			to = c
		}
	}
	if oldest == nil || q.isAboutToGo(s, u, oldest) {
		return false
	}
	q.claimed[oldest.ID] = true
	to.beginSubmit(oldest, s)
	d := &delivery{setup: s, to: to, rm: to.polled, record: oldest, reason: s.whyThere(oldest, to)}
	d.waited = u.lanes[keyOf(oldest)].blocked
	q.tasks.Go(func() { q.deliver(ctx, d) })
	return true
}

// isAboutToGo tells whether an earlier job of the user's, in another lane, may be kept back only because it is being
// placed again. The end of that wakes the dispatcher.
func (q *Queue) isAboutToGo(s *setup, u *user, next *journal.Application) bool {
	for _, l := range u.awake[:min(len(u.awake), manyLanes)] {
		first := l.jobs[0]
		if journal.ByAcceptance(first, next) >= 0 {
			break
		}
		if q.reopening[first.ID] {
			return true
		}
		if l.placing {
			if c, _ := s.bestCluster(first); c != nil {
				return true
			}
		}
	}
	return false
}

// A placementStamp tells when a lane's head was last placed, and what was known then.
type placementStamp struct {
	head        yarn.AppID
	epoch, news int
	at          time.Time
}

func (q *Queue) placingDue(l *lane, head *journal.Application) time.Time {
	last := l.placed
	switch {
	case last.head != head.ID || last.epoch != q.epoch:
		return time.Time{}
	case last.news != q.news && head.Pending.WaitReason != "":
		return last.at.Add(placePause)
	}
	return last.at.Add(placeEvery)
}

// startPlacing does nothing while an earlier job of the lane is claimed, or too many jobs are being placed. The end
// of either wakes the dispatcher.
func (q *Queue) startPlacing(ctx context.Context, s *setup, l *lane, a *journal.Application) {
	if a != l.jobs[0] || !q.placing.TryAcquire(1) {
		return
	}
	if l.placed.head == a.ID && l.placed.epoch != q.epoch {
		q.reopening[a.ID] = true
	}
	l.placed = placementStamp{head: a.ID, epoch: q.epoch, news: q.news, at: time.Now()}
	l.placing = true
	q.claimed[a.ID] = true
	q.tasks.Go(func() {
		defer q.unclaim(a.ID)
		defer q.endPlacing(l)
		defer q.awaitMemory(ctx, s, a)()
		q.placeAgain(ctx, s, a)
	})
}

func (q *Queue) endPlacing(l *lane) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l.placing = false
	q.placing.Release(1)
}

// bestCluster returns the best of a job's clusters that is not blocked, or else what the job is waiting for.
// The caller holds the lock.
func (s *setup) bestCluster(a *journal.Application) (best *clusterQueue, why string) {
	var reasons []string
	bestScore := -1.0
	isFallback := func(name string) bool { return slices.Contains(a.Pending.Fallbacks, name) }
	for _, name := range a.Pending.Eligible {
		if best != nil && isFallback(name) && !isFallback(best.name) {
			break // the fallbacks come last
		}
		c := s.byName[name]
		blocked := "is not configured"
		if c != nil {
			blocked = c.blockedReason(a, s)
		}
		if blocked != "" {
			reasons = append(reasons, `cluster "`+name+`" `+blocked)
		} else if score := s.score(a, name, c.waiting()); score > bestScore {
			best = c
			bestScore = score
		}
	}
	if best != nil {
		return best, ""
	}
	if a.Pending.WaitReason != "" {
		reasons = append(reasons, a.Pending.WaitReason)
	}
	return nil, strings.Join(reasons, "; ")
}

func (s *setup) score(a *journal.Application, cluster string, waiting int) float64 {
	as := a.Pending.StandsFor[cluster]
	if s.byName[as] == nil {
		as = cluster
	}
	return s.planner.Score(cluster, as, waiting)
}

// whyThere explains a choice for the job's record. The job already counts among the chosen cluster's waiting ones.
func (s *setup) whyThere(a *journal.Application, chosen *clusterQueue) string {
	if rejected := a.Pending.RejectedBy; len(rejected) > 0 {
		return "it was the best cluster that was left, after a rejection by " + strings.Join(rejected, " and ")
	}
	if len(a.Pending.Eligible) == 1 {
		return "it was the only cluster that suited the job"
	}
	var others []string
	for _, name := range a.Pending.Eligible {
		if c := s.byName[name]; c != nil && c != chosen {
			scored := fmt.Sprintf("scored %.0f", s.score(a, name, c.waiting()))
			others = append(others, name+" "+cmp.Or(c.blockedReason(a, s), scored))
		}
	}
	score := s.score(a, chosen.name, chosen.waiting()-1)
	return fmt.Sprintf("it scored %.0f; %s", score, strings.Join(others, ", "))
}
