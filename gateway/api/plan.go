package api

import (
	"context"
	"net/http"
)

// A Plan says what a migration would do to the recurring jobs of the last 35 days.
type Plan struct {
	From     PlanCluster `json:"from"`
	To       PlanCluster `json:"to"`
	Scope    Scope       `json:"scope"`
	Days     float64     `json:"days"` // for how many of those days jobs have been seen
	AsIs     PlanGroup   `json:"as_is"`
	Changed  PlanGroup   `json:"changed"` // a job may be under several of its causes
	Cannot   PlanGroup   `json:"cannot"`
	Bypass   PlanGroup   `json:"bypass"`  // they go straight to From
	Unknown  PlanGroup   `json:"unknown"` // their needs have not been seen
	Queues   []PlanQueue `json:"queues"`  // the busiest first
	Warnings []string    `json:"warnings"`
}

// A PlanGroup is the recurring jobs that a plan has one answer for.
type PlanGroup struct {
	Jobs   int     `json:"jobs"`
	Runs   int     `json:"runs"`
	Causes []Cause `json:"causes"` // those with the most runs first
}

// A PlanCluster is one side of a plan.
type PlanCluster struct {
	Name      string            `json:"name"`
	Release   string            `json:"release,omitempty"`
	Scheduler string            `json:"scheduler,omitempty"`
	MemoryMB  int64             `json:"memory_mb"`
	Minimum   map[string]Amount `json:"minimum,omitempty"` // of one container
	Maximum   map[string]Amount `json:"maximum,omitempty"`
	// PeakMB is the average use in the busiest hour: on From, of the jobs that would move; on To, of those and its own.
	PeakMB int64 `json:"peak_mb"`
}

// A PlanQueue sets the load that a queue of To would get beside its limits, which are zero if they are not known.
type PlanQueue struct {
	To   string   `json:"to"`
	From []string `json:"from"` // the queues that its jobs are in now
	Jobs int      `json:"jobs"`
	Runs int      `json:"runs"`
	// These are the averages in its busiest hour.
	PeakMB   int64   `json:"peak_mb"`
	PeakJobs float64 `json:"peak_jobs"`
	// Those of From are the sums over its queues.
	FromMaxMB   int64    `json:"from_max_mb"`
	ToMaxMB     int64    `json:"to_max_mb"`
	FromMaxJobs int      `json:"from_max_jobs"`
	ToMaxJobs   int      `json:"to_max_jobs"`
	Denied      []string `json:"denied,omitempty"` // the users whom its ACL turns away
}

// Plan says what a migration between two clusters would do to the jobs in a scope. It changes nothing.
func (c *Client) Plan(ctx context.Context, from, to string, scope Scope) (*Plan, error) {
	return call[Plan](ctx, c, http.MethodPost, migrationPath(from, to)+"/plan", scope)
}
