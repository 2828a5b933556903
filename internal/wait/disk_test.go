package wait

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAHungPathCostsOneGoroutineAndOneTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := make(chan struct{})
		var calls atomic.Int32
		hang := func() (int32, error) {
			call := calls.Add(1)
			<-answers
			return call, io.EOF
		}
		wantGivenUp := func(ctx context.Context, path string) {
			if _, err := ForDisk(ctx, path, time.Second, hang); !errors.Is(err, ErrNoAnswer) {
				t.Fatalf("%s gave %v", path, err)
			}
		}
		began := time.Now()
		for range 1000 {
			wantGivenUp(t.Context(), "dead")
		}
		got, err := ForDisk(t.Context(), "sound", time.Second, func() (int, error) { return 7, nil })
		if got != 7 || err != nil || calls.Load() != 1 || time.Since(began) != time.Second {
			t.Errorf("after %d calls and %s, another path gave %d, %v", calls.Load(), time.Since(began), got, err)
		}

		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for i := range 2 * maxDiskCalls {
			wantGivenUp(ended, fmt.Sprint(i))
		}
		synctest.Wait()
		if calls.Load() != maxDiskCalls || time.Since(began) != time.Second {
			t.Errorf("%d calls hang, after %s", calls.Load(), time.Since(began))
		}

		close(answers)
		synctest.Wait()
		call, err := ForDisk(t.Context(), "dead", time.Second, hang)
		if call != maxDiskCalls+1 || !errors.Is(err, io.EOF) {
			t.Errorf("once the disk answers: %d, %v", call, err)
		}
	})
}
