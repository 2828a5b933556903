package cache

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestRepliesAreSharedOnlyWithinAUserAndTheirTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replies := NewReplies(time.Second, 1<<20)
		fetches := 0
		defer replies.Close()
		read := func(user, request string) string {
			defer synctest.Wait()
			reply, err := replies.Read(t.Context(), user, "report", []byte(request),
				func(context.Context) ([]byte, error) {
					fetches++
					return fmt.Append(nil, fetches), nil
				})
			return string(must(reply, err))
		}
		got := []string{read("alice", "x"), read("alice", "x"), read("bob", "x"), read("alice", "y")}
		replies.Forget("alice")
		got = append(got, read("alice", "x"), read("alice", "x"))
		time.Sleep(time.Second + 1) // the bubble's clock
		got = append(got, read("alice", "x"))
		if fmt.Sprint(got) != "[1 1 2 3 4 4 5]" {
			t.Errorf("the reads came from fetches %v", got)
		}
	})
}

func TestReadsInFlightAreJoinedButNotAcrossAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replies := NewReplies(time.Second, 1<<20)
		defer replies.Close()
		fetches := make(chan int, 10)
		finish := make(chan struct{})
		fetch := func(ctx context.Context) ([]byte, error) {
			fetches <- 1
			<-finish
			return []byte("reply"), ctx.Err()
		}
		var readers sync.WaitGroup
		read := func(ctx context.Context, wanted error) {
			readers.Go(func() {
				if _, err := replies.Read(ctx, "alice", "report", nil, fetch); !errors.Is(err, wanted) {
					t.Errorf("got %v, want %v", err, wanted)
				}
			})
			synctest.Wait()
		}
		first, leave := context.WithCancel(t.Context())
		read(first, context.Canceled)
		read(t.Context(), nil)
		leave()
		synctest.Wait()
		replies.Forget("alice")
		read(t.Context(), nil)
		close(finish)
		readers.Wait()
		if len(fetches) != 2 {
			t.Errorf("%d fetches", len(fetches))
		}
	})
}

// A bubble fails if a goroutine outlives it, or if it uses a channel or a timer of another bubble.
func TestCloseEndsEveryGoroutine(t *testing.T) {
	for i := range 4 {
		t.Run(fmt.Sprint("bubble ", i), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				memo := NewMemo()
				replies := NewReplies(time.Second, 1<<20)
				snapshot := must(Build(Inputs{Release: release("3.4.2")}))
				must(memo.Normalize("a", snapshot, Ask{Resources: memory(1, 1)}))
				time.Sleep(time.Minute) // ristretto's tickers fire

				ctx, leave := context.WithCancel(t.Context())
				ended := false
				_, err := replies.Read(ctx, "alice", "report", nil, func(ctx context.Context) ([]byte, error) {
					leave()
					<-ctx.Done()
					ended = true
					return nil, nil
				})
				start := time.Now()
				replies.Close()
				memo.Close()
				if !errors.Is(err, context.Canceled) || !ended || time.Since(start) != 0 {
					t.Errorf("the read gave %v; the fetch has ended: %t; Close took %s", err, ended, time.Since(start))
				}
			})
		})
	}
}

func TestRepliesAreBoundedInBytes(t *testing.T) {
	replies := NewReplies(time.Hour, 1<<20)
	defer replies.Close()
	fetch := func(context.Context) ([]byte, error) { return make([]byte, 100_000), nil }
	for i := range 100 {
		must(replies.Read(t.Context(), "alice", "list", []byte{byte(i)}, fetch))
		replies.kept.Wait()
	}
	if left := replies.kept.RemainingCost(); left < 0 || left > 200_000 {
		t.Errorf("%d bytes are left", left)
	}
}

func TestAMemoFollowsTheSnapshot(t *testing.T) {
	memo := NewMemo()
	defer memo.Close()
	for _, minimum := range []string{"1024", "1024", "700"} {
		sources := settings("scheduler.minimum-allocation-mb", minimum)
		snapshot := must(Build(Inputs{Release: release("3.4.2"), Sources: sources}))
		for range 2 {
			grant := must(memo.Normalize("a", snapshot, Ask{Resources: memory(1, 1)}))
			if got := grant.Resources["memory-mb"]; got.String() != minimum {
				t.Errorf("granted %s, want %s", got, minimum)
			}
			memo.answers.Wait()
		}
	}
}

func BenchmarkNormalize(b *testing.B) {
	snapshot := must(Build(Inputs{Release: release("3.4.2")}))
	ask := Ask{Queue: "default", Resources: memory(1100, 2)}
	memo := NewMemo()
	defer memo.Close()
	b.Run("cached", func(b *testing.B) {
		for b.Loop() {
			must(memo.Normalize("prod", snapshot, ask))
		}
	})
	b.Run("computed", func(b *testing.B) {
		for b.Loop() {
			must(snapshot.Normalize(ask))
		}
	})
}
