package web

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// link makes a tracking URL one that a browser can follow, or "". Old RMs leave out the scheme, and an AM may register anything.
func link(tracking string) string {
	if tracking != "" && tracking != yarn.NotAvailable && !strings.Contains(tracking, "://") {
		tracking = "http://" + tracking
	}
	if parsed, err := url.Parse(tracking); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return ""
	}
	return tracking
}

type app struct {
	ID                  string  `json:"id"`
	User                string  `json:"user"`
	Name                string  `json:"name"`
	Queue               string  `json:"queue"`
	State               string  `json:"state"`
	FinalStatus         string  `json:"finalStatus"`
	Progress            float32 `json:"progress"`
	TrackingUI          string  `json:"trackingUI"`
	TrackingURL         string  `json:"trackingUrl,omitempty"`
	Diagnostics         string  `json:"diagnostics"`
	ClusterID           int64   `json:"clusterId"`
	Type                string  `json:"applicationType"`
	Tags                string  `json:"applicationTags"`
	Priority            int32   `json:"priority"`
	StartedTime         int64   `json:"startedTime"`
	LaunchTime          int64   `json:"launchTime"`
	FinishedTime        int64   `json:"finishedTime"`
	ElapsedTime         int64   `json:"elapsedTime"`
	AMRPCAddress        string  `json:"amRPCAddress,omitempty"`
	AllocatedMB         int64   `json:"allocatedMB"`
	AllocatedVCores     int32   `json:"allocatedVCores"`
	ReservedMB          int64   `json:"reservedMB"`
	ReservedVCores      int32   `json:"reservedVCores"`
	RunningContainers   int32   `json:"runningContainers"`
	MemorySeconds       int64   `json:"memorySeconds"`
	VcoreSeconds        int64   `json:"vcoreSeconds"`
	QueueUsage          float32 `json:"queueUsagePercentage"`
	ClusterUsage        float32 `json:"clusterUsagePercentage"`
	Unmanaged           bool    `json:"unmanagedApplication"`
	AppLabel            string  `json:"appNodeLabelExpression,omitempty"`
	AMLabel             string  `json:"amNodeLabelExpression,omitempty"`
	LogAggregationState string  `json:"logAggregationStatus,omitempty"`
	masterLinks
}

// masterLinks are told only by an RM's own REST API.
type masterLinks struct {
	AMContainerLogs   string `json:"amContainerLogs,omitempty"`
	AMHostHTTPAddress string `json:"amHostHttpAddress,omitempty"`
}

// percent is for JSON, which has no NaN. An RM reports one for a queue without nodes.
func percent(fraction float32) float32 {
	if fraction-fraction != 0 {
		return 0
	}
	return 100 * fraction
}

func appOf(report *yarnpb.ApplicationReport) *app {
	id, usage := yarn.IDOf(report.GetApplicationId()), report.GetAppResource_Usage()
	a := &app{
		ID: id.String(), User: report.GetUser(), Name: report.GetName(), Queue: report.GetQueue(), ClusterID: id.Timestamp,
		State: report.GetYarnApplicationState().String(), FinalStatus: yarn.FinalStatusName(report.GetFinalApplicationStatus()), Progress: percent(report.GetProgress()),
		TrackingUI: "UNASSIGNED", TrackingURL: link(report.GetTrackingUrl()), Diagnostics: report.GetDiagnostics(),
		Type: report.GetApplicationType(), Tags: strings.Join(report.GetApplicationTags(), ","), Priority: report.GetPriority().GetPriority(),
		StartedTime: report.GetStartTime(), LaunchTime: report.GetLaunchTime(), FinishedTime: report.GetFinishTime(),
		ElapsedTime: max(cmp.Or(report.GetFinishTime(), time.Now().UnixMilli())-report.GetStartTime(), 0),
		AllocatedMB: usage.GetUsedResources().GetMemory(), AllocatedVCores: usage.GetUsedResources().GetVirtualCores(),
		ReservedMB: usage.GetReservedResources().GetMemory(), ReservedVCores: usage.GetReservedResources().GetVirtualCores(),
		RunningContainers: usage.GetNumUsedContainers(), MemorySeconds: usage.GetMemorySeconds(), VcoreSeconds: usage.GetVcoreSeconds(),
		QueueUsage: percent(usage.GetQueueUsagePercentage() / 100), ClusterUsage: percent(usage.GetClusterUsagePercentage() / 100),
		Unmanaged: report.GetUnmanagedApplication(), AppLabel: report.GetAppNodeLabelExpression(), AMLabel: report.GetAmNodeLabelExpression(),
	}
	switch state := report.GetYarnApplicationState(); {
	case a.TrackingURL == "":
	case yarn.Ended(state):
		a.TrackingUI = "History"
	case state == yarnpb.YarnApplicationState_RUNNING:
		a.TrackingUI = "ApplicationMaster"
	}
	if host := report.GetHost(); host != "" && host != yarn.NotAvailable {
		a.AMRPCAddress = net.JoinHostPort(host, strconv.Itoa(int(report.GetRpcPort())))
	}
	if report.LogAggregationStatus != nil {
		a.LogAggregationState = strings.TrimPrefix(report.GetLogAggregationStatus().String(), "LOG_")
	}
	return a
}

