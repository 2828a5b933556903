package place

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/internal/constraint"
	"github.com/yarngate/yarngate/internal/dialects"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// The relay's modes, as in [config.RelayModes]. The third, "auto", starts it only for a job that needs it.
const (
	relayAlways = "always"
	relayNever  = "never"
)

func (r *Request) readRelay() error {
	const padding = " \t\r\n\"'"
	r.relayMode = strings.ToLower(strings.Trim(r.env[relayVariable], padding))
	if r.relayMode != "" && !slices.Contains(config.RelayModes, r.relayMode) {
		return fmt.Errorf("%s is %.50q, and not one of %s",
			relayVariable, r.env[relayVariable], strings.Join(config.RelayModes, ", "))
	}
	if text := strings.Trim(r.env[perNodeVariable], padding); text != "" {
		perNode, err := strconv.Atoi(text)
		if err != nil || perNode < 1 {
			return fmt.Errorf("%s is %.50q, and not a number from 1", perNodeVariable, text)
		}
		r.perNode = perNode
	}
	return nil
}

// A need is one reason for which a job needs the relay.
type need struct {
	effect string // what goes wrong without the relay
	// ofOperator marks what the gateway's settings ask for. A job cannot turn the relay off then.
	ofOperator bool
	// binding marks a rule for where or how workers run. Without the relay, the job must not run at all.
	binding bool
}

// relayNeeds lists the needs that the submission shows. See conditionalRelay for the others.
func (e *evaluation) relayNeeds() (needs []need) {
	release := e.cluster.Release
	if e.edits.rule != nil {
		effect := "its workers may run on nodes that do not satisfy its constraint"
		needs = append(needs, need{effect: effect, ofOperator: e.route.constraint != nil, binding: true})
	}
	// The gateway has chosen the AM's runtime, and the NMs would not choose it for the workers.
	if e.edits.Runtime.Wrapper != "" || len(e.edits.Runtime.Env) > 0 {
		needs = append(needs, need{effect: "its workers run outside its runtime", binding: true})
	}
	if e.perNode > 0 {
		needs = append(needs, need{effect: perNodeVariable + " is not heeded", binding: true})
	}
	if len(e.config.Env) > 0 || len(e.route.Env) > 0 || len(e.edits.Plan.Resources) > 0 {
		needs = append(needs, need{effect: "its workers lack the configured `env` and `resources`", ofOperator: true})
	}
	jobDialect := dialects.Of(e.Client)
	clusterDialect := dialects.Of(release)
	if jobDialect != clusterDialect {
		effect := fmt.Sprintf("its AM may fail, since the job speaks %s and the cluster %s", jobDialect, clusterDialect)
		needs = append(needs, need{effect: effect})
	}
	if e.inspection.Unexpanded(release) {
		effect := fmt.Sprintf("its AM may fail to start workers, "+
			"since the job uses markers that Hadoop %s does not expand", release)
		needs = append(needs, need{effect: effect})
	}
	return needs
}

// conditionalRelay returns the needs that depend on the AM's own jars, which only its container can see.
func (e *evaluation) conditionalRelay() relayplan.Need {
	release := e.cluster.Release
	var when relayplan.Need
	// Workers that refer to a variable or a setting which the gateway gives the AM need it too.
	when.Wanted = len(e.edits.Plan.Env) > 0 || len(e.edits.Plan.Settings) > 0
	// An RM gets an epoch when it restarts with recovery, which it may do while the job runs.
	recovers := !strings.EqualFold(e.cluster.Setting("yarn.resourcemanager.recovery.enabled"), "false")
	if release.Has(schemas.Epochs) && recovers && !e.Client.Has(schemas.Epochs) {
		when.Before = schemas.Epochs.Since()
	}
	if !release.Has(schemas.RequestIDs) {
		when.Since = schemas.RequestIDs.Since()
	}
	when.OldEngine = release.Has(schemas.KeepsRPCEngine) && frameworks[e.Type].shipsSettings
	return when
}

// planRelay decides whether the relay runs beside the AM, and excludes a cluster that cannot give a needed one.
func (e *evaluation) planRelay() {
	if e.AM == nil || e.cluster.Release == nil {
		return
	}
	if len(e.constraints) > 0 && e.nodesMayDiffer() {
		e.edits.rule = e.workerRule()
		e.edits.usesReported = e.testsReportedAttribute()
	}
	needs := e.relayNeeds()
	switch e.chooseRelayMode(needs) {
	case relayNever:
		e.withoutRelay(needs)
		return
	case relayAlways:
		e.edits.alwaysRelayed = true
		needs = append(needs, need{effect: "the job might run, but the relay is always on for it"})
	}
	if len(needs) == 0 {
		e.offerRelay()
	} else {
		e.requireRelay(needs[0])
	}
}

// chooseRelayMode takes the job's mode over the route's, and the route's over the cluster's.
// But a job cannot turn off a relay that the gateway's settings need, and is then treated as if it had named no mode.
func (e *evaluation) chooseRelayMode(needs []need) string {
	configured := cmp.Or(e.route.Relay, e.config.Relay)
	operatorNeedsIt := configured != relayNever && slices.ContainsFunc(needs, func(n need) bool { return n.ofOperator })
	if e.relayMode == relayNever && operatorNeedsIt {
		e.note(relayVariable + "=never is not heeded, since the gateway's settings for this job need the relay")
		return configured
	}
	return cmp.Or(e.relayMode, configured)
}

