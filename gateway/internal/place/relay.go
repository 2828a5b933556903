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

func (c *Request) readRelay() (err error) {
	const padding = " \t\r\n\"'"
	if c.relayMode = strings.ToLower(strings.Trim(c.env[relayVariable], padding)); c.relayMode != "" && !slices.Contains(config.RelayModes, c.relayMode) {
		return fmt.Errorf("%s is %.50q, and not one of %s", relayVariable, c.env[relayVariable], strings.Join(config.RelayModes, ", "))
	}
	if text := strings.Trim(c.env[perNodeVariable], padding); text != "" {
		if c.perNode, err = strconv.Atoi(text); err != nil || c.perNode < 1 {
			return fmt.Errorf("%s is %.50q, and not a number from 1", perNodeVariable, text)
		}
	}
	return nil
}

// A need is something that goes wrong without the relay.
type need struct {
	effect string
	// ofOperator marks what the settings ask for, which a job cannot turn off.
	ofOperator bool
	// binding marks a rule for where or how workers run. Without the relay, the job must not run at all.
	binding bool
}

// needs lists what the submission shows. The container looks for the rest: see mayNeed.
func (t *trial) needs() (needs []need) {
	release := t.cluster.Release
	if t.fit.rule != nil {
		effect := "its workers may run on nodes that do not satisfy its constraint"
		needs = append(needs, need{effect: effect, ofOperator: t.route.constraint != nil, binding: true})
	}
	if t.fit.Runtime.Wrapper != "" || len(t.fit.Runtime.Env) > 0 { // NMs would not choose it for them
		needs = append(needs, need{effect: "its workers run outside its runtime", binding: true})
	}
	if t.perNode > 0 {
		needs = append(needs, need{effect: perNodeVariable + " is not heeded", binding: true})
	}
	if len(t.config.Env)+len(t.route.Env)+len(t.fit.Plan.Resources) > 0 {
		needs = append(needs, need{effect: "its workers lack the configured `env` and `resources`", ofOperator: true})
	}
	if own, theirs := dialects.Of(t.Client), dialects.Of(release); own != theirs {
		needs = append(needs, need{effect: fmt.Sprintf("its AM may fail, since the job speaks %s and the cluster %s", own, theirs)})
	}
	if t.inspection.Unexpanded(release) {
		effect := fmt.Sprintf("its AM may fail to start workers, since the job uses markers that Hadoop %s does not expand", release)
		needs = append(needs, need{effect: effect})
	}
	return needs
}

// mayNeed has the needs that depend on the AM's own jars.
func (t *trial) mayNeed() relayplan.Need {
	release := t.cluster.Release
	// Workers that refer to what we supply the AM need the same.
	may := relayplan.Need{Wanted: len(t.fit.Plan.Env)+len(t.fit.Plan.Settings) > 0}
	// An RM gets an epoch when it restarts with recovery, which it may do while the job runs.
	recovers := !strings.EqualFold(t.cluster.Setting("yarn.resourcemanager.recovery.enabled"), "false")
	if release.Has(schemas.Epochs) && recovers && !t.Client.Has(schemas.Epochs) {
		may.Before = schemas.Epochs.Since()
	}
	if !release.Has(schemas.RequestIDs) {
		may.Since = schemas.RequestIDs.Since()
	}
	may.OldEngine = release.Has(schemas.KeepsRPCEngine) && frameworks[t.Type].shipsSettings
	return may
}

func (t *trial) relay() {
	if t.AM == nil || t.cluster.Release == nil {
		return
	}
	if len(t.constraints) > 0 && t.nodesMayDiffer() {
		t.fit.rule = t.rule()
		t.fit.reported = t.restsOnReports()
	}
	needs := t.needs()
	configured := cmp.Or(t.route.Relay, t.config.Relay)
	mode := cmp.Or(t.relayMode, configured)
	if mode == "never" && configured != "never" && slices.ContainsFunc(needs, func(n need) bool { return n.ofOperator }) {
		t.Notes = append(t.Notes, relayVariable+"=never is not heeded, since the gateway's settings for this job need the relay")
		mode = "always"
	}
	if mode == "never" {
		t.withoutRelay(needs)
		return
	}
	if mode == "always" {
		t.fit.alwaysRelayed = true
		needs = append(needs, need{effect: "the job might run, but the relay is always on for it"})
	}

	fault := t.relayFault()
	switch {
	case len(needs) == 0 && fault == nil:
		t.fit.Relay = t.mayNeed()
		if t.fit.Relay != (relayplan.Need{}) {
			t.Notes = append(t.Notes, "its container starts the relay if the AM turns out to need it")
		}
	case len(needs) == 0 && t.mayNeed().Wanted:
		t.doubts(lacking, "cannot give the job the relay, so its workers lack the variables that its AM is given: %v", fault)
	case len(needs) == 0:
	case errors.Is(fault, yarn.ErrUnavailable):
		t.waits("cannot have the relay yet: %v", fault)
	case fault != nil:
		t.outForNow("cannot give the job the relay, without which %s: %v", needs[0].effect, fault)
	default:
		t.fit.Relay = relayplan.Need{Required: true}
		t.Notes = append(t.Notes, "the relay runs beside the AM; without it "+needs[0].effect)
	}
}

