package cluster

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// Emulated makes a call on one cluster. Where its release lacks the method, it gives the honest equivalent if
// there is one, and otherwise an error that names the method, the cluster and its release.
func Emulated(ctx context.Context, s *Session, user auth.User, method string, request []byte) ([]byte, error) {
	if profile := s.Profile(); !profile.Adapter.HasMethod(method) {
		switch method {
		case yarn.GetClusterNodeLabels, yarn.GetNodeToLabels,
			yarn.GetClusterNodeAttributes, yarn.GetAttributesToNodes, yarn.GetNodesToAttributes:
			return nil, nil // such a cluster has none
		case yarn.GetLabelsToNodes:
			return labelsToNodes(ctx, s, user, request)
		case yarn.GetResourceTypeInfo:
			return yarn.Encode(&yarnpb.GetAllResourceTypeInfoResponse{ResourceTypeInfo: yarn.BuiltInTypes()}), nil
		case yarn.GetResourceProfiles, yarn.GetResourceProfile:
			return nil, yarn.Throw(yarn.FeatureNotEnabledException, "Resource profiles are not enabled: cluster %q runs Hadoop %s", s.Name(), profile.Release)
		case yarn.GetApplicationAttempts:
			id, _ := yarn.ReadID(request, 1)
			attempts, err := attemptsFromReport(ctx, s, user, id)
			return yarn.Encode(&yarnpb.GetApplicationAttemptsResponse{ApplicationAttempts: attempts}), err
		case yarn.GetApplicationAttemptReport:
			return attemptFromReport(ctx, s, user, request)
		}
	}
	return s.Call(ctx, user, method, request, nil)
}

// CallTyped is ask with typed messages.
func CallTyped[T any, M yarn.Message[T]](ctx context.Context, s *Session, user auth.User, method string, request proto.Message) (M, error) {
	reply, err := Emulated(ctx, s, user, method, yarn.Encode(request))
	if err != nil {
		return nil, err
	}
	return yarn.Decode[T, M](reply)
}

// labelsToNodes inverts the map that 2.6 does have.
func labelsToNodes(ctx context.Context, s *Session, user auth.User, body []byte) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.GetLabelsToNodesRequest](body)
	if err != nil {
		return nil, err
	}
	nodes, err := CallTyped[yarnpb.GetNodesToLabelsResponse](ctx, s, user, yarn.GetNodeToLabels, &yarnpb.GetNodesToLabelsRequest{})
	if err != nil {
		return nil, err
	}
	pairs, reply := &yarnpb.GetLabelsToNodesResponse{}, &yarnpb.GetLabelsToNodesResponse{}
	for _, node := range nodes.GetNodeToLabels() {
		for _, label := range node.GetNodeLabels() {
			if wanted := request.GetNodeLabels(); len(wanted) == 0 || slices.Contains(wanted, label) {
				pairs.LabelsToNodes = append(pairs.LabelsToNodes, &yarnpb.LabelsToNodeIds{NodeLabels: &label, NodeId: []*yarnpb.NodeId{node.GetNodeId()}})
			}
		}
	}
	merge.LabelsToNodes(reply, pairs)
	return yarn.Encode(reply), nil
}

var attemptStates = map[yarnpb.YarnApplicationState]yarnpb.YarnApplicationAttemptState{
	yarnpb.YarnApplicationState_NEW:        yarnpb.YarnApplicationAttemptState_APP_ATTEMPT_NEW,
	yarnpb.YarnApplicationState_NEW_SAVING: yarnpb.YarnApplicationAttemptState_APP_ATTEMPT_NEW,
	yarnpb.YarnApplicationState_SUBMITTED:  yarnpb.YarnApplicationAttemptState_APP_ATTEMPT_SUBMITTED,
	yarnpb.YarnApplicationState_ACCEPTED:   yarnpb.YarnApplicationAttemptState_APP_ATTEMPT_SCHEDULED,
	yarnpb.YarnApplicationState_RUNNING:    yarnpb.YarnApplicationAttemptState_APP_ATTEMPT_RUNNING,
	yarnpb.YarnApplicationState_FINISHED:   yarnpb.YarnApplicationAttemptState_APP_ATTEMPT_FINISHED,
	yarnpb.YarnApplicationState_FAILED:     yarnpb.YarnApplicationAttemptState_APP_ATTEMPT_FAILED,
	yarnpb.YarnApplicationState_KILLED:     yarnpb.YarnApplicationAttemptState_APP_ATTEMPT_KILLED,
}

// maxAttempts bounds the list that is made from one number in a report.
const maxAttempts = 10_000

// attemptsFromReport describes the current attempt from the report. Of each earlier one, it knows only that it failed.
func attemptsFromReport(ctx context.Context, s *Session, user auth.User, id yarn.AppID) ([]*yarnpb.ApplicationAttemptReport, error) {
	report, err := s.Report(ctx, user, id)
	if err != nil {
		return nil, err
	}
	var attempts []*yarnpb.ApplicationAttemptReport
	current := int64(report.GetCurrentApplicationAttemptId().GetAttemptId())
	for number := max(1, current-maxAttempts+1); number <= current; number++ {
		attemptID := &yarnpb.ApplicationAttemptId{ApplicationId: id.Proto(), AttemptId: new(int32(number))}
		attempt := &yarnpb.ApplicationAttemptReport{
			ApplicationAttemptId: attemptID, Host: new(yarn.NotAvailable), RpcPort: new(int32(-1)), TrackingUrl: new(yarn.NotAvailable),
			YarnApplicationAttemptState: yarnpb.YarnApplicationAttemptState_APP_ATTEMPT_FAILED.Enum(),
			AmContainerId:               &yarnpb.ContainerId{AppAttemptId: attemptID, Id: new(int64(1))}, // an attempt's first container
		}
		if number == current {
			attempt.Host, attempt.RpcPort, attempt.Diagnostics = report.Host, report.RpcPort, report.Diagnostics
			attempt.TrackingUrl, attempt.OriginalTrackingUrl = report.TrackingUrl, report.OriginalTrackingUrl
			attempt.YarnApplicationAttemptState = attemptStates[report.GetYarnApplicationState()].Enum()
		}
		attempts = append(attempts, attempt)
	}
	return attempts, nil
}

func attemptFromReport(ctx context.Context, s *Session, user auth.User, body []byte) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.GetApplicationAttemptReportRequest](body)
	if err != nil {
		return nil, err
	}
	wanted := request.GetApplicationAttemptId()
	id := yarn.IDOf(wanted.GetApplicationId())
	attempts, err := attemptsFromReport(ctx, s, user, id)
	if err != nil {
		return nil, err
	}
	for _, attempt := range attempts {
		if attempt.GetApplicationAttemptId().GetAttemptId() == wanted.GetAttemptId() {
			return yarn.Encode(&yarnpb.GetApplicationAttemptReportResponse{ApplicationAttemptReport: attempt}), nil
		}
	}
	return nil, yarn.Throw(yarn.AttemptNotFoundException, "ApplicationAttempt %d of '%s' doesn't exist in RM.", wanted.GetAttemptId(), id)
}
