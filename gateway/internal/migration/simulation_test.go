package migration

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/recurring"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

var (
	simulated = flag.Int("migrations", 20, "how many migrations to simulate; half are harmless")
	seed      = flag.Uint64("seed", 1, "of the simulation")
)

const day = 24 * time.Hour

// A fleet is made-up recurring jobs on two clusters. Their runs go through the real inventory, choice and steering.
type fleet struct {
	random   *rand.Rand
	jobs     []*madeUpJob
	now      time.Time
	runs     int32
	m        *journal.Migration
	failures float64 // how many times as often jobs fail on the new cluster
	slowness float64
}

type madeUpJob struct {
	*journal.Recurring
	key             recurring.Key
	every           time.Duration
	next            time.Time
	failureRate     float64
	seconds, spread float64
	speed           float64 // its own on the new cluster
	failedLast      bool
}

// newFleet has from 30 to 200 jobs that run hourly to weekly, with two to five weeks of past runs. Most seldom fail,
// and one in eight is flaky. Their run times vary by 10% to 60%, and each is up to a quarter faster or slower on
// the new cluster.
func newFleet(random *rand.Rand, failures, slowness float64) *fleet {
	f := &fleet{random: random, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), failures: failures,
		slowness: slowness}
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	periods := []time.Duration{time.Hour, 4 * time.Hour, 4 * time.Hour, day, day, day, day, day, 7 * day, 7 * day}
	for range 30 + random.IntN(171) {
		key := recurring.KeyOf(fmt.Sprint("user", random.Uint64()), "default", "SPARK", "job")
		job := &madeUpJob{
			Recurring:   &journal.Recurring{ID: key.ID, User: key.User},
			key:         key,
			every:       periods[random.IntN(len(periods))],
			failureRate: between(0, 0.03),
			seconds:     math.Exp(between(math.Log(30), math.Log(3600))),
			spread:      between(0.1, 0.6),
			speed:       math.Exp(between(-0.22, 0.22)),
		}
		if random.IntN(8) == 0 {
			job.failureRate = between(0.05, 0.25)
		}
		job.next = f.now.Add(time.Duration(random.Int64N(int64(job.every))))
		f.jobs = append(f.jobs, job)
	}
	f.m = &journal.Migration{From: "old", To: "new", StepTime: defaultStepTime, StepRuns: defaultStepRuns}
	f.run(time.Duration(between(14, 35) * float64(day)))
	f.m.State = journal.Moving
	f.m.Auto = true
	f.m.Percent = steps[0]
	f.m.Started, f.m.Since, f.m.Stepped = f.now, f.now, f.now
	return f
}

func (f *fleet) run(span time.Duration) {
	f.now = f.now.Add(span)
	chooser := NewChooser(f.m)
	for _, job := range f.jobs {
		if !job.next.Before(f.now) {
			continue
		}
		moved := chooser.Choose(job.key, nil).Chosen
		for ; job.next.Before(f.now); job.next = job.next.Add(job.every) {
			recurring.AddRun(job.Recurring, f.runOnce(job, moved))
		}
	}
}

// runOnce lets failures come in bursts, as when a job's input is late: one time in ten, a run ends as the last did.
func (f *fleet) runOnce(job *madeUpJob, moved bool) *journal.Application {
	cluster, rate, seconds := "old", job.failureRate, job.seconds
	if moved {
		cluster, rate, seconds = "new", rate*f.failures, seconds*job.speed*f.slowness
	}
	if f.random.IntN(10) > 0 {
		job.failedLast = f.random.Float64() < rate
	}
	f.runs++
	start := job.next.UnixMilli()
	launch := start + int64(20_000*f.random.ExpFloat64())
	end := launch + int64(1000*seconds*math.Exp(job.spread*f.random.NormFloat64()))
	a := &journal.Application{
		ID: yarn.AppID{Timestamp: 1, Number: f.runs}, Stage: journal.Ended, Cluster: cluster, Digest: []byte{1},
		Submitted: start, Changed: time.UnixMilli(end),
		Last: journal.Status{State: yarnpb.YarnApplicationState_FINISHED, LaunchTime: launch, FinishTime: end},
	}
	if moved {
		a.MovedFrom = "old"
	}
	if job.failedLast {
		a.Last.State = yarnpb.YarnApplicationState_FAILED
	}
	return a
}

// migrate steers until the migration is stopped, or has been ready for a week, or 120 days have passed.
// It returns how long it took to be stopped or ready.
func (f *fleet) migrate() (took time.Duration, wasReady bool) {
	for end := f.now.Add(120 * day); f.m.State != journal.Stopped && f.now.Before(end); {
		f.run(4 * time.Hour)
		c := newComparison(NewChooser(f.m), f.now)
		for _, job := range f.jobs {
			c.add(job.Recurring)
		}
		c.steer(&edit{now: f.now}, f.m)
		if !wasReady {
			took = f.now.Sub(f.m.Started)
		}
		if f.m.State == journal.Ready && !wasReady {
			wasReady = true
			end = f.now.Add(7 * day)
		}
	}
	return took, wasReady
}

type results struct {
	count, stopped, stoppedBeforeReady, stoppedBelowFull, ready, pinned, jobs int
	days                                                                      []float64
}

