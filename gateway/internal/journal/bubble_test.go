package journal

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// A bubble fails if a goroutine outlives it, or if it touches a channel or a timer of another.
func TestFolderJournalsRunSideBySideOnSimulatedClocks(t *testing.T) {
	for i := range 4 {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				state := newFolder(t)
				j, stop := open(t, state)
				first := must(j.NewID(t.Context()))
				if first.Timestamp != time.Now().UnixMilli() || !j.Minted(first.Timestamp) {
					t.Errorf("minted %s at %s", first, time.Now())
				}
				if _, err := Open(t.Context(), state, quiet); !errors.Is(err, ErrInUse) {
					t.Errorf("a second gateway: %v", err)
				}
				advance(j, 1, Ended, true)
				time.Sleep(24 * time.Hour)
				advance(j, 2, Ended, true)
				stop()
				if j.aging != nil {
					t.Error("a timer outlives Close")
				}

				// Even on a clock that stands still, each start has a timestamp of its own.
				last := first
				for range 2 {
					j, stop = open(t, state)
					next := must(j.NewID(t.Context()))
					if next.Timestamp <= last.Timestamp || j.Minted(last.Timestamp) {
						t.Errorf("minted %s after %s", next, last)
					}
					last = next
					stop()
				}
			})
		})
	}
}
