// Package api has the types and the Go client of the gateway's HTTP API, which lives under /api/v1.
package api

import (
	_ "embed" // for OpenAPI
	"time"
)

// OpenAPI describes the API, in YAML.
//
//go:embed openapi.yaml
var OpenAPI string

// A Job is a submission as the queue knows it. Its environment, commands and tokens are never shown.
type Job struct {
	ID    string   `json:"id"`
	User  string   `json:"user"`
	Name  string   `json:"name"`
	Queue string   `json:"queue"`
	Type  string   `json:"type"`
	Tags  []string `json:"tags,omitempty"`
	// Stage is "queued", "held" (restored from a backup), "sent", "saved" (by its RM) or "ended".
	Stage       string    `json:"stage"`
	State       string    `json:"state"`                  // YARN's, or UNKNOWN if nobody saw its end
	FinalStatus string    `json:"final_status,omitempty"` // once it has ended, such as SUCCEEDED
	Cluster     string    `json:"cluster,omitempty"`
	Eligible    []string  `json:"eligible,omitempty"` // the clusters that may take it
	Placed      string    `json:"placed,omitempty"`   // why it went to its cluster
	Warning     string    `json:"warning,omitempty"`  // what may go wrong with it there
	Submitted   time.Time `json:"submitted"`
	Bytes       int64     `json:"bytes,omitempty"`
	Sends       int       `json:"sends,omitempty"`
	Reason      string    `json:"reason,omitempty"` // what it waits for, or why the gateway ended it
}

// Jobs is one page of all the jobs on record, the highest id first.
type Jobs struct {
	Jobs []Job  `json:"jobs"`
	Next string `json:"next,omitempty"` // the Before of the next page; even an empty page may have one
}

// A JobsQuery chooses a page of jobs. All of it is optional.
type JobsQuery struct {
	User, Cluster, State string
	Before               string // an application id
	Limit                int    // 100 if it is 0, and at most MaxPage
}

// A Queue is one page of the jobs that no RM has saved yet, by id.
type Queue struct {
	Jobs []Job  `json:"jobs"`
	Next string `json:"next,omitempty"` // the After of the next page, if there is one
	// These count the whole queue, but only this replica's parked calls.
	TotalJobs   int   `json:"total_jobs"`
	TotalBytes  int64 `json:"total_bytes"`
	ParkedCalls int   `json:"parked_calls"`
}

// A QueueQuery chooses a page of the queue. All of it is optional.
type QueueQuery struct {
	User  string
	After string // an application id
	Limit int    // 100 if it is 0, and at most MaxPage
}

// MaxPage is the most jobs in one page.
const MaxPage = 10_000

// A Release names the jobs from a backup that may now be sent. Set one of its fields.
type Release struct {
	IDs []string `json:"ids,omitempty"`
	All bool     `json:"all,omitempty"`
}

// Released is the outcome of a [Release].
type Released struct {
	Released int `json:"released"`
}

// A Backup describes a copy of the state.
type Backup struct {
	Path         string `json:"path"` // on the gateway's host
	Applications int    `json:"applications"`
	Queued       int    `json:"queued"`
}

// An Error is the body of every reply with a status of 400 or more.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
	Field   string `json:"field,omitempty"` // the part of the request that is at fault, if one is
}

func (e *Error) Error() string { return e.Message }
