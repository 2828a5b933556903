package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// A RecurringName says which recurring job is meant: the jobs of one user, queue and type whose names are the same
// once dates, counters and ids are taken out.
type RecurringName struct {
	ID    string `json:"id"`
	User  string `json:"user"`
	Queue string `json:"queue"` // as its client names it
	Type  string `json:"type"`
	Name  string `json:"name"` // with a * for each part that changes
	Runs  int    `json:"runs"` // in the last 35 days
}

// A RecurringJob is an entry of the inventory.
type RecurringJob struct {
	Job        RecurringName `json:"job"`
	FirstSeen  time.Time     `json:"first_seen"`
	LastSeen   time.Time     `json:"last_seen"`
	RunsPerDay float64       `json:"runs_per_day"`
	Percentile int           `json:"percentile"`         // the least share of a migration that has it
	Bypasses   bool          `json:"bypasses,omitempty"` // it goes straight to a cluster, so no migration moves it
	Needs      *Needs        `json:"needs,omitempty"`    // of its latest submission to the gateway
	Clusters   []History     `json:"clusters"`
}

// Needs is what a recurring job needs of a cluster.
type Needs struct {
	Dialect     string            `json:"dialect"`
	Release     string            `json:"release"` // the oldest that could have sent it
	AM          map[string]Amount `json:"am,omitempty"`
	Bytes       int               `json:"bytes"` // of its submission
	Label       string            `json:"label,omitempty"`
	FileSystems []string          `json:"file_systems,omitempty"`
	Services    []string          `json:"services,omitempty"` // of the NodeManagers; one of them is enough
	Runtimes    []string          `json:"runtimes,omitempty"`
	Tokens      []string          `json:"tokens,omitempty"` // their kinds
	Relay       bool              `json:"relay,omitempty"`
	Parent      string            `json:"parent,omitempty"` // the recurring job that submits it
}

// A History is what a recurring job has done on one cluster.
type History struct {
	Cluster string  `json:"cluster"`
	Figures Figures `json:"figures"`        // of its latest runs
	Runs    []Run   `json:"runs,omitempty"` // those runs, the latest first; lists leave them out
}

// Figures sum up some runs. The times are the medians of those that succeeded.
type Figures struct {
	Runs        int     `json:"runs"`
	Succeeded   int     `json:"succeeded"`
	Failed      int     `json:"failed"`
	Killed      int     `json:"killed"`
	Overdue     int     `json:"overdue,omitempty"` // in a comparison: moved runs that should have ended long ago
	WaitSeconds float64 `json:"wait_seconds"`
	RunSeconds  float64 `json:"run_seconds"`
	// MemorySeconds, in MB, is the median of the MemoryRuns that succeeded and whose RMs told it.
	MemorySeconds float64 `json:"memory_seconds"`
	MemoryRuns    int     `json:"memory_runs"`
}

// A Run is one ended job.
type Run struct {
	ID            string    `json:"id"`
	Submitted     time.Time `json:"submitted"`
	Outcome       string    `json:"outcome"`         // "succeeded", "failed" or "killed"
	Cause         string    `json:"cause,omitempty"` // unless it succeeded
	WaitSeconds   float64   `json:"wait_seconds"`
	RunSeconds    float64   `json:"run_seconds"`
	MemorySeconds int64     `json:"memory_seconds,omitempty"`
	VCoreSeconds  int64     `json:"vcore_seconds,omitempty"`
	Bypassed      bool      `json:"bypassed,omitempty"`
}

// RecurringJobs is one page of the inventory, by id.
type RecurringJobs struct {
	Jobs []RecurringJob `json:"jobs"`
	Next string         `json:"next,omitempty"` // the After of the next page
}

// A RecurringQuery chooses a page of the inventory. All of it is optional.
type RecurringQuery struct {
	User, Cluster string
	Name          string // any part of it, in any case
	After         string // an id
	Limit         int    // 100 if it is 0, and at most MaxPage
}

// A WhatIf describes settings that are not in force. Its zero value is the present.
type WhatIf struct {
	Without []string `json:"without,omitempty"` // clusters that would take no jobs
	// Routes, with Clusters, would replace the gateway's. Those clusters that it does not have yet can run any job.
	Routes   []Route  `json:"routes,omitempty"`
	Clusters []string `json:"clusters,omitempty"`
}

// A Route is the part of a configured route that says where jobs may go.
type Route struct {
	Match      map[string][]string `json:"match,omitempty"` // patterns, by queue, user, name, type or tag
	To         []string            `json:"to"`
	Constraint string              `json:"constraint,omitempty"`
}

// Stranded is what would have nowhere to go.
type Stranded struct {
	Routes []string `json:"routes"`
	Jobs   int      `json:"jobs"` // recurring ones
	Causes []Cause  `json:"causes"`
	Error  string   `json:"error,omitempty"` // why the jobs could not be judged
}

// A Cause is one reason, with the recurring jobs that it holds for.
type Cause struct {
	Cause  string          `json:"cause"`
	Remedy string          `json:"remedy,omitempty"`
	Runs   int             `json:"runs"`
	Owners []string        `json:"owners"`
	Jobs   []RecurringName `json:"jobs"` // those with the most runs first
}

// RecurringJobs returns one page of the inventory.
func (c *Client) RecurringJobs(ctx context.Context, query RecurringQuery) (*RecurringJobs, error) {
	values := url.Values{
		"user":    {query.User},
		"cluster": {query.Cluster},
		"name":    {query.Name},
		"after":   {query.After},
		"limit":   {strconv.Itoa(query.Limit)},
	}
	return call[RecurringJobs](ctx, c, http.MethodGet, "recurring?"+values.Encode(), nil)
}

// RecurringJob returns one recurring job, with its latest runs.
func (c *Client) RecurringJob(ctx context.Context, id string) (*RecurringJob, error) {
	return call[RecurringJob](ctx, c, http.MethodGet, "recurring/"+url.PathEscape(id), nil)
}

// Stranded says which routes and recurring jobs would have nowhere to go. It changes nothing.
func (c *Client) Stranded(ctx context.Context, whatIf WhatIf) (*Stranded, error) {
	return call[Stranded](ctx, c, http.MethodPost, "stranded", whatIf)
}
