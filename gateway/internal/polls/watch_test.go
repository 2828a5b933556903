package polls

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const running = yarnpb.YarnApplicationState_RUNNING

func listOfRunning(jobs int32) (list []byte) {
	for i := range jobs {
		list = wire.AppendBytes(list, 1, yarn.Encode(&yarnpb.ApplicationReport{
			ApplicationId:        &yarnpb.ApplicationId{Id: &i, ClusterTimestamp: new(int64(1))},
			User:                 new("alice"),
			Diagnostics:          new(""),
			YarnApplicationState: running.Enum(),
		}))
	}
	return list
}

func TestAListComesJustInTime(t *testing.T) {
	for polled, mostLists := range map[int32]int{leastPolled + 10: 47, 1000: 46} {
		synctest.Test(t, func(t *testing.T) {
			list := listOfRunning(polled)
			jobs, _ := yarn.ReadList(list, nil)
			var lists atomic.Int64
			w := NewWatch(func(context.Context, []yarn.Listed) ([]yarn.Listed, error) {
				lists.Add(1)
				time.Sleep(100 * time.Millisecond)
				return yarn.ReadList(list, nil)
			}, func() bool { return true })
			for _, job := range jobs {
				w.Forwarded(job.ID, "alice", "alice", job.Report, time.Millisecond)
			}
			pollFor := func(seconds int) (missed int) {
				for _, job := range slices.Repeat(jobs, seconds) {
					time.Sleep(time.Second / time.Duration(polled))
					poll := Poll{ID: job.ID, Viewer: "alice", TTL: time.Second, State: running}
					if w.Answer(t.Context(), nil, poll).Reply == nil {
						missed++
					}
				}
				return missed
			}
			pollFor(3)
			lists.Store(0)
			if missed := pollFor(40); missed > 0 || lists.Load() > int64(mostLists) {
				t.Errorf("with %d jobs, %d polls found no list, and %d were read in 40 s", polled, missed, lists.Load())
			}
			time.Sleep(time.Second) // for the last list
		})
	}
}

func TestAListIsOverwrittenOnlyWhenNothingShowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		list := listOfRunning(2 * leastPolled)
		jobs, _ := yarn.ReadList(list, nil)
		overwritten := 0
		w := NewWatch(func(_ context.Context, spent []yarn.Listed) ([]yarn.Listed, error) {
			for _, app := range spent {
				clear(app.Reply)
				overwritten++
			}
			return yarn.ReadList(bytes.Clone(list), spent)
		}, func() bool { return true })
		for _, job := range jobs {
			w.Forwarded(job.ID, "alice", "alice", job.Report, time.Millisecond)
		}
		var shown, wanted [][]byte
		for round := range 20 {
			time.Sleep(time.Second)
			for _, job := range jobs {
				poll := Poll{ID: job.ID, Viewer: "alice", TTL: time.Second, State: running, MayWait: true}
				if reply := w.Answer(t.Context(), nil, poll).Reply; reply != nil {
					shown = append(shown, reply)
					wanted = append(wanted, job.Reply)
				}
			}
			if lent := w.Borrow(time.Time{}); round == 10 {
				shown = append(shown, lent.Apps[0].Report)
				wanted = append(wanted, jobs[0].Report)
			} else if round > 0 {
				lent.Return()
			}
		}
		if overwritten < 15*len(jobs) || len(shown) < 15*len(jobs) {
			t.Fatalf("%d reports were overwritten, and %d shown", overwritten, len(shown))
		}
		for i := range shown {
			if !bytes.Equal(shown[i], wanted[i]) {
				t.Fatalf("reply %d has become %x", i, shown[i])
			}
		}
	})
}
