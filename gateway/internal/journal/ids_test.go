package journal

import (
	"testing"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
)

func TestSkippedIDsNeverComeAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, state string) {
		least := yarn.AppID{Timestamp: time.Now().Add(time.Hour).UnixMilli(), Number: 500}
		t.Run("first run", func(t *testing.T) {
			j, _ := open(t, state)
			check(t, j.SkipIDs(t.Context(), least))
			check(t, j.SkipIDs(t.Context(), yarn.AppID{Timestamp: 1, Number: 1}))
			next := must(j.NewID(t.Context()))
			if next.Timestamp < least.Timestamp || next.Number != 501 || !j.Minted(Backdated(next).Timestamp) {
				t.Errorf("minted %s", next)
			}
		})
		j, _ := open(t, state)
		if next := must(j.NewID(t.Context())); next.Timestamp <= least.Timestamp {
			t.Errorf("minted %s after a restart", next)
		}
	})
}
