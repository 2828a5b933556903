package migration

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/recurring"
)

const (
	defaultStepTime = 24 * time.Hour
	maxStepTime     = 365 * 24 * time.Hour
	defaultStepRuns = 20
	maxPins         = 5000
	maxMigrations   = 100
)

func refuse(status int, field, format string, args ...any) error {
	return &api.Error{Status: status, Field: field, Message: fmt.Sprintf(format, args...)}
}

func notFound(from, to string) error {
	return refuse(http.StatusNotFound, "", "there is no migration from %.100q to %.100q; "+
		"`yarngate migrate status` lists them", from, to)
}

// Start begins a migration between two clusters of the settings, or begins again one that was rolled back.
func (s *Store) Start(
	ctx context.Context, from, to string, change api.MigrationChange,
) (m *journal.Migration, _ error) {
	if change.Percent == nil && (change.Auto == nil || !*change.Auto) {
		return nil, refuse(http.StatusBadRequest, "percent",
			"give the share to begin with, as in --percent 10, or --auto")
	}
	change.Percent = cmp.Or(change.Percent, &steps[0])
	if err := s.checkChange(ctx, from, to, change); err != nil {
		return nil, err
	}
	err := s.update(ctx, func(e *edit) error {
		m, _ = e.find(from, to)
		if m == nil {
			m = &journal.Migration{From: from, To: to, StepTime: defaultStepTime, StepRuns: defaultStepRuns}
			e.all = append(e.all, m)
		} else if m.State == journal.Finished {
			return errFinished
		} else if m.State != journal.RolledBack {
			return refuse(http.StatusConflict, "", "the migration from %q to %q is %s, at %d%%; "+
				"change it with `yarngate migrate set`", from, to, m.State, m.Percent)
		}
		m.State = journal.Moving
		m.Kept = nil
		m.Started = e.now
		m.Since = e.now
		m.Stepped = e.now
		change.Scope = cmp.Or(change.Scope, &api.Scope{})
		return e.apply(m, "start", change)
	})
	return m, err
}

// Set changes a migration that is under way.
func (s *Store) Set(ctx context.Context, from, to string, change api.MigrationChange) (m *journal.Migration, _ error) {
	if len(change.Pins) == 0 && describeChange(change) == "" {
		return nil, refuse(http.StatusBadRequest, "", "give something to set, such as --percent, --auto or --pin")
	}
	if err := s.checkChange(ctx, from, to, change); err != nil {
		return nil, err
	}
	err := s.update(ctx, func(e *edit) (err error) {
		if m, err = e.find(from, to); err != nil {
			return err
		}
		if m.State == journal.RolledBack {
			return refuse(http.StatusConflict, "", "it was rolled back; `yarngate migrate start` begins it again")
		}
		if m.State == journal.Finished {
			return errFinished
		}
		return e.apply(m, "set", change)
	})
	return m, err
}

func (s *Store) checkChange(ctx context.Context, from, to string, change api.MigrationChange) error {
	if p := change.Percent; p != nil && (*p < 0 || *p > 100) {
		return refuse(http.StatusBadRequest, "percent", "the share is %d, and must be from 0 to 100", *p)
	}
	if t := change.StepSeconds; t != nil && (*t < 1 || *t > maxStepTime.Seconds()) {
		return refuse(http.StatusBadRequest, "step_seconds", "a step's time must be from a second to a year")
	}
	if n := change.StepRuns; n != nil && *n < 1 {
		return refuse(http.StatusBadRequest, "step_runs", "a step needs at least 1 run, not %d", *n)
	}
	if len(change.Pins) > maxPins {
		return errTooManyPins
	}
	for id, cluster := range change.Pins {
		if err := recurring.CheckID(id); err != nil {
			return refuse(http.StatusBadRequest, "pins", "%v", err)
		}
		if cluster == "" {
			continue
		}
		if cluster != from && cluster != to {
			return refuse(http.StatusBadRequest, "pins", "a job is pinned to %q or %q, not to %.100q", from, to,
				cluster)
		}
		if job, err := s.journal.Recurring(ctx, id); job == nil {
			return cmp.Or(err, refuse(http.StatusBadRequest, "pins",
				"no recurring job has the id %s; `yarngate recurring` lists them", id))
		}
	}
	if change.Scope != nil {
		return CheckScope(*change.Scope)
	}
	return nil
}

var (
	errTooManyPins = refuse(http.StatusBadRequest, "pins", "a migration has at most %d pins", maxPins)
	errFinished    = refuse(http.StatusConflict, "", "it is finished, and waits for the routes that "+
		"`yarngate migrate finish` prints; `yarngate migrate rollback` undoes it")
)

