// Package forecast makes a dry run of placing the recurring jobs, to say what a migration would do to them, and which
// would have nowhere to go. It uses the code of a real placement, and changes nothing.
package forecast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/migration"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/recurring"
	"github.com/yarngate/yarngate/gateway/internal/submission"
	"github.com/yarngate/yarngate/internal/yarn"
)

// A group is the recurring jobs that a plan has one answer for.
type group struct {
	jobs, runs int
	causes     recurring.Causes
}

func (g *group) count(job api.RecurringName) {
	g.jobs++
	g.runs += job.Runs
}

func (g *group) add(job api.RecurringName, obstacles ...place.Obstacle) {
	g.count(job)
	for _, obstacle := range obstacles {
		g.causes.Add(obstacle.Reason, obstacle.Remedy, job)
	}
}

func (g *group) describe() api.PlanGroup {
	return api.PlanGroup{Jobs: g.jobs, Runs: g.runs, Causes: g.causes.List()}
}

// A Plan is what a migration would do at the full share.
type Plan struct {
	planner   *submission.Planner
	migration *migration.Chooser
	from, to  *fleet.Member
	now       time.Time
	earliest  time.Time // of any job on From

	asIs, changed, cannot, bypass, unknown group
	routes                                 []routeUse // as in the settings
	// moves tells of each recurring job that has been judged whether it would move, for its children.
	moves map[string]bool
	load  load
}

// A routeUse is what would become of the jobs of one route.
type routeUse struct {
	hasMoving bool
	// stuck has those that cannot move, and that no third cluster would take or that are pinned.
	stuck []stuckJob
}

type stuckJob struct {
	api.RecurringName
	place.Obstacle
}

// maxGenerations is far more launchers than real jobs have above them.
const maxGenerations = 8

// NewPlan judges the recurring jobs in a migration's scope. Both of its clusters must be among the planner's.
func NewPlan(ctx context.Context, planner *submission.Planner, m *migration.Chooser) (*Plan, error) {
	p := &Plan{
		planner:   planner,
		migration: m,
		from:      planner.Members.Get(m.From),
		to:        planner.Members.Get(m.To),
		now:       time.Now(),
		earliest:  time.Now(),
		moves:     map[string]bool{},
		routes:    make([]routeUse, len(planner.Config.AllRoutes())),
		load:      newLoad(),
	}
	p.to.AwaitFirstRead(ctx)
	if p.to.Profile() == nil {
		return nil, fmt.Errorf("cluster %q is %w: it has not been reached yet, so nothing can be said of it",
			m.To, yarn.ErrUnavailable)
	}
	// Each generation of children is judged after their parents.
	parents := map[string]string{}
	err := planner.Journal.EachRecurring(ctx, "", func(job *journal.Recurring) bool {
		if job.Needs != nil && job.Needs.Parent != "" {
			parents[job.ID] = job.Needs.Parent
		} else {
			p.judge(ctx, job)
		}
		return true
	})
	generations := map[string]int{}
	last := 0
	for id := range parents {
		for above := id; parents[above] != "" && generations[id] < maxGenerations; above = parents[above] {
			generations[id]++
		}
		last = max(last, generations[id])
	}
	for generation := 1; generation <= last && err == nil; generation++ {
		err = planner.Journal.EachRecurring(ctx, "", func(job *journal.Recurring) bool {
			if generations[job.ID] == generation {
				p.judge(ctx, job)
			}
			return true
		})
	}
	return p, cmp.Or(err, ctx.Err())
}

func (p *Plan) judge(ctx context.Context, job *journal.Recurring) {
	from, to := p.from.Name, p.to.Name
	parentMoves, hasParent := false, false
	if job.Needs != nil {
		parentMoves, hasParent = p.moves[job.Needs.Parent]
	}
	covered := p.migration.Covers(recurring.KeyOfJob(job))
	if job.Clusters[from] != nil && job.FirstSeen.Before(p.earliest) {
		p.earliest = job.FirstSeen
	}
	if covered && recurring.Bypasses(job, from, p.now) {
		p.moves[job.ID] = false
		p.bypass.add(recurring.Name(job, recurring.CountRuns(job, p.now, from).Bypassed), place.Obstacle{
			Reason: fmt.Sprintf("it is submitted straight to cluster %q", from),
			Remedy: "point its client at the gateway; `yarngate client-config` prints the settings",
		})
	}
	moves := false
	if (covered || parentMoves) && recurring.UsesGateway(job, p.now) {
		moves = p.place(ctx, job, hasParent && !parentMoves)
	}
	if !moves {
		p.load.addOwn(job.Clusters[to], p.now)
	}
}

