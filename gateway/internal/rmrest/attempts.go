package rmrest

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/webdoc"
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

func (r *request) attempts() error {
	id, err := r.id()
	if err != nil {
		return err
	}
	attempts, err := r.attemptsFromRPC(id)
	if err != nil {
		return err
	}
	return r.answer(http.StatusOK, webdoc.Form{Root: "appAttempts"}, object{"appAttempt": attempts})
}

func (r *request) attemptsFromRPC(id yarn.AppID) ([]attemptInfo, error) {
	var reply yarnpb.GetApplicationAttemptsResponse
	err := r.call(yarn.GetApplicationAttempts, &yarnpb.GetApplicationAttemptsRequest{ApplicationId: id.Proto()}, &reply)
	if err != nil {
		return nil, err
	}
	attempts := []attemptInfo{}
	for _, report := range reply.GetApplicationAttempts() {
		attempt := r.attemptFromRPC(id, report)
		attempt.LogsLink = Link(strings.TrimPrefix(attempt.LogsLink, "//"))
		attempt.AttemptID = fmt.Sprintf("appattempt_%d_%04d_%06d", id.Timestamp, id.Number, attempt.ID)
		attempt.State = strings.TrimPrefix(report.GetYarnApplicationAttemptState().String(), "APP_ATTEMPT_")
		attempts = append(attempts, attempt)
	}
	slices.SortFunc(attempts, func(a, b attemptInfo) int { return cmp.Compare(a.ID, b.ID) })
	return attempts, nil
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

// epochShift is where the RM's epoch begins in a container's id.
const epochShift = 40

// containerName shows the epoch if that is not zero.
func containerName(app yarn.AppID, attempt int32, id int64) string {
	epoch := ""
	if id>>epochShift > 0 {
		epoch = fmt.Sprintf("e%02d_", id>>epochShift)
	}
	return fmt.Sprintf("container_%s%d_%04d_%02d_%06d", epoch, app.Timestamp, app.Number, attempt, id&(1<<epochShift-1))
}
