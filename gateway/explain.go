package gateway

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"slices"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const maxUserBytes = 1024

// explain is the dry run. It builds a submission and takes it as far as the queue would, and stores nothing.
func (g *gateway) explain(r *http.Request) (any, error) {
	var trial api.DryRun
	if err := readJSON(r, &trial); err != nil {
		return nil, err
	}
	if caller := callerOf(r).Name; !g.seesAll(r) {
		if trial.User = cmp.Or(trial.User, caller); trial.User != caller {
			return nil, refuse(http.StatusForbidden, "only an admin may ask about another user's job")
		}
	}
	request, err := g.submissionOf(trial)
	if err != nil {
		return nil, err
	}
	explanation := api.Explanation{Outcome: api.Refused, Clusters: []api.Verdict{}}
	_, decision, err := g.decide(r.Context(), request)
	if err == nil {
		err = decision.Refusal
		for _, v := range decision.Verdicts {
			explanation.Clusters = append(explanation.Clusters, api.Verdict{
				Cluster: v.Cluster, Standing: string(v.Eligibility), Up: v.Up, Score: math.Round(v.Score), Reason: v.Reason, Notes: v.Notes, Warnings: v.Warnings,
			})
		}
	}
	if err != nil {
		explanation.Error = err.Error()
	} else if best := decision.Verdicts[0]; best.Eligibility == place.Eligible && best.Up {
		explanation.Outcome, explanation.Cluster = api.Placed, best.Cluster
	} else {
		explanation.Outcome = api.Waits
	}
	return explanation, nil
}

func (g *gateway) submissionOf(trial api.DryRun) (*queue.Request, error) {
	client, err := g.config.Catalog.Find(cmp.Or(trial.Client, schemas.Newest().String()))
	if err != nil {
		return nil, badField("client", "%v", err)
	}
	if len(trial.User) > maxUserBytes {
		return nil, badField("user", "the name is over the limit of %d bytes", maxUserBytes)
	}
	if len(trial.Resources) == 0 {
		trial.Resources = map[string]api.Amount{yarn.Memory: "1024", yarn.VCores: "1"}
	}
	ask, err := readAsk(api.Ask{Resources: trial.Resources})
	if err != nil {
		return nil, err
	}
	size := &yarnpb.Resource{Memory: new(ask.Resources.Memory()), VirtualCores: new(int32(min(ask.Resources[yarn.VCores].Value, math.MaxInt32)))}
	for _, name := range slices.Sorted(maps.Keys(ask.Resources)) {
		if amount := ask.Resources[name]; name != yarn.Memory && name != yarn.VCores {
			size.ResourceValueMap = append(size.ResourceValueMap, &yarnpb.ResourceInformation{Key: &name, Value: &amount.Value, Units: &amount.Unit})
		}
	}
	am := &yarnpb.ContainerLaunchContext{Command: []string{trial.Command}}
	for name, value := range trial.Env {
		am.Environment = append(am.Environment, &yarnpb.StringStringMap{Key: &name, Value: &value})
	}
	for name, path := range trial.Files {
		one := &yarnpb.ContainerLaunchContext{}
		launchedit.Resource{Name: name, URL: files.Split(path).URL()}.AddTo(one)
		am.LocalResources = append(am.LocalResources, one.GetLocalResources()...)
	}
	body := yarn.Encode(&yarnpb.SubmitApplicationRequest{ApplicationSubmissionContext: &yarnpb.ApplicationSubmissionContext{
		ApplicationId: yarn.AppID{}.Proto(), ApplicationName: new(cmp.Or(trial.Name, "N/A")), Queue: new(cmp.Or(trial.Queue, "default")),
		ApplicationType: new(cmp.Or(trial.Type, "YARN")), ApplicationTags: trial.Tags, NodeLabelExpression: &trial.Label, Resource: size, AmContainerSpec: am,
	}})
	return &queue.Request{User: auth.User{Name: cmp.Or(trial.User, g.config.User), Authenticated: g.config.Kerberos.Required()}, Body: body, Client: client}, nil
}
