package rmrest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

type attemptInfo struct {
	ID              int32  `json:"id"`
	StartTime       int64  `json:"startTime"`
	FinishedTime    int64  `json:"finishedTime"`
	ContainerID     string `json:"containerId"`
	NodeHTTPAddress string `json:"nodeHttpAddress"`
	NodeID          string `json:"nodeId"`
	LogsLink        string `json:"logsLink"`
	AttemptID       string `json:"appAttemptId"`
	State           string `json:"appAttemptState"`
}

// attempts asks over RPC first, where the RM applies the job's ACLs to the caller. The RM's own page then adds
// where each attempt ran.
func (r *request) attempts() (any, error) {
	id, err := r.id()
	if err != nil {
		return nil, err
	}
	var reply yarnpb.GetApplicationAttemptsResponse
	err = r.call(yarn.GetApplicationAttempts, &yarnpb.GetApplicationAttemptsRequest{ApplicationId: id.Proto()}, &reply)
	if err != nil {
		return nil, err
	}
	var page struct {
		AppAttempts struct{ AppAttempt []attemptInfo }
	}
	if len(reply.GetApplicationAttempts()) > 0 {
		r.readAtHome(id, "/appattempts", &page)
	}
	served := map[int32]attemptInfo{}
	for _, attempt := range page.AppAttempts.AppAttempt {
		served[attempt.ID] = attempt
	}
	attempts := []attemptInfo{}
	for _, report := range reply.GetApplicationAttempts() {
		attempt, found := served[report.GetApplicationAttemptId().GetAttemptId()]
		if !found {
			attempt = r.attemptFromRPC(id, report)
		}
		attempt.LogsLink = link(strings.TrimPrefix(attempt.LogsLink, "//"))
		attempt.AttemptID = fmt.Sprintf("appattempt_%d_%04d_%06d", id.Timestamp, id.Number, attempt.ID)
		attempt.State = strings.TrimPrefix(report.GetYarnApplicationAttemptState().String(), "APP_ATTEMPT_")
		attempts = append(attempts, attempt)
	}
	slices.SortFunc(attempts, func(a, b attemptInfo) int { return cmp.Compare(a.ID, b.ID) })
	return object{"appAttempts": object{"appAttempt": attempts}}, nil
}

// attemptFromRPC knows the node only while the AM's container is live.
func (r *request) attemptFromRPC(id yarn.AppID, report *yarnpb.ApplicationAttemptReport) attemptInfo {
	attempt := attemptInfo{
		ID:           report.GetApplicationAttemptId().GetAttemptId(),
		StartTime:    report.GetStartTime(),
		FinishedTime: report.GetFinishTime(),
	}
	am := report.GetAmContainerId()
	if am == nil {
		return attempt
	}
	attempt.ContainerID = containerName(id, attempt.ID, am.GetId())
	var live yarnpb.GetContainerReportResponse
	if r.call(yarn.GetContainerReport, &yarnpb.GetContainerReportRequest{ContainerId: am}, &live) == nil {
		container := live.GetContainerReport()
		attempt.NodeID = nodeName(container.GetNodeId())
		attempt.LogsLink = container.GetLogUrl()
		_, attempt.NodeHTTPAddress, _ = strings.Cut(container.GetNodeHttpAddress(), "//")
	}
	return attempt
}

// containerName shows the RM's epoch, which is in the high bits of a container's id, if that is not zero.
func containerName(app yarn.AppID, attempt int32, id int64) string {
	const numberBits = 40
	epoch := ""
	if id>>numberBits > 0 {
		epoch = fmt.Sprintf("e%02d_", id>>numberBits)
	}
	return fmt.Sprintf("container_%s%d_%04d_%02d_%06d", epoch, app.Timestamp, app.Number, attempt, id&(1<<numberBits-1))
}
