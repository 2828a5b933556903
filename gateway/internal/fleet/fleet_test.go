package fleet_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/gatewaytest"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/yarn"
)

var ann = auth.User{Name: "ann"}

func TestAReloadKeepsTheConnectionAndWhatIsKnown(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		rm := site.StartRM("3.4.2")
		site.Apply(gatewaytest.Cluster("a", rm))
		session := site.Members.Get("a").ResponsiveOrNil()
		gatewaytest.Check(t, site.Members.Get("a").SetState(site.Ctx, place.Drained))

		rm.Intercept(yarn.GetClusterNodes, fakerm.Hang) // so that nothing can be learnt again
		site.Apply(gatewaytest.Cluster("a", rm, "weight: 5"))
		m := site.Members.Get("a")
		if session == nil || m.ResponsiveOrNil() != session {
			t.Error("a new weight has cost the connection")
		}
		if m.Inventory() == nil || m.Snapshot() == nil || m.NodeSetting() == nil || m.State() != place.Drained {
			t.Errorf("the new member knows only %+v", m.View())
		}

		site.Apply(gatewaytest.Cluster("a", rm, "release: 3.4.2"))
		if next := m.ResponsiveOrNil(); next == session || next.Profile().Source != cluster.FromConfig {
			t.Error("a new `release` has not led to a new connection")
		}
	})
}

func TestAClusterWithJobsIsDroppedOnlyByForce(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		rmA := site.StartRM("3.4.2")
		rmB := site.StartRM("3.4.2")
		site.Apply(gatewaytest.Cluster("a", rmA), gatewaytest.Cluster("b", rmB))
		a := site.Members.Get("a")
		b := site.Members.Get("b")
		session := a.ResponsiveOrNil()
		site.Record(journal.Application{Stage: journal.Saved, Cluster: "b", Digest: []byte{1}})
		settings := site.Settings(gatewaytest.Cluster("a", rmA, "release: 3.4.2"))
		apply := func(force bool) error {
			_, err := site.Fleet.Apply(site.Ctx, settings, place.NewRules(settings), "8032", force)
			synctest.Wait()
			return err
		}
		isWatched := func(method string) bool {
			before := rmB.Calls(method)
			time.Sleep(6 * time.Second)
			return rmB.Calls(method) > before
		}

		if err := apply(false); err == nil || !strings.Contains(err.Error(), `cluster "b" has 1 unfinished jobs`) {
			t.Fatalf("without force: %v", err)
		}
		if a.ResponsiveOrNil() != session || b.TakesJobs(site.Ctx) != nil || !isWatched(yarn.GetClusterNodes) {
			t.Error("settings that were refused have changed something")
		}

		gatewaytest.Check(t, apply(true))
		if b.ResponsiveOrNil() != nil || isWatched(yarn.GetClusterMetrics) {
			t.Error("a dropped cluster is still connected")
		}
		if err := b.TakesJobs(site.Ctx); !yarn.IsRetriable(err) {
			t.Errorf("a delivery under the old settings is told %v", err)
		}
		if err := apply(false); err != nil {
			t.Errorf("force is needed a second time: %v", err)
		}
	})
}

func TestAwaitFirstReadReturnsAsSoonAsTheRMIsRead(t *testing.T) {
	for _, test := range []struct {
		slow       string
		delay      time.Duration
		want       time.Duration
		knowsNodes bool
	}{
		{yarn.GetResourceTypeInfo, 300 * time.Millisecond, 300 * time.Millisecond, true}, // for the scheduler
		{yarn.GetQueueInfo, 700 * time.Millisecond, 700 * time.Millisecond, true},        // for the inventory
		{yarn.GetQueueInfo, time.Hour, 4 * time.Second, false},
	} {
		gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
			rm := site.StartRM("3.4.2")
			rm.Intercept(test.slow, fakerm.Delay(test.delay))
			site.Apply(gatewaytest.Cluster("a", rm))
			m := site.Members.Get("a")
			gatewaytest.Takes(t, test.want, "the wait for "+test.slow, func() { m.AwaitFirstRead(site.Ctx) })
			gatewaytest.Takes(t, 0, "a second wait", func() { m.AwaitFirstRead(site.Ctx) })
			if m.Snapshot() == nil || (m.Inventory() != nil) != test.knowsNodes {
				t.Errorf("with a slow %s, the member knows %+v", test.slow, m.View())
			}
		})
	}
}

func TestRefreshReturnsAsSoonAsThereIsNewsOrNoneCanCome(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		rm := site.StartRM("3.4.2")
		site.Apply(gatewaytest.Cluster("a", rm))
		m := site.Members.Get("a")
		m.ReadACLs(site.Ctx, ann)
		time.Sleep(1500 * time.Millisecond) // the next read is seconds away
		rm.Intercept(yarn.GetQueueInfo, fakerm.Delay(70*time.Millisecond))
		before := m.Inventory()
		since := time.Now()
		refresh := func() { m.Refresh(site.Ctx, ann, since) }
		gatewaytest.Takes(t, 70*time.Millisecond, "a refresh", refresh)
		if m.Inventory() == before || rm.Calls(yarn.GetQueueUserAcls) != 2 {
			t.Error("the old inventory, or the user's old rights, are still in use")
		}
		gatewaytest.Takes(t, 0, "a second refresh since the same time", refresh)

		// Reading gets a tenth of the time, so the next read begins 700ms after the last one did.
		since = time.Now()
		gatewaytest.Takes(t, 700*time.Millisecond, "a refresh just after another", refresh)

		since = time.Now()
		time.AfterFunc(10*time.Millisecond, rm.Stop)
		gatewaytest.Takes(t, 10*time.Millisecond, "a refresh during which the RM is lost", refresh)
	})
}

func TestANewMemberKnowsTheLimitsOfAClusterThatIsDown(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		rm := site.StartRM("3.4.2")
		site.Apply(gatewaytest.Cluster("a", rm))
		site.Fleet.Close()
		rm.Stop()
		site.Apply(gatewaytest.Cluster("a", rm))
		m := site.Members.Get("a")
		if limits, known := m.Limits(site.Ctx); !known || limits.Maximum.GetMemory() != 8192 {
			t.Errorf("the limits are %v, %t", limits, known)
		}
		if snapshot, stale := m.AwaitScheduler(site.Ctx); snapshot == nil || stale == "" {
			t.Errorf("the scheduler is %v, and stale because %q", snapshot, stale)
		}
	})
}
