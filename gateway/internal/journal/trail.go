package journal

import (
	"slices"
	"time"
)

// A Trail is what a record keeps of a job only so that its user can be told. No decision reads it.
type Trail struct {
	Events  []Event  `json:"events,omitempty"` // the oldest first
	Edits   []string `json:"edits,omitempty"`  // what the gateway changed for its cluster
	TraceID string   `json:"trace_id,omitempty"`
	// Diagnostics are those of a live job, as its RM gave them at DiagnosedAt, in Unix milliseconds.
	Diagnostics string `json:"diagnostics,omitempty"`
	DiagnosedAt int64  `json:"diagnosed_at,omitempty"`
}

// An Event is a step of a job that the rest of its record does not show.
type Event struct {
	At   int64     `json:"at"` // in Unix milliseconds
	Kind EventKind `json:"kind"`
	Text string    `json:"text,omitempty"`
}

// An EventKind says what an event's text is.
type EventKind string

// The kinds of event.
const (
	Waited     EventKind = "waited"   // for what
	SentTo     EventKind = "sent"     // the cluster
	TurnedDown EventKind = "rejected" // the cluster, and its reason
	Attempt    EventKind = "attempt"  // the number of an AM's attempt that was first seen
)

// Of more events than this, the first few and the latest are kept.
const maxEvents, firstEvents = 30, 10

// Add notes an event, unless that only repeats the last. It does not write into the list, which other records share.
func (t *Trail) Add(at time.Time, kind EventKind, text string) {
	if n := len(t.Events); n > 0 && t.Events[n-1].Kind == kind && t.Events[n-1].Text == text {
		return
	}
	t.Events = append(slices.Clip(t.Events), Event{At: at.UnixMilli(), Kind: kind, Text: text})
	if len(t.Events) > maxEvents {
		t.Events = slices.Delete(t.Events, firstEvents, firstEvents+1)
	}
}
