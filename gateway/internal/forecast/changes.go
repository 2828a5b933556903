package forecast

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/cache"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/yarn"
)

// changes lists what would be different for a job that moves.
func (p *Plan) changes(request *place.Request, outcome *place.MoveOutcome) (changes []place.Obstacle) {
	add := func(format string, args ...any) {
		changes = append(changes, place.Obstacle{Reason: fmt.Sprintf(format, args...)})
	}
	before, after := &outcome.Before, &outcome.After
	if before.Lands != after.Lands && before.Lands != "" && after.Lands != "" {
		add("its queue is %s, not %s", after.Lands, before.Lands)
	}
	granted, wasGranted := grant(p.to, request, after), grant(p.from, request, before)
	if granted != wasGranted && granted != "" && wasGranted != "" {
		add("its AM is granted %s, not %s", granted, wasGranted)
	}
	if after.NeedsRelay && !before.NeedsRelay {
		add("the relay runs beside its AM")
	}
	for _, warning := range after.Warnings {
		onFrom := strings.Replace(warning, `"`+after.Cluster+`"`, `"`+before.Cluster+`"`, 1)
		if !slices.Contains(before.Warnings, onFrom) {
			add("%s", warning)
		}
	}
	return changes
}

// grant describes the AM's container on a cluster. It is empty if that cannot be told.
func grant(m *fleet.Member, request *place.Request, verdict *place.Verdict) string {
	snapshot := m.Snapshot()
	if snapshot == nil || request.AM == nil {
		return ""
	}
	granted, err := snapshot.Normalize(cache.Ask{Queue: verdict.Lands, AM: true, Resources: request.AM})
	if err != nil {
		return ""
	}
	parts := []string{fmt.Sprintf("%d MB", granted.Resources.Memory())}
	for _, name := range slices.Sorted(maps.Keys(granted.Resources)) {
		amount := granted.Resources[name]
		goesWithoutSaying := amount.Value == 0 || name == yarn.VCores && amount.Value == 1
		if name != yarn.Memory && !goesWithoutSaying {
			parts = append(parts, amount.String()+" "+name)
		}
	}
	return strings.Join(parts, " and ")
}
