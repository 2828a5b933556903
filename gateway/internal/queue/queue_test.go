package queue

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
)

// withRig runs a test on one cluster, which is down at first.
func withRig(t *testing.T, test func(t *testing.T, r *rig, c *modelCluster)) {
	synctest.Test(t, func(t *testing.T) {
		c := newModelCluster("a")
		r := newRig(t, t.TempDir(), c)
		defer r.close()
		test(t, r, c)
	})
}

func (r *rig) mustSubmit(number int32) yarn.AppID {
	id := yarn.AppID{Timestamp: 1, Number: number}
	if err := r.Submit(r.ctx, submission("ann", id)); err != nil {
		r.t.Fatal(err)
	}
	return id
}

func TestAJobThatGoesStraightThroughIsDecodedOnce(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig, c *modelCluster) {
		c.start()
		id := r.mustSubmit(1)
		if r.starts(id) != 1 || r.planner.loads.Load() != 1 {
			t.Errorf("%d starts after %d loads", r.starts(id), r.planner.loads.Load())
		}
	})
}

func TestADeliveryKeepsItsSettingsThroughAReload(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig, c *modelCluster) {
		first := r.planner
		placing := make(chan struct{})
		reloaded := make(chan struct{})
		first.onPlace = func(record *journal.Application) {
			if record != nil && c.RM() != nil {
				close(placing)
				<-reloaded
			}
		}
		c.start()
		synctest.Wait()
		id := yarn.AppID{Timestamp: 1, Number: 1}
		go func() { _ = r.Submit(r.ctx, submission("ann", id)) }()
		<-placing
		r.reload("")
		close(reloaded)
		synctest.Wait()
		if r.starts(id) != 1 || first.prepares.Load() != 1 || r.planner.loads.Load() != 0 {
			t.Errorf("%d starts; the first planner prepared %d jobs, and the second loaded %d",
				r.starts(id), first.prepares.Load(), r.planner.loads.Load())
		}
	})
}

func TestAQueuedJobIsSentTheMomentThatItsClusterReturns(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig, c *modelCluster) {
		id := r.mustSubmit(1)
		time.Sleep(time.Minute + 123*time.Millisecond)
		c.start()
		synctest.Wait()
		if r.starts(id) != 1 {
			t.Errorf("the job is %s", r.Why(r.recordOf(id)))
		}
	})
}

func TestABacklogIsSentAtTheRateOfTheRamp(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig, c *modelCluster) {
		for number := range int32(50) {
			r.mustSubmit(number + 1)
		}
		c.start()
		// The rate doubles each second from 10 a second, so t seconds allow 1 + 10 / ln 2 × (2^t − 1) jobs.
		for _, want := range []int{16, 45, 50} {
			time.Sleep(time.Second)
			synctest.Wait()
			if sent, _ := r.Jobs("a"); sent != want {
				t.Errorf("%d jobs were sent, want %d", sent, want)
			}
		}
	})
}

func TestAJobExpiresAtMaxWaitAndFollowsAReloadOfIt(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig, _ *modelCluster) {
		first := r.mustSubmit(1)
		time.Sleep(time.Hour)
		second := r.mustSubmit(2)
		r.settings.Queue.MaxWait = 2 * time.Hour
		r.reload("")
		for _, id := range []yarn.AppID{first, second} {
			due := r.recordOf(id).Pending.Accepted.Add(2 * time.Hour)
			time.Sleep(time.Until(due) - time.Millisecond)
			if !r.recordOf(id).Unfinished() {
				t.Errorf("%s has ended early", id)
			}
			time.Sleep(time.Millisecond)
			synctest.Wait()
			last := r.recordOf(id).Last
			if !strings.Contains(last.Diagnostics, "expired after queue.max_wait (2h0m0s)") {
				t.Errorf("%s is %+v", id, last)
			}
		}
	})
}

func TestAWaitingJobIsPlacedAgainOnNewsAndNotBefore(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig, c *modelCluster) {
		var placings atomic.Int64
		r.planner.onPlace = func(*journal.Application) { placings.Add(1) }
		c.change(func() { c.drained = true })
		c.start()
		id := r.mustSubmit(1)
		time.Sleep(2 * time.Second)
		before := placings.Load()
		time.Sleep(20*time.Second + 123*time.Millisecond)
		if more := placings.Load() - before; more > 0 {
			t.Errorf("with no news, the job was placed %d times", more)
		}

		c.mu.Lock()
		c.drained = false
		c.mu.Unlock()
		r.planner.changed.Broadcast()
		synctest.Wait()
		if r.starts(id) != 1 {
			t.Errorf("the job is %s", r.Why(r.recordOf(id)))
		}
	})
}

func TestAStoredJobThatPanicsFailsAlone(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig, c *modelCluster) {
		var broken []yarn.AppID
		for i, step := range []string{"load", "place", "prepare"} {
			broken = append(broken, r.mustSubmit(int32(i+1)))
			synctest.Wait()
			r.planner.panicsIn.Store(broken[i], step)
		}
		sound := r.mustSubmit(9)
		c.start()
		time.Sleep(5 * time.Second)
		for _, id := range broken {
			last := r.recordOf(id).Last
			if last.State != failed || !strings.Contains(last.Diagnostics, "internal error") {
				t.Errorf("%s is %+v", id, last)
			}
		}
		if r.starts(sound) != 1 {
			t.Errorf("the job behind them is %+v", r.recordOf(sound))
		}
	})
}

// A lineCounter counts what is logged.
type lineCounter struct{ atomic.Int64 }

func (c *lineCounter) Write(line []byte) (int, error) {
	c.Add(1)
	return len(line), nil
}

func TestAJournalThatFailsIsLoggedWithoutAFlood(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig, _ *modelCluster) {
		var lines lineCounter
		record := r.recordOf(r.mustSubmit(1))
		closed, err := journal.Open(r.ctx, t.TempDir(), quiet)
		if err != nil || closed.Close() != nil {
			t.Fatal(err)
		}
		q := New(closed, r.telemetry, slog.New(slog.NewTextHandler(&lines, nil)))
		for began := time.Now(); time.Since(began) < 2*complainEvery; {
			q.compareAndSet(r.ctx, record, withdraw)
		}
		if lines.Load() != 2 {
			t.Errorf("%d lines were logged", lines.Load())
		}
	})
}

func TestEndsPastTheRetentionAreNotCountedInLists(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig, c *modelCluster) {
		long := time.Now().Add(-2 * r.settings.Retention)
		r.recent.add(&journal.Application{ID: firstID, Stage: journal.Ended, Cluster: c.name, Changed: long})
		before := r.ListedBytes()
		if ends, err := r.RecentEnds(r.ctx, c.name); err != nil || len(ends) > 0 || before == 0 || r.ListedBytes() > 0 {
			t.Errorf("%d bytes have become %d, of %d ends: %v", before, r.ListedBytes(), len(ends), err)
		}
	})
}
