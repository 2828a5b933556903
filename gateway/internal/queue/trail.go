package queue

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// This file fills in a job's trail. Only an RM's new diagnostics cost a write of their own.

const (
	// maxEventText, in characters, keeps a record with many events small.
	maxEventText = 500
	// diagnoseEvery is the least time between two writes for a live job's diagnostics.
	diagnoseEvery = 10 * time.Second
	// noticedWait is the shortest wait that is worth telling of.
	noticedWait = time.Second
)

func summarize(text string) string { return fmt.Sprintf("%.*s", maxEventText, text) }

func noteWait(a *journal.Application, at time.Time, why string) {
	a.Trail.Add(at, journal.Waited, summarize(why))
}

// A blockage is the latest stretch of time in which a lane could go to no cluster.
type blockage struct {
	why          string
	since, until time.Time // until is zero while it lasts
}

func (b *blockage) renew(why string) {
	if why != b.why || !b.until.IsZero() {
		*b = blockage{why: why, since: time.Now()}
	}
}

func (b *blockage) lift() (wasBlocked bool) {
	wasBlocked = b.why != "" && b.until.IsZero()
	if wasBlocked {
		b.until = time.Now()
	}
	return wasBlocked
}

// noteSend also notes the waits that began after the job was stored, which no write has told of so far.
func (d *delivery) noteSend(a *journal.Application, run cluster.RunInfo, prepared *Prepared) {
	accepted := a.Pending.Accepted
	hasWaited := slices.ContainsFunc(a.Trail.Events, func(e journal.Event) bool { return e.Kind == journal.Waited })
	switch {
	case d.waited.since.After(accepted) && d.waited.until.Sub(d.waited.since) > noticedWait:
		noteWait(a, d.waited.since, d.waited.why)
	case !hasWaited && a.Pending.Sends == 0 && run.Opened.Sub(accepted) > noticedWait:
		noteWait(a, accepted, fmt.Sprintf("the gateway had no connection to cluster %q", d.to.name))
	}
	a.Trail.Add(time.Now(), journal.SentTo, d.to.name)
	a.Trail.Edits = prepared.Edits
}

// noteReport adds a report's attempt and diagnostics to the trail. It tells whether the diagnostics are worth a write.
func noteReport(a, was *journal.Application, report *yarnpb.ApplicationReport) bool {
	// A first attempt is implied, and the time of any other is known only if the job was followed when it began.
	if a.Last.Attempt > max(was.Last.Attempt, 1) && was.Stage == journal.Saved && a.Unfinished() {
		a.Trail.Add(time.Now(), journal.Attempt, strconv.Itoa(int(a.Last.Attempt)))
	}
	text := report.GetDiagnostics()
	if !a.Unfinished() || text == yarn.NotAvailable && a.Last.State != was.Last.State {
		a.Trail.Diagnostics = ""
		a.Trail.DiagnosedAt = 0
		return false
	}
	if text == yarn.NotAvailable || yarn.Gist(truncate(text)) == yarn.Gist(a.Trail.Diagnostics) {
		return false
	}
	isDue := time.Since(time.UnixMilli(a.Trail.DiagnosedAt)) >= diagnoseEvery
	a.Trail.Diagnostics = truncate(text)
	a.Trail.DiagnosedAt = time.Now().UnixMilli()
	return isDue
}
