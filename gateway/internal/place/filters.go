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

func (t *trial) routed() {
	switch {
	case !slices.Contains(t.route.To, t.Cluster):
		t.out("is not on the job's route")
	case !slices.Contains(t.Candidates, t.Cluster):
		t.out("is not in the job's %s", clusterVariable)
	case len(t.Reserved) > 0 && !slices.Contains(t.Reserved, t.Cluster):
		t.out("does not hold the job's reservation")
	}
}

func (t *trial) state() {
	switch t.cluster.State {
	case Drained:
		t.out("is drained")
		t.passing = true
	case Paused:
		t.waits("is paused")
	default:
	}
}

func (t *trial) security() {
	if t.cluster.NeedsKerberosConfig {
		t.outForNow("needs Kerberos, and the gateway has no ticket for it")
	} else if t.cluster.NeedsAuthentication && t.Unauthenticated {
		t.out("needs Kerberos, and the job was submitted without it")
	}
}

func (t *trial) features() {
	if t.cluster.Unsupported != nil {
		t.Eligibility, t.Reason = Ineligible, t.cluster.Unsupported.Error()
	}
}

// size also covers resource types. An AM that is only above the live nodes waits.
func (t *trial) size() {
	snapshot := t.cluster.Snapshot
	if snapshot == nil || t.AM == nil {
		return
	}
	if refusal := snapshot.Check(cache.Ask{Queue: t.Queue, AM: true, Resources: t.AM}); refusal != nil && refusal.Cause != cache.AboveLargestNode {
		t.Eligibility, t.Reason, t.bySize = Ineligible, fmt.Sprintf("the AM on cluster %q: %s", t.Cluster, refusal.Message), true
	} else if above := snapshot.AboveNodes(t.AM); above != "" {
		t.waits("has no node for the AM: %s", above)
	}
}

func (t *trial) affinity() {
	near, far := t.Affinity, t.AntiAffinity
	// The first job of a group that is to stay together has nobody to follow.
	founds := slices.ContainsFunc(t.Tags, near.hasTag)
	switch {
	case len(near.Names) == 0 || near.On[t.Cluster] != "":
	case near.Unplaced != "":
		t.waits("may yet get %s, which %s names", near.Unplaced, affinityVariable)
	case t.Accepted && len(near.On) == 0: // those that it followed have ended, and it stays with the clusters that it had
		if len(t.LastEligible) > 0 && !slices.Contains(t.LastEligible, t.Cluster) {
			t.out("did not run the applications that %s names", affinityVariable)
			return
		}
	case len(near.On) > 0 || !founds:
		t.out("runs no application with the tag or id %.200s, as %s asks", strings.Join(near.Names, " or "), affinityVariable)
		t.live = true
		return
	}
	if id := far.On[t.Cluster]; id != "" {
		t.waits("runs %s, which %s names", id, antiAffinityVariable)
	} else if far.Unplaced != "" {
		t.waits("may yet get %s, which %s names", far.Unplaced, antiAffinityVariable)
	}
}

func (t *trial) queueName() string { return yarn.ShortQueue(cmp.Or(t.Queue, "default")) }

func (t *trial) findQueue() {
	if site, snapshot := t.cluster.Inventory, t.cluster.Snapshot; site != nil && (snapshot == nil || !snapshot.Mapped) {
		t.queue = site.queue(t.queueName())
	}
}

// queueAdmits is sure of little. An RM may map a job to another queue or create one, and tells nobody that it would.
func (t *trial) queueAdmits() {
	site, snapshot, name := t.cluster.Inventory, t.cluster.Snapshot, t.queueName()
	if site == nil || len(site.queues) == 0 || snapshot == nil || snapshot.Mapped || snapshot.Scheduler.Value == cache.Fifo || t.Reserves || len(t.Reserved) > 0 {
		return
	}
	mayMove := snapshot.DefaultMapped && name == "default"
	lacks := func(sure bool, format string, args ...any) {
		if sure && !mayMove {
			t.out(format, args...)
			t.live = true
		} else {
			t.doubts(mayRefuse, format, args...)
		}
	}
	switch may, told := t.cluster.MaySubmit[t.queue.aclName(t.cluster.MaySubmit)]; {
	case t.queue == nil && mayMove && snapshot.Scheduler.Value == cache.Fair: // it makes a queue for each user
	case t.queue == nil:
		lacks(!snapshot.OpenQueues && !snapshot.DefaultMapped, "has no leaf queue %.100q (the nearest is %q)", name,
			spelling.Nearest(name, slices.Sorted(maps.Keys(site.queues))))
	case !t.queue.Running:
		lacks(true, "has stopped the queue %q", t.queue.Path)
		t.passing = t.Eligibility == Ineligible
	case told && !may:
		lacks(strings.EqualFold(t.cluster.Setting("yarn.acl.enable"), "true"), "does not let user %.100s submit to the queue %q", t.User, t.queue.Path)
	}
}

// aclName is the name under which a list of ACLs has the queue: releases give its path, or its last name.
func (q *Queue) aclName(acls map[string]bool) string {
	if q == nil {
		return ""
	}
	if _, found := acls[q.Path]; found {
		return q.Path
	}
	return leafName(q.Path)
}

func (t *trial) label() {
	site, label := t.cluster.Inventory, strings.TrimSpace(t.Label)
	if site == nil || label == "" || t.AM == nil {
		return
	}
	if !slices.Contains(site.labels, label) {
		t.outForNow("has no node label %.100q", label)
	} else if t.queue != nil && t.queue.Labels != nil && !slices.Contains(t.queue.Labels, label) && !slices.Contains(t.queue.Labels, "*") {
		t.out("does not let the queue %q use the node label %q", t.queue.Path, label)
	}
	t.bySize, t.live = t.Eligibility == Ineligible, t.Eligibility == Ineligible
}