func (t *trial) withoutRelay(needs []need) {
	for _, n := range needs {
		if n.binding {
			t.out("has the relay turned off for this job, without which %s", n.effect)
			return
		}
		t.Notes = append(t.Notes, "the relay is turned off, so "+n.effect)
	}
}

func (t *trial) relayFault() error {
	switch {
	case t.fit.NoWrapReason != "":
		return errors.New(t.fit.NoWrapReason)
	case t.cluster.Relay != nil || t.cluster.SchedulerKnown:
		return t.cluster.Relay
	case t.cluster.Runtimes == nil:
		return fmt.Errorf("the scheduler's address is %w until a NodeManager tells it, or `web` or `scheduler` is set", yarn.ErrUnavailable)
	}
	return errors.New("the scheduler's address is not known; set `web` or `scheduler` for the cluster")
}

func (t *trial) rule() *constraint.Rule {
	rule := &constraint.Rule{Types: t.rules.config.AttributeTypes, Common: t.config.Attributes, Hosts: t.config.Hosts}
	for _, expression := range t.constraints {
		rule.Expressions = append(rule.Expressions, expression.String())
	}
	return rule
}

// RelayPlan has what the relay must know of the job's workers. It takes the cluster's client addresses.
func (f *Edits) RelayPlan(release *schemas.Release, rms []string) relayplan.Plan {
	c := f.question
	plan := relayplan.Plan{
		Workers: f.Plan, Runtime: f.Runtime, RuntimeType: c.env[launch.RuntimeVariable], PerNode: c.perNode, Rule: f.rule,
		NeedsPlaceholder: !release.Has(schemas.LaunchesWithoutResources),
	}
	if f.reported {
		plan.RMs = rms
	}
	// A job that names one of the NM's own runtimes for its AM says for itself what its workers get, as with no gateway.
	if f.Runtime.Wrapper == "" && c.wantsRuntime() && (len(f.Runtime.Env) > 0 || f.alwaysRelayed) {
		plan.Runtime.Env = map[string]string{}
		for name, value := range overlaid(c.env, f.Runtime.Env) {
			if strings.HasPrefix(name, "YARN_CONTAINER_RUNTIME_") {
				plan.Runtime.Env[name] = value
			}
		}
	}
	plan.KnowsRuntimes = f.runtimes != nil && f.runtimes.Unreadable == ""
	if plan.KnowsRuntimes && f.runtimes.ignored == "" {
		plan.NodeRuntimes = slices.DeleteFunc(slices.Clone(f.runtimes.allowed), func(name string) bool {
			return !(native{name: name}).in(release) || !slices.Contains(config.BuiltInRuntimes, name) && !slices.Contains(f.runtimes.classes, name)
		})
	}
	if f.site == nil {
		return plan
	}
	fit, seen := c.satisfying(f.site.attributes), map[string]bool{}
	for i, node := range f.site.nodes {
		if !fit.Has(i) {
			plan.IneligibleHosts = append(plan.IneligibleHosts, node.Host)
		} else if f.reported {
			plan.EligibleHosts = append(plan.EligibleHosts, node.Host)
		}
		if node.Live && seen[node.Host] && c.perNode > 0 {
			plan.SharedHosts = append(plan.SharedHosts, node.Host)
		}
		seen[node.Host] = seen[node.Host] || node.Live
	}
	slices.Sort(plan.EligibleHosts) // to pack well
	slices.Sort(plan.IneligibleHosts)
	return plan
}
