package place

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Eligibility says whether a cluster may take a job. Its values appear in the API.
type Eligibility string

// The kinds of eligibility.
const (
	Eligible   Eligibility = "in"
	Waiting    Eligibility = "waits" // it cannot take the job yet
	Ineligible Eligibility = "out"
)

// A Verdict is the judgement on one cluster.
type Verdict struct {
	Cluster     string
	Eligibility Eligibility
	Reason      string   // why it is not eligible
	Remedy      string   // what would mend that
	Notes       []string // what will be done to the job there
	Warnings    []string // what may go wrong with it there
	Up          bool
	Score       float64
	StandsFor   string // the cluster whose weight and place on the route a migration has given it
	// Lands is the path of the queue that the job would be in, if there is one. Unless LandingKnown, it is a guess.
	Lands        string
	LandingKnown bool

	NoSuchQueue bool // it has no queue of the name that the job gives, and would put the job in no other
	Denied      bool // the ACL of that queue turns its user away
	NeedsRelay  bool

	findings      []finding
	penalty       penalty // the worst that it was given
	penaltyReason string

	refusal error // of the job's client, by the cluster's rules

	// These qualify the reason for which a cluster is ineligible.
	transient  bool // it may go away at any moment
	mayBeStale bool // it rests on what the cluster last reported
	bySize     bool // it is the AM's size or label
	offRoute   bool // it is that the job's route does not lead there
}

// A penalty marks a cluster that can take a job but may serve it badly.
// Such a cluster stays eligible only if no other has a lesser penalty.
type penalty int

const (
	noPenalty         penalty = iota
	noLiveNode                // the job would wait in the RM for a node
	otherQueue                // the job would not be in an existing queue of the name that it gives
	stoppedQueue              // it would be, but that queue is stopped
	mayReject                 // the RM may reject the job
	willReject                // it will, unless what is known of it is out of date
	missingDependency         // the cluster lacks something that the job most likely needs
)

// A Decision has a verdict on every cluster.
type Decision struct {
	Verdicts []Verdict // the eligible clusters first, and the best of them at the front
	Eligible []string  // in the route's order, whether or not they are up
	// Fallbacks are ineligible only because another cluster suits the job better, and may well take it. They get it
	// while no eligible cluster can.
	Fallbacks []string
	// Moves has the part of each migration that applies.
	Moves []MoveOutcome
	// Refusal is set if no cluster is eligible or worth waiting for. It gives every cluster's reason.
	Refusal error
	// Rejection is set if the eligible clusters' RMs are all expected to reject the job. They are asked nonetheless.
	Rejection  error
	BySize     bool // some cluster is ineligible for what the AM asks of the scheduler
	MayBeStale bool // fresher reports from the clusters might have given another refusal, or none
}

// Decide judges every cluster. Its result depends only on the request and the clusters.
func (r *Request) Decide(clusters []Cluster) *Decision {
	if err := r.checkAttributeNames(clusters); err != nil {
		return &Decision{Refusal: err, MayBeStale: true}
	}
	r.findNameServices(clusters)

	d := &Decision{Verdicts: make([]Verdict, len(clusters))}
	for i := range clusters {
		d.Verdicts[i] = r.evaluate(&clusters[i], allFilters).Verdict
	}
	r.applyMoves(d, clusters)
	if r.JustRejected {
		d.excludeLongShots()
	}
	d.excludePenalized(clusters)
	if r.Accepted && !r.JustRejected && !d.anyViable() {
		d.waitForTransient()
	}

	slices.SortStableFunc(d.Verdicts, func(a, b Verdict) int {
		return cmp.Compare(r.routePosition(cmp.Or(a.StandsFor, a.Cluster)),
			r.routePosition(cmp.Or(b.StandsFor, b.Cluster)))
	})
	for _, v := range d.Verdicts {
		d.BySize = d.BySize || v.bySize
		d.MayBeStale = d.MayBeStale || v.mayBeStale
		if v.Eligibility == Eligible {
			d.Eligible = append(d.Eligible, v.Cluster)
		}
	}
	// The sort is stable, so the route's order breaks ties.
	slices.SortStableFunc(d.Verdicts, func(a, b Verdict) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(b.Score, a.Score))
	})

	if refusal := d.refusalByAll(r.Candidates); refusal != nil {
		d.Refusal = refusal
	} else if !d.anyViable() {
		d.Refusal = fmt.Errorf("no cluster can run this job: %s. Change the job, or route it to a cluster that can",
			d.Reasons(Ineligible))
	} else if best := &d.Verdicts[0]; best.Eligibility == Eligible && best.penalty == willReject {
		d.Rejection = fmt.Errorf("its RM is expected to reject this job: %s", best.penaltyReason)
	}
	return d
}

