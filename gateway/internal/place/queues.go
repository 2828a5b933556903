package place

import (
	"slices"
	"strings"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
)

// The filters in this file exclude a cluster only to keep its RM alive. All else that they go by may be out of date,
// and an RM that rejects a job does no harm, since the job then moves on. So they only give penalties.

// ForScheduler returns what an RM's placement rules go by.
func (j *Job) ForScheduler() scheduler.Job {
	return scheduler.Job{User: j.User, Queue: j.Queue, Name: j.Name, Tags: j.Tags}
}

// usesPlan is true of a reservation and of a job that runs in one. Their queue is a plan's, and no rule moves them.
func (j *Job) usesPlan() bool { return j.Reserves || len(j.Reserved) > 0 }

// findQueue asks the cluster's model where the job would land, for the later filters.
func (e *evaluation) findQueue() {
	model := e.cluster.Queues
	if !model.Known() && !model.IsMapped(e.Queue) {
		return
	}
	e.answer = model.Resolve(e.ForScheduler())
	if e.answer.Fatal {
		e.exclude("%s", e.answer.Rejection)
		return
	}
	if e.answer.ByName {
		e.byName = append(e.byName, e.answer.Path)
	}
	e.Lands = e.answer.Path
	e.LandingKnown = e.answer.Known()
	if e.answer.Basis != scheduler.Undecided {
		e.queue = e.answer.Queue
	}
}

// expectRejection is for what an RM is sure to reject if the job lands where the model says.
func (e *evaluation) expectRejection(format string, args ...any) {
	if e.answer.Known() {
		e.penalize(willReject, format, args...)
	} else {
		e.penalize(mayReject, format, args...)
	}
}

// checkQueue looks whether the job's queue exists, runs, admits its user and allows its AM.
func (e *evaluation) checkQueue() {
	model := e.cluster.Queues
	name := model.Rename(e.Queue)
	if model.IsMapped(e.Queue) {
		e.note("its queue is mapped to " + name + " there")
	}
	if !model.Known() || e.usesPlan() {
		return
	}
	if e.answer.Spelling != name {
		e.note("its queue is spelt " + e.answer.Spelling + " there")
	}
	if e.answer.Path == "" {
		e.expectRejection("%s", e.answer.Rejection)
		e.nameFlaw(e.answer.Rejection)
		e.NoSuchQueue = model.Find(name) == nil
		return
	}
	e.remedy = "raise the queue's maximum-allocation, or make the AM smaller"
	e.checkQueueMaximum()
	e.remedy = queueRemedy
	queue := e.answer.Queue
	named := model.Lookup(e.answer.Spelling)
	asMapped := model.IsMapped(e.Queue) && e.answer.Path == scheduler.Rooted(e.answer.Spelling) // even if it is created
	if name != scheduler.DefaultQueue && !asMapped && (named == nil || named.Parent) {
		e.penalize(otherQueue, "has no leaf queue %.100q, and would put the job in %.100q", name, e.answer.Path)
	}
	if queue == nil {
		return
	}
	if queue.Stopped {
		e.remedy = "set the queue's state to RUNNING"
		e.penalize(stoppedQueue, "has stopped the queue %q", queue.Path)
	}
	if e.Denied = e.cluster.Denies(queue); e.Denied {
		e.remedy = "add the user to the queue's acl_submit_applications or aclSubmitApps"
		const reason = "does not let user %.100s submit to the queue %q"
		if strings.EqualFold(e.cluster.Setting("yarn.acl.enable"), "true") {
			e.expectRejection(reason, e.User, queue.Path)
		} else {
			e.penalize(mayReject, reason, e.User, queue.Path)
		}
	}
}

func (e *evaluation) checkQueueMaximum() {
	if e.cluster.Snapshot == nil || e.AM == nil {
		return
	}
	refusal := e.cluster.Snapshot.Check(cache.Ask{Queue: e.answer.Path, AM: true, Resources: e.AM})
	if refusal != nil && refusal.Cause == cache.AboveMaximum {
		e.expectRejection("does not allow the AM in the queue %.100q: %s", e.answer.Path, refusal.Message)
	}
}

// Denies tells whether the user's ACLs list a queue and forbid it. Some releases list a queue by its path,
// and others by its last name.
func (c *Cluster) Denies(queue *scheduler.Queue) bool {
	for _, name := range c.Queues.Names(queue.Path) {
		if allowed, listed := c.MaySubmit[name]; listed {
			return !allowed
		}
	}
	return false
}

func (e *evaluation) checkLabel() {
	label := strings.TrimSpace(e.Label)
	if e.cluster.Inventory == nil || label == "" || e.AM == nil {
		return
	}
	if !slices.Contains(e.cluster.Inventory.labels, label) {
		e.excludeForNow("has no node label %.100q", label)
		e.bySize = true // an RM refuses a bad label with the same exception as a bad size
	} else if e.queue != nil && !mayUse(e.queue, label) {
		e.expectRejection("does not let the queue %q use the node label %q", e.queue.Path, label)
	}
}

func mayUse(queue *scheduler.Queue, label string) bool {
	return queue.Labels == nil || slices.Contains(queue.Labels, label) || slices.Contains(queue.Labels, "*")
}

// matchesQueue tells whether a route's pattern fits the job's queue, as the job spells it or as any of the route's
// clusters does.
func (r *route) matchesQueue(job *Job) bool {
	if matchesAny(r.queue, yarn.ShortQueue(job.Queue)) {
		return true
	}
	return job.QueuesOn != nil && slices.ContainsFunc(r.To, func(cluster string) bool {
		return matchesAny(r.queue, job.QueuesOn(cluster).NamesFor(job.ForScheduler())...)
	})
}
