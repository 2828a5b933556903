package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// fit edits a submission for the cluster that was chosen. One that needs no change keeps its bytes.
func (g *gateway) fit(ctx context.Context, request *queue.Request, session *cluster.Session) (*queue.Fitted, error) {
	if err := g.takesJobs(ctx, session.Name()); err != nil {
		return nil, err
	}
	given, job, err := readSubmission(request)
	if err != nil {
		return nil, err
	}
	if home := g.byName[session.Name()]; job.Unauthenticated && home.NeedsAuthentication() { // a job that is sent again is not placed again
		return nil, fmt.Errorf("cluster %q needs Kerberos, and the job was submitted without it", home.Name)
	}
	edited, fitted := proto.CloneOf(given), &queue.Fitted{Body: request.Body}
	if job.AM != nil {
		fitted.Warning, err = g.fitMaster(ctx, request, job, edited, session)
	}
	if err == nil {
		var warning string
		warning, err = g.swapTokens(ctx, request, edited.GetAmContainerSpec(), session)
		fitted.Warning = strings.Trim(fitted.Warning+"; "+warning, "; ")
	}
	if err != nil || proto.Equal(edited, given) {
		return fitted, err
	}
	whole, _ := yarn.Decode[yarnpb.SubmitApplicationRequest](request.Body) // it has been read before, and may have fields of a vendor's
	whole.ApplicationSubmissionContext = edited
	fitted.Body = yarn.Encode(whole)
	return fitted, unfit(g.byName[session.Name()], yarn.SubmitApplication, fitted.Body, 0)
}

func (g *gateway) fitMaster(ctx context.Context, request *queue.Request, job place.Job, edited *yarnpb.ApplicationSubmissionContext, session *cluster.Session) (warning string, err error) {
	question, err := g.rules.Read(job)
	if err != nil {
		return "", err
	}
	home, depot, profile := g.byName[session.Name()], g.depots[session.Name()], session.Profile()
	fit, err := question.Edits(new(g.view(home)))
	// An NM refuses a file that has changed since it was looked up.
	if err != nil || len(fit.Plan.Resources) > 0 || fit.Relay != (relayplan.Need{}) && depot.staging != "" {
		depot.lookUpBriefly(ctx)
		fit, err = question.Edits(new(g.view(home)))
	}
	if err != nil {
		return "", err
	}

	am := edited.GetAmContainerSpec()
	for _, variable := range fit.Moved {
		if err := depot.moveToFile(ctx, request, am, variable); err != nil {
			return "", fmt.Errorf("the variable %s cannot be moved to a file: %w", variable.Name, err)
		}
	}
	if parent := telemetry.Traceparent(ctx); parent != "" {
		launchedit.Set(am, traceVariable, parent)
	}
	fit.Plan.MaxAttempts = maxAttemptsOf(edited, profile)
	if err := fit.Plan.Apply(am, request.Client, profile.Adapter.Release()); err != nil {
		return "", err
	}
	for name, text := range fit.Quoted {
		launchedit.SetText(am, name, text)
	}
	if pins := g.pinsOf(home, profile); len(pins.Schedulers) > 0 && fit.NoWrapReason == "" {
		script := launchedit.AddAgent(am, pins)
		if fit.Relay != (relayplan.Need{}) {
			start, err := g.relayPlan(fit, job, session, pins).Apply(am, fit.Relay, g.relaySource(ctx, home, fit.Relay, am))
			if err != nil {
				return "", err
			}
			script += start
		}
		launchedit.Wrap(am, script+"exec")
	}
	launchedit.ApplyRuntime(am, fit.Runtime)
	pin(edited, fit.PinnedTo())
	return strings.Join(fit.Warnings, "; "), nil
}

// maxAttemptsOf works out what the RM will: the job's own number, within the cluster's.
func maxAttemptsOf(given *yarnpb.ApplicationSubmissionContext, profile *cluster.Profile) int {
	setting := cmp.Or(profile.Setting("yarn.resourcemanager.am.max-attempts"), "2")
	if !profile.Adapter.Release().Has(schemas.MaxAttemptsKey) {
		setting = profile.Setting("yarn.resourcemanager.am.max-retries")
	}
	preset, _ := strconv.Atoi(setting)
	ceiling, _ := strconv.Atoi(profile.Setting("yarn.resourcemanager.am.global.max-attempts"))
	if own := int(given.GetMaxAppAttempts()); own > 0 {
		return min(own, max(cmp.Or(ceiling, preset), 1))
	}
	return max(preset, 1)
}

// pin asks for each host, and forbids the scheduler to fall back to their racks or to any host.
func pin(submission *yarnpb.ApplicationSubmissionContext, nodes []place.Node) {
	if len(nodes) == 0 {
		return
	}
	anywhere := anyHostRequest(submission)
	anywhere.RelaxLocality = new(false)
	requests := []*yarnpb.ResourceRequest{anywhere}
	add := func(name string, relax bool) {
		if !slices.ContainsFunc(requests, func(r *yarnpb.ResourceRequest) bool { return r.GetResourceName() == name }) {
			requests = append(requests, &yarnpb.ResourceRequest{
				Priority: anywhere.GetPriority(), Capability: anywhere.GetCapability(), NumContainers: new(int32(1)), ResourceName: &name, RelaxLocality: &relax,
			})
		}
	}
	for _, node := range nodes {
		add(node.Rack, false)
		add(node.Host, true)
	}
	submission.AmContainerResourceRequest = requests
}
