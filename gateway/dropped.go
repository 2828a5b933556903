package gateway

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
)

// droppedNote lists the clusters that were dropped by force, so that the next start needs none.
const droppedNote = "dropped"

// checkDropped refuses settings under which jobs that the gateway has acknowledged could no longer be found.
func (s *server) checkDropped(ctx context.Context, settings *config.Config, force bool) error {
	var forced []string
	if _, err := s.journal.GetValue(ctx, droppedNote, &forced); err != nil {
		return err
	}
	configured := map[string]bool{}
	for _, c := range settings.Clusters {
		configured[c.Name] = true
	}
	jobs := map[string]int{}
	s.journal.Refresh(ctx)
	for _, a := range s.journal.Unfinished(func(a *journal.Application) bool { return a.Digest != nil }) {
		homes := []string{a.Cluster}
		if a.Stage == journal.Queued {
			homes = slices.Concat(a.Pending.Eligible, a.Pending.WaitingOn)
		}
		if len(homes) > 0 && !slices.ContainsFunc(homes, func(name string) bool { return configured[name] }) {
			jobs[homes[0]]++
		}
	}
	dropped := slices.Sorted(maps.Keys(jobs))
	var objections []string
	for _, name := range dropped {
		if !force && !slices.Contains(forced, name) {
			objections = append(objections, fmt.Sprintf("cluster %q has %d unfinished jobs, and is not in the settings", name, jobs[name]))
		}
	}
	if objections != nil {
		return fmt.Errorf("%s; put it back and run `yarngate cluster drain --wait`, or give --force", strings.Join(objections, "; "))
	} else if slices.Equal(dropped, forced) {
		return nil
	}
	return s.journal.PutValue(ctx, droppedNote, dropped, forGood())
}
