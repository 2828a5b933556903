package wait

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestBackoffDoublesWithJitterUpToItsMaximum(t *testing.T) {
	backoff := Backoff{First: time.Second, Max: 5 * time.Second}
	for range 2 {
		for _, seconds := range []int{1, 2, 4, 5, 5} {
			most := time.Duration(seconds) * time.Second
			if pause := backoff.Next(); pause > most || pause < most*3/4 {
				t.Errorf("a pause of %s, where up to %s is due", pause, most)
			}
		}
		backoff.Reset()
	}
	seen := map[time.Duration]bool{}
	for range 100 {
		seen[backoff.Next()] = true
	}
	if len(seen) < 50 {
		t.Errorf("100 pauses have only %d lengths", len(seen))
	}
}

func TestUntilWakesAtTheChangeOrAtTheEndOfItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var signal Signal
		var count atomic.Int32
		go func() {
			for range 3 {
				time.Sleep(time.Hour)
				count.Add(1)
				signal.Broadcast()
			}
		}()
		start := time.Now()
		if !signal.Until(t.Context(), func() bool { return count.Load() == 3 }) || time.Since(start) != 3*time.Hour {
			t.Errorf("woke after %s, at count %d", time.Since(start), count.Load())
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if signal.Until(ctx, func() bool { return false }) {
			t.Error("a false condition was reported to hold")
		}
	})
}
