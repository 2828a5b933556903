package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/journal"
)

// After its submit call, Hadoop's client polls until it has read one report. If it is told "not found" before then, it
// submits the job again.
const (
	// longestSubmit is how long that can take: a client tries to reach its RM for a quarter of an hour.
	longestSubmit = 20 * time.Minute
	// nextPollWithin is two of that client's pauses between tries.
	nextPollWithin = time.Minute
)

// endUnknown ends the record of a job whose end nobody saw. It is not FAILED, even if its RM has lost it in a crash:
// it may have succeeded in the moment before.
func endUnknown(a *journal.Application, why string) {
	a.Unknown = &journal.Unknown{LastSeen: a.Last.State}
	if a.Digest != nil && time.Since(time.UnixMilli(a.Submitted)) < longestSubmit {
		a.Unknown.SubmitEnds = time.Now().Add(nextPollWithin)
	}
	finishLocally(a, failed, "outcome unknown. "+why)
}

// MarkLost ends the record of a saved job that its home no longer knows, and returns the record as it then stands.
func (q *Queue) MarkLost(ctx context.Context, seen *journal.Application) (*journal.Application, error) {
	if seen.Stage != journal.Saved {
		return seen, nil
	}
	end := q.unstoredEnd(seen)
	return q.journal.Update(ctx, seen.ID, func(a *journal.Application) bool {
		if a.Stage != journal.Saved || a.Cluster != seen.Cluster {
			return false
		}
		if end != nil {
			return adoptReport(a, a.Cluster, end)
		}
		endUnknown(a, fmt.Sprintf("Cluster %q no longer knows this application, which was last seen as %s. Its "+
			"ResourceManager has restarted without recovery, or has dropped it among older ended ones",
			a.Cluster, a.Last.State))
		return true
	})
}

// submitRepeated notes that the client of such a job is still inside its submit. Without that, it would be told
// "not found" and submit again, without end.
func (q *Queue) submitRepeated(ctx context.Context, seen *journal.Application) error {
	_, err := q.journal.Update(ctx, seen.ID, func(a *journal.Application) bool {
		if a.Unknown == nil {
			return false
		}
		a.Unknown = &journal.Unknown{LastSeen: a.Unknown.LastSeen, SubmitEnds: time.Now().Add(nextPollWithin)}
		return true
	})
	return err
}
