package migration

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/recurring"
)

// The verdicts on a job or on a whole migration.
const (
	fails   = "fails"
	slower  = "slower"
	worse   = "worse"
	inDoubt = "in doubt"
	holds   = "holds"
	tooFew  = "too few runs"
)

// A comparison sets each recurring job's runs on To beside its own past on From.
type comparison struct {
	*Chooser
	joinAt [101]int // the jobs that are first chosen at each share
	now    time.Time
	// live has the moved runs that have not ended, by recurring job.
	live   map[string][]*journal.Application
	pinned map[string]*api.RecurringName

	jobs, chosen       int
	unfit, untried     int // among the chosen ones
	compared           []jobComparison
	newCauses, staying recurring.Causes
	pinnedBack         int // by the gateway, for failing where they had not; with those that are about to be
	stepRuns           int // on To, since the last step

	// These leave out the jobs that are kept on From, or are about to be.
	before, after tally
	newcomers     tally   // the runs of the jobs that have no past
	expected      float64 // the failures after, at each job's rate before
	evidence      float64
	slowdown      mean
}

type tally struct{ runs, failed int }

func (t *tally) add(f api.Figures) {
	t.runs += f.Runs
	t.failed += failed(f)
}

type jobComparison struct {
	api.Comparison
	evidence float64
	cause    string // of its latest failure
}

func (j *jobComparison) needsPin() bool { return j.Verdict == fails && j.Pinned == "" }

func newComparison(m *Chooser, now time.Time) *comparison {
	return &comparison{
		Chooser: m,
		now:     now,
		live:    map[string][]*journal.Application{},
		pinned:  map[string]*api.RecurringName{},
	}
}

func (s *Store) compare(ctx context.Context, m *Chooser) (*comparison, error) {
	c := newComparison(m, time.Now())
	hasMoved := func(a *journal.Application) bool { return a.Cluster == m.To && a.MovedFrom == m.From }
	for _, a := range s.journal.Unfinished(hasMoved) {
		id := recurring.KeyOfRecord(a).ID
		c.live[id] = append(c.live[id], a)
	}
	return c, s.journal.EachRecurring(ctx, "", func(job *journal.Recurring) bool {
		c.add(job)
		return true
	})
}

func (c *comparison) add(job *journal.Recurring) {
	key := recurring.KeyOfJob(job)
	pin := c.Pins[job.ID]
	if pin.Cluster != "" {
		c.pinned[job.ID] = new(c.nameOf(job))
	}
	var before []journal.JobRun
	if from := job.Clusters[c.From]; from != nil {
		before = from.Runs
	}
	after := c.runsAfter(job, before, pin)
	hasMoved := len(after) > 0 || len(c.live[job.ID]) > 0
	mayMove := len(before) > 0 && (c.Covers(key) || pin.Cluster != "") && recurring.UsesGateway(job, c.now)
	if !hasMoved && !mayMove {
		return
	}
	name := c.nameOf(job)
	c.jobs++
	chosen := c.Choose(key, nil).Chosen
	isChild := job.Needs != nil && job.Needs.Parent != ""
	if isChild && pin.Cluster == "" && c.State != journal.RolledBack {
		chosen = hasMoved // by its parent
	}
	switch {
	case pin.Cluster == "" && c.Covers(key) && !isChild:
		c.joinAt[key.Percentile()]++
	case chosen || pin.Cluster == c.To:
		c.joinAt[0]++
	}
	if chosen {
		c.addChosen(job, name, len(after) > 0)
	}
	if len(after) > 0 {
		c.addRuns(name, before, after, pin)
	}
}

func (c *comparison) nameOf(job *journal.Recurring) api.RecurringName {
	return recurring.Name(job, recurring.CountRuns(job, c.now, c.From, c.To).Through)
}

// chosenAt counts the jobs that each share would choose. Pinned jobs and children count as they stand.
func (c *comparison) chosenAt() []int {
	chosen := slices.Clone(c.joinAt[:])
	for percent := 1; percent < len(chosen); percent++ {
		chosen[percent] += chosen[percent-1]
	}
	return chosen
}

