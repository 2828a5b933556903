package migration

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
)

// States and Kinds are all that a stored migration and its decisions can have. Only the audit log sees a "remove".
var (
	States = []journal.MigrationState{
		journal.Moving, journal.Stopped, journal.Ready, journal.RolledBack, journal.Finished,
	}
	Kinds = []string{"start", "set", "pin", "unpin", "rollback", "finish", "step", "pin-back", "stop", "ready"}
)

// PinnedBack counts the jobs that the gateway keeps on From by its own decision.
func (c *Chooser) PinnedBack() (count int) {
	for _, pin := range c.Pins {
		if pin.Auto {
			count++
		}
	}
	return count
}

// Describe returns a migration as the API shows it.
func Describe(m *journal.Migration) api.Migration {
	described := api.Migration{
		From:        m.From,
		To:          m.To,
		State:       string(m.State),
		Percent:     m.Percent,
		Scope:       scopeOf(m),
		Auto:        m.Auto,
		StepSeconds: m.StepTime.Seconds(),
		StepRuns:    m.StepRuns,
		Started:     m.Started,
		Pins:        []api.Pin{},
	}
	for _, id := range slices.Sorted(maps.Keys(m.Pins)) {
		if pin := m.Pins[id]; pin.Cluster != "" {
			described.Pins = append(described.Pins,
				api.Pin{Job: id, Cluster: pin.Cluster, At: pin.At, Auto: pin.Auto, Why: pin.Why})
		}
	}
	for _, decision := range m.Decisions {
		described.Decisions = append(described.Decisions, api.Decision(decision))
	}
	return described
}

// Status compares a migration's jobs with their own past.
func (s *Store) Status(ctx context.Context, m *Chooser) (*api.MigrationStatus, error) {
	c, err := s.compare(ctx, m)
	if err != nil {
		return nil, err
	}
	status := &api.MigrationStatus{
		Migration: Describe(m.Migration),
		Jobs:      c.jobs,
		Chosen:    c.chosen,
		Untried:   c.untried,
		ChosenAt:  c.chosenAt(),
		Verdict:   c.verdict(),
		Summary:   c.summary(),
		Compared:  []api.Comparison{},
		NewCauses: c.newCauses.List(),
		Staying:   c.staying.List(),
	}
	for i, pin := range status.Migration.Pins {
		status.Migration.Pins[i].Name = c.pinned[pin.Job]
	}
	if harm := c.harm(); harm != "" {
		status.Summary = harm + "; " + status.Summary
	}
	if m.Auto && m.State == journal.Moving {
		status.Next = c.waitsFor()
	}
	worstFirst := []string{fails, slower, holds, tooFew}
	slices.SortFunc(c.compared, func(a, b jobComparison) int {
		byVerdict := slices.Index(worstFirst, a.Verdict) - slices.Index(worstFirst, b.Verdict)
		return cmp.Or(byVerdict, cmp.Compare(b.evidence, a.evidence), b.Job.Runs-a.Job.Runs)
	})
	for _, j := range c.compared {
		status.Compared = append(status.Compared, j.Comparison)
	}
	return status, nil
}
