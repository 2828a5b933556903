package queue

import (
	"flag"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // unless the command line says otherwise
	os.Exit(m.Run())
}

// Whatever clients, RMs and operators do, no job starts twice, and an end is true and never changes. Once the trouble
// stops, every acknowledged job ends, and its record tells the truth about whether it ran.
func TestEveryJobStartsAtMostOnceAndEnds(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		state, err := os.MkdirTemp(dir, "")
		if err != nil {
			t.Fatal(err)
		}
		defer os.RemoveAll(state)
		rapid.SyncTest(t, func(t *rapid.T) {
			m := &machine{rig: newRig(t, state, drawCluster(t, "a"), drawCluster(t, "b"))}
			defer m.calls.Wait()
			defer m.close()
			t.Repeat(map[string]func(*rapid.T){
				"submit":              m.submit,
				"submit with mishaps": m.submitWithMishaps,
				"submit again":        m.submitAgain,
				"kill":                m.kill,
				"finish jobs":         func(t *rapid.T) { m.someCluster(t).finishAll() },
				"crash an RM":         func(t *rapid.T) { m.someCluster(t).crash() },
				"start an RM":         func(t *rapid.T) { m.someCluster(t).start() },
				"restart an RM":       m.restartRM,
				"drain or resume":     m.toggleDrain,
				"reload":              func(t *rapid.T) { m.reload(m.someCluster(t).name) },
				"restart the gateway": m.restart,
				"wait":                m.wait,
				"":                    m.check,
				"look at a job":       m.look,
			})
			m.heal(t)
			m.check(t)
			m.checkEnds(t)
		})
	})
}

func drawCluster(t *rapid.T, name string) *modelCluster {
	c := newModelCluster(name)
	c.recovery = rapid.Bool().Draw(t, "recovery")
	c.maxCompleted = rapid.SampledFrom([]int{1000, 0, 1}).Draw(t, "max completed")
	c.saveTime = rapid.SampledFrom([]time.Duration{0, 300 * time.Millisecond, 8 * time.Second}).Draw(t, "save time")
	c.start()
	return c
}

type machine struct {
	*rig
	jobs  []*trackedJob
	calls sync.WaitGroup
}

type trackedJob struct {
	id           yarn.AppID
	user         string
	acknowledged atomic.Bool
	end          yarnpb.YarnApplicationState // the first that was seen, or 0
}

func (m *machine) someCluster(t *rapid.T) *modelCluster {
	return m.clusters[rapid.IntRange(0, len(m.clusters)-1).Draw(t, "cluster")]
}

func (m *machine) someJob(t *rapid.T) *trackedJob {
	if len(m.jobs) == 0 {
		t.Skip("there is no job yet")
	}
	return m.jobs[len(m.jobs)-1-rapid.IntRange(0, len(m.jobs)-1).Draw(t, "jobs ago")]
}

func (m *machine) submit(t *rapid.T) {
	job := &trackedJob{
		id:   yarn.AppID{Timestamp: 1, Number: int32(len(m.jobs) + 1)},
		user: rapid.SampledFrom([]string{"ann", "bob"}).Draw(t, "user"),
	}
	m.jobs = append(m.jobs, job)
	m.call(job)
}

func (m *machine) submitWithMishaps(t *rapid.T) {
	drawn := rapid.SliceOfN(rapid.SampledFrom(mishaps), 1, 3).Draw(t, "mishaps")
	for _, c := range m.clusters {
		c.change(func() { c.mishaps = drawn })
	}
	m.submit(t)
}

// submitAgain is what a client does after it has lost the gateway's reply.
func (m *machine) submitAgain(t *rapid.T) { m.call(m.someJob(t)) }

// call leaves the submit call open, so that the next actions can happen during it.
func (m *machine) call(job *trackedJob) {
	q, ctx := m.Queue, m.ctx
	m.calls.Go(func() {
		if q.Submit(ctx, submission(job.user, job.id)) == nil {
			job.acknowledged.Store(true)
		}
	})
}

func (m *machine) kill(t *rapid.T) {
	if _, err := m.Kill(m.ctx, m.someJob(t).id, "a test"); err != nil {
		t.Fatal(err)
	}
}

func (m *machine) restartRM(t *rapid.T) {
	c := m.someCluster(t)
	c.crash()
	c.start()
}

