package budget

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func fill(p *Pool, user string) (taken int) {
	for ; taken < 10_000; taken += 10 {
		if lease := p.Lease(user); lease.Resize(10) != nil {
			break
		}
	}
	return taken
}

func TestEachUserLeavesRoomForTheNext(t *testing.T) {
	b := New(2000)
	for i, wanted := range []int{500, 250, 120, 60} {
		if taken := fill(&b.Work, fmt.Sprint("user", i)); taken != wanted {
			t.Errorf("user %d got %d of 1000 bytes, want %d", i, taken, wanted)
		}
	}
}

func TestOneMessageOfAnySizePassesAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(2000)
		first, second := b.Work.Lease("alice"), b.Work.Lease("bob")
		if err := first.Resize(5000); err != nil || fill(&b.Work, "carol") != 500 {
			t.Fatalf("a large one is refused, or shuts others out: %v", err)
		}
		if err := second.Await(t.Context(), 5000, time.Now().Add(time.Second)); !errors.Is(err, ErrFull) {
			t.Errorf("a second large one: %v", err)
		}
		time.AfterFunc(time.Minute, func() { _ = first.Resize(100) })
		if err := second.Await(t.Context(), 5000, time.Now().Add(time.Hour)); err != nil {
			t.Errorf("once the first has shrunk: %v", err)
		}
	})
}

func TestWhatIsLentIsCountedAndBounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := New(2000)
		leases, sizes := make([]Lease, 8), make([]int64, 8)
		for i := range leases {
			leases[i] = b.Work.Lease(fmt.Sprint(i % 3))
		}
		for range 50 {
			i, size := rapid.IntRange(0, 7).Draw(t, "lease"), rapid.Int64Range(0, 900).Draw(t, "size")
			if err := leases[i].Resize(size); err == nil {
				sizes[i] = size
			} else if size <= sizes[i] {
				t.Fatalf("%d bytes cannot shrink to %d", sizes[i], size)
			}
			var lent int64
			for _, size := range sizes {
				lent += size
			}
			if b.Used() != lent || b.Work.used > 1000 {
				t.Fatalf("%d are lent, %d are counted, and %d are in the pool", lent, b.Used(), b.Work.used)
			}
		}
		for i := range leases {
			leases[i].Close()
			_ = leases[i].Resize(10)
		}
		if b.Used() != 0 || len(b.Work.byUser) != 0 {
			t.Fatalf("%d bytes are left", b.Used())
		}
	})
}
