package rmrest

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

var statisticsView = view{form: webdoc.Form{Root: "appStatInfo"}, fromRPC: statisticsFromRPC, join: joinAmounts}

const anyType = "*"

func isOfType(given, wanted string) bool {
	return wanted == anyType || strings.EqualFold(strings.TrimSpace(given), wanted)
}

func (r *request) statistics() error {
	parts, err := statisticsView.gather(r, r.question())
	if err != nil {
		return err
	}
	joined, err := statisticsView.joined(r, parts)
	if err != nil {
		return err
	}
	for _, item := range joined.All("statItem") {
		if item.Get("state") != "ACCEPTED" {
			continue
		}
		count := item.Number("count")
		for _, job := range r.waiting() {
			if isOfType(job.Type, item.Get("type")) {
				count++
			}
		}
		setCount(item, "count", count)
	}
	r.sendDocument(statisticsView.form, joined)
	return nil
}

func statisticsFromRPC(ctx context.Context, r *request, session *cluster.Session) (any, error) {
	states, err := enums[yarnpb.YarnApplicationState](
		r.list("states"), "application-state", "", yarnpb.YarnApplicationState_value)
	if err != nil {
		return nil, err
	}
	if states == nil {
		for _, state := range slices.Sorted(maps.Keys(yarnpb.YarnApplicationState_name)) {
			states = append(states, yarnpb.YarnApplicationState(state))
		}
	}
	types := r.list("applicationTypes")
	if len(types) > 1 {
		return nil, fail(http.StatusBadRequest, "applicationTypes may name at most one type, and has %d", len(types))
	}
	if err := r.awaitRoomForList(); err != nil {
		return nil, err
	}
	wanted := strings.ToLower(append(types, anyType)[0])
	reply, err := cluster.CallTyped[yarnpb.GetApplicationsResponse](ctx, session, r.user, yarn.GetApplications,
		&yarnpb.GetApplicationsRequest{})
	counts := map[yarnpb.YarnApplicationState]int{}
	for _, report := range reply.GetApplications() {
		if isOfType(report.GetApplicationType(), wanted) {
			counts[report.GetYarnApplicationState()]++
		}
	}
	var items []object
	for _, state := range states {
		items = append(items, object{"state": state.String(), "type": wanted, "count": counts[state]})
	}
	return object{"statItem": items}, err
}
