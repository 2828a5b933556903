package sim

import (
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

// Package e2e expects of real RMs all that the tests of this file expect.

func TestTheFakeConformsAndItsReleaseIsDetected(t *testing.T) {
	t.Parallel()
	for _, release := range AllReleases() {
		t.Run(release, func(t *testing.T) {
			Simulate(t, func(t testing.TB) {
				Conform(t, release, StartFake(t, release).Address)
				rm := StartFake(t, release)
				WantDetected(t, release, rm.Address, rm.Web)
			})
		})
	}
}

func TestTheFakeConformsAtItsLimits(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"2.2.0", "3.4.2"} {
		t.Run(release, func(t *testing.T) {
			Simulate(t, func(t testing.TB) {
				rm := RecoveringFake(t, release)
				rm.SetMaxApplications(1)
				ConformAtLimits(t, release, rm.Address, rm.Web, func() { RestartFake(t, rm) })
			})
		})
	}
}

func TestTheGatewaysTokensFollowAnRMsRules(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		ConformOnTokens(t, StartGateway(t, "clusters: [{name: a, rpc: [%q]}]", FreeAddress(t)).Address)
	})
}
