package place

import (
	"fmt"
	"slices"

	"github.com/yarngate/yarngate/cache"
)

func (e *evaluation) checkRoute() {
	switch {
	case !e.isGuest && !slices.Contains(e.route.To, e.Cluster):
		e.exclude("is not on the job's route")
		e.offRoute = true
	case len(e.named) > 0 && !slices.Contains(e.named, e.Cluster):
		e.remedy = "add the cluster to the job's " + ClusterVariable + ", or take that out"
		e.exclude("is not in the job's %s", ClusterVariable)
	case e.Unmanaged && !slices.Contains(e.Candidates, e.Cluster):
		e.remedy = "point the client's yarn.resourcemanager.scheduler.address at the cluster, and give the job a route"
		e.exclude("cannot take an unmanaged AM, which calls the scheduler that its own settings name")
	case slices.Contains(e.RejectedBy, e.Cluster):
		e.exclude("has rejected the job")
	case len(e.Reserved) > 0 && !slices.Contains(e.Reserved, e.Cluster):
		e.remedy = "make the reservation on that cluster"
		e.exclude("does not hold the job's reservation")
	}
}

func (e *evaluation) checkState() {
	switch e.cluster.State {
	case Drained:
		e.exclude("is drained")
		e.transient = true
	case Paused:
		e.wait("is paused")
	}
}

func (e *evaluation) checkFeatures() {
	if e.cluster.Unsupported != nil {
		e.Eligibility = Ineligible
		e.Reason = e.cluster.Unsupported.Error()
	}
}

// checkSize excludes a cluster whose scheduler would refuse the AM's size or one of its resource types in any queue.
func (e *evaluation) checkSize() {
	snapshot := e.cluster.Snapshot
	if snapshot == nil || e.AM == nil {
		return
	}
	refusal := snapshot.Check(cache.Ask{AM: true, Resources: e.AM})
	if refusal != nil && refusal.Cause != cache.AboveLargestNode {
		e.Eligibility = Ineligible
		e.Reason = fmt.Sprintf("the AM on cluster %q: %s", e.Cluster, refusal.Message)
		e.bySize = true
		return
	}
	above := snapshot.AboveNodes(e.AM)
	if above == "" {
		return
	}
	// An RM whose maximum follows its nodes refuses the job. An older one would keep it waiting, as the gateway does.
	if refusal == nil || e.largerNodeMayCome() {
		e.wait("has no node for the AM: %s", above)
	} else {
		e.penalize(willReject, "has no node for the AM: %s", above)
	}
}

// largerNodeMayCome is true while nodes are still registering. A job that was acknowledged also waits for one that
// is lost or unhealthy.
func (e *evaluation) largerNodeMayCome() bool {
	if e.cluster.Settling || !e.cluster.Up {
		return true
	}
	inventory := e.cluster.Inventory
	return e.Acknowledged && (e.cluster.JustFound || inventory == nil || inventory.anyDownHasRoom(e.AM))
}
