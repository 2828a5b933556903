package e2e

import (
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
)

// TestConformance asks real RMs what the simulated suite asks the fake, so that the fake stays honest.
func TestConformance(t *testing.T) {
	for _, release := range releases() {
		t.Run("real/"+release, func(t *testing.T) {
			t.Parallel()
			Conform(t, release, sharedCluster(t, release).RPC)
		})
	}
}

func TestConformanceOfLimitsAndRecovery(t *testing.T) {
	for _, release := range []string{"2.2.0", "2.3.0", "3.4.2"} {
		t.Run("real/"+release, func(t *testing.T) {
			needLong(t)
			t.Parallel()
			cluster := ownCluster(t, hadoop.Options{Release: release, NoNode: true, Recovery: true,
				Site:     hadoop.Settings{"yarn.resourcemanager.am.max-attempts": "5"},
				Capacity: hadoop.Settings{"yarn.scheduler.capacity.maximum-applications": "1"}})
			ConformAtLimits(t, release, cluster.RPC, cluster.Web, func() {
				Check(t, cluster.RMs[0].Restart(t.Context()))
			})
		})
	}
}