func (c *comparison) addChosen(job *journal.Recurring, name api.RecurringName, hasRun bool) {
	c.chosen++
	stay, submitted := recurring.LatestStay(job, c.From, c.To)
	stays := submitted >= c.Started.UnixMilli()
	if stays {
		c.staying.Add(stay.Why, "", name)
	}
	if stays && stay.Kind != journal.Unavailable {
		c.unfit++
	} else if !hasRun {
		c.untried++
	}
}

// runsAfter returns the job's moved runs. It leaves out those from before the job was last let go to To, since
// whatever ailed it may have been mended.
func (c *comparison) runsAfter(
	job *journal.Recurring, before []journal.JobRun, pin journal.Pin,
) (runs []journal.JobRun) {
	since := c.Since.UnixMilli()
	if pin.Cluster != c.From {
		since = max(since, pin.At.UnixMilli())
	}
	if to := job.Clusters[c.To]; to != nil {
		for _, run := range to.Runs {
			if run.Submitted >= since && run.MovedFrom == c.From {
				runs = append(runs, run)
			}
		}
	}
	live := c.live[job.ID]
	if len(live) == 0 {
		return runs
	}
	for _, a := range live {
		if a.Submitted >= since && isOverdue(c.now.UnixMilli()-a.Submitted, before) {
			runs = append(runs,
				journal.JobRun{Outcome: journal.Overdue, Cause: "it does not end", Submitted: a.Submitted})
		}
	}
	slices.SortStableFunc(runs, func(a, b journal.JobRun) int { return cmp.Compare(a.Submitted, b.Submitted) })
	return runs[max(len(runs)-recurring.KeptRuns, 0):]
}

// isOverdue is true of a run that has taken three times as long as any before the move, and ten minutes more.
func isOverdue(milliseconds int64, before []journal.JobRun) bool {
	var longest int64
	for _, run := range before {
		longest = max(longest, run.Wait+run.Time)
	}
	return len(before) >= leastRuns && milliseconds > 3*longest+(10*time.Minute).Milliseconds()
}

func (c *comparison) addRuns(name api.RecurringName, before, after []journal.JobRun, pin journal.Pin) {
	j := jobComparison{Comparison: api.Comparison{
		Job: name, Verdict: holds, Pinned: pin.Cluster, Before: recurring.Sum(before), After: recurring.Sum(after),
	}}
	j.evidence = evidence(j.Before, j.After)
	j.cause = c.addCauses(name, before, after)
	logRatio, timed := slowdown(j.Before, j.After)
	switch {
	case newlyFails(j.Before, j.After, after, j.evidence):
		j.Verdict = fails
	case min(j.Before.Runs, j.After.Runs) < leastRuns:
		j.Verdict = tooFew
	case timed && logRatio >= muchSlower:
		j.Verdict = slower
	}
	c.compared = append(c.compared, j)

	if pin.Cluster == c.From || c.Auto && j.needsPin() {
		if byGateway := pin.Cluster == "" || pin.Auto; byGateway && j.Before.Succeeded > 0 {
			c.pinnedBack++
		}
		return
	}
	for _, run := range after {
		if run.Submitted >= c.Stepped.UnixMilli() {
			c.stepRuns++
		}
	}
	if j.Before.Runs == 0 {
		c.newcomers.add(j.After)
		return
	}
	c.before.add(j.Before)
	c.after.add(j.After)
	c.expected += float64(failed(j.Before)*j.After.Runs) / float64(j.Before.Runs)
	c.evidence += min(j.evidence, jobEvidence)
	if timed {
		c.slowdown.add(logRatio)
	}
}

// addCauses notes the causes of failure that a job has only had since its move. It returns the latest of any.
func (c *comparison) addCauses(name api.RecurringName, before, after []journal.JobRun) (latest string) {
	counts := map[string]int{}
	for _, run := range after {
		if run.Outcome == journal.Succeeded {
			continue
		}
		latest = run.Cause
		if !slices.ContainsFunc(before, func(old journal.JobRun) bool { return old.Cause == run.Cause }) {
			counts[run.Cause]++
		}
	}
	for cause, count := range counts {
		name.Runs = count
		c.newCauses.Add(cause, "", name)
	}
	return latest
}
