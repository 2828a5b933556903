package queue

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
)

var firstID = yarn.AppID{Timestamp: 1, Number: 1}

func TestAJobThatCannotBeFittedKeepsBackNoOtherLane(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig, c *modelCluster) {
		c.start()
		r.planner.unfit.Store(firstID, c.name)
		first, second := r.mustSubmit(1), r.mustSubmit(2)
		time.Sleep(stuckAfter)
		if r.starts(first) != 0 || r.starts(second) != 1 {
			t.Fatalf("they started %d and %d times", r.starts(first), r.starts(second))
		}
		before := r.planner.prepares.Load()
		time.Sleep(10*time.Minute + time.Millisecond)
		if tries := r.planner.prepares.Load() - before; tries < 59 || tries > 64 {
			t.Errorf("it was tried %d times in 10 minutes", tries)
		}
		if why := r.Why(r.recordOf(first)); !strings.Contains(why, "the staging folder is") {
			t.Errorf("it is %s", why)
		}

		r.planner.unfit.Store(firstID, "")
		time.Sleep(maxSetbackPause)
		synctest.Wait()
		if left := r.configured(c.name).setbacks; r.starts(first) != 1 || len(left) > 0 {
			t.Errorf("it started %d times, and %v is left", r.starts(first), left)
		}
	})
}

func TestAJobThatCannotBeFittedGoesElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newModelCluster("a"), newModelCluster("b")
		r := newRig(t, t.TempDir(), a, b)
		defer r.close()
		r.reload("a")
		a.start()
		b.start()
		time.Sleep(time.Second)
		r.planner.unfit.Store(firstID, "a")
		id := r.mustSubmit(1)
		time.Sleep(stuckAfter)
		tries := r.planner.prepares.Load()
		if record := r.recordOf(id); r.starts(id) != 1 || record.Cluster != "b" || tries != 3 {
			t.Errorf("it started %d times, on %q, after %d tries", r.starts(id), record.Cluster, tries)
		}
	})
}
