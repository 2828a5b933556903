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
		replies, fetches := NewReplies(time.Second, 1<<20), 0
		defer replies.Close()
		read := func(user, request string) string {
			defer synctest.Wait()
			return string(must(replies.Read(t.Context(), user, "report", []byte(request), func(context.Context) ([]byte, error) {
				fetches++
				return fmt.Append(nil, fetches), nil
			})))
		}
		got := []string{read("alice", "x"), read("alice", "x"), read("bob", "x"), read("alice", "y")}
		replies.Forget("alice")
		got = append(got, read("alice", "x"), read("alice", "x"))
		time.Sleep(time.Second + 1) // the bubble's clock
		if got = append(got, read("alice", "x")); fmt.Sprint(got) != "[1 1 2 3 4 4 5]" {
			t.Errorf("the reads came from fetches %v", got)
		}
	})
}

func TestReadsInFlightAreJoinedButNotAcrossAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replies, fetches, finish := NewReplies(time.Second, 1<<20), make(chan int, 10), make(chan struct{})
		defer replies.Close()
		var readers sync.WaitGroup
		read := func(ctx context.Context, wanted error) {
			readers.Go(func() {
				if _, err := replies.Read(ctx, "alice", "report", nil, func(ctx context.Context) ([]byte, error) {
					fetches <- 1
					<-finish
					return nil, ctx.Err()
				}); !errors.Is(err, wanted) {
					t.Errorf("got %v, want %v", err, wanted)
				}
			})
			synctest.Wait()
		}
		first, leave := context.WithCancel(t.Context())
		read(first, context.Canceled)
		read(t.Context(), nil)
		leave()
		replies.Forget("alice")
		read(t.Context(), nil)
		close(finish)
		if readers.Wait(); len(fetches) != 2 {
			t.Errorf("%d fetches", len(fetches))
		}
	})
}

func TestRepliesAreBoundedInBytes(t *testing.T) {
	replies := NewReplies(time.Hour, 1<<20)
	defer replies.Close()
	for i := range 100 {
		must(replies.Read(t.Context(), "alice", "list", []byte{byte(i)}, func(context.Context) ([]byte, error) { return make([]byte, 100_000), nil }))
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
		snapshot := must(Build(Inputs{Release: release("3.4.2"), Sources: settings("scheduler.minimum-allocation-mb", minimum)}))
		for range 2 {
			if got := must(memo.Normalize("a", snapshot, Ask{Resources: memory(1, 1)})).Resources["memory-mb"]; got.String() != minimum {
				t.Errorf("granted %s, want %s", got, minimum)
			}
			memo.answers.Wait()
		}
	}
}

func BenchmarkNormalize(b *testing.B) {
	memo, snapshot, ask := NewMemo(), must(Build(Inputs{Release: release("3.4.2")})), Ask{Queue: "default", Resources: memory(1100, 2)}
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
