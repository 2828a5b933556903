package e2e

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/pgtest"
	"github.com/yarngate/yarngate/internal/proc"
	"github.com/yarngate/yarngate/internal/wait"
)

var (
	faultJobs = flag.Int("jobs", 600, "submissions in the fault test")
	seedFlag  = flag.Uint64("seed", 1,
		"seed of the fault test's choices, and of the settings and asks that real RMs are given")
)

// jobsPerFault spreads faults by progress, not by time, so that a run has as many on any machine.
const jobsPerFault = 40

// With RMs that remember every job, each one starts exactly once.
func TestFaults(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		if outcome := runFaults(t, Binary(t), state, *faultJobs, false); outcome != (faultOutcome{}) {
			t.Errorf("%+v", outcome)
		}
	})
}

// With RMs that remember few, jobs end and are killed all through the faults. An end may be unknown, but never wrong.
func TestFaultsChangeNoEnd(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		if outcome := runFaults(t, Binary(t), state, *faultJobs, true); outcome != (faultOutcome{}) {
			t.Errorf("%+v", outcome)
		}
	})
}

// TestFaultsCatchAMissingFence builds gateways without the compare-and-set, and expects jobs to start twice.
func TestFaultsCatchAMissingFence(t *testing.T) {
	if *faultJobs < 2000 {
		t.Skip("it needs a long run; see `make faults`")
	}
	for name, c := range map[string]struct {
		file, line, without string
		state               func() string
	}{
		// With one gateway nothing competes, and what matters is that the step commits before the send.
		"no commit": {"deliver.go", "sent := q.compareAndSet(ctx, d.record, func(a *journal.Application) {",
			`sent := func(change func(*journal.Application)) *journal.Application {
				a := *d.record
				a.Pending = new(*a.Pending)
				change(&a)
				return &a
			}(func(a *journal.Application) {`,
			func() string { return "" }},
		"no comparison": {"records.go", "unchanged = a.Version == seen.Version", "unchanged = a.Pending != nil",
			func() string { return "state: " + NewDatabase(t) + "\n" }},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := Must(filepath.Abs("../gateway/internal/queue/" + c.file))(t)
			source := string(Must(os.ReadFile(path))(t))
			WantText(t, source, c.line)
			mutant := filepath.Join(dir, c.file)
			overlay := filepath.Join(dir, "overlay.json")
			Check(t, os.WriteFile(mutant, []byte(strings.Replace(source, c.line, c.without, 1)), 0o600))
			Check(t, os.WriteFile(overlay, fmt.Appendf(nil, `{"Replace": {%q: %q}}`, path, mutant), 0o600))
			// Such a gateway also leaves records with no cluster, and would refuse to start on them.
			outcome := runFaults(t, Must(gate.Build(t.Context(), dir, "-overlay", overlay))(t),
				c.state(), 2000, false, "--force")
			if outcome.startedTwice == 0 {
				t.Errorf("no job started twice: %+v", outcome)
			}
		})
	}
}

// faultsRemembered is how many ended jobs the RMs of the fault test remember.
const faultsRemembered = "20"

type faultOutcome struct{ lost, startedTwice, wrongEnds, changedEnds, neverAcknowledged int }

type faultRun struct {
	t        *testing.T
	rms      []*fakerm.RM
	gateways []*gate.Gateway
	flags    []string // for their restarts
	database string
	ending   bool         // jobs end, and the RMs remember few
	begun    atomic.Int64 // submissions
	allowed  atomic.Int64 // how many may begin before the next fault
	faults   map[string]int
	dropped  atomic.Int64
}

// A faultClient acts as a client with HA does: it repeats a call, on any gateway, until it has an answer.
type faultClient struct {
	*faultRun
	release, user string
	random        *rand.Rand
	conn          *native.Client
	acknowledged  []string
	told          map[string][]string // each end that it has read of a job
}