// apply makes an operator's change, which has been checked.
func (e *edit) apply(m *journal.Migration, kind string, change api.MigrationChange) error {
	if change.Scope != nil {
		Narrow(m, *change.Scope)
		if err := e.checkConflicts(m); err != nil {
			return err
		}
	}
	if change.StepSeconds != nil {
		m.StepTime = durationOf(*change.StepSeconds)
	}
	m.StepRuns = *cmp.Or(change.StepRuns, &m.StepRuns)
	switch {
	case change.Auto != nil:
		m.Auto = *change.Auto
	case m.State == journal.Stopped && (change.Percent != nil || change.Scope != nil):
		m.Auto = false // the operator has taken over
	case change.Percent != nil && *change.Percent < m.Percent:
		m.Auto = false // an operator who lowers the share does not want it raised again
	}
	if change.Auto != nil && m.Auto && wasStopped(m) {
		m.Since = e.now // or the same runs would stop it again
	}
	if change.Percent != nil || change.Auto != nil || change.Scope != nil {
		m.Percent = *cmp.Or(change.Percent, &m.Percent)
		m.State = journal.Moving
		m.Stepped = e.now
	}
	if what := describeChange(change); what != "" {
		e.decide(m, kind, "", "an operator set "+what)
	}
	return e.applyPins(m, change.Pins)
}

// wasStopped tells whether the runs that are being compared have stopped the migration. The state counts too, since
// only the latest decisions are kept.
func wasStopped(m *journal.Migration) bool {
	isStop := func(d journal.Decision) bool { return d.Kind == "stop" && !d.At.Before(m.Since) }
	return m.State == journal.Stopped || slices.ContainsFunc(m.Decisions, isStop)
}

func durationOf(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func describeChange(change api.MigrationChange) string {
	var parts []string
	if change.Percent != nil {
		parts = append(parts, fmt.Sprintf("the share to %d%%", *change.Percent))
	}
	if change.Scope != nil {
		parts = append(parts, "the scope to "+change.Scope.String())
	}
	if change.Auto != nil {
		parts = append(parts, fmt.Sprintf("auto to %t", *change.Auto))
	}
	if change.StepSeconds != nil {
		parts = append(parts, fmt.Sprintf("a step's time to %s", durationOf(*change.StepSeconds)))
	}
	if change.StepRuns != nil {
		parts = append(parts, fmt.Sprintf("a step's runs to %d", *change.StepRuns))
	}
	return strings.Join(parts, ", ")
}

func (e *edit) applyPins(m *journal.Migration, pins map[string]string) error {
	for _, id := range slices.Sorted(maps.Keys(pins)) {
		kind := "pin"
		why := fmt.Sprintf("an operator pinned %s to %q", id, pins[id])
		if pins[id] == "" {
			if m.Pins[id].Cluster == "" {
				return refuse(http.StatusConflict, "pins", "the recurring job %s is not pinned", id)
			}
			kind = "unpin"
			why = "an operator lifted the pin of " + id
		}
		if !e.pin(m, id, pins[id], why) {
			return errTooManyPins
		}
		e.decide(m, kind, id, why)
	}
	return nil
}

// pin returns false if there is no room.
func (e *edit) pin(m *journal.Migration, id, cluster, why string) bool {
	if _, has := m.Pins[id]; !has && len(m.Pins) >= maxPins {
		maps.DeleteFunc(m.Pins, func(_ string, pin journal.Pin) bool { return pin.Cluster == "" })
		if len(m.Pins) >= maxPins {
			return false
		}
	}
	if m.Pins == nil {
		m.Pins = map[string]journal.Pin{}
	}
	m.Pins[id] = journal.Pin{Cluster: cluster, At: e.now, Auto: e.auto, Why: why}
	return true
}

// RollBack sends every new job to From again. The pins that keep jobs there stay, for the next start.
func (s *Store) RollBack(ctx context.Context, from, to string, forget bool) (m *journal.Migration, _ error) {
	err := s.update(ctx, func(e *edit) (err error) {
		if m, err = e.find(from, to); err != nil {
			return err
		}
		why := fmt.Sprintf("an operator rolled it back from %d%%", m.Percent)
		if forget {
			why += ", and removed it"
			e.remove(m)
		}
		m.State = journal.RolledBack
		m.Percent = 0
		m.Auto = false
		maps.DeleteFunc(m.Pins, func(_ string, pin journal.Pin) bool { return pin.Cluster != from })
		e.decide(m, "rollback", "", why)
		return nil
	})
	return m, err
}

// Finish ends a migration at the full share, unless it has changed since the caller judged it. The caller's copy
// has the routes that are to be kept.
func (s *Store) Finish(ctx context.Context, judged *journal.Migration) error {
	return s.update(ctx, func(e *edit) error {
		m, err := e.find(judged.From, judged.To)
		if err != nil || m.State == journal.Finished {
			return err
		}
		if lastDecision(m) != lastDecision(judged) {
			return refuse(http.StatusConflict, "", "the migration has just changed; look at its status, and try again")
		}
		m.State = journal.Finished
		m.Kept = judged.Kept
		m.Percent = 100
		m.Auto = false
		e.decide(m, "finish", "", "an operator finished it")
		return nil
	})
}

// Forget removes the migrations from and to a cluster that is gone for good.
func (s *Store) Forget(ctx context.Context, cluster string) error {
	return s.update(ctx, func(e *edit) error {
		for _, m := range slices.Clone(e.all) {
			if m.From == cluster || m.To == cluster {
				e.remove(m)
				e.decide(m, "remove", "", fmt.Sprintf("cluster %q was retired", cluster))
			}
		}
		return nil
	})
}
