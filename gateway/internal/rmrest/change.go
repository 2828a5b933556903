package rmrest

import (
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// asBadRequest gives what an RM or the gateway has against a change the status that an RM gives it.
func asBadRequest(err error) error {
	if err != nil && exceptionOf(err).status == http.StatusInternalServerError {
		return fail(http.StatusBadRequest, "%s", err.Error())
	}
	return err
}

// IsDenial tells whether a caller lacks the right to change an application.
func IsDenial(err error) bool {
	return errors.Is(err, yarn.ErrDenied) || deniedByRM(err) && !yarn.Threw(err, hrpc.AuthorizationException)
}

// change makes a call about one application. A caller who lacks the right is refused in an RM's words.
func (r *request) change(what, method string, request, reply proto.Message) error {
	err := r.call(method, request, reply)
	if err == nil {
		return nil
	}
	if IsDenial(err) {
		return failPlainly(http.StatusForbidden, "Unauthorized attempt to %s %s by remote user %s: %v",
			what, r.PathValue("id"), r.user.Name, err)
	}
	return asBadRequest(err)
}

// kill answers 202 until the application has ended, as an RM does.
func (r *request) kill() error {
	body, err := r.readBody(stateForm)
	if err != nil {
		return err
	}
	wanted := body.get("state").required().text()
	diagnostics := body.get("diagnostics").optional()
	if *body.err != nil {
		return *body.err
	}
	report, err := r.report()
	switch {
	case err != nil:
		return err
	case wanted == report.GetYarnApplicationState().String():
		return r.answer(http.StatusOK, stateForm, stateOf(report))
	case wanted != "KILLED":
		return fail(http.StatusBadRequest, "Only 'KILLED' is allowed as a target state.")
	}
	var reply yarnpb.KillApplicationResponse
	kill := &yarnpb.KillApplicationRequest{ApplicationId: report.GetApplicationId(), Diagnostics: diagnostics}
	if err := r.change("kill appid", yarn.ForceKillApplication, kill, &reply); err != nil {
		return err
	}
	if reply.GetIsKillCompleted() {
		return r.state()
	}
	r.w.Header().Set("Location", r.ownURL())
	return r.fromReport(http.StatusAccepted, stateForm, stateOf)
}

func (r *request) move() error {
	body, err := r.readBody(queueForm)
	if err != nil {
		return err
	}
	queue := body.get("queue").required().text()
	if *body.err != nil {
		return *body.err
	}
	report, err := r.report()
	if err == nil && report.GetQueue() != queue {
		move := &yarnpb.MoveApplicationAcrossQueuesRequest{
			ApplicationId: report.GetApplicationId(), TargetQueue: &queue,
		}
		err = r.change("move appid", yarn.MoveApplicationAcrossQueues, move, nil)
	}
	if err != nil {
		return err
	}
	return r.queue()
}

func (r *request) setPriority() error {
	body, err := r.readBody(priorityForm)
	if err != nil {
		return err
	}
	priority := &yarnpb.Priority{Priority: body.get("priority").required().int32()}
	if *body.err != nil {
		return *body.err
	}
	report, err := r.report()
	if err == nil && !proto.Equal(report.GetPriority(), priority) {
		update := &yarnpb.UpdateApplicationPriorityRequest{
			ApplicationId: report.GetApplicationId(), ApplicationPriority: priority,
		}
		err = r.change("change priority of appid", yarn.UpdateApplicationPriority, update, nil)
	}
	if err != nil {
		return err
	}
	return r.priority()
}

func (r *request) setTimeout() error {
	id, err := r.id()
	if err != nil {
		return err
	}
	body, err := r.readBody(timeoutForm)
	if err != nil {
		return err
	}
	kind := choice[yarnpb.ApplicationTimeoutType](body.get("type"), "APP_TIMEOUT_", yarnpb.ApplicationTimeoutType_value)
	expires := body.get("expiryTime").required().text()
	if *body.err != nil {
		return *body.err
	}
	timeout := &yarnpb.ApplicationUpdateTimeoutMap{ApplicationTimeoutType: kind, ExpireTime: &expires}
	update := &yarnpb.UpdateApplicationTimeoutsRequest{
		ApplicationId:       id.Proto(),
		ApplicationTimeouts: []*yarnpb.ApplicationUpdateTimeoutMap{timeout},
	}
	if err := r.change("change timeout of app", yarn.UpdateApplicationTimeouts, update, nil); err != nil {
		return err
	}
	return r.fromReport(http.StatusOK, timeoutForm, lifetimeOf)
}

func (r *request) signal() error {
	commands, err := enums[yarnpb.SignalContainerCommand](
		[]string{r.PathValue("command")}, "command", "", yarnpb.SignalContainerCommand_value)
	if err != nil {
		return err
	}
	container, err := parseContainer(r.PathValue("container"))
	if err != nil {
		return err
	}
	signal := &yarnpb.SignalContainerRequest{ContainerId: container, Command: &commands[0]}
	return asBadRequest(r.call(yarn.SignalToContainer, signal, nil))
}

var containerPattern = regexp.MustCompile(`^container_(?:e(\d{1,6})_)?(\d{1,18})_(\d{1,9})_(\d{1,9})_(\d{1,12})$`)

// parseContainer is the reverse of [containerName].
func parseContainer(name string) (*yarnpb.ContainerId, error) {
	found := containerPattern.FindStringSubmatch(strings.TrimSpace(name))
	if found == nil {
		return nil, fail(http.StatusBadRequest, "%.100q is not a container's id", name)
	}
	number := func(i int) int64 {
		value, _ := strconv.ParseInt(found[i], 10, 64) // only the epoch may be missing
		return value
	}
	app := yarn.AppID{Timestamp: number(2), Number: int32(number(3))}
	return &yarnpb.ContainerId{
		AppAttemptId: &yarnpb.ApplicationAttemptId{ApplicationId: app.Proto(), AttemptId: new(int32(number(4)))},
		Id:           new(number(1)<<epochShift | number(5)),
	}, nil
}
