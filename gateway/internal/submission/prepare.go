package submission

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/gateway/internal/telemetry"
	"github.com/yarngate/yarngate/gateway/internal/tokens"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// TraceVariable carries a W3C trace context in a launch environment.
const TraceVariable = "TRACEPARENT"

// Prepare edits a copy of the submission for a cluster's current RM. If that is no longer the one for which the queue
// picked the job, nothing is sent, since the earlier session has ended. A submission that needs no change keeps
// its bytes.
func (j *Job) Prepare(ctx context.Context, record *journal.Application, name string) (*queue.Prepared, error) {
	home := j.planner.Members.Get(name)
	if home == nil {
		return nil, fmt.Errorf("cluster %q is %w: it has just been dropped", name, yarn.ErrUnavailable)
	}
	// A job that its RM has lost is not a new one, and can go nowhere else.
	if record == nil || record.Stage != journal.Sent {
		if err := home.TakesJobs(ctx); err != nil {
			return nil, err
		}
	}
	session, err := home.AwaitSession(ctx)
	if err != nil {
		return nil, err
	}
	owner, err := j.checkAllowedOn(ctx, home)
	if err != nil {
		return nil, err
	}
	edited := proto.CloneOf(j.request)
	submission := edited.GetApplicationSubmissionContext()
	if err := j.spellQueue(ctx, submission, home); err != nil {
		return nil, err
	}
	var warnings, notes []string
	if !j.facts.Unmanaged {
		edits, err := j.editsFor(ctx, record, home)
		if err != nil {
			return nil, err
		}
		if err := j.prepareAM(ctx, submission, edits, home, session.Profile(), owner); err != nil {
			return nil, err
		}
		warnings = slices.Clone(edits.Warnings)
		notes = edits.Notes
	}
	to := tokens.Destination{Cluster: home.Cluster, Session: session, Gateway: j.planner.Members.Advertised}
	warning, err := j.planner.Tokens.Swap(ctx, submission, to)
	if err != nil {
		return nil, err
	}
	if parent := j.parent(ctx); parent != nil {
		j.planner.Log.InfoContext(ctx, "child", "application", j.id().String(), "parent", parent.ID.String())
	}
	prepared := &queue.Prepared{Body: j.encoded.body, Warning: joinReasons(append(warnings, warning)...)}
	prepared.Edits = slices.Concat(j.describeEdits(submission, session.Profile()), notes)
	if j.user.Authenticated && owner != j.facts.User {
		prepared.Owner = owner
	}
	if proto.Equal(edited, j.request) {
		return prepared, nil
	}
	prepared.Body = yarn.Encode(edited)
	final := &encodedRequest{method: yarn.SubmitApplication, body: prepared.Body}
	final.growth = savedBeside(j.user, submission) + len(hrpc.EncodedCallerContext(ctx))
	return prepared, final.checkSupported(home.Cluster, 0)
}

// checkAllowedOn returns the cluster's name for the job's user. Placement makes these checks too, but the rules may
// have changed since, and a job that is sent again is not placed again.
func (j *Job) checkAllowedOn(ctx context.Context, home *fleet.Member) (owner string, err error) {
	if j.facts.Unauthenticated && home.NeedsAuthentication() {
		return "", fmt.Errorf("cluster %q needs Kerberos, and the job was submitted without it", home.Name)
	}
	facts := j.facts
	if facts.Tokens, err = j.planner.Tokens.Check(ctx, facts.Launch, true); err != nil {
		return "", err
	}
	if why := j.planner.Rules.WhyNotTrusted(&facts, home.Name); why != "" {
		return "", fmt.Errorf("cluster %q %s", home.Name, why)
	}
	return home.Rules().AdmitSubmitter(ctx, j.user)
}

// editsFor works out the edits from memory. If they name a file, it looks at the files again and repeats that,
// since an NM refuses a file that has changed since its size and time were read.
func (j *Job) editsFor(ctx context.Context, record *journal.Application, home *fleet.Member) (*place.Edits, error) {
	request, err := j.planner.Rules.Read(j.factsWith(ctx, record))
	if err != nil {
		return nil, err
	}
	edits, err := request.Edits(new(home.View()))
	if err == nil && len(edits.Plan.Resources) == 0 && (!usesRelay(edits) || home.Staging.Folder() == "") {
		return edits, nil
	}
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	home.Staging.Refresh(ctx)
	return request.Edits(new(home.View()))
}

func usesRelay(edits *place.Edits) bool { return edits.Relay != relayplan.Need{} }

// prepareAM applies the edits. Their order matters: the agent must see the job's own command, and the runtime
// must wrap all the rest.
func (j *Job) prepareAM(
	ctx context.Context, submission *yarnpb.ApplicationSubmissionContext, edits *place.Edits,
	home *fleet.Member, profile *cluster.Profile, owner string,
) error {
	am := submission.GetAmContainerSpec()
	for _, variable := range edits.Moved {
		if err := home.Staging.MoveToFile(ctx, j.id(), owner, am, variable); err != nil {
			return fmt.Errorf("the variable %s cannot be moved to a file: %w", variable.Name, err)
		}
	}
	if parent := telemetry.Traceparent(ctx); parent != "" {
		launchedit.Set(am, TraceVariable, parent)
	}
	// An AM may copy its variables to a job that it submits, which would then name the wrong parent.
	launchedit.Unset(am, launchedit.ParentVariable)
	edits.Plan.MaxAttempts = maxAttemptsOf(submission, profile)
	if err := edits.Plan.Apply(am, j.facts.Client, profile.Adapter.Release()); err != nil {
		return err
	}
	for name, text := range edits.Quoted {
		launchedit.SetText(am, name, text)
	}
	if pins := j.planner.pinsOf(home, profile); len(pins.Schedulers) > 0 && edits.NoWrapReason == "" {
		pins.Application = j.id().String()
		script := launchedit.AddAgent(am, pins)
		edits.Notes = slices.Insert(edits.Notes, 0, "its command is wrapped, so that a Java AM finds this cluster")
		if usesRelay(edits) {
			plan := j.relayPlan(edits, home, profile, pins)
			start, err := plan.Apply(am, edits.Relay, j.planner.relaySource(ctx, home, edits.Relay, am))
			if err != nil {
				return err
			}
			script += start
		}
		launchedit.Wrap(am, script+"exec")
	}
	launchedit.ApplyRuntime(am, edits.Runtime)
	requireNodes(submission, edits.PinnedTo())
	return nil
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

// requireNodes has the AM ask for each of the nodes, and forbids the scheduler to fall back to their racks or to
// any host.
func requireNodes(submission *yarnpb.ApplicationSubmissionContext, nodes []place.Node) {
	if len(nodes) == 0 {
		return
	}
	anywhere := anyHostRequest(submission)
	anywhere.RelaxLocality = new(false)
	requests := []*yarnpb.ResourceRequest{anywhere}
	named := map[string]bool{yarn.AnyHost: true}
	add := func(name string, relax bool) {
		if named[name] {
			return
		}
		named[name] = true
		requests = append(requests, &yarnpb.ResourceRequest{
			Priority:      anywhere.GetPriority(),
			Capability:    anywhere.GetCapability(),
			NumContainers: new(int32(1)),
			ResourceName:  &name,
			RelaxLocality: &relax,
		})
	}
	for _, node := range nodes {
		add(node.Rack, false)
		add(node.Host, true)
	}
	submission.AmContainerResourceRequest = requests
}
