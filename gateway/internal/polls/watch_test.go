package polls

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func TestAListIsOverwrittenOnlyWhenNothingShowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const running = yarnpb.YarnApplicationState_RUNNING
		var list []byte
		for i := range int32(2 * leastPolled) {
			list = wire.AppendBytes(list, 1, yarn.Encode(&yarnpb.ApplicationReport{
				ApplicationId:        &yarnpb.ApplicationId{Id: &i, ClusterTimestamp: new(int64(1))},
				User:                 new("alice"),
				Diagnostics:          new(""),
				YarnApplicationState: running.Enum(),
			}))
		}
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
