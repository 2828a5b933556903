package place

import (
	"slices"
)

// A Move is what a migration asks for one job.
type Move struct {
	From, To string
	Chosen   bool   // the job is to go to To wherever it would have gone to From
	Why      string // the reason why it is chosen, or is not
	// HeldBack marks a job that the gateway, and not an operator, keeps on From. It goes to To if From is drained.
	HeldBack bool
}

// An Obstacle keeps a job from a cluster.
type Obstacle struct{ Reason, Remedy string }

// A finding is the reason for one penalty.
type finding struct {
	level penalty
	flaw  string // the reason without what differs between clusters, such as their names, paths and sizes
	Obstacle
}

// covers tells whether another cluster's finding is the same flaw, and no worse.
func (f finding) covers(other finding) bool {
	return f.flaw == other.flaw && f.Remedy == other.Remedy && f.level >= other.level
}

// A MoveOutcome is what became of a move that applies.
type MoveOutcome struct {
	Move
	Obstacle      // why a chosen job stays; empty if it does not
	Passes   bool // the obstacle is no fault of the job's, and may be gone at any moment
	Shared   bool // a third cluster may get the job too
	// Before and After are the verdicts on From and To by themselves. After is set only for a chosen job.
	Before, After Verdict
}

// Moves tells whether the job goes to To.
func (o *MoveOutcome) Moves() bool { return o.Chosen && o.Reason == "" }

// String gives the migration's part in the decision, as a sentence.
func (o *MoveOutcome) String() string {
	migration := `the migration from "` + o.From + `" to "` + o.To + `" `
	switch {
	case o.Moves() && o.Shared:
		return migration + `ranks "` + o.To + `" in the place of "` + o.From + `" for the job: ` + o.Why
	case o.Moves():
		return migration + "moves the job: " + o.Why
	case o.Chosen:
		return migration + "has chosen the job, but " + o.Reason
	}
	return migration + "leaves the job: " + o.Why
}

// Considers tells whether a cluster may be judged beyond the job's route and hints, and so must be described in full.
func (r *Request) Considers(cluster string) bool {
	return slices.Contains(r.Candidates, cluster) ||
		slices.ContainsFunc(r.Moves, func(m Move) bool {
			return m.To == cluster && (m.Chosen || m.HeldBack || r.peersHaveMoved(m))
		})
}

// peersHaveMoved tells whether the job's affinity now leads to To, and no longer to From.
func (r *Request) peersHaveMoved(m Move) bool {
	on := r.Affinity.On
	if len(r.Affinity.Names) > 0 && len(on) == 0 { // they have ended while it waited
		return slices.Contains(r.LastEligible, m.To) && !slices.Contains(r.LastEligible, m.From)
	}
	return on[m.To] != "" && on[m.From] == ""
}

// applyMoves puts To in the place of From for a chosen job that it can run, and otherwise keeps the job from To.
// A migration never costs a job its last cluster. The verdicts must still be in the order of clusters.
func (r *Request) applyMoves(d *Decision, clusters []Cluster) {
	index := func(name string) int {
		return slices.IndexFunc(clusters, func(c Cluster) bool { return c.Name == name })
	}
	for _, move := range r.Moves {
		from := index(move.From)
		to := index(move.To)
		if from < 0 || to < 0 {
			continue
		}
		outcome := MoveOutcome{Move: move, Before: r.ifActive(&clusters[from], d.Verdicts[from])}
		outcome.Shared = d.anyEligibleBut(move.From, move.To, missingDependency)
		if move.HeldBack && clusters[from].State == Drained && !outcome.Shared {
			outcome.Chosen = true
			outcome.Why += `, but cluster "` + move.From + `" is drained`
		}
		follows := r.peersHaveMoved(move)
		if follows {
			outcome.Chosen = true
			outcome.Why = "it follows the jobs that " + affinityVariable + " names"
		}
		if follows || outcome.Chosen && d.wouldChoose(&outcome) {
			r.judgeMove(&outcome, &clusters[to], d.Verdicts[to])
			d.Verdicts[to] = outcome.After
		} else if outcome.Chosen {
			outcome.Chosen = false
			outcome.Why = `the job would not have gone to cluster "` + move.From + `"`
		}
		d.Moves = append(d.Moves, outcome)
	}
	for i := range d.Moves {
		if outcome := &d.Moves[i]; outcome.Moves() {
			d.leave(&d.Verdicts[index(outcome.From)], outcome)
		}
	}
	for i := range d.Moves {
		outcome := &d.Moves[i]
		movesThere := func(other MoveOutcome) bool { return other.To == outcome.To && other.Moves() }
		if !slices.ContainsFunc(d.Moves, movesThere) {
			d.withhold(&d.Verdicts[index(outcome.To)], outcome)
		}
	}
}

