package submission

import (
	"cmp"
	"context"
	"math"
	"net"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// pinsOf has the addresses that an AM must use on a cluster. It has no scheduler if they are not known.
func (p *Planner) pinsOf(home *fleet.Member, profile *cluster.Profile) launchedit.Pins {
	var pins launchedit.Pins
	for _, rm := range home.RMs(profile) {
		pins.Schedulers = append(pins.Schedulers, rm.Scheduler)
		pins.RMs = append(pins.RMs, rm.RPC)
		if rm.Admin != "" {
			pins.Admins = append(pins.Admins, rm.Admin)
		}
		if _, address, known := strings.Cut(rm.Web, "://"); known {
			pins.Webs = append(pins.Webs, address)
		}
	}
	nodeSetting := home.NodeSetting()
	if nodeSetting == nil {
		nodeSetting = profile.Setting
	}
	if proxy := amrmProxy(nodeSetting); proxy != "" {
		pins.Schedulers = []string{proxy}
	}
	// An AM's own page admits only its cluster's proxy, and sends browsers there.
	setting := func(key string) string { return cmp.Or(profile.Setting(key), nodeSetting(key)) }
	if policy := setting("yarn.http.policy"); policy != "" {
		pins.Set = map[string]string{
			"yarn.http.policy":       policy,
			"yarn.web-proxy.address": setting("yarn.web-proxy.address"),
		}
	}

	// The job's own submissions go through the gateway, unless they could not reach it or log in there.
	if home.Unreachable() != nil {
		pins.Unusable = []string{p.Members.Advertised, net.JoinHostPort("localhost", p.Port)}
	} else if home.UsesKerberos() == p.Config.Kerberos.Required() {
		pins.Gateway = p.Members.Advertised
		if home.UsesKerberos() {
			pins.Principal = p.Config.Kerberos.Identity.String()
		}
	}
	return pins
}

// amrmProxy returns the address at which an AM's own NM stands in for the scheduler, or "". That NM replaces the AM's
// token with one that only it accepts.
func amrmProxy(setting func(string) string) string {
	const prefix = "yarn.nodemanager."
	on := func(key string) bool { return strings.EqualFold(setting(prefix+key), "true") }
	if !on("amrmproxy.enabled") && !on("distributed-scheduling.enabled") {
		return ""
	}
	host, port, _ := net.SplitHostPort(setting(prefix + "amrmproxy.address"))
	if !fleet.IsLoopback(host) {
		host = "" // it is the sampled node's, and each AM must use its own
	}
	return net.JoinHostPort(host, cmp.Or(port, "8049"))
}

// relaySource prefers the staging folder. But an NM fails a container whose resource it may not read, as one without
// a token for that file system. So a job that may not need the relay gets it from there only if it has files there too.
func (p *Planner) relaySource(
	ctx context.Context, home *fleet.Member, need relayplan.Need, am *yarnpb.ContainerLaunchContext,
) relayplan.Source {
	if folder := home.Staging.Folder(); folder != "" && (need.Required || place.HasFileOn(am, files.Split(folder))) {
		return relayplan.Source{Staged: home.Staging.RelayBuilds()}
	}
	if err := p.Downloads.Keep(); err != nil {
		p.Log.WarnContext(ctx, "cannot keep a copy of the relay for attempts that start after an upgrade", "cause", err)
	}
	return relayplan.Source{Gateway: p.Members.Advertised, Hashes: p.Members.Builds.Hashes()}
}

func (j *Job) relayPlan(
	edits *place.Edits, home *fleet.Member, profile *cluster.Profile, pins launchedit.Pins,
) relayplan.Plan {
	release := profile.Adapter.Release()
	plan := edits.RelayPlan(release, pins.RMs)
	plan.Cluster = home.Name
	plan.Release = release.String()
	plan.Job = j.facts.Client.String()
	plan.Queue = cmp.Or(j.facts.Queue, scheduler.DefaultQueue)
	plan.Schedulers = pins.Schedulers
	plan.MinimumMemory = yarn.DefaultMinimumMemory
	plan.MinimumVCores = 1
	if snapshot := home.Snapshot(); snapshot != nil {
		// It is at least 1, since alpha AMs divide by it.
		plan.MinimumMemory = int32(min(max(snapshot.Types[0].Minimum.Value, 1), math.MaxInt32))
	}
	return plan
}
