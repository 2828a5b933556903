package forecast

import (
	"fmt"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/place"
)

type warningList []string

func (l *warningList) addIf(holds bool, format string, args ...any) {
	if holds {
		*l = append(*l, fmt.Sprintf(format, args...))
	}
}

// warnings are about the clusters and their queues, and not about one job.
func (p *Plan) warnings(plan *api.Plan) []string {
	warnings := warningList{}
	from, to := &plan.From, &plan.To
	warnings.addIf(p.to.ResponsiveOrNil() == nil,
		"cluster %q does not answer, so this goes by what was last known", to.Name)
	warnings.addIf(p.to.State() != place.Active,
		"cluster %q is %s, and no job moves until it is resumed", to.Name, p.to.State())
	if err := p.to.CheckQueueMap(); err != nil {
		warnings = append(warnings, err.Error())
	}
	warnings.addIf(to.PeakMB > to.MemoryMB, "the busiest hour would need %d MB, and cluster %q has %d MB",
		to.PeakMB, to.Name, to.MemoryMB)
	for _, queue := range plan.Queues {
		warnings.addIf(queue.ToMaxMB > 0 && queue.PeakMB > queue.ToMaxMB,
			"the queue %s would need %d MB in its busiest hour, and may use %d MB; raise its maximum-capacity "+
				"or maxResources", queue.To, queue.PeakMB, queue.ToMaxMB)
		warnings.addIf(queue.ToMaxJobs > 0 && queue.PeakJobs > float64(queue.ToMaxJobs),
			"the queue %s would have %.0f jobs in its busiest hour, and takes %d; raise its maximum-applications",
			queue.To, queue.PeakJobs, queue.ToMaxJobs)
	}
	if before, after := p.from.Snapshot(), p.to.Snapshot(); before != nil && after != nil {
		// A submission tells only its AM's size.
		old, next := &before.Types[0], &after.Types[0]
		warnings.addIf(next.Maximum.Value < old.Maximum.Value,
			"a container may have %d MB on %q, and only %d MB on %q; a job that asks for larger workers fails there",
			old.Maximum.Value, from.Name, next.Maximum.Value, to.Name)
		warnings.addIf(next.Minimum.Value > old.Minimum.Value,
			"a container gets at least %d MB on %q, against %d MB on %q, so small workers take more there",
			next.Minimum.Value, to.Name, old.Minimum.Value, from.Name)
	}
	return warnings
}
