package migration

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wait"
)

// steps are the shares through which an automatic migration goes.
var steps = []int{5, 10, 25, 50, 100}

const (
	// A step that has lasted patience times its StepTime makes do with the runs that there are. Few jobs, or jobs
	// that seldom fail, may never give enough.
	patience = 7
	// steerShare keeps the comparisons to a fiftieth of the time, however many recurring jobs there are.
	steerShare = 50
)

// clearEvidence is what it takes to go on to the full share, and to be ready: harm must have become this unlikely.
var clearEvidence = -math.Log(30)

// nextShare returns the step above percent, or percent itself if there is none.
func nextShare(percent int) int {
	if i := slices.IndexFunc(steps, func(step int) bool { return step > percent }); i >= 0 {
		return steps[i]
	}
	return percent
}

// isPatient is false once a step has lasted so long that it must make do with the runs that there are.
func (c *comparison) isPatient() bool { return c.now.Sub(c.Stepped)/patience < c.StepTime }

// waitsFor says what keeps an automatic migration at its step, or is empty. A doubt that lasts is settled by trying
// more jobs, up to half of them; from there on it stops the migration.
func (c *comparison) waitsFor() string {
	isLast := nextShare(c.Percent) == 100
	wanted := 0.0
	if isLast && c.before.failed+c.after.failed > 0 {
		wanted = clearEvidence
	}
	switch {
	case c.now.Sub(c.Stepped) < c.StepTime:
		return "the step's time, until " + c.Stepped.Add(c.StepTime).Format(time.RFC3339)
	case c.doubt() != "" && (c.isPatient() || isLast):
		return "more runs, since so far " + c.doubt()
	case c.Percent < 100 && c.movesNothing():
		return ""
	case c.stepRuns < c.StepRuns && (c.isPatient() || c.stepRuns == 0):
		return fmt.Sprintf("%d runs on %q at this share, of which there have been %d", c.StepRuns, c.To, c.stepRuns)
	case c.Percent == 100 && c.untried > 0 && c.isPatient():
		return fmt.Sprintf("the jobs that have yet to run on %q (%d)", c.To, c.untried)
	case c.evidence > wanted && c.isPatient():
		return "enough runs to rule out that jobs fail three times as often"
	}
	return ""
}

// movesNothing is true of a share that has no job which could run on To, though there are some beyond it.
func (c *comparison) movesNothing() bool { return c.chosen == c.unfit && c.jobs > c.chosen }

// steer makes the decisions that the comparison calls for.
func (c *comparison) steer(e *edit, m *journal.Migration) {
	e.auto = true
	for _, j := range c.compared {
		if !j.needsPin() {
			continue
		}
		why := fmt.Sprintf("%q of %s failed %d of %d runs on %q (%s), against %d of %d on %q",
			j.Job.Name, j.Job.User, failed(j.After), j.After.Runs, c.To, j.cause,
			failed(j.Before), j.Before.Runs, c.From)
		if e.pin(m, j.Job.ID, c.From, why) {
			e.decide(m, "pin-back", j.Job.ID, why)
		}
	}
	if harm := c.harm(); harm != "" && m.State != journal.Stopped {
		m.State = journal.Stopped
		e.decide(m, "stop", "", fmt.Sprintf("%q is worse: %s; %s", c.To, harm, c.summary()))
		return
	}
	switch {
	case m.State != journal.Moving || c.waitsFor() != "":
	case m.Percent == 100:
		m.State = journal.Ready
		why := "the comparison holds at the full share: " + c.summary()
		if c.untried > 0 {
			why += fmt.Sprintf("; some jobs (%d) have yet to run there", c.untried)
		}
		e.decide(m, "ready", "", why)
	default:
		why := "the comparison holds: " + c.summary()
		if c.movesNothing() {
			why = fmt.Sprintf("no job at %d%% can run there", m.Percent)
		} else if c.doubt() != "" {
			why = "too few jobs have moved to tell whether " + c.doubt() + ": " + c.summary()
		}
		m.Percent = nextShare(m.Percent)
		m.Stepped = e.now
		e.decide(m, "step", "", why)
	}
}

// Steer runs the automatic migrations, and removes the finished ones whose edit has been made, until ctx ends.
// newRuns gives a channel that is closed when runs have been taken in. leads tells whether this replica is to act.
func (s *Store) Steer(ctx context.Context, newRuns func() <-chan struct{}, leads func() bool) {
	for ctx.Err() == nil {
		changed, ran := s.Changed(), newRuns()
		began := time.Now()
		var due <-chan time.Time
		for _, m := range s.Current() {
			if !m.Auto && m.State != journal.Finished {
				continue
			}
			due = time.After(s.steerPause())
			if !leads() {
				break
			}
			if err := s.steerOne(ctx, m); err != nil && ctx.Err() == nil {
				s.log.Warn("cannot steer a migration", "from", m.From, "to", m.To, "cause", err)
			}
		}
		wait.ForChange(ctx, changed, steerShare*time.Since(began))
		select {
		case <-changed:
		case <-ran:
		case <-due:
		case <-ctx.Done():
		}
	}
}

// steerPause is how late a step may come for which only time was lacking.
func (s *Store) steerPause() time.Duration {
	pause := time.Minute
	for _, m := range s.Current() {
		pause = min(pause, m.StepTime)
	}
	return pause
}

func (s *Store) steerOne(ctx context.Context, seen *Chooser) error {
	var act func(*edit, *journal.Migration)
	if seen.Auto {
		c, err := s.compare(ctx, seen)
		if err != nil || !c.callsForChange() {
			return err
		}
		act = c.steer
	} else if isPermanent(s.settings.Load(), seen.Migration) && !awaitsWebhook(seen.Migration) {
		act = (*edit).remove
	} else {
		return nil
	}
	return s.update(ctx, func(e *edit) error {
		// An operator's change in the meantime wins.
		if m, _ := e.find(seen.From, seen.To); m != nil && lastDecision(m) == lastDecision(seen.Migration) {
			act(e, m)
		}
		return nil
	})
}

func (c *comparison) callsForChange() bool {
	stops := c.State != journal.Stopped && c.harm() != ""
	steps := c.State == journal.Moving && c.waitsFor() == ""
	return stops || steps || slices.ContainsFunc(c.compared, func(j jobComparison) bool { return j.needsPin() })
}

// awaitsWebhook gives a migration that is about to be removed a few minutes for its last decisions to be sent.
func awaitsWebhook(m *journal.Migration) bool {
	return m.Notified < lastDecision(m) && time.Since(m.Decisions[len(m.Decisions)-1].At) < 5*time.Minute
}