// readFilter leaves out the limit if the final status is to be matched, which RPC cannot do.
func (r *request) readFilter() (filter *yarnpb.GetApplicationsRequest, limit int64, err error) {
	query := r.URL.Query()
	filter = &yarnpb.GetApplicationsRequest{
		ApplicationTypes: r.list("applicationTypes"), Users: r.list("user"), Queues: r.list("queue"),
	}
	for _, tag := range r.list("applicationTags") {
		filter.ApplicationTags = append(filter.ApplicationTags, strings.ToLower(tag))
	}
	if name := query.Get("name"); name != "" {
		filter.Name = &name
	}
	for name, field := range map[string]**int64{
		"limit": &filter.Limit, "startedTimeBegin": &filter.StartBegin, "startedTimeEnd": &filter.StartEnd,
		"finishedTimeBegin": &filter.FinishBegin, "finishedTimeEnd": &filter.FinishEnd,
	} {
		if text := query.Get(name); text != "" {
			value, err := strconv.ParseInt(text, 10, 64)
			if *field = &value; err != nil || value < 0 || value == 0 && name == "limit" {
				return nil, 0, fail(http.StatusBadRequest, "%s must be a number greater than 0", name)
			}
		}
	}
	if filter.StartEnd != nil && filter.GetStartBegin() > filter.GetStartEnd() || filter.FinishEnd != nil && filter.GetFinishBegin() > filter.GetFinishEnd() {
		return nil, 0, fail(http.StatusBadRequest, "the end of a range of times must be greater than its beginning")
	}
	if limit = filter.GetLimit(); query.Get("finalStatus") != "" {
		filter.Limit = nil
	}
	filter.ApplicationStates, err = enums[yarnpb.YarnApplicationState](r.list("state", "states"), "application-state", "", yarnpb.YarnApplicationState_value)
	return filter, limit, err
}

func (r *request) apps() (any, error) {
	filter, limit, err := r.readFilter()
	if err != nil {
		return nil, err
	}
	final, err := enums[yarnpb.FinalApplicationStatus](r.list("finalStatus"), "finalStatus", "APP_", yarnpb.FinalApplicationStatus_value)
	if err != nil {
		return nil, err
	}
	var reply yarnpb.GetApplicationsResponse
	if err := r.call(yarn.GetApplications, filter, &reply); err != nil {
		return nil, err
	}
	apps := []*app{}
	for _, report := range reply.GetApplications() {
		if (final == nil || slices.Contains(final, report.GetFinalApplicationStatus())) && (limit == 0 || int64(len(apps)) < limit) {
			apps = append(apps, appOf(report))
		}
	}
	return object{"apps": object{"app": apps}}, nil
}

func (r *request) id() (yarn.AppID, error) {
	id, err := yarn.ParseID(r.PathValue("id"))
	if err != nil {
		return id, fail(http.StatusBadRequest, "%v", err)
	}
	return id, nil
}

func (r *request) report() (*yarnpb.ApplicationReport, error) {
	id, err := r.id()
	if err != nil {
		return nil, err
	}
	var reply yarnpb.GetApplicationReportResponse
	err = r.call(yarn.GetApplicationReport, &yarnpb.GetApplicationReportRequest{ApplicationId: id.Proto()}, &reply)
	return reply.GetApplicationReport(), err
}

// supplement reads what it can: without its RM's web side, an answer only lacks some links.
func (r *request) supplement(id yarn.AppID, path string, into any) {
	_ = r.rm.ReadAtHome(r.Context(), r.user, id, root+"/apps/"+id.String()+path, into)
}

func (r *request) app() (any, error) {
	report, err := r.report()
	if err != nil {
		return nil, err
	}
	var own struct{ App masterLinks }
	if report.GetDiagnostics() != yarn.NotAvailable {
		r.supplement(yarn.IDOf(report.GetApplicationId()), "", &own)
	}
	a := appOf(report)
	a.masterLinks = own.App
	return object{"app": a}, nil
}

func (r *request) state() (any, error) {
	report, err := r.report()
	return object{"state": report.GetYarnApplicationState().String()}, err
}