// offerRelay leaves it to the AM's container whether the relay starts. The job may run without one.
func (e *evaluation) offerRelay() {
	when := e.conditionalRelay()
	if err := e.relayErr(); err != nil {
		if when.Wanted {
			e.penalize(missingDependency,
				"cannot give the job the relay, so its workers lack the variables that its AM is given: %v", err)
		}
		return
	}
	e.edits.Relay = when
	if when != (relayplan.Need{}) {
		e.note("its container starts the relay if the AM turns out to need it")
	}
}

func (e *evaluation) requireRelay(reason need) {
	err := e.relayErr()
	switch {
	case errors.Is(err, yarn.ErrUnavailable):
		e.wait("cannot have the relay yet: %v", err)
	case err != nil:
		e.excludeForNow("cannot give the job the relay, without which %s: %v", reason.effect, err)
	default:
		e.edits.Relay = relayplan.Need{Required: true}
		e.note("the relay runs beside the AM; without it " + reason.effect)
	}
}

func (e *evaluation) withoutRelay(needs []need) {
	for _, n := range needs {
		if n.binding {
			e.exclude("has the relay turned off for this job, without which %s", n.effect)
			return
		}
		e.note("the relay is turned off, so " + n.effect)
	}
}

// relayErr says why this job cannot have the relay on this cluster, or returns nil.
func (e *evaluation) relayErr() error {
	switch {
	case e.edits.NoWrapReason != "":
		return errors.New(e.edits.NoWrapReason)
	case e.cluster.Relay != nil:
		return e.cluster.Relay
	case e.cluster.SchedulerKnown:
		return nil
	case e.cluster.Runtimes == nil: // no NM's settings have been read yet
		return fmt.Errorf("the scheduler's address is %w until a NodeManager tells it, or `web` or `scheduler` is set",
			yarn.ErrUnavailable)
	default:
		return errors.New("the scheduler's address is not known; set `web` or `scheduler` for the cluster")
	}
}

// workerRule returns the rule by which the relay judges the node of each worker.
func (e *evaluation) workerRule() *constraint.Rule {
	rule := &constraint.Rule{Types: e.rules.config.AttributeTypes, Common: e.config.Attributes, Hosts: e.config.Hosts}
	for _, expression := range e.constraints {
		rule.Expressions = append(rule.Expressions, expression.String())
	}
	return rule
}

// RelayPlan returns what the relay must know of the job's workers. rms has the client addresses of the cluster's RMs.
func (e *Edits) RelayPlan(release *schemas.Release, rms []string) relayplan.Plan {
	plan := relayplan.Plan{
		Workers:          e.Plan,
		Runtime:          e.workerRuntime(),
		RuntimeType:      e.request.env[launch.RuntimeVariable],
		PerNode:          e.request.perNode,
		Rule:             e.rule,
		NeedsPlaceholder: !release.Has(schemas.LaunchesWithoutResources),
	}
	if e.usesReported { // the relay asks the RM for the attributes of a node that joins later
		plan.RMs = rms
	}
	if e.runtimes != nil && e.runtimes.Unreadable == "" {
		plan.KnowsRuntimes = true
		plan.NodeRuntimes = e.runtimes.nativeIn(release)
	}
	if e.inventory != nil {
		e.listHosts(&plan)
	}
	return plan
}

// workerRuntime returns the runtime that the relay gives the job's workers.
func (e *Edits) workerRuntime() launch.Preparation {
	runtime := e.Runtime
	if runtime.Wrapper != "" || !e.request.wantsRuntime() {
		return runtime
	}
	// A job that itself names one of the NMs' runtimes for its AM also says what its workers get, as it would with
	// no gateway. Only the mode "always" hands that runtime on.
	if len(runtime.Env) == 0 && !e.alwaysRelayed {
		return runtime
	}
	runtime.Env = map[string]string{}
	for name, value := range overlaid(e.request.env, e.Runtime.Env) {
		if strings.HasPrefix(name, "YARN_CONTAINER_RUNTIME_") {
			runtime.Env[name] = value
		}
	}
	return runtime
}

// listHosts adds to the plan what is known of the cluster's present nodes.
func (e *Edits) listHosts(plan *relayplan.Plan) {
	matching := e.request.satisfying(e.inventory.attributes)
	hasLiveNode := map[string]bool{}
	for i, node := range e.inventory.nodes {
		if !matching.Has(i) {
			plan.IneligibleHosts = append(plan.IneligibleHosts, node.Host)
		} else if e.usesReported {
			plan.EligibleHosts = append(plan.EligibleHosts, node.Host)
		}
		if node.Live && e.request.perNode > 0 {
			if hasLiveNode[node.Host] {
				plan.SharedHosts = append(plan.SharedHosts, node.Host)
			}
			hasLiveNode[node.Host] = true
		}
	}
	// The plan is compressed, and sorted names compress well.
	slices.Sort(plan.EligibleHosts)
	slices.Sort(plan.IneligibleHosts)
}
