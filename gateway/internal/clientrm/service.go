// Package clientrm answers YARN's ApplicationClientProtocol, in the newest schema, as one ResourceManager that has
// every cluster's applications, nodes and queues. Hadoop's Router has a package of this name for the same job.
package clientrm

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync/atomic"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/gateway/internal/submission"
	"github.com/yarngate/yarngate/gateway/internal/tokens"
	"github.com/yarngate/yarngate/internal/budget"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
)

// A Service works under one version of the settings.
type Service struct {
	Config  *config.Config
	Members *fleet.Set
	Journal *journal.Journal
	Queue   *queue.Queue
	Planner *submission.Planner
	Tokens  *tokens.Store
	Replies *cache.Replies
	Log     *slog.Logger
	// ProxyURL, with an id after it, leads to wherever that application can be seen.
	ProxyURL string
	// Changeover is that of the settings before, if they had one cluster too.
	Changeover *Changeover

	latestLists [1024]atomic.Uint64 // the hash of each user's latest request for jobs, by that of the user
	sizes       budget.Sizes        // of replies, by method
}

// A handler answers a call. It may be run again after an error for which [yarn.IsRetriable] is true.
type handler func(*Service, context.Context, *Call) ([]byte, error)

// handlers has every method of the protocol, by its kind.
var handlers = map[string]handler{
	// Local: the gateway answers.
	yarn.GetNewApplication:     (*Service).newApplication,
	yarn.GetNewReservation:     (*Service).newReservation,
	yarn.GetDelegationToken:    (*Service).getToken,
	yarn.RenewDelegationToken:  (*Service).renewToken,
	yarn.CancelDelegationToken: (*Service).cancelToken,

	// Placed: a cluster is chosen and recorded.
	yarn.SubmitApplication: (*Service).submit,
	yarn.SubmitReservation: (*Service).submitReservation,

	// By id: sent to the home.
	yarn.GetApplicationReport:        (*Service).poll,
	yarn.ForceKillApplication:        (*Service).kill,
	yarn.MoveApplicationAcrossQueues: (*Service).moveApplication,
	yarn.UpdateApplicationPriority:   atHome(forward),
	yarn.UpdateApplicationTimeouts:   atHome(forward),
	yarn.GetApplicationAttempts:      atHome(forward),
	yarn.GetApplicationAttemptReport: atHome(forward),
	yarn.FailApplicationAttempt:      atHome(forward),
	yarn.GetContainers:               atHome(forward),
	yarn.SignalToContainer:           atHome(forwardOnce),
	yarn.GetContainerReport:          atHome(findContainer),
	yarn.UpdateReservation:           (*Service).updateReservation,
	yarn.DeleteReservation:           (*Service).deleteReservation,

	// Merged: every cluster is asked.
	yarn.GetApplications:          large(cached((*Service).applications)),
	yarn.GetQueueInfo:             large(cached((*Service).queueInfo)),
	yarn.GetClusterNodes:          large(cached((*Service).nodes)),
	yarn.GetClusterMetrics:        cached(merged(merge.Metrics)),
	yarn.GetQueueUserAcls:         cached((*Service).queueACLs),
	yarn.ListReservations:         (*Service).listReservations,
	yarn.GetClusterNodeLabels:     merged(merge.Labels),
	yarn.GetNodeToLabels:          merged(merge.NodesToLabels),
	yarn.GetLabelsToNodes:         merged(merge.LabelsToNodes),
	yarn.GetResourceTypeInfo:      merged(merge.ResourceTypes),
	yarn.GetResourceProfiles:      merged(merge.Profiles),
	yarn.GetResourceProfile:       merged(merge.Profile),
	yarn.GetClusterNodeAttributes: merged(merge.Attributes),
	yarn.GetAttributesToNodes:     merged(merge.AttributesToNodes),
	yarn.GetNodesToAttributes:     merged(merge.NodesToAttributes),
}

// Handle makes one attempt at a call.
func (s *Service) Handle(ctx context.Context, c *Call, admission *fleet.Admission) ([]byte, error) {
	if admission.Refusal != nil {
		return nil, admission.Refusal
	}
	c.User = admission.User
	c.scope = admission.Scope
	if c.Untranslated {
		return s.passThrough(ctx, c)
	}
	if !yarn.OnlyReads(c.Method) {
		defer s.forgetReport(c)
	}
	return handlers[c.Method](s, ctx, c)
}

// submit hands the queue the body as the client sent it, which is what the journal keeps.
func (s *Service) submit(ctx context.Context, c *Call) ([]byte, error) {
	if err := awaitRoom(ctx, c.Memory, queue.WorkFor(int64(len(c.Body))), c.Until); err != nil {
		return nil, err
	}
	return nil, s.Queue.Submit(ctx, &queue.Submission{User: c.User, Dialect: c.Dialect, Body: c.Body, Until: c.Until})
}

// passThrough serves a method that no schema knows. Nothing in it can be routed, merged or translated.
func (s *Service) passThrough(ctx context.Context, c *Call) ([]byte, error) {
	why := "there is more than one cluster to send it to"
	if members := s.Members.All(); len(members) == 1 {
		session, err := members[0].AwaitSession(ctx)
		if err != nil {
			return nil, err
		}
		profile := session.Profile()
		if profile.Adapter.Release().Alpha() == c.Client.Release().Alpha() {
			reply, err := session.CallUntranslated(ctx, c.User, c.Method, c.Request)
			return reply, yarn.AsNonRetriable(err)
		}
		why = fmt.Sprintf("it cannot be translated for cluster %q, which runs Hadoop %s",
			session.Name(), profile.Release)
	}
	return nil, &hrpc.Error{
		Class:   hrpc.NoSuchMethodException,
		Code:    hrpc.CodeNoSuchMethod,
		Message: fmt.Sprintf("Unknown method %s: yarngate has no schema for it, and %s", c.Method, why),
	}
}

// RecoverPanic is deferred by whatever runs a handler, so that a bug met by one call does not end every other.
func RecoverPanic(log *slog.Logger, method string, err *error) {
	if cause := recover(); cause != nil {
		log.Error("a call panicked", "method", method, "cause", cause, "stack", string(debug.Stack()))
		*err = fmt.Errorf("an internal error in %s; the gateway's log has the details", method)
	}
}
