package queue

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	confirmEvery = 200 * time.Millisecond
	askTimeout   = 5 * time.Second
	// workers is how many reports one round asks for at once, and how many records it writes.
	workers = 16
	// resendPause lets a submit whose reply was lost arrive first. On an alpha RM, two at once can fail the job.
	resendPause = time.Second
)

// A finding is what an RM says of a job that was sent to it.
type finding int

const (
	unanswered finding = iota
	unsaved            // it has the job
	settled            // the record has moved on
	missing            // it does not know the id
)

// confirm asks the RM about a sent job, and records it once the RM has saved it.
func (q *Queue) confirm(ctx context.Context, session *cluster.Session, a *journal.Application) finding {
	asking, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	report, err := session.Report(asking, loginOf(a), a.ID)
	switch {
	case yarn.Threw(err, yarn.ApplicationNotFoundException):
		return missing
	case err != nil:
		return unanswered
	case !isTheJob(report, a):
		q.swap(ctx, a, func(a *journal.Application) {
			endHere(a, failed, fmt.Sprintf("cluster %q already has another application with this id, so this one cannot run", a.Cluster))
			a.Cluster = ""
		})
	case yarn.Unsaved(report.GetYarnApplicationState()):
		return unsaved
	case !q.moveOn(ctx, a, report):
		ctx, span := q.resume(ctx, a, "confirm")
		defer span.End()
		q.swap(ctx, a, func(a *journal.Application) { observe(a, a.Cluster, report) })
	}
	return settled
}

// isTheJob guards against an RM's silence when it drops a submission whose id it knows. Names that are not
// plain may come back otherwise: an RM maps a principal by its own rules, and replaces bytes that are not UTF-8.
func isTheJob(report *yarnpb.ApplicationReport, a *journal.Application) bool {
	sameUser := report.GetUser() == a.User || a.Pending.Login != a.User
	return sameUser && (report.GetName() == a.Name || strings.ContainsRune(a.Name, utf8.RuneError))
}

// moveOn queues a job again for its other clusters, if this one failed it for a full queue. Nothing ran, and
// after a single send no other copy can be on its way.
func (q *Queue) moveOn(ctx context.Context, a *journal.Application, report *yarnpb.ApplicationReport) bool {
	others := slices.DeleteFunc(slices.Clone(a.Pending.Eligible), func(name string) bool { return name == a.Cluster })
	if !yarn.QueueWasFull(report) || a.Pending.Sends > 1 || len(others) == 0 {
		return false
	}
	q.Log.InfoContext(ctx, "a full queue turned a job down; it moves on", "application", a.ID.String(), "cluster", a.Cluster)
	q.swap(ctx, a, func(a *journal.Application) {
		a.Pending.Eligible, a.Pending.RejectedBy, a.Pending.Sends = others, append(slices.Clone(a.Pending.RejectedBy), a.Cluster), 0
		a.Stage, a.Cluster = journal.Queued, ""
	})
	return true
}