// place puts a job into its group, and tells whether it would move.
func (p *Plan) place(ctx context.Context, job *journal.Recurring, parentStays bool) bool {
	name := recurring.Name(job, recurring.CountRuns(job, p.now, p.from.Name, p.to.Name).Through)
	outlined, request, err := read(ctx, p.planner, p.planner.Rules, job)
	if err != nil {
		if job.Clusters[p.from.Name] != nil {
			p.unknown.add(name, place.Obstacle{Reason: err.Error()})
		}
		return false
	}
	if !slices.Contains(request.Candidates, p.from.Name) {
		return false
	}
	request.Moves = []place.Move{{From: p.from.Name, To: p.to.Name, Chosen: true}}
	// A plan is often made while To is still kept from jobs.
	decision := outlined.Decide(ctx, request, func(cluster string, state place.State) place.State {
		if cluster == p.to.Name {
			return place.Active
		}
		return state
	})
	if len(decision.Moves) == 0 || !decision.Moves[0].Chosen {
		if name.Runs > 0 && decision.Refusal != nil {
			p.unknown.add(name, place.Obstacle{Reason: "it would be refused today: " + decision.Nowhere(hasRunOn(job))})
		}
		return false
	}
	outcome := &decision.Moves[0]
	route := &p.routes[request.Route()]
	if obstacle := p.obstacle(job, outcome, parentStays); obstacle.Reason != "" {
		p.moves[job.ID] = false
		p.cannot.add(name, obstacle)
		p.load.noteDenial(job, outcome)
		if !outcome.Shared || p.migration.Pins[job.ID].Cluster == p.from.Name {
			route.stuck = append(route.stuck, stuckJob{name, obstacle})
		}
		return false
	}
	route.hasMoving = true
	p.moves[job.ID] = true
	if changes := p.changes(request, outcome); len(changes) > 0 {
		p.changed.add(name, changes...)
	} else {
		p.asIs.count(name)
	}
	p.load.addMoving(job, name.Runs, outcome, p.now)
	return true
}

func (p *Plan) obstacle(job *journal.Recurring, outcome *place.MoveOutcome, parentStays bool) place.Obstacle {
	stay, _ := recurring.LatestStay(job, p.from.Name, p.to.Name)
	switch pin := p.migration.Pins[job.ID]; {
	case !outcome.Moves():
		return outcome.Obstacle
	case stay.Kind == journal.Rejected: // which no placement had foreseen
		return place.Obstacle{Reason: stay.Why, Remedy: "mend that; the job's next run then tries again"}
	case pin.Cluster == p.from.Name:
		return place.Obstacle{
			Reason: fmt.Sprintf("it is pinned to cluster %q", pin.Cluster),
			Remedy: fmt.Sprintf("see why in the status, and then run `yarngate migrate set %s %s --unpin ID`",
				p.from.Name, p.to.Name),
		}
	case parentStays && pin.Cluster == "":
		return place.Obstacle{Reason: "it follows the job that submits it, which stays", Remedy: "move that job"}
	}
	return place.Obstacle{}
}

var errNoNeeds = errors.New("what it needs is not on record; its next submission will show that")

// read takes a recurring job through the first half of a placement.
func read(
	ctx context.Context, planner *submission.Planner, rules *place.Rules, job *journal.Recurring,
) (*submission.Outlined, *place.Request, error) {
	if job.Needs == nil {
		return nil, nil, errNoNeeds
	}
	outlined, err := planner.Outlined(job.Needs)
	if err != nil {
		return nil, nil, errNoNeeds
	}
	request, err := outlined.Read(ctx, rules)
	return outlined, request, err
}

func hasRunOn(job *journal.Recurring) func(cluster string) bool {
	return func(cluster string) bool { return job.Clusters[cluster] != nil }
}

// Describe returns the plan as the API shows it.
func (p *Plan) Describe(describe func(*fleet.Member) api.Cluster) api.Plan {
	side := func(m *fleet.Member, peak *usage) api.PlanCluster {
		c := describe(m)
		return api.PlanCluster{
			Name: c.Name, Release: c.Release, Scheduler: c.Scheduler, MemoryMB: c.MemoryMB,
			Minimum: c.Minimum, Maximum: c.Maximum, PeakMB: peak.peakMB(),
		}
	}
	plan := api.Plan{
		From:    side(p.from, p.load.moving),
		To:      side(p.to, p.load.all),
		Days:    math.Round(10*min(p.now.Sub(p.earliest).Hours()/24, recurring.WindowDays)) / 10,
		AsIs:    p.asIs.describe(),
		Changed: p.changed.describe(),
		Cannot:  p.cannot.describe(),
		Bypass:  p.bypass.describe(),
		Unknown: p.unknown.describe(),
		Queues:  p.load.describeQueues(p.from, p.to),
	}
	plan.Warnings = p.warnings(&plan)
	return plan
}