// refusalByAll returns an RM's own exception if the rules of every candidate turn the client away, or else nil.
func (d *Decision) refusalByAll(candidates []string) (refusal error) {
	for _, v := range d.Verdicts {
		if v.refusal == nil && slices.Contains(candidates, v.Cluster) {
			return nil
		}
		refusal = cmp.Or(refusal, v.refusal)
	}
	return refusal
}

// excludeLongShots keeps a job that one RM has rejected from waiting for another that may well reject it too.
func (d *Decision) excludeLongShots() {
	for i := range d.Verdicts {
		v := &d.Verdicts[i]
		isLongShot := v.penalty == mayReject || v.penalty == willReject
		if isLongShot && (v.Eligibility == Waiting || v.Eligibility == Eligible && !v.Up) {
			v.Eligibility = Ineligible
			v.Reason = v.penaltyReason
		}
	}
}

// excludePenalized excludes each eligible cluster for which there is another with a lesser penalty.
// The verdicts must still be in the order of clusters.
func (d *Decision) excludePenalized(clusters []Cluster) {
	least := missingDependency
	for i, v := range d.Verdicts {
		if clusters[i].Inventory == nil { // too little is known of it to prefer it
			continue
		}
		switch {
		case v.Eligibility == Eligible && clusters[i].LongDown: // one that grows on demand must still see the job
			least = min(least, max(v.penalty, noLiveNode))
		case v.Eligibility == Eligible:
			least = min(least, v.penalty)
		case v.Eligibility == Waiting: // it is worth waiting for only if the job is expected to fail on the others
			least = min(least, max(v.penalty, mayReject))
		}
	}
	for i := range d.Verdicts {
		v := &d.Verdicts[i]
		if v.Eligibility == Eligible && v.penalty > least {
			v.Eligibility = Ineligible
			v.Reason = v.penaltyReason + ", and another cluster suits the job better"
			if v.penalty == otherQueue || (v.penalty == stoppedQueue || v.penalty == mayReject) && !v.LandingKnown {
				v.Reason += "; it is tried while no such cluster can take the job"
				d.Fallbacks = append(d.Fallbacks, v.Cluster)
			}
		}
	}
}

// anyViable tells whether some cluster is eligible or worth waiting for.
func (d *Decision) anyViable() bool {
	return slices.ContainsFunc(d.Verdicts, func(v Verdict) bool { return v.Eligibility != Ineligible })
}

// waitForTransient makes the job wait for the clusters that are excluded for a transient reason.
func (d *Decision) waitForTransient() {
	for i := range d.Verdicts {
		if d.Verdicts[i].transient {
			d.Verdicts[i].Eligibility = Waiting
		}
	}
}

// routePosition orders the candidates as the route does, and puts all other clusters after them.
func (r *Request) routePosition(cluster string) int {
	if i := slices.Index(r.Candidates, cluster); i >= 0 {
		return i
	}
	return len(r.Candidates)
}

// rank is lower for a cluster that is nearer to taking the job.
func (v *Verdict) rank() int {
	switch {
	case v.Eligibility == Eligible && v.Up:
		return 0
	case v.Eligibility == Eligible:
		return 1
	case v.Eligibility == Waiting:
		return 2
	default:
		return 3
	}
}

// Reasons joins the reasons of the clusters that have the given eligibility.
func (d *Decision) Reasons(eligibility Eligibility) string {
	var reasons []string
	for _, v := range d.Verdicts {
		if v.Eligibility == eligibility {
			reasons = append(reasons, v.Reason)
		}
	}
	return strings.Join(reasons, "; ")
}

// Score ranks the clusters that can take a job: the best gets it, and the route's order breaks ties.
// A hundredth of all memory counts as free, so that full clusters still share jobs by size and weight.
func (r *Rules) Score(cluster string, inventory *Inventory, waiting int) float64 {
	free := 1.0
	if inventory != nil {
		free += float64(inventory.FreeMemory) + float64(inventory.Memory)/100
	}
	return *r.clusters[cluster].Weight * free / float64(1+waiting)
}

// Nowhere says why the job has no cluster that is expected to take it, or is empty. hasRunOn tells whether
// a cluster has taken it before.
func (d *Decision) Nowhere(hasRunOn func(cluster string) bool) string {
	if d.Refusal != nil && len(d.Verdicts) == 0 {
		return d.Refusal.Error()
	}
	var reasons []string
	for _, v := range d.Verdicts {
		viable := v.Eligibility != Ineligible || slices.Contains(d.Fallbacks, v.Cluster)
		rejects := slices.IndexFunc(v.findings, func(f finding) bool {
			return f.level == willReject || f.level == mayReject && !hasRunOn(v.Cluster)
		})
		switch {
		case viable && rejects < 0:
			return ""
		case rejects >= 0:
			reasons = append(reasons, v.findings[rejects].Reason)
		case !v.offRoute:
			reasons = append(reasons, v.Reason)
		}
	}
	return strings.Join(reasons, "; ")
}