func (m *machine) toggleDrain(t *rapid.T) {
	c := m.someCluster(t)
	c.change(func() { c.drained = !c.drained })
}

// restart may let the clusters go on for a while without a gateway, so that jobs end unseen.
func (m *machine) restart(t *rapid.T) {
	m.stop(rapid.Bool().Draw(t, "crash"))
	if rapid.Bool().Draw(t, "stay down") {
		for range 2 {
			time.Sleep(10 * time.Second)
			m.someCluster(t).finishAll()
		}
	}
	m.start()
}

func (*machine) wait(t *rapid.T) {
	pauses := []time.Duration{10 * time.Millisecond, 400 * time.Millisecond, 1500 * time.Millisecond, 40 * time.Second}
	time.Sleep(rapid.SampledFrom(pauses).Draw(t, "pause"))
}

// look is a client's poll, which passes on any end that the job's RM reports.
func (m *machine) look(t *rapid.T) {
	record := m.recordOf(m.someJob(t).id)
	if record == nil || record.Stage != journal.Saved {
		return
	}
	rm := m.configured(record.Cluster).rm()
	if rm == nil {
		return
	}
	report, err := rm.Report(m.ctx, record.Owner(), record.ID)
	if yarn.IsNotFound(err) {
		_, err = m.MarkLost(m.ctx, record)
	} else if yarn.Ended(report.GetYarnApplicationState()) {
		_, err = m.RecordEnd(m.ctx, rm, report)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (m *machine) check(t *rapid.T) {
	synctest.Wait()
	for _, job := range m.jobs {
		if count := m.starts(job.id); count > 1 {
			t.Fatalf("%s has started %d times: %+v", job.id, count, m.recordOf(job.id))
		}
		m.checkEnd(t, job)
	}
}

func (m *machine) checkEnd(t *rapid.T, job *trackedJob) {
	var told yarnpb.YarnApplicationState
	record := m.recordOf(job.id)
	if record != nil && !record.Unfinished() && record.Unknown == nil {
		told = record.Last.State
	}
	if job.end != 0 && told != job.end {
		t.Fatalf("%s had ended as %s, and is now %+v", job.id, job.end, record)
	}
	job.end = told
	for _, c := range m.clusters {
		c.mu.Lock()
		happened := c.ends[job.id]
		// No gateway can stop a request that is still on its way. It can only kill the job when it shows.
		mayDiffer := c.late[job.id] && record.Kill != ""
		started := c.starts[job.id] > 0
		c.mu.Unlock()
		if told != 0 && started && told != happened && !mayDiffer {
			t.Fatalf("%s is %s on cluster %s, and its record is %+v", job.id, happened, c.name, record)
		}
	}
}

// heal ends the trouble, and gives the queue far less time than max_wait to work off what is left.
func (m *machine) heal(t *rapid.T) {
	for _, c := range m.clusters {
		c.change(func() {
			c.mishaps = nil
			c.drained = false
		})
		c.start()
	}
	time.Sleep(90 * time.Second)
	for _, c := range m.clusters {
		live, _ := c.RM().List(m.ctx, yarn.LiveStates)
		for _, app := range live {
			record := m.recordOf(app.ID)
			if record.Kill != "" || record.Refusal != nil {
				t.Errorf("%s is live, although it was killed or refused: %+v", record.ID, record)
			}
		}
		c.finishAll()
	}
	time.Sleep(5 * time.Second)
}

func (m *machine) checkEnds(t *rapid.T) {
	for _, job := range m.jobs {
		record := m.recordOf(job.id)
		if record == nil {
			if job.acknowledged.Load() {
				t.Errorf("%s was acknowledged, and has no record", job.id)
			}
			continue
		}
		started := m.starts(job.id) > 0
		switch {
		case record.Unfinished():
			t.Errorf("%s has not ended: %+v, %+v", job.id, record, record.Pending)
		case record.Last.State == yarnpb.YarnApplicationState_FINISHED && !started:
			t.Errorf("%s is FINISHED, and never started", job.id)
		case strings.Contains(record.Last.Diagnostics, "It never started") && started:
			t.Errorf("%s has started, and its record says %q", job.id, record.Last.Diagnostics)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.total != (usage{}) || len(m.claimed)+len(m.callers)+len(m.users) > 0 {
		t.Errorf("the idle queue still has %+v, claims %v, callers %v, users %v",
			m.total, m.claimed, m.callers, m.users)
	}
}
