package journal

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/yarngate/yarngate/internal/yarn"
)

// hangDisk stops the committer in the middle of a commit, where a sync would, until the channel is closed.
func hangDisk(t *testing.T, j *Journal) chan struct{} {
	answers := make(chan struct{})
	go func() {
		unchanged := func(*bolt.Tx) (bool, error) { return false, nil }
		err := j.store.(*boltStore).commits.do(t.Context(), unchanged, func() { <-answers })
		if !errors.Is(err, errHung) {
			t.Errorf("the write that hung gave %v", err)
		}
	}()
	synctest.Wait()
	return answers
}

func TestAHungDiskFailsWritesInTimeAndDoesNotKeepTheJournalOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log logBuffer
		state := newFolder(t)
		j := must(Open(t.Context(), state, log.logger()))
		check(t, enqueue(j, 1, "one"))
		answers := hangDisk(t, j)
		began := time.Now()
		for range 100 {
			if err := enqueue(j, 2, "two"); !errors.Is(err, yarn.ErrUnavailable) {
				t.Fatalf("a write gave %v", err)
			}
		}
		if waited := time.Since(began); waited != diskTimeout || string(must(j.Body(t.Context(), id(1)))) != "one" {
			t.Errorf("the writes took %s, or a read has failed", waited)
		}
		close(answers)
		synctest.Wait()
		check(t, enqueue(j, 3, "three"))
		if j.Known(id(2)) != nil || log.count("is unavailable") != 1 || log.count("is back") != 1 {
			t.Errorf("the journal has %v, and the log is:\n%s", j.Unfinished(all), &log.text)
		}

		answers = hangDisk(t, j)
		wantError(t, j.Close(), "has not finished a write")
		close(answers)
		synctest.Wait()
		j, _ = open(t, state)
		wantMarked(t, j)
	})
}