// kill answers 202 until the application has ended, as an RM does.
func (r *request) kill() (any, error) {
	if !r.named {
		return nil, fail(http.StatusUnauthorized, "Unable to obtain user name; give user.name to kill an application")
	}
	var wanted struct{ State, Diagnostics string }
	if err := json.NewDecoder(r.Body).Decode(&wanted); err != nil {
		return nil, fail(http.StatusBadRequest, `the body must be JSON such as {"state": "KILLED"}: %v`, err)
	}
	report, err := r.report()
	if current := report.GetYarnApplicationState().String(); err != nil || wanted.State == current {
		return object{"state": current}, err
	} else if wanted.State != "KILLED" {
		return nil, fail(http.StatusBadRequest, "Only 'KILLED' is allowed as a target state.")
	}
	kill, reply := &yarnpb.KillApplicationRequest{ApplicationId: report.GetApplicationId()}, &yarnpb.KillApplicationResponse{}
	if wanted.Diagnostics != "" {
		kill.Diagnostics = &wanted.Diagnostics
	}
	if err := r.call(yarn.ForceKillApplication, kill, reply); err != nil {
		return nil, err
	}
	if !reply.GetIsKillCompleted() {
		r.status = http.StatusAccepted
	}
	return r.state()
}

type attempt struct {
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

// attempts asks over RPC first, where the RM applies the job's ACLs to the caller.
func (r *request) attempts() (any, error) {
	id, err := r.id()
	if err != nil {
		return nil, err
	}
	var reply yarnpb.GetApplicationAttemptsResponse
	if err := r.call(yarn.GetApplicationAttempts, &yarnpb.GetApplicationAttemptsRequest{ApplicationId: id.Proto()}, &reply); err != nil {
		return nil, err
	}
	var own struct {
		AppAttempts struct{ AppAttempt []attempt }
	}
	if len(reply.GetApplicationAttempts()) > 0 {
		r.supplement(id, "/appattempts", &own)
	}
	attempts := []attempt{}
	for _, report := range reply.GetApplicationAttempts() {
		a := attempt{ID: report.GetApplicationAttemptId().GetAttemptId(), StartTime: report.GetStartTime(), FinishedTime: report.GetFinishTime()}
		if i := slices.IndexFunc(own.AppAttempts.AppAttempt, func(other attempt) bool { return other.ID == a.ID }); i >= 0 {
			a = own.AppAttempts.AppAttempt[i]
		} else if master := report.GetAmContainerId(); master != nil {
			a.ContainerID = containerName(id, a.ID, master.GetId())
			var live yarnpb.GetContainerReportResponse
			if r.call(yarn.GetContainerReport, &yarnpb.GetContainerReportRequest{ContainerId: master}, &live) == nil {
				container := live.GetContainerReport()
				a.NodeID, a.LogsLink = nodeName(container.GetNodeId()), container.GetLogUrl()
				_, a.NodeHTTPAddress, _ = strings.Cut(container.GetNodeHttpAddress(), "//")
			}
		}
		a.LogsLink = link(strings.TrimPrefix(a.LogsLink, "//"))
		a.AttemptID = fmt.Sprintf("appattempt_%d_%04d_%06d", id.Timestamp, id.Number, a.ID)
		a.State = strings.TrimPrefix(report.GetYarnApplicationAttemptState().String(), "APP_ATTEMPT_")
		attempts = append(attempts, a)
	}
	slices.SortFunc(attempts, func(a, b attempt) int { return cmp.Compare(a.ID, b.ID) })
	return object{"appAttempts": object{"appAttempt": attempts}}, nil
}

// containerName has the RM's epoch, which is the bits of an id above the fortieth, if that is not zero.
func containerName(app yarn.AppID, attempt int32, id int64) string {
	epoch := ""
	if id>>40 > 0 {
		epoch = fmt.Sprintf("e%02d_", id>>40)
	}
	return fmt.Sprintf("container_%s%d_%04d_%02d_%06d", epoch, app.Timestamp, app.Number, attempt, id&(1<<40-1))
}

// follow sends a browser to an application's tracking URL, or to the status page while it has none of its own.
func (rm *RM) follow(w http.ResponseWriter, given *http.Request) {
	target := "/#" + url.PathEscape(given.PathValue("id"))
	report, _ := rm.begin(given).report() // the page says what is wrong
	if tracking := link(report.GetTrackingUrl()); tracking != "" && report.GetCurrentApplicationAttemptId().GetAttemptId() > 0 {
		target = tracking
	}
	http.Redirect(w, given, target, http.StatusFound) //nolint:gosec // to the RM's proxy, or where the job's AM says, as on an RM
}
