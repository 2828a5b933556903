package migration

import (
	"math"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/recurring"
)

// This file has the statistics. docs/migration.md gives the rule in words, and how often it errs.

const (
	// harmfulOdds is the rise in the odds of a failure that a migration is tested for.
	harmfulOdds = 3.0
	// leastRuns on each side make a comparison.
	leastRuns = 3
	// timeSlack, in seconds, is added to both sides of a comparison of times, so that a few seconds count for little.
	timeSlack = 30
)

// failed counts the runs that did not succeed. A job that hangs on the new cluster is often killed by its scheduler,
// and one that is always killed was so before too.
func failed(f api.Figures) int { return f.Runs - f.Succeeded }

// evidence is the logarithm of how much likelier a job's failures are to have fallen as they did, between before and
// after, if the move has raised their odds by harmfulOdds than if it has changed nothing. Given their total, that
// does not depend on how flaky the job is. So the evidence of different jobs can be added up.
func evidence(before, after api.Figures) float64 {
	n0, n1 := before.Runs, after.Runs
	failures := failed(before) + failed(after)
	if n0 == 0 || n1 == 0 || failures == 0 {
		return 0
	}
	expected := 0.0 // of harmfulOdds to the power of the failures after, if nothing has changed
	for k := max(failures-n0, 0); k <= min(failures, n1); k++ {
		logChance := logChoose(n1, k) + logChoose(n0, failures-k) - logChoose(n0+n1, failures)
		expected += math.Exp(logChance + float64(k)*math.Log(harmfulOdds))
	}
	return float64(failed(after))*math.Log(harmfulOdds) - math.Log(expected)
}

func logChoose(n, k int) float64 { return logFactorials[n] - logFactorials[k] - logFactorials[n-k] }

// logFactorials go up to all the runs that are kept of both sides.
var logFactorials = func() (table [2*recurring.KeptRuns + 1]float64) {
	for n := range table {
		table[n], _ = math.Lgamma(float64(n + 1))
	}
	return table
}()

// newlyFails tells whether a job's runs after the move are too bad for bad luck: its latest have all failed, or it
// fails far more often. ownEvidence is the [evidence] of before and after.
func newlyFails(before, after api.Figures, runs []journal.JobRun, ownEvidence float64) bool {
	streak := 0
	for _, run := range runs {
		streak++
		if run.Outcome == journal.Succeeded {
			streak = 0
		}
	}
	if before.Runs == 0 { // only a run on the old cluster can tell
		return after.Succeeded == 0 && streak >= leastRuns
	}
	// The chance of that streak by the job's own past, with half a failure and half a success added to a short one.
	chance := 1.0
	for i := range streak {
		chance *= (float64(failed(before)+i) + 0.5) / (float64(before.Runs+i) + 1)
	}
	if after.Succeeded == 0 && before.Succeeded > 0 && streak >= 2 && chance <= 1.0/50 {
		return true
	}
	return streak >= 3 && chance <= 1.0/1000 || ownEvidence >= math.Log(1000)
}

// slowdown is the logarithm of how much longer a job takes from its submission to its end.
func slowdown(before, after api.Figures) (_ float64, known bool) {
	total := func(f api.Figures) float64 { return f.WaitSeconds + f.RunSeconds + timeSlack }
	return math.Log(total(after) / total(before)), min(before.Succeeded, after.Succeeded) >= leastRuns
}

// A mean is that of some values, with its standard error.
type mean struct {
	count        int
	sum, squares float64
}

func (m *mean) add(value float64) {
	m.count++
	m.sum += value
	m.squares += value * value
}

func (m *mean) value() float64 { return m.sum / float64(max(m.count, 1)) }

// standardError needs two values.
func (m *mean) standardError() float64 {
	n := float64(m.count)
	return math.Sqrt(max(m.squares-m.sum*m.sum/n, 0) / (n - 1) / n)
}
