package journal

import (
	"context"
	"errors"
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
)

// failureWindow is how long a failed update keeps the journal from being ready. A disk that is nearly full may
// have room for Ready's own small write, and none for a job.
const failureWindow = 3 * time.Second

type failure struct {
	err error
	at  time.Time
}

// Ready says why a submission could not be stored now, or is nil. It writes, since a full disk can still be read.
func (j *Journal) Ready(ctx context.Context) error {
	if failed := j.failure.Load(); failed != nil && time.Since(failed.at) < failureWindow {
		return failed.err
	}
	return j.readyProbe().PutUntil(ctx, true, time.Now().Add(time.Minute))
}

// recordFailure ignores a write whose caller gave up, which says nothing about the store.
func (j *Journal) recordFailure(ctx context.Context, err error) {
	if errors.Is(err, yarn.ErrUnavailable) && ctx.Err() == nil {
		j.failure.Store(&failure{err: err, at: time.Now()})
	}
}
