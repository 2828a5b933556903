// Package api has the types and the Go client of the gateway's HTTP API, which lives under /api/v1.
package api

import (
	_ "embed" // for OpenAPI
)

// OpenAPI describes the API, in YAML.
//
//go:embed openapi.yaml
var OpenAPI string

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

// An Error is the body of a reply with a status of 400 or more, unless that is an [Answer] or a [Finished].
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
	Field   string `json:"field,omitempty"` // the part of the request that is at fault, if one is
}

func (e *Error) Error() string { return e.Message }
