package place

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/internal/spelling"
	"github.com/yarngate/yarngate/internal/yarn"
)

func (e *evaluation) checkRoute() {
	switch {
	case !slices.Contains(e.route.To, e.Cluster):
		e.exclude("is not on the job's route")
	case !slices.Contains(e.Candidates, e.Cluster):
		e.exclude("is not in the job's %s", clusterVariable)
	case len(e.Reserved) > 0 && !slices.Contains(e.Reserved, e.Cluster):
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

func (e *evaluation) checkSecurity() {
	if e.cluster.NeedsKerberosConfig {
		e.excludeForNow("needs Kerberos, and the gateway has no ticket for it")
	} else if e.cluster.NeedsAuthentication && e.Unauthenticated {
		e.exclude("needs Kerberos, and the job was submitted without it")
	}
}

func (e *evaluation) checkFeatures() {
	if e.cluster.Unsupported != nil {
		e.Eligibility = Ineligible
		e.Reason = e.cluster.Unsupported.Error()
	}
}

// checkSize excludes a cluster whose scheduler would refuse the AM's size or one of its resource types.
// If the AM is only larger than the live nodes, the job waits for a larger node.
func (e *evaluation) checkSize() {
	snapshot := e.cluster.Snapshot
	if snapshot == nil || e.AM == nil {
		return
	}
	refusal := snapshot.Check(cache.Ask{Queue: e.Queue, AM: true, Resources: e.AM})
	if refusal != nil && refusal.Cause != cache.AboveLargestNode {
		e.Eligibility = Ineligible
		e.Reason = fmt.Sprintf("the AM on cluster %q: %s", e.Cluster, refusal.Message)
		e.bySize = true
		return
	}
	if above := snapshot.AboveNodes(e.AM); above != "" {
		e.wait("has no node for the AM: %s", above)
	}
}

func (e *evaluation) checkAffinity() {
	peers := &e.Affinity
	if len(peers.Names) == 0 || peers.On[e.Cluster] != "" {
		return
	}
	// A job that has the very tag that it names may be the first of its group, with nobody to follow yet.
	startsGroup := len(peers.On) == 0 && slices.ContainsFunc(e.Tags, peers.hasTag)
	switch {
	case peers.Unplaced != "":
		e.wait("may yet get %s, which %s names", peers.Unplaced, affinityVariable)
	case e.Accepted && len(peers.On) == 0:
		// Its peers have ended since it was accepted, so it stays with the clusters that it had then.
		if len(e.LastEligible) > 0 && !slices.Contains(e.LastEligible, e.Cluster) {
			e.exclude("did not run the applications that %s names", affinityVariable)
		}
	case !startsGroup:
		e.exclude("runs no application with the tag or id %.200s, as %s asks",
			strings.Join(peers.Names, " or "), affinityVariable)
		e.mayBeStale = true
	}
}

func (e *evaluation) checkAntiAffinity() {
	peers := &e.AntiAffinity
	if id := peers.On[e.Cluster]; id != "" {
		e.wait("runs %s, which %s names", id, antiAffinityVariable)
	} else if peers.Unplaced != "" {
		e.wait("may yet get %s, which %s names", peers.Unplaced, antiAffinityVariable)
	}
}

func (e *evaluation) queueName() string { return yarn.ShortQueue(cmp.Or(e.Queue, "default")) }

// findQueue sets e.queue for the later filters, unless the RM has rules that may map the job to another queue.
func (e *evaluation) findQueue() {
	mapped := e.cluster.Snapshot != nil && e.cluster.Snapshot.Mapped
	if e.cluster.Inventory != nil && !mapped {
		e.queue = e.cluster.Inventory.queue(e.queueName())
	}
}

// canCheckQueue tells whether the cluster's leaf queues are known, and the job will go to the one that it names.
func (e *evaluation) canCheckQueue() bool {
	inventory := e.cluster.Inventory
	snapshot := e.cluster.Snapshot
	if inventory == nil || len(inventory.queues) == 0 || snapshot == nil {
		return false
	}
	ignoresName := snapshot.Mapped || snapshot.Scheduler.Value == cache.Fifo
	usesPlan := e.Reserves || len(e.Reserved) > 0
	return !ignoresName && !usesPlan
}

// checkQueue looks whether the job's queue exists, runs and admits its user. An RM may move a job to another queue
// or create one, and no call tells whether it would. So a cluster is excluded only where a refusal is certain,
// and is penalized otherwise.
func (e *evaluation) checkQueue() {
	if !e.canCheckQueue() {
		return
	}
	snapshot := e.cluster.Snapshot
	name := e.queueName()
	mayMove := snapshot.DefaultMapped && name == "default"
	refuse := func(certain bool, format string, args ...any) {
		if certain && !mayMove {
			e.exclude(format, args...)
			e.mayBeStale = true
		} else {
			e.penalize(mayRefuse, format, args...)
		}
	}

	if e.queue == nil {
		if mayMove && snapshot.Scheduler.Value == cache.Fair { // it creates a queue for each user
			return
		}
		certain := !snapshot.OpenQueues && !snapshot.DefaultMapped
		nearest := spelling.Nearest(name, slices.Sorted(maps.Keys(e.cluster.Inventory.queues)))
		refuse(certain, "has no leaf queue %.100q (the nearest is %q)", name, nearest)
		return
	}
	if !e.queue.Running {
		refuse(true, "has stopped the queue %q", e.queue.Path)
		e.transient = e.Eligibility == Ineligible
		return
	}
	if e.queue.deniedBy(e.cluster.MaySubmit) {
		enforced := strings.EqualFold(e.cluster.Setting("yarn.acl.enable"), "true")
		refuse(enforced, "does not let user %.100s submit to the queue %q", e.User, e.queue.Path)
	}
}

// deniedBy tells whether a user's ACLs list the queue and forbid it. Some releases list a queue by its path,
// and others by its last name.
func (q *Queue) deniedBy(maySubmit map[string]bool) bool {
	allowed, listed := maySubmit[q.Path]
	if !listed {
		allowed, listed = maySubmit[leafName(q.Path)]
	}
	return listed && !allowed
}

func (q *Queue) mayUse(label string) bool {
	return q.Labels == nil || slices.Contains(q.Labels, label) || slices.Contains(q.Labels, "*")
}

func (e *evaluation) checkLabel() {
	label := strings.TrimSpace(e.Label)
	if e.cluster.Inventory == nil || label == "" || e.AM == nil {
		return
	}
	switch {
	case !slices.Contains(e.cluster.Inventory.labels, label):
		e.excludeForNow("has no node label %.100q", label)
	case e.queue != nil && !e.queue.mayUse(label):
		e.exclude("does not let the queue %q use the node label %q", e.queue.Path, label)
	default:
		return
	}
	// An RM refuses a bad label with the same exception as a bad size.
	e.bySize = true
	e.mayBeStale = true
}
