package e2e

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/native"
)

// TestConformance asks real RMs and the fake the same things, with no gateway, so that the fake stays honest.
func TestConformance(t *testing.T) {
	for _, release := range releases() {
		t.Run("real/"+release, func(t *testing.T) {
			t.Parallel()
			Conform(t, release, sharedCluster(t, release).RPC)
		})
	}
	for _, release := range AllReleases() {
		t.Run("fake/"+release, func(t *testing.T) { Conform(t, release, StartFake(t, release).Address) })
	}
}

// The queue's side of the fake: a full queue, the pages that tell of it, and what a restart keeps.
func TestConformanceOfLimitsAndRecovery(t *testing.T) {
	limited := func(t *testing.T, release, rpc, web string, restart func()) {
		c := Dial(t, rpc, release, "carol")
		first := c.Submit("", nil)
		c.AwaitReport(first, "yarn_application_state", "ACCEPTED")
		second := c.Submit("", nil)
		WantText(t, c.AwaitReport(second, "yarn_application_state", "FAILED").Get("diagnostics"), "cannot accept submission of application: "+second)

		// The gateway reads the same from both.
		g := StartGateway(t, "clusters: [{name: a, rpc: [%q], web: [%q]}]", rpc, web)
		Eventually(t, "a job to wait for room", func() error {
			alice := Dial(t, g.Address, "3.4.2", "alice")
			return Holds(strings.Contains(alice.Report(alice.Submit("", nil)).Get("diagnostics"), "at maximum-applications (1)"))
		})
		warnings := RunCheck(t, "clusters: [{name: a, rpc: [%q], web: [%q], scheduler: 127.0.0.1}]", rpc, web).Each("clusters.0.warnings", "")
		if native.Release(release).Predates("2.4") {
			WantText(t, fmt.Sprint(warnings), "forgets ended jobs even with recovery on")
		} else {
			WantSet(t, warnings)
		}

		restart()
		c = Dial(t, rpc, release, "carol")
		Want(t, c.Report(first), "user", "carol")
		reply, err := c.Do(t.Context(), "getApplicationReport", ByID(second))
		if kept := err == nil && reply.Doc("application_report") != nil; kept == native.Release(release).Predates("2.4") {
			t.Errorf("an ended application was kept: %v", kept)
		}
	}
	for _, release := range []string{"2.2.0", "3.4.2"} {
		t.Run("real/"+release, func(t *testing.T) {
			needLong(t)
			t.Parallel()
			cluster := ownCluster(t, hadoop.Options{Release: release, NoNode: true, Recovery: true,
				Site:     hadoop.Settings{"yarn.resourcemanager.am.max-attempts": "5"},
				Capacity: hadoop.Settings{"yarn.scheduler.capacity.maximum-applications": "1"}})
			limited(t, release, cluster.RPC, cluster.Web, func() { Check(t, cluster.RMs[0].Restart(t.Context())) })
		})
		t.Run("fake/"+release, func(t *testing.T) {
			rm := StartFake(t, release)
			rm.SetRecovery(true)
			rm.SetMaxApplications(1)
			limited(t, release, rm.Address, rm.Web, func() { RestartFake(t, rm) })
		})
	}
}