// ifActive judges a cluster as if it were neither drained nor paused, since jobs go on moving away from one that is.
func (r *Request) ifActive(cluster *Cluster, verdict Verdict) Verdict {
	if cluster.State == Active {
		return verdict
	}
	active := *cluster
	active.State = Active
	return r.evaluate(&active, allFilters).Verdict
}

// wouldChoose tells whether From could have had the job, with no third cluster that suits it better.
func (d *Decision) wouldChoose(o *MoveOutcome) bool {
	if o.Before.Eligibility == Ineligible {
		return o.Before.transient && !o.Shared
	}
	return o.Before.penalty <= noLiveNode || !d.anyEligibleBut(o.From, o.To, o.Before.penalty-1)
}

func (d *Decision) anyEligibleBut(from, to string, worst penalty) bool {
	return slices.ContainsFunc(d.Verdicts, func(v Verdict) bool {
		return v.Cluster != from && v.Cluster != to && v.Eligibility == Eligible && v.penalty <= worst
	})
}

// judgeMove looks for what To has against the job. A flaw that From has too does not count.
func (r *Request) judgeMove(o *MoveOutcome, to *Cluster, onRoute Verdict) {
	o.After = onRoute
	if !slices.Contains(r.Candidates, o.To) {
		guest := r.newEvaluation(to)
		guest.isGuest = true
		o.After = guest.run(allFilters).Verdict
	}
	if o.After.Eligibility != Eligible {
		o.Obstacle = Obstacle{Reason: o.After.Reason, Remedy: o.After.Remedy}
		o.Passes = to.State != Active || o.After.Eligibility == Waiting
		return
	}
	for _, found := range o.After.findings {
		isAsBad := func(old finding) bool { return old.covers(found) }
		if found.level != otherQueue && !slices.ContainsFunc(o.Before.findings, isAsBad) {
			o.Obstacle = found.Obstacle
			o.Passes = found.level == noLiveNode || found.level == stoppedQueue
			return
		}
	}
	o.After.StandsFor = o.From
	o.After.Score = r.rules.Score(o.From, to.Inventory, to.Waiting)
}

// leave makes From a fallback, so that a job does not wait for a cluster that is down or full.
func (d *Decision) leave(from *Verdict, o *MoveOutcome) {
	if from.Eligibility == Ineligible {
		return
	}
	from.Reason = `cluster "` + o.From + `" is being left for "` + o.To + `"`
	if from.Eligibility == Eligible {
		from.Reason += "; it is tried while that cannot take the job"
		d.Fallbacks = append(d.Fallbacks, o.From)
	}
	from.Eligibility = Ineligible
}

// withhold keeps To from a job that does not move, if another cluster serves it as well.
func (d *Decision) withhold(to *Verdict, o *MoveOutcome) {
	servesIt := func(v Verdict) bool {
		switch {
		case v.Cluster == o.To || v.Eligibility == Ineligible:
			return false
		case o.Chosen: // if no other can take it now, it may as well wait for To too
			return v.Eligibility == Eligible
		}
		return v.penalty <= max(to.penalty, otherQueue)
	}
	if to.Eligibility == Ineligible || !slices.ContainsFunc(d.Verdicts, servesIt) {
		return
	}
	to.Eligibility = Ineligible
	to.Reason = o.Reason
	if !o.Chosen {
		to.Reason = `cluster "` + o.To + `" takes only the jobs that the migration from "` + o.From + `" moves`
	}
}