func runFaults(t *testing.T, binary, state string, jobs int, ending bool, flags ...string) (outcome faultOutcome) {
	run := startFaultRun(t, binary, state, ending)
	run.flags = flags
	var submitting sync.WaitGroup
	clients := make([]*faultClient, 16)
	for i := range clients {
		clients[i] = run.newClient(i)
		defer clients[i].close()
		submitting.Go(func() { clients[i].submitAll(int64(jobs)) })
	}
	random := rand.New(rand.NewPCG(*seedFlag, 0))
	for round := 0; run.allowed.Load() < int64(jobs) && !t.Failed(); round++ {
		// The fault strikes at a random moment among the next submissions.
		moment := run.allowed.Add(jobsPerFault) - jobsPerFault + random.Int64N(jobsPerFault)
		for deadline := time.Now().Add(proc.Patience); run.begun.Load() < min(moment, int64(jobs)) &&
			time.Now().Before(deadline); {
			wait.For(t.Context(), time.Millisecond)
		}
		run.strike(round, random)
	}
	submitting.Wait()
	g := run.gateways[0]
	Eventually(t, "the queue to drain", func() error {
		return Holds(QueueOf(t, g).TotalJobs == 0 || run.twice() > 0)
	})

	total, ended, unknown := 0, 0, 0
	for _, c := range clients {
		for _, id := range c.acknowledged {
			total++
			c.poll(id)
			happened := cmp.Or(run.rms[0].End(id), run.rms[1].End(id))
			record := Get(t, g, "/api/v1/jobs/"+id)
			isUnknown := record.Get("state") == "UNKNOWN"
			started := run.rms[0].Starts(id)+run.rms[1].Starts(id) > 0
			told := slices.Compact(c.told[id])
			switch {
			case len(told) > 1:
				outcome.changedEnds++
			case len(told) == 1 && told[0] != happened && (started || !ending || told[0] != "KILLED"):
				outcome.wrongEnds++
			case isUnknown && ending: // the gateway says so, and has not lost it in silence
				unknown++
				continue
			case isUnknown || !started && len(told) == 0:
				outcome.lost++
			default:
				ended += len(told)
				continue
			}
			t.Logf("%s ended as %q, and its client was told %q: %s", id, happened, told, record.Text)
		}
	}
	if ending && ended < total/4 {
		t.Errorf("only %d of %d jobs were seen to end", ended, total)
	}
	outcome.startedTwice, outcome.neverAcknowledged = run.twice(), jobs-total
	t.Logf("%d jobs, %d and %d on the two clusters; %d true ends and %d unknown",
		total, len(run.rms[0].Started()), len(run.rms[1].Started()), ended, unknown)
	t.Logf("faults: %v, and %d dropped replies; %+v", run.faults, run.dropped.Load(), outcome)
	return outcome
}

// twice counts at the RMs.
func (run *faultRun) twice() (count int) {
	seen := map[string]bool{}
	for _, id := range append(run.rms[0].Started(), run.rms[1].Started()...) {
		if seen[id] {
			count++
		}
		seen[id] = true
	}
	return count
}

func startFaultRun(t *testing.T, binary, state string, ending bool) *faultRun {
	run := &faultRun{t: t, faults: map[string]int{}, database: strings.TrimSpace(strings.TrimPrefix(state, "state:"))}
	run.ending = ending
	for i, release := range []string{"3.4.2", "2.7.7"} {
		rm := RecoveringFake(t, release)
		if ending {
			rm.Configure("yarn.resourcemanager.max-completed-applications", faultsRemembered)
			go endJobs(t.Context(), rm, rand.New(rand.NewPCG(*seedFlag, uint64(i+10))))
		}
		random := rand.New(rand.NewPCG(*seedFlag, uint64(i+1)))
		var drawing sync.Mutex
		rm.SetSaveTime(10 * time.Millisecond)
		rm.Intercept("submitApplication",
			func(ctx context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
				drawing.Lock()
				draw := random.IntN(100)
				drawing.Unlock()
				if draw >= 2 {
					return answer()
				}
				run.dropped.Add(1)
				return HangUp(draw == 0)(ctx, call, answer)
			})
		run.rms = append(run.rms, rm)
	}
	replicas := 1
	if state != "" {
		replicas = 3
	}
	for i := range replicas {
		g := Must(gate.Start(t.Context(), binary, t.TempDir(), run.settings(i)))(t)
		StopAtEnd(t, g)
		run.gateways = append(run.gateways, g)
	}
	return run
}

// endJobs ends each job soon after its start, whether a gateway is there to see it or not.
func endJobs(ctx context.Context, rm *fakerm.RM, random *rand.Rand) {
	for next := 0; wait.For(ctx, 20*time.Millisecond); {
		for _, id := range rm.Started()[next:] {
			next++
			state := []string{"FINISHED", "FINISHED", "FAILED"}[random.IntN(3)]
			time.AfterFunc(time.Duration(random.IntN(500))*time.Millisecond, func() { rm.Finish(id, state) })
		}
	}
}

// settings make gateways disagree on which cluster is best, so that a job which is sent twice starts twice.
func (run *faultRun) settings(preference int) string {
	settings := ClustersOf(run.rms...) + "routes: [{to: " + []string{"[a, b]", "[b, a]"}[preference%2] +
		"}]\nqueue: {ramp: 500ms, confirm: 100ms}\n"
	if run.database != "" {
		settings += "state: " + run.database
	}
	return settings
}

