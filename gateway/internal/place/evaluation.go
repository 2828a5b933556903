package place

import (
	"fmt"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/internal/scheduler"
)

// An evaluation runs the filters for one request on one cluster. It collects the verdict and the edits.
type evaluation struct {
	*Request
	Verdict
	cluster *Cluster
	config  *config.Cluster
	answer  scheduler.Answer
	queue   *scheduler.Queue // nil if it is not known which queue will take the job
	edits   Edits
	remedy  string // how to mend what the running filter finds
	isGuest bool   // only a migration brings the job to this cluster
}

// A filter judges one aspect of a cluster. Some also work out edits, which later filters read.
type filter struct {
	run          func(*evaluation)
	neededToEdit bool
	remedy       string // how to mend what it finds; the filter may name a more exact remedy
}

// allFilters run in this order, until one excludes the cluster. So the order decides which reason a user sees.
var allFilters = []filter{
	{run: (*evaluation).checkRoute, remedy: "change the job, or its route"},
	{run: (*evaluation).checkRules, remedy: "admit the user in the cluster's hadoop-policy.xml and proxy rules"},
	{run: (*evaluation).checkState, remedy: "run `yarngate cluster resume`"},
	{run: (*evaluation).checkLogin, remedy: "set `kerberos` for the gateway and the cluster"},
	{run: (*evaluation).checkTokens, remedy: "set `trust_with_tokens` on the cluster, or name its RMs as the renewer"},
	{run: (*evaluation).checkFeatures, remedy: "take that out of the job, or give the cluster what it lacks"},
	{run: (*evaluation).checkSize, remedy: "raise that limit on the cluster, or have the AM ask for less"},
	{run: (*evaluation).checkFileSystems, remedy: "add that file system to the cluster's `filesystems`"},
	{run: (*evaluation).checkNameServices, remedy: "define that name service in the cluster's hdfs-site.xml"},
	{run: (*evaluation).checkAffinity, remedy: "move the jobs that " + affinityVariable + " names too"},
	{run: (*evaluation).checkAntiAffinity, remedy: "change the job's " + antiAffinityVariable},
	{run: (*evaluation).findQueue, neededToEdit: true, remedy: queueRemedy},
	{run: (*evaluation).checkQueue, remedy: queueRemedy},
	{run: (*evaluation).checkLabel, remedy: "add the label to the cluster, and to the queue's accessible-node-labels"},
	{run: (*evaluation).chooseRuntime, neededToEdit: true, remedy: "allow the runtime in the cluster's `runtimes`, " +
		"or in yarn.nodemanager.runtime.linux.allowed-runtimes"},
	{run: (*evaluation).planLaunch, neededToEdit: true, remedy: "set it in the cluster's `env`, or mend the job"},
	{run: (*evaluation).addResources, neededToEdit: true, remedy: "put the file where `resources` says"},
	{run: (*evaluation).checkFramework, neededToEdit: true, remedy: "add it to yarn.nodemanager.aux-services"},
	{run: (*evaluation).checkNodes, neededToEdit: true, remedy: "add such a node, or describe the cluster's nodes " +
		"in its `attributes` and `hosts`"},
	{run: (*evaluation).planRelay, neededToEdit: true, remedy: "set `relay`, `staging` or `advertise` for the cluster"},
}

const queueRemedy = "map the queue to one of the cluster's in its `queues`, or create it there"

// editFilters are those that run again for the cluster that was chosen.
var editFilters = slices.DeleteFunc(slices.Clone(allFilters), func(f filter) bool { return !f.neededToEdit })

func (r *Request) evaluate(cluster *Cluster, filters []filter) *evaluation {
	return r.newEvaluation(cluster).run(filters)
}

func (r *Request) newEvaluation(cluster *Cluster) *evaluation {
	return &evaluation{
		Request: r,
		Verdict: Verdict{Cluster: cluster.Name, Eligibility: Eligible, Up: cluster.Up},
		cluster: cluster,
		config:  r.rules.clusters[cluster.Name],
	}
}

func (e *evaluation) run(filters []filter) *evaluation {
	for _, filter := range filters {
		e.remedy = filter.remedy
		reason := e.Reason
		filter.run(e)
		if e.Reason != reason {
			e.Remedy = e.remedy
		}
		if e.Eligibility == Ineligible {
			e.Notes = nil
			e.Warnings = nil
			return e
		}
	}
	e.Score = e.rules.Score(e.Cluster, e.cluster.Inventory, e.cluster.Waiting)
	e.NeedsRelay = e.edits.Relay.Required
	return e
}

// describe makes a sentence whose subject is the cluster.
func (e *evaluation) describe(format string, args ...any) string {
	return `cluster "` + e.Cluster + `" ` + fmt.Sprintf(format, args...)
}

func (e *evaluation) note(text string) { e.Notes = append(e.Notes, text) }

// exclude makes the cluster ineligible. No later filter runs.
func (e *evaluation) exclude(format string, args ...any) {
	e.Eligibility = Ineligible
	e.Reason = e.describe(format, args...)
}

// excludeForNow is exclude for a reason that could go away at any moment, or may have gone already.
func (e *evaluation) excludeForNow(format string, args ...any) {
	e.exclude(format, args...)
	e.transient = true
	e.mayBeStale = true
}

// wait makes the job wait for the cluster. The first reason is kept, and a later filter may still exclude the cluster.
func (e *evaluation) wait(format string, args ...any) {
	if e.Eligibility == Eligible {
		e.Eligibility = Waiting
		e.Reason = e.describe(format, args...)
	}
}

// penalize gives the cluster a penalty, which [Decision.excludePenalized] weighs against those of the others.
func (e *evaluation) penalize(level penalty, format string, args ...any) {
	reason := e.describe(format, args...)
	e.findings = append(e.findings, finding{level, format, Obstacle{Reason: reason, Remedy: e.remedy}})
	if level > e.penalty {
		e.penalty = level
		e.penaltyReason = reason
	}
	if level == missingDependency {
		e.Warnings = append(e.Warnings, reason)
	} else { // no warning is needed: the RM will refuse the job or keep it waiting, and its report will say so
		e.note(reason)
	}
}

// penalizeLack is for a filter that may find several things missing. Each of them is a flaw of its own.
func (e *evaluation) penalizeLack(format, what string) {
	e.penalize(missingDependency, format, what)
	e.nameFlaw(what)
}

// nameFlaw is for the latest finding, if its format does not tell it from others.
func (e *evaluation) nameFlaw(flaw string) { e.findings[len(e.findings)-1].flaw = flaw }
