package rmrest

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

var (
	metricsForm = webdoc.Form{Root: "clusterMetrics"}
	metricsView = view{
		form: metricsForm, method: yarn.GetClusterMetrics, fromRPC: metricsFromRPC, join: joinMetrics, isShared: true,
	}
	metricsQuestion = question{path: root + "/metrics", format: webdoc.JSON}
)

// metrics counts waiting jobs only as pending. Were they in appsSubmitted, that counter would fall when one is killed.
func (r *request) metrics() error {
	parts, err := metricsView.gather(r, metricsQuestion)
	if err != nil {
		return err
	}
	metrics, err := metricsView.joined(r, parts)
	if err != nil {
		return err
	}
	setCount(metrics, "appsPending", metrics.Number("appsPending")+float64(len(r.waiting())))
	r.sendDocument(metricsForm, metrics)
	return nil
}

// waiting returns the jobs that wait for one of the request's clusters, and that no RM can have counted.
func (r *request) waiting() []*journal.Application {
	return slices.DeleteFunc(r.rm.ClientRM.Waiting(), func(a *journal.Application) bool {
		return a.Stage != journal.Queued || r.only() != "" && !slices.Contains(a.Homes(), r.only())
	})
}

func joinMetrics(_ *request, parts []part) (*webdoc.Node, error) {
	weighField(parts, "utilizedMBPercent", "totalMB")
	weighField(parts, "utilizedVirtualCoresPercent", "totalVirtualCores")
	if err := addAcrossPartitions(parts); err != nil {
		return nil, err
	}
	joined := joinAll(parts, func(owner, field, ours, theirs string) string {
		switch {
		case field == "rmSchedulerBusyPercent":
			return largest(ours, theirs)
		case owner == "clusterMetrics":
			return sum(ours, theirs)
		}
		return sumAmounts(owner, field, ours, theirs)
	})
	for _, name := range []string{"utilizedMBPercent", "utilizedVirtualCoresPercent"} {
		setCount(joined, name, math.Round(joined.Number(name)))
	}
	return joined, nil
}

// weighField prepares a share to be added. Only later releases tell it, so it is a share of their clusters alone.
func weighField(parts []part, share, size string) {
	var total float64
	for _, p := range parts {
		if p.root.Child(share) != nil {
			total += p.root.Number(size)
		}
	}
	for _, p := range parts {
		scale(p.root, share, p.root.Number(size)/total)
	}
}

// addAcrossPartitions gives an older release the totals that a later one beside it has, which autoscalers go by.
func addAcrossPartitions(parts []part) error {
	has := func(p part) bool { return p.root.Child("totalClusterResourcesAcrossPartition") != nil }
	if !slices.ContainsFunc(parts, has) {
		return nil
	}
	for _, p := range slices.DeleteFunc(slices.Clone(parts), has) {
		amounts := func(kind string) object {
			memory := int64(p.root.Number(kind + "MB"))
			cores := int32(p.root.Number(kind + "VirtualCores"))
			return resourceInfo(&yarnpb.Resource{Memory: &memory, VirtualCores: &cores})
		}
		totals, err := metricsForm.From(object{
			"totalClusterResourcesAcrossPartition":    amounts("total"),
			"totalUsedResourcesAcrossPartition":       amounts("allocated"),
			"totalReservedResourcesAcrossPartition":   amounts("reserved"),
			"totalAllocatedContainersAcrossPartition": int64(p.root.Number("containersAllocated")),
		})
		if err != nil {
			return err
		}
		join(p.root, totals, func(_, _, _, theirs string) string { return theirs })
	}
	return nil
}

func scale(n *webdoc.Node, name string, factor float64) { setFloat(n, name, n.Number(name)*factor) }

