package queue

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// endAndForget returns a job's last report, which only the caller has seen.
func endAndForget(c *modelCluster, id yarn.AppID) *yarnpb.ApplicationReport {
	c.mu.Lock()
	defer c.mu.Unlock()
	report := c.apps[id]
	c.end(report, yarnpb.YarnApplicationState_FINISHED)
	delete(c.apps, id)
	return report
}

func wantFinished(t *testing.T, a *journal.Application) {
	t.Helper()
	if !a.HasEnd() || a.Last.State != yarnpb.YarnApplicationState_FINISHED {
		t.Errorf("the job is %s, as %s: %s", a.Stage, a.Last.State, a.Last.Diagnostics)
	}
}

func TestAnEndThatWasNotStoredInTimeOutlastsItsRMsMemory(t *testing.T) {
	for stage, saveTime := range map[journal.Stage]time.Duration{journal.Saved: 0, journal.Sent: time.Minute} {
		withRig(t, func(t *testing.T, r *rig, c *modelCluster) {
			c.saveTime = saveTime
			c.start()
			late, cancel := context.WithCancel(r.ctx)
			cancel()
			// A write whose time is up may be taken nonetheless, by the toss of a coin.
			for number := range int32(64) {
				id := r.mustSubmit(number + 1)
				synctest.Wait()
				if got := r.recordOf(id).Stage; got != stage {
					t.Fatalf("the job is %s, not %s", got, stage)
				}
				if a, _ := r.RecordEnd(late, c.RM(), endAndForget(c, id)); a == nil || !a.HasEnd() {
					time.Sleep(2 * time.Minute)
					wantFinished(t, r.recordOf(id))
					return
				}
			}
			t.Error("every end was stored in time")
		})
	}
}

// An overtakenRM lets something happen while it is asked for a report.
type overtakenRM struct {
	RM
	meanwhile func()
}

func (rm overtakenRM) Report(ctx context.Context, user auth.User, id yarn.AppID) (*yarnpb.ApplicationReport, error) {
	rm.meanwhile()
	return rm.RM.Report(ctx, user, id)
}

func TestAnEndIsStoredThoughItsJobIsConfirmedAtThatMoment(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig, c *modelCluster) {
		c.saveTime = time.Minute
		c.start()
		id := r.mustSubmit(1)
		synctest.Wait()
		report := endAndForget(c, id)
		report.Diagnostics = new(yarn.NotAvailable) // so that the RM is asked again
		confirmed := func() {
			r.compareAndSet(r.ctx, r.recordOf(id), func(a *journal.Application) { a.Stage = journal.Saved })
		}
		a, err := r.RecordEnd(r.ctx, overtakenRM{c.RM(), confirmed}, report)
		if err != nil {
			t.Fatal(err)
		}
		wantFinished(t, a)
	})
}

// A silentRM answers no question about a job.
type silentRM struct{ RM }

func (silentRM) Report(ctx context.Context, _ auth.User, _ yarn.AppID) (*yarnpb.ApplicationReport, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestOneReplyWaitsOnlySoLongForTheReportsOfItsEnds(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig, c *modelCluster) {
		c.start()
		id := r.mustSubmit(1)
		synctest.Wait()
		ended := slices.Repeat([]*journal.Application{r.recordOf(id)}, 3*fetchedAtOnce)
		fetcher := r.NewEndFetcher(2 * time.Second)
		began := time.Now()
		fetcher.Record(r.ctx, silentRM{c.RM()}, ended)
		fetcher.Record(r.ctx, silentRM{c.RM()}, ended)
		if took := time.Since(began); took != 2*time.Second {
			t.Errorf("it waited for %s", took)
		}
	})
}