func (run *faultRun) strike(round int, random *rand.Rand) {
	t, ctx := run.t, run.t.Context()
	kinds := []string{"gateway killed", "RM restarted", "gateway paused", "gateway killed", "RM restarted"}
	if run.database != "" {
		kinds = append(kinds, "lease lost")
	}
	kind := kinds[round%len(kinds)]
	g := run.gateways[random.IntN(len(run.gateways))]
	rm := run.rms[random.IntN(2)]
	// What comes during a fault is the point, so the next submissions need not wait for its end.
	during := func(pause time.Duration) {
		run.allowed.Add(jobsPerFault / 2)
		wait.For(ctx, pause)
		run.allowed.Add(-jobsPerFault / 2)
	}
	run.faults[kind]++
	switch kind {
	case "gateway killed":
		Check(t, g.Configure(run.settings(random.IntN(2))))
		Check(t, g.Restart(ctx, run.flags...))
	case "RM restarted":
		rm.Stop()
		during(time.Duration(random.IntN(300)) * time.Millisecond)
		Check(t, rm.Start())
	case "gateway paused": // at times for longer than its lease
		g.Signal(syscall.SIGSTOP)
		during([]time.Duration{200 * time.Millisecond, 3700 * time.Millisecond}[random.IntN(3)/2])
		g.Signal(syscall.SIGCONT)
	case "lease lost": // until the leader next renews it, there may be two
		for range 25 {
			Check(t, pgtest.Exec(ctx, run.database, "DELETE FROM yarngate_lease"))
			wait.For(ctx, 20*time.Millisecond)
		}
	}
}

func (run *faultRun) newClient(number int) *faultClient {
	return &faultClient{
		faultRun: run,
		release:  []string{"3.4.2", "2.7.7", "2.0.5-alpha", "2.1.0-beta"}[number%4],
		user:     fmt.Sprint("user", number%6),
		random:   rand.New(rand.NewPCG(*seedFlag, uint64(100+number))),
		told:     map[string][]string{},
	}
}

func (c *faultClient) close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

func (c *faultClient) call(method string, request Doc) (reply Doc, err error) {
	ctx := c.t.Context()
	var final error
	err = proc.Until(ctx, method, func() (err error) {
		if c.conn == nil {
			c.conn, err = native.Dial(ctx, c.gateways[c.random.IntN(len(c.gateways))].Address, c.release, c.user)
			if err != nil {
				return err
			}
		}
		reply, err = c.conn.Do(ctx, method, request)
		thrown, ok := errors.AsType[*hrpc.Error](err)
		if ok && !strings.Contains(thrown.Error(), "ConnectException") {
			final, err = err, nil
		} else if err != nil {
			c.close()
		}
		return err
	})
	return reply, errors.Join(err, final)
}

func (c *faultClient) submitAll(jobs int64) {
	ctx := c.t.Context()
	for number := c.begun.Load(); number < jobs && ctx.Err() == nil; number = c.begun.Load() {
		if number >= c.allowed.Load() || !c.begun.CompareAndSwap(number, number+1) {
			wait.For(ctx, time.Millisecond)
			continue
		}
		fresh, err := c.call("getNewApplication", nil)
		id := fresh.AppID("application_id")
		if err == nil {
			_, err = c.call("submitApplication", native.Submission(id, nil, nil))
		}
		if err != nil {
			c.t.Log(err)
			continue
		}
		c.acknowledged = append(c.acknowledged, id)
		if c.ending {
			c.lookBack()
		}
	}
}

// lookBack polls one of the client's latest jobs, and now and then kills one.
func (c *faultClient) lookBack() {
	latest := c.acknowledged[max(len(c.acknowledged)-4, 0):]
	someJob := func() string { return latest[c.random.IntN(len(latest))] }
	if c.random.IntN(4) == 0 {
		_, _ = c.call("forceKillApplication", ByID(someJob())) // a job that is not found is judged by its polls
	}
	c.poll(someJob())
}

// poll also notes a job that goes back from its end, to a live state or to "not found".
func (c *faultClient) poll(id string) {
	reply, err := c.call("getApplicationReport", ByID(id))
	if err != nil && !strings.Contains(err.Error(), "ApplicationNotFoundException") {
		c.t.Error(err)
	}
	state := reply.Get("application_report.yarn_application_state")
	if len(c.told[id]) > 0 || slices.Contains([]string{"FINISHED", "FAILED", "KILLED"}, state) {
		c.told[id] = append(c.told[id], state)
	}
}
