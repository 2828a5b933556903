package sim

import (
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

func TestAJobsReportTellsHadoop210FromHadoop30(t *testing.T) {
	t.Parallel()
	for _, release := range []string{"2.10.2", "3.0.3"} {
		t.Run(release, func(t *testing.T) {
			Simulate(t, func(t testing.TB) {
				rm := StartFake(t, release)
				Dial(t, rm.Address, release, "alice").Submit("", nil)
				WantDetected(t, release, rm.Address, rm.Web)
				if calls := rm.Calls("getContainerReport"); calls > 0 {
					t.Errorf("%s was asked %d times about no container", release, calls)
				}
			})
		})
	}
}
