package gateway

import (
	"cmp"
	"context"
	"math"
	"net"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/files"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/hadoopconf"
	"github.com/yarngate/yarngate/internal/launchedit"
	"github.com/yarngate/yarngate/internal/relayplan"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// rmsOf gives the addresses at which AMs reach a cluster. One that has only `rpc` may still have NMs that tell them.
func (g *gateway) rmsOf(c *cluster.Cluster, profile *cluster.Profile) []hadoopconf.RM {
	if node := g.surveyors[c.Name].sample.Load(); len(profile.RMs) == 0 && node != nil {
		return node.rms
	}
	return profile.RMs
}

// pinsOf has what an AM must use on a cluster. It has no scheduler if the addresses are not known.
func (g *gateway) pinsOf(c *cluster.Cluster, profile *cluster.Profile) launchedit.Pins {
	var pins launchedit.Pins
	for _, rm := range g.rmsOf(c, profile) {
		pins.Schedulers = append(pins.Schedulers, rm.Scheduler)
		pins.RMs = append(pins.RMs, rm.RPC)
		if rm.Admin != "" {
			pins.Admins = append(pins.Admins, rm.Admin)
		}
		if _, address, known := strings.Cut(rm.Web, "://"); known {
			pins.Webs = append(pins.Webs, address)
		}
	}
	setting := profile.Setting
	nodeSetting := profile.Setting
	if node := g.surveyors[c.Name].sample.Load(); node != nil {
		nodeSetting = node.conf.Get
		setting = func(key string) string { return cmp.Or(profile.Setting(key), nodeSetting(key)) }
	}
	if proxy := amrmProxy(nodeSetting); proxy != "" {
		pins.Schedulers = []string{proxy}
	}
	// An AM's own page admits only its cluster's proxy, and sends browsers there.
	if policy := setting("yarn.http.policy"); policy != "" {
		pins.Set = map[string]string{"yarn.http.policy": policy, "yarn.web-proxy.address": setting("yarn.web-proxy.address")}
	}

	// The job's own calls stay with its cluster if they could not reach the gateway, or log in there.
	switch {
	case g.unreachable(c) != nil:
		pins.Unusable = []string{g.advertised, net.JoinHostPort("localhost", g.port)}
	case c.UsesKerberos() != g.config.Kerberos.Required():
	case c.UsesKerberos():
		pins.Gateway = g.advertised
		pins.Principal = g.config.Kerberos.Identity.String()
	default:
		pins.Gateway = g.advertised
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
	if !isLoopback(host) {
		host = ""
	}
	return net.JoinHostPort(host, cmp.Or(port, "8049"))
}

// relayFault says why a cluster's jobs cannot be given the relay now, or is nil.
func (g *gateway) relayFault(c *cluster.Cluster) error {
	switch d := g.depots[c.Name]; {
	case len(findBuilds()) == 0:
		return errNoBuild
	case d.staging != "":
		return d.stagingFault()
	}
	return g.unreachable(c)
}

// relaySource prefers the staging folder. But an NM fails a container whose resource it may not read, as one without
// a token for that file system. So a job that may not need the relay gets it from there only if it has files there too.
func (g *gateway) relaySource(ctx context.Context, c *cluster.Cluster, need relayplan.Need, am *yarnpb.ContainerLaunchContext) relayplan.Source {
	d := g.depots[c.Name]
	if d.staging != "" && (need.Required || place.HasFileOn(am, files.Split(d.staging))) {
		return relayplan.Source{Staged: d.relayBuilds()}
	}
	if err := g.shelf.keep(); err != nil {
		g.log.WarnContext(ctx, "cannot keep a copy of the relay for attempts that start after an upgrade", "cause", err)
	}
	source := relayplan.Source{Gateway: g.advertised, Hashes: map[string]string{}}
	for _, b := range findBuilds() {
		source.Hashes[b.arch] = b.hash
	}
	return source
}

func (g *gateway) relayPlan(fit *place.Edits, job place.Job, session *cluster.Session, pins launchedit.Pins) relayplan.Plan {
	release := session.Profile().Adapter.Release()
	plan := fit.RelayPlan(release, pins.RMs)
	plan.Cluster = session.Name()
	plan.Release = release.String()
	plan.Job = job.Client.String()
	plan.Queue = cmp.Or(job.Queue, "default")
	plan.Schedulers = pins.Schedulers
	plan.MinimumMemory = defaultMinimumMemory
	plan.MinimumVCores = 1
	if snapshot := g.keepers[session.Name()].latest.Load().Snapshot; snapshot != nil {
		plan.MinimumMemory = int32(min(max(snapshot.Types[0].Minimum.Value, 1), math.MaxInt32)) // alpha AMs divide by it
	}
	return plan
}
