package place

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/dialects"
	"github.com/yarngate/yarngate/gateway/launch"
	"github.com/yarngate/yarngate/gateway/relay"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

func (c *Case) readRelay() (err error) {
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

// needsRelay says what goes wrong without the relay, or is empty. A submission does not show every need.
func (t *trial) needsRelay() string {
	switch release, site := t.cluster.Release, t.cluster.Site; {
	case dialects.Of(t.Client) != dialects.Of(release):
		return fmt.Sprintf("its AM may fail, since the job speaks %s and the cluster %s", dialects.Of(t.Client), dialects.Of(release))
	case t.inspection.Unexpanded(release):
		return fmt.Sprintf("its AM may fail to start workers, since the job uses markers that Hadoop %s does not expand", release)
	case t.fit.Runtime.Wrapper != "":
		return "its workers run outside its runtime"
	case len(t.constraints) > 0 && site != nil && t.satisfying(site.attributes).Len() < len(site.nodes):
		return "its workers may run on nodes that do not satisfy its constraint"
	case t.perNode > 0:
		return perNodeVariable + " is not heeded"
	}
	return ""
}

func (t *trial) relay() {
	if t.AM == nil || t.cluster.Release == nil {
		return
	}
	mode, need, fault := cmp.Or(t.relayMode, t.route.Relay, t.config.Relay), t.needsRelay(), t.cluster.Relay
	if fault == nil && !t.cluster.Pins {
		fault = errors.New("the scheduler's address is not known; set `scheduler` or `web` for the cluster")
	} else if t.fit.Sealed != "" {
		fault = errors.New(t.fit.Sealed)
	}
	switch {
	case mode == "never" && need != "":
		t.Notes = append(t.Notes, "the relay is turned off, so "+need)
	case mode == "never" || need == "" && mode != "always":
	case errors.Is(fault, yarn.ErrUnavailable):
		t.waits("cannot have the relay yet: %v", fault)
	case fault != nil:
		t.doubts(unrelayed, "cannot give the job the relay, so %s: %v", cmp.Or(need, "its AM may fail"), fault)
	default:
		t.fit.Relayed = true
		t.Notes = append(t.Notes, "the relay runs in front of the AM; without it "+cmp.Or(need, "the job might run, but the relay is always on for it"))
	}
}

// RelayPlan has what the relay must know of the job's workers.
func (f *Fit) RelayPlan(release *schemas.Release) relay.Plan {
	c := f.question
	plan := relay.Plan{Workers: f.Plan, Runtime: f.Runtime, RuntimeType: c.env[launch.RuntimeVariable], PerNode: c.perNode}
	if !release.Has(schemas.LaunchesWithoutResources) {
		plan.Filler = &launch.Resource{} // the relay's own binary will do
	}
	if f.Runtime.Wrapper == "" && c.WantsRuntime() { // one of the NM's own
		plan.Runtime.Env = map[string]string{}
		for name, value := range overlaid(c.env, f.Runtime.Env) {
			if strings.HasPrefix(name, "YARN_CONTAINER_RUNTIME_") {
				plan.Runtime.Env[name] = value
			}
		}
	}
	if f.runtimes != nil && f.runtimes.ignored == "" {
		plan.NodeRuntimes = slices.DeleteFunc(slices.Clone(f.runtimes.allowed), func(name string) bool {
			return !(native{name: name}).in(release) || !slices.Contains(config.BuiltInRuntimes, name) && !slices.Contains(f.runtimes.classes, name)
		})
	}
	if f.site == nil {
		return plan
	}
	fit, seen := c.satisfying(f.site.attributes), map[string]bool{}
	for i, node := range f.site.nodes {
		if fit.Has(i) {
			plan.Fit = append(plan.Fit, node.Host)
		} else {
			plan.Unfit = append(plan.Unfit, node.Host)
		}
		if node.Live && seen[node.Host] && c.perNode > 0 {
			plan.SharedHosts = append(plan.SharedHosts, node.Host)
		}
		seen[node.Host] = seen[node.Host] || node.Live
	}
	if len(plan.Unfit) == 0 { // nodes that join later are then taken to be like the rest
		plan.Fit = nil
	}
	slices.Sort(plan.Fit) // to pack well
	slices.Sort(plan.Unfit)
	return plan
}