// confirmAll is one round over the jobs that a cluster was sent and has not been seen to save.
// It takes over those of a replica that died, and those of this gateway's last run, like any others.
func (q *Queue) confirmAll(ctx, sends context.Context, o *outlet) {
	session := o.cluster.Load().ResponsiveOrNil()
	if session == nil || !q.leading() {
		return
	}
	q.mu.Lock()
	jobs := slices.SortedFunc(maps.Values(o.unsaved), journal.ByAcceptance)
	q.mu.Unlock()

	found := make([]finding, len(jobs))
	var asking errgroup.Group
	asking.SetLimit(workers)
	for i, a := range jobs {
		if !q.claim(a.ID) {
			continue
		}
		asking.Go(func() error {
			// The pause comes before the question, and grows if an RM keeps hanging up on this job.
			due := a.Pending.RMTimestamp != session.Profile().Timestamp || time.Since(a.Pending.SentAt) > resendPause<<min(a.Pending.Sends-1, 6)
			if found[i] = q.confirm(ctx, session, a); found[i] == missing && !due {
				found[i] = unsaved
			}
			if found[i] != missing {
				q.unclaim(a.ID)
			}
			return nil
		})
	}
	_ = asking.Wait() // no task fails
	asked := time.Now()
	// Just after an RM's start, later jobs wait behind one that it may have lost, and so keep their order.
	going, fresh := true, time.Since(session.Opened) < 2*askTimeout
	for i, a := range jobs {
		switch {
		case found[i] == unanswered && fresh && a.Pending.RMTimestamp != session.Profile().Timestamp:
			going = false
		case found[i] == missing && going:
			going = q.resend(ctx, sends, o, session, a, asked)
		case found[i] == missing:
			q.unclaim(a.ID)
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if going || !fresh {
		o.confirmed = session
	}
}

// resend sends a claimed job again, in its turn, if the RM cannot have run it and forgotten it. Otherwise it ends it.
// It returns false if it can do neither yet.
func (q *Queue) resend(ctx, sends context.Context, o *outlet, session *cluster.Session, a *journal.Application, asked time.Time) bool {
	doubt, err := o.history.doubt(ctx, q, session, a, asked)
	switch {
	case a.Pending.Unmanaged && time.Now().After(a.Pending.AnswerBy):
		q.refuse(ctx, a, fmt.Errorf("cluster %q lost this unmanaged AM, which is never queued; submit it again under a new id", a.Cluster))
	case err == nil && doubt != "" && !q.config().Queue.ResendUnknown:
		q.Log.WarnContext(ctx, "a job's outcome is unknown", "application", a.ID.String(), "cluster", a.Cluster, "cause", doubt)
		q.swap(ctx, a, func(a *journal.Application) {
			endHere(a, failed, fmt.Sprintf("outcome unknown. It was sent to cluster %q, which does not know it, and %s. "+
				"It may have run, so it was not sent again", a.Cluster, doubt))
		})
	case err == nil && q.awaitSlot(ctx, o, session, a):
		q.tasks.Go(func() {
			defer q.unclaim(a.ID)
			defer q.land(o, a.ID)
			ctx, span := q.resume(sends, a, "deliver again")
			defer span.End()
			if request := q.load(ctx, a); request != nil {
				q.send(ctx, o, session, a, request, a.PlacementReason)
			}
		})
		return true
	default:
		q.unclaim(a.ID)
		return false
	}
	q.unclaim(a.ID)
	return true
}

// awaitSlot gives up after a while, since the RM's answer about the job grows old.
func (q *Queue) awaitSlot(ctx context.Context, o *outlet, session *cluster.Session, a *journal.Application) bool {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	for o.cluster.Load().ResponsiveOrNil() == session && q.leading() {
		q.mu.Lock()
		free := o.surveyed == session && q.hasSlot(o) && o.inOrder(a)
		if free {
			o.takeOff(a)
		}
		q.mu.Unlock()
		if free || !wait.For(ctx, 5*time.Millisecond) {
			return free
		}
	}
	return false
}

// history is when each of the ended applications that an RM remembers had finished. Only confirmAll uses it.
type history struct {
	read     time.Time
	finished []int64
}

// clockSkew allows for the RM's clock when its finish times are compared with the time of a send.
const clockSkew = time.Minute

// doubt says how an RM that did not know a job at the time asked might yet have run it. It is empty if it cannot have.
// An RM forgets by a restart, or when enough later applications have ended to push the job out.
func (h *history) doubt(ctx context.Context, q *Queue, session *cluster.Session, a *journal.Application, asked time.Time) (string, error) {
	if session.Run().StoreUnread && (session.Run().ConfPending || a.Pending.RMTimestamp != session.Profile().Timestamp) {
		return "", yarn.ErrUnavailable
	}
	ctx, cancel := context.WithTimeout(ctx, 2*askTimeout)
	defer cancel()
	profile := session.Profile()
	if a.Pending.RMTimestamp != profile.Timestamp && (!a.Pending.RMKeepsJobs || !session.Run().KeepsJobs) {
		return "its ResourceManager has restarted and is not known to recover all its applications", nil
	}
	if h.read.Before(asked) {
		read := time.Now()
		ended, err := q.list(ctx, session, true)
		if err != nil {
			return "", err
		}
		h.read, h.finished = read, nil
		for _, report := range ended {
			h.finished = append(h.finished, report.GetFinishTime())
		}
	}
	since, later := a.Pending.SentAt.Add(-clockSkew).UnixMilli(), 0
	for _, finished := range h.finished {
		if finished >= since {
			later++
		}
	}
	if later >= session.Run().MaxCompleted {
		return fmt.Sprintf("it remembers only %d ended applications, and that many have ended since", session.Run().MaxCompleted), nil
	}
	return "", nil
}