func simulate(count int, stream uint64, failures, slowness float64) *results {
	sum := &results{count: count}
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	add := func(count *int, holds bool) {
		if holds {
			*count++
		}
	}
	for i := range count {
		group.Go(func() error {
			f := newFleet(rand.New(rand.NewPCG(*seed, stream<<32|uint64(i))), failures, slowness)
			took, wasReady := f.migrate()
			mu.Lock()
			defer mu.Unlock()
			stopped := f.m.State == journal.Stopped
			add(&sum.stopped, stopped)
			add(&sum.stoppedBeforeReady, stopped && !wasReady)
			add(&sum.stoppedBelowFull, stopped && f.m.Percent < 100)
			add(&sum.ready, wasReady)
			sum.pinned += len(f.m.Pins)
			sum.jobs += len(f.jobs)
			sum.days = append(sum.days, took.Hours()/24)
			return nil
		})
	}
	_ = group.Wait()
	return sum
}

func (s *results) String() string {
	slices.Sort(s.days)
	return fmt.Sprintf("of %d, %d were stopped (%d before they were ready, %d below 100%%) and %d got ready; "+
		"%.2f%% of jobs were pinned back; the median took %.1f days, and the longest %.1f",
		s.count, s.stopped, s.stoppedBeforeReady, s.stoppedBelowFull, s.ready,
		100*float64(s.pinned)/float64(s.jobs), s.days[len(s.days)/2], s.days[len(s.days)-1])
}

// `make migrations` runs this with 1,000.
func TestAutoStopsTheHarmfulMigrationsAndNotTheHarmless(t *testing.T) {
	if testing.Short() {
		t.Skip("long simulations are left out with -short")
	}
	harmless := simulate(*simulated/2, 0, 1, 1)
	t.Log("harmless:", harmless)
	if 50*harmless.stopped >= harmless.count || 50*harmless.ready <= 49*harmless.count {
		t.Error("2% or more of the harmless migrations were stopped, or never got ready")
	}
	tripled := simulate(*simulated/2, 1, 3, 1)
	t.Log("failing three times as often:", tripled)
	if 20*tripled.stoppedBeforeReady <= 19*tripled.count {
		t.Error("no more than 95% of the harmful migrations were stopped before they were ready")
	}
	slow := simulate(*simulated/10, 2, 1, 2)
	t.Log("taking twice as long:", slow)
	if 20*slow.stoppedBeforeReady <= 19*slow.count {
		t.Error("no more than 95% of the slow migrations were stopped before they were ready")
	}
}

func figures(failed, runs int) api.Figures {
	return api.Figures{Runs: runs, Failed: failed, Succeeded: runs - failed}
}

func TestEvidenceIsTheLikelihoodRatio(t *testing.T) {
	// With one failure in all, it fell after the move with the chance n1/(n0+n1), or 3*n1/(n0+3*n1) under harm.
	for _, c := range []struct {
		before, after api.Figures
		ratio         float64
	}{
		{figures(0, 30), figures(1, 10), (30.0 / 60) / (10.0 / 40)},
		{figures(1, 30), figures(0, 10), (30.0 / 60) / (30.0 / 40)},
		{figures(0, 30), figures(0, 10), 1},
		{figures(0, 0), figures(5, 10), 1},
		{figures(30, 30), figures(10, 10), 1},
	} {
		if got := math.Exp(evidence(c.before, c.after)); math.Abs(got-c.ratio) > 1e-9 {
			t.Errorf("%+v, then %+v: the ratio is %v, want %v", c.before, c.after, got, c.ratio)
		}
	}
}

func TestAJobNewlyFailsOnlyBeyondItsOwnBadLuck(t *testing.T) {
	for _, c := range []struct {
		before api.Figures
		after  string
		want   bool
	}{
		{figures(0, 60), "F", false},
		{figures(0, 5), "FF", true},
		{figures(0, 5), "KK", true},
		{figures(0, 3), "FF", false},
		{figures(0, 3), "FFF", true},
		{figures(0, 0), "FF", false},
		{figures(0, 0), "FFF", true},
		{figures(0, 0), "SFFFFF", false},
		{figures(20, 20), "FFFFFFFFFF", false},
		{figures(15, 60), "FF", false},
		{figures(15, 60), "FFF", true},
		{figures(0, 60), "SSSFF", false},
		{figures(0, 60), "SSSFFF", true},
		{figures(0, 60), "FFFS", false},
		{figures(0, 60), "FSFSFSFSFSFSFSFSFSFSFSFS", true},
	} {
		var runs []journal.JobRun
		for _, letter := range c.after {
			outcomes := map[rune]journal.Outcome{'F': journal.Failed, 'S': journal.Succeeded, 'K': journal.Killed}
			runs = append(runs, journal.JobRun{Outcome: outcomes[letter]})
		}
		after := recurring.Sum(runs)
		if got := newlyFails(c.before, after, runs, evidence(c.before, after)); got != c.want {
			t.Errorf("%d failures in %d, then %s: got %t", c.before.Failed, c.before.Failed+c.before.Succeeded, c.after,
				got)
		}
	}
}
