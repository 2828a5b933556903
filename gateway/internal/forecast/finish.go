package forecast

import (
	"slices"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/recurring"
)

// An Ending is what would follow if To took the place of From in the routes.
type Ending struct {
	// Kept has the matches of the routes that must stay as they are, since none of their jobs can move.
	Kept     []string
	Stranded []api.Cause
	Warnings []string
}

// Ending says what would follow if the plan's migration were finished.
func (p *Plan) Ending() *Ending {
	e := &Ending{}
	var warnings warningList
	var stranded recurring.Causes
	for i, route := range p.planner.Config.AllRoutes() {
		use := &p.routes[i]
		if match := route.Match.String(); match != "" && len(use.stuck) > 0 && !use.hasMoving {
			e.Kept = append(e.Kept, match)
			warnings.addIf(true, "the route for %s still leads to %q, since its jobs cannot move", match, p.from.Name)
			continue
		}
		for _, job := range use.stuck {
			stranded.Add(job.Reason, job.Remedy, job.RecurringName)
		}
		hasBoth := slices.Contains(route.To, p.from.Name) && slices.Contains(route.To, p.to.Name)
		warnings.addIf(hasBoth && !p.migration.CoversAll(),
			"routes[%d] has both clusters, so its other jobs may go to %q again", i, p.to.Name)
	}
	e.Stranded = stranded.List()
	warnings.addIf(p.bypass.jobs > 0, "some recurring jobs (%d) still go straight to %q; the plan lists them",
		p.bypass.jobs, p.from.Name)
	warnings.addIf(p.unknown.jobs > 0, "some recurring jobs (%d) cannot be judged; the plan lists them", p.unknown.jobs)
	e.Warnings = warnings
	return e
}
