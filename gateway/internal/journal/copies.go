package journal

import (
	"context"
	"log/slog"
	"time"
)

// The keys of the notes about copies. Each is true only of the store that it was written in, so backups leave them out.
const (
	// originKey has what tells the store from a copy of it: a [fileOrigin] or a [databaseOrigin].
	originKey = "origin"
	// copiedKey has the time that [Journal.CopiedAt] returns.
	copiedKey = "copied"
)

// forever stands for an expiry that never comes.
var forever = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// CopiedAt returns the time up to which the records of the Restored jobs are complete: whatever they lack came later.
// It is zero if only an operator can let those jobs go, because the gateway of the original may be running still.
func (j *Journal) CopiedAt(ctx context.Context) (time.Time, error) {
	at, _, err := Note[time.Time]{j, copiedKey}.Get(ctx)
	return at, err
}

// restoredForm returns the next version of a pending job's record, with the mark that keeps it from being sent.
func restoredForm(a *Application) *Application {
	marked := *a
	marked.Pending = new(*a.Pending)
	marked.Pending.Restored = true
	marked.Pending.RestoreChecked = false
	marked.Version++
	marked.Changed = time.Now()
	return &marked
}

// copiedAt joins the time of a new copy with that of an earlier one, of which some of the records may still bear the
// mark. A job that was waiting for an operator goes on doing so.
func copiedAt(latest, earlier time.Time, records []*Application) time.Time {
	for _, a := range records {
		switch p := a.Pending; {
		case p == nil || !p.Restored:
		case p.RestoreChecked:
			return time.Time{}
		case earlier.Before(latest):
			latest = earlier
		}
	}
	return latest
}

func logMarked(log *slog.Logger, cause string, jobs int) {
	if jobs > 0 {
		log.Warn("queued jobs may have been sent already, so every cluster is asked for them first",
			"jobs", jobs, "cause", cause)
	}
}
