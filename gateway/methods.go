package gateway

import (
	"context"
	"fmt"

	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/translators"
)

// A handler answers a call in the newest schema. It may be run again after an error that can pass.
type handler func(*gateway, context.Context, *call) ([]byte, error)

// handlers has every method of the client protocol, by its kind.
var handlers = map[string]handler{
	// Local: the gateway answers.
	yarn.GetNewApplication:     (*gateway).newApplication,
	yarn.GetNewReservation:     (*gateway).newReservation,
	yarn.GetDelegationToken:    (*gateway).getToken,
	yarn.RenewDelegationToken:  (*gateway).renewToken,
	yarn.CancelDelegationToken: (*gateway).cancelToken,

	// Placed: a cluster is chosen and recorded.
	yarn.SubmitApplication: (*gateway).submit,
	yarn.SubmitReservation: (*gateway).submitReservation,

	// By id: sent to the home.
	yarn.GetApplicationReport:        shared((*gateway).report),
	yarn.ForceKillApplication:        (*gateway).kill,
	yarn.MoveApplicationAcrossQueues: (*gateway).toHome,
	yarn.UpdateApplicationPriority:   (*gateway).toHome,
	yarn.UpdateApplicationTimeouts:   (*gateway).toHome,
	yarn.GetApplicationAttempts:      (*gateway).toHome,
	yarn.GetApplicationAttemptReport: (*gateway).toHome,
	yarn.FailApplicationAttempt:      (*gateway).toHome,
	yarn.GetContainers:               (*gateway).toHome,
	yarn.SignalToContainer:           (*gateway).signal,
	yarn.GetContainerReport:          (*gateway).containerReport,
	yarn.UpdateReservation:           (*gateway).updateReservation,
	yarn.DeleteReservation:           (*gateway).deleteReservation,

	// Merged: every cluster is asked.
	yarn.GetApplications:          shared((*gateway).applications),
	yarn.GetQueueInfo:             shared((*gateway).queueInfo),
	yarn.GetClusterNodes:          shared((*gateway).nodes),
	yarn.GetClusterMetrics:        shared(merged(merge.Metrics)),
	yarn.GetQueueUserAcls:         shared(merged(merge.QueueACLs)),
	yarn.ListReservations:         merged(merge.Reservations),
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

// applicationPaths leads through a request's fields to the id of the application that it is about.
var applicationPaths = map[string][]wire.Number{
	yarn.GetApplicationReport: {1}, yarn.ForceKillApplication: {1}, yarn.MoveApplicationAcrossQueues: {1},
	yarn.UpdateApplicationPriority: {1}, yarn.UpdateApplicationTimeouts: {1}, yarn.GetApplicationAttempts: {1},
	yarn.SubmitApplication: {1, 1}, yarn.GetApplicationAttemptReport: {1, 1}, yarn.FailApplicationAttempt: {1, 1}, yarn.GetContainers: {1, 1},
	yarn.SignalToContainer: {1, 2, 1}, yarn.GetContainerReport: {1, 2, 1},
}

func checkProtocol(rpc *hrpc.Call, client *translators.Adapter) error {
	switch served := client.Release().ClientProtocol(); {
	case rpc.Protocol != served:
		return &hrpc.Error{Class: hrpc.NoSuchProtocolException, Code: hrpc.CodeNoSuchProtocol, Message: fmt.Sprintf(
			"Unknown protocol: %s. yarngate serves only %s, which belongs in yarn.resourcemanager.address", rpc.Protocol, served)}
	case rpc.Version != 1:
		return &hrpc.Error{Class: hrpc.VersionMismatch, Code: hrpc.CodeProtocolVersion, Message: fmt.Sprintf(
			"Protocol %s version mismatch. (client = %d, server = 1)", served, rpc.Version)}
	}
	return nil
}

// passThrough serves a method that no schema knows. Nothing in it can be routed, merged or translated.
func (g *gateway) passThrough(ctx context.Context, c *call) ([]byte, error) {
	why := "there is more than one cluster to send it to"
	if len(g.clusters) == 1 {
		session, err := g.clusters[0].AwaitSession(ctx)
		if err != nil {
			return nil, err
		}
		profile := session.Profile()
		if profile.Adapter.Release().Alpha() == c.client.Release().Alpha() {
			reply, err := session.CallUntranslated(ctx, c.user, c.method, c.request)
			return reply, yarn.AsNonRetriable(err)
		}
		why = fmt.Sprintf("it cannot be translated for cluster %q, which runs Hadoop %s", session.Name(), profile.Release)
	}
	return nil, &hrpc.Error{Class: hrpc.NoSuchMethodException, Code: hrpc.CodeNoSuchMethod,
		Message: fmt.Sprintf("Unknown method %s: yarngate has no schema for it, and %s", c.method, why)}
}
