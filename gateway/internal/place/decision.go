package place

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// A Eligibility is where a cluster stands with a job.
type Eligibility string

// The standings.
const (
	Eligible   Eligibility = "in"
	Waiting    Eligibility = "waits" // it does not fit yet
	Ineligible Eligibility = "out"
)

// A Verdict is the judgement on one cluster.
type Verdict struct {
	Cluster     string
	Eligibility Eligibility
	Reason      string   // why it is not in
	Notes       []string // what will be done to the job there
	Warnings    []string // what may go wrong with it there
	Up          bool
	Score       float64

	doubt     doubt
	doubtText string
	passing   bool // it is out for something that may come back
	live      bool // it is out on the word of a survey
	bySize    bool
}

// A doubt keeps a cluster in only while there is none with a lesser one.
type doubt int

const (
	noDoubt doubt = iota
	noNode
	mayRefuse
	// lacking is for a cluster without something that the job most likely needs. It is worth waiting for another.
	lacking
)

// A Decision has a verdict on every cluster: those that are in first, the best of them at the front.
type Decision struct {
	Verdicts []Verdict
	Eligible []string // those that are in, in the route's order, whether or not they are up
	// Refusal is set if no cluster is in or worth waiting for. It has every reason.
	Refusal    error
	BySize     bool // some cluster is out for what the AM asks of the scheduler
	MayBeStale bool // a fresher survey might have given another refusal, or none
}

// Decide depends only on the case and on all the clusters.
func (c *Request) Decide(clusters []Cluster) *Decision {
	if err := c.checkNames(clusters); err != nil {
		return &Decision{Refusal: err, MayBeStale: true}
	}
	c.findNameServices(clusters)
	d := &Decision{Verdicts: make([]Verdict, 0, len(clusters))}
	least := lacking
	for i := range clusters {
		t := c.try(&clusters[i], filters)
		d.Verdicts = append(d.Verdicts, t.Verdict)
		switch {
		case t.cluster.Inventory == nil:
		case t.Eligibility == Eligible:
			least = min(least, t.doubt)
		case t.Eligibility == Waiting:
			least = min(least, max(t.doubt, mayRefuse))
		}
	}
	hope := slices.ContainsFunc(d.Verdicts, func(v Verdict) bool { return v.Eligibility != Ineligible })
	for i := range d.Verdicts {
		switch v := &d.Verdicts[i]; {
		case v.Eligibility == Eligible && v.doubt > least:
			v.Eligibility, v.Reason = Ineligible, v.doubtText+", and another cluster suits the job better"
		case v.passing && c.Accepted && !hope:
			v.Eligibility = Waiting
		}
	}
	order := func(v Verdict) int { return int(uint16(slices.Index(c.Candidates, v.Cluster))) } // the others last
	slices.SortStableFunc(d.Verdicts, func(a, b Verdict) int { return order(a) - order(b) })
	for _, v := range d.Verdicts {
		if d.BySize, d.MayBeStale = d.BySize || v.bySize, d.MayBeStale || v.live; v.Eligibility == Eligible {
			d.Eligible = append(d.Eligible, v.Cluster)
		}
	}
	slices.SortStableFunc(d.Verdicts, func(a, b Verdict) int { return cmp.Or(a.class()-b.class(), cmp.Compare(b.Score, a.Score)) })
	if len(d.Eligible) == 0 && d.Reasons(Waiting) == "" {
		d.Refusal = errors.New("no cluster can run this job: " + d.Reasons(Ineligible) + ". Change the job, or route it to a cluster that can")
	}
	return d
}

func (v Verdict) class() int {
	if v.Eligibility == Eligible && v.Up {
		return 0
	}
	return 1 + slices.Index([]Eligibility{Eligible, Waiting, Ineligible}, v.Eligibility)
}

// Reasons joins those of the clusters that have a standing.
func (d *Decision) Reasons(standing Eligibility) string {
	var reasons []string
	for _, v := range d.Verdicts {
		if v.Eligibility == standing {
			reasons = append(reasons, v.Reason)
		}
	}
	return strings.Join(reasons, "; ")
}

// Score ranks the clusters that can take a job: the higher the better, and the route's order breaks ties.
// A hundredth of all memory counts as free, so that full clusters still share jobs by size and weight.
func (r *Rules) Score(cluster string, site *Inventory, waiting int) float64 {
	free := 1.0
	if site != nil {
		free += float64(site.FreeMemory) + float64(site.Memory)/100
	}
	return float64(*r.clusters[cluster].Weight) * free / float64(1+waiting)
}