// sizesOf returns each part's memory, by which shares are weighed. Clusters that have no nodes at all count alike.
func (r *request) sizesOf(parts []part) []float64 {
	sizes := make([]float64, len(parts))
	var asking sync.WaitGroup
	for i, p := range parts {
		asking.Go(func() {
			counted := r.rm.kept.get(metricsView.key(metricsQuestion, p.cluster), staleFor)
			if !p.stale { // nobody waits twice for one cluster
				fresh, _ := metricsView.askOne(r, metricsQuestion, r.rm.Members.Get(p.cluster).Cluster)
				counted = cmp.Or(fresh.page, counted)
			}
			if counted != nil {
				metrics, _ := metricsForm.Read(webdoc.JSON, counted.body)
				sizes[i] = metrics.Number("totalMB")
			}
		})
	}
	asking.Wait()
	for i, p := range parts {
		if inventory := r.rm.Members.Get(p.cluster).Inventory(); sizes[i] == 0 && inventory != nil {
			sizes[i] = float64(inventory.Memory)
		}
	}
	if slices.Max(sizes) <= 0 {
		return slices.Repeat([]float64{1}, len(parts))
	}
	return sizes
}

// metricNames are in every answer, even where they count nothing.
var metricNames = []string{
	"appsCompleted", "appsPending", "appsRunning", "appsFailed", "appsKilled",
	"totalMB", "allocatedMB", "reservedMB", "totalVirtualCores", "allocatedVirtualCores", "reservedVirtualCores",
	"containersAllocated", "containersReserved",
	"activeNodes", "lostNodes", "unhealthyNodes", "decommissioningNodes", "decommissionedNodes", "rebootedNodes",
	"shutdownNodes",
}

// appMetrics has the metric that counts each state. Any other state is pending.
var appMetrics = map[yarnpb.YarnApplicationState]string{
	yarnpb.YarnApplicationState_RUNNING:  "appsRunning",
	yarnpb.YarnApplicationState_FINISHED: "appsCompleted",
	yarnpb.YarnApplicationState_FAILED:   "appsFailed",
	yarnpb.YarnApplicationState_KILLED:   "appsKilled",
}

// metricsFromRPC counts from the lists, since RMs before 2.8 give no counts over RPC.
func metricsFromRPC(ctx context.Context, r *request, session *cluster.Session) (any, error) {
	nodes, err := nodeReports(ctx, r, session, nil)
	if err = cmp.Or(err, r.awaitRoomForList()); err != nil {
		return nil, err
	}
	apps, err := cluster.CallTyped[yarnpb.GetApplicationsResponse](ctx, session, r.user, yarn.GetApplications,
		&yarnpb.GetApplicationsRequest{})
	if err != nil {
		return nil, err
	}
	counts := map[string]int64{"appsSubmitted": int64(len(apps.GetApplications())), "totalNodes": int64(len(nodes))}
	for _, name := range metricNames {
		counts[name] = 0
	}
	for _, report := range apps.GetApplications() {
		counts[cmp.Or(appMetrics[report.GetYarnApplicationState()], "appsPending")]++
		usage := report.GetAppResource_Usage() // it has -1 for a job that has ended, or that the caller may not view
		counts["reservedMB"] += max(usage.GetReservedResources().GetMemory(), 0)
		counts["reservedVirtualCores"] += int64(max(usage.GetReservedResources().GetVirtualCores(), 0))
		counts["containersReserved"] += int64(max(usage.GetNumReservedContainers(), 0))
	}
	for _, node := range nodes {
		if state := node.GetNodeState(); state != yarnpb.NodeState_NS_RUNNING && state != yarnpb.NodeState_NS_NEW {
			counts[strings.ToLower(nodeState(node))+"Nodes"]++
			continue
		}
		counts["activeNodes"]++
		counts["totalMB"] += node.GetCapability().GetMemory()
		counts["allocatedMB"] += node.GetUsed().GetMemory()
		counts["totalVirtualCores"] += int64(node.GetCapability().GetVirtualCores())
		counts["allocatedVirtualCores"] += int64(node.GetUsed().GetVirtualCores())
		counts["containersAllocated"] += int64(node.GetNumContainers())
	}
	counts["availableMB"] = counts["totalMB"] - counts["allocatedMB"]
	counts["availableVirtualCores"] = counts["totalVirtualCores"] - counts["allocatedVirtualCores"]
	return counts, nil
}
