package queue

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/translators"
)

// sendTimeout is when an unanswered submit call counts as a lost reply, and gives up its slot.
const sendTimeout = 30 * time.Second

// deliver takes a claimed, queued job to an RM, and follows it closely for a moment, since its client may be waiting.
func (q *Queue) deliver(ctx context.Context, o *outlet, session *cluster.Session, a *journal.Application, why string) {
	defer q.unclaim(a.ID)
	ctx, span := q.resume(ctx, a, "deliver")
	defer span.End()
	var taken *journal.Application
	if request := q.prepare(ctx, a); request != nil {
		taken = q.send(ctx, o, session, a, request, why)
	}
	q.land(o, a.ID)
	for pause := 2 * time.Millisecond; taken != nil && pause < confirmEvery; pause *= 2 {
		if q.confirm(ctx, session, taken) != unsaved || !wait.For(ctx, pause) {
			return
		}
	}
}

// resume goes on with the trace of a job's submit call, which may have been made on another gateway.
func (q *Queue) resume(ctx context.Context, a *journal.Application, step string) (context.Context, trace.Span) {
	return q.Telemetry.Resume(ctx, a.Pending.Trace, step, telemetry.Application.String(a.ID.String()), telemetry.User.String(a.User))
}

// load returns a pending job's submission in the newest schema. If that is nil, the job has ended or must be tried again.
func (q *Queue) load(ctx context.Context, a *journal.Application) *Request {
	body, err := q.Journal.Body(ctx, a.ID)
	if err != nil {
		wait.For(ctx, retryPause)
		return nil
	}
	request := &Request{ID: a.ID, User: loginOf(a), Accepted: a.Pending.Accepted, Eligible: a.Pending.Eligible}
	if digest := sha256.Sum256(body); !bytes.Equal(digest[:], a.Digest) {
		err = errors.New("its stored submission is damaged") // or gone, if the record has moved on; the swap then fails
	} else {
		request.Body, request.Client, err = q.Read(a.Pending.Dialect, body)
	}
	if err != nil {
		q.refuse(ctx, a, err)
		return nil
	}
	return request
}

// prepare places a queued job again, since a cluster may have been upgraded or the routes changed while it waited.
// It returns the request, or nil if the job is not to be sent as it was picked.
func (q *Queue) prepare(ctx context.Context, a *journal.Application) *Request {
	if a.Pending.Unmanaged && time.Now().After(a.Pending.AnswerBy) {
		q.swap(ctx, a, withdraw)
		return nil
	}
	request := q.load(ctx, a)
	if request == nil {
		return nil
	}
	placed, err := q.placeAgain(ctx, a, request)
	switch {
	case errors.Is(err, yarn.ErrUnavailable):
		return request // what was decided before stands
	case err != nil:
		q.refuse(ctx, a, err)
	case !slices.Equal(placed.Eligible, a.Pending.Eligible) || placed.Waits != a.Pending.WaitReason:
		q.swap(ctx, a, func(a *journal.Application) {
			a.Pending.Eligible, a.Pending.WaitingOn, a.Pending.WaitReason = placed.Eligible, placed.Awaited, placed.Waits
		})
	default:
		return request
	}
	return nil
}

func (q *Queue) placeAgain(ctx context.Context, a *journal.Application, request *Request) (*Placement, error) {
	placed, err := q.Place(ctx, request)
	if err != nil {
		return nil, err
	}
	placed.Eligible = slices.DeleteFunc(placed.Eligible, func(name string) bool { return slices.Contains(a.Pending.RejectedBy, name) })
	if len(placed.Eligible) == 0 && placed.Waits == "" {
		return nil, errors.New("every cluster that may run it has turned it down for a full queue")
	}
	return placed, nil
}

func loginOf(a *journal.Application) auth.User {
	return auth.User{Name: a.Pending.Login, Real: a.Pending.RealUser, Authenticated: a.Pending.Authenticated}
}

// send returns the job's record if the RM has taken it, and otherwise nil.
//
// RMs take no fencing token, so the record is the fence: it names the cluster, by a compare-and-set that has
// committed, before the first byte leaves. Whoever sends late can then only repeat the id on the same RM.
func (q *Queue) send(ctx context.Context, o *outlet, session *cluster.Session, picked *journal.Application, request *Request, why string) *journal.Application {
	profile := session.Profile()
	fitted, err := q.Fit(ctx, request, session)
	if errors.Is(err, yarn.ErrUnavailable) {
		q.Log.WarnContext(ctx, "cannot fit a job to its cluster yet", "application", picked.ID.String(), "cluster", session.Name(), "cause", err)
		wait.For(ctx, 4*retryPause)
		return nil
	} else if err != nil {
		q.refuse(ctx, picked, err)
		return nil
	}
	sent := q.swap(ctx, picked, func(a *journal.Application) {
		a.Stage, a.Cluster, a.PlacementReason, a.Warning = journal.Sent, session.Name(), cut(why), cut(fitted.Warning)
		a.Pending.Sends++
		a.Pending.SentAt, a.Pending.RMTimestamp, a.Pending.RMKeepsJobs = time.Now(), profile.Timestamp, session.Run().KeepsJobs
	})
	if sent == nil {
		return nil
	}
	err = hrpc.ErrNotSent
	if q.leading() { // if this process stalled since the swap, another has taken over
		call, cancel := context.WithTimeout(ctx, sendTimeout)
		defer cancel()
		_, err = session.Call(call, loginOf(sent), yarn.SubmitApplication, fitted.Body, &translators.CallInfo{User: sent.User})
	}
	thrown, _ := errors.AsType[*hrpc.Error](err)
	switch {
	case err == nil || thrown != nil && strings.Contains(thrown.Message, "is already present! Cannot add a duplicate!"):
		q.Log.InfoContext(ctx, "sent", "application", sent.ID.String(), "cluster", sent.Cluster, "sends", sent.Pending.Sends)
		if sent.Warning != "" {
			q.Log.WarnContext(ctx, "a job may not run as meant", "application", sent.ID.String(), "user", sent.User, "cause", sent.Warning)
		}
		return sent
	case errors.Is(err, hrpc.ErrNotSent) || thrown != nil && thrown.Class == hrpc.RetriableException:
		q.mu.Lock()
		o.resume = time.Now().Add(retryPause)
		q.mu.Unlock()
		q.swap(ctx, sent, func(a *journal.Application) {
			a.Stage, a.Cluster, a.Pending, a.PlacementReason, a.Warning = picked.Stage, picked.Cluster, picked.Pending, picked.PlacementReason, picked.Warning
		})
	case errors.Is(err, yarn.ErrUnavailable):
		q.Log.WarnContext(ctx, "no reply to a submission; its RM will be asked", "application", sent.ID.String(), "cause", err)
	default:
		q.refuse(ctx, sent, err)
	}
	return nil
}
