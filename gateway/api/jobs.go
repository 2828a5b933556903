package api

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// A Job is a submission as the gateway knows it. Its environment, commands and tokens are never shown.
type Job struct {
	ID    string   `json:"id"`
	User  string   `json:"user"`
	Name  string   `json:"name"`
	Queue string   `json:"queue"`
	Type  string   `json:"type"`
	Tags  []string `json:"tags,omitempty"`

	Outcome string `json:"outcome"` // queued, accepted, running, succeeded, failed, killed, ended or unknown
	Summary string `json:"summary"` // what it is doing or why it ended, in a sentence
	// Stage is "queued", "held" (restored from a backup), "sent", "saved" (by its RM) or "ended".
	Stage       string    `json:"stage"`
	State       string    `json:"state"`                  // YARN's, or UNKNOWN if nobody saw its end
	FinalStatus string    `json:"final_status,omitempty"` // once it has ended, such as SUCCEEDED
	Cluster     string    `json:"cluster,omitempty"`
	Eligible    []string  `json:"eligible,omitempty"` // the clusters that may take it
	Placed      string    `json:"placed,omitempty"`   // why it went to its cluster
	Warning     string    `json:"warning,omitempty"`  // what may go wrong with it there
	Submitted   time.Time `json:"submitted"`
	Finished    time.Time `json:"finished,omitzero"`
	Bytes       int64     `json:"bytes,omitempty"`
	Sends       int       `json:"sends,omitempty"`
	Reason      string    `json:"reason,omitempty"` // what it waits for, or why the gateway ended it

	// Lists leave out the rest.

	Timeline  []Step `json:"timeline,omitempty"`
	Recurring string `json:"recurring,omitempty"`  // the id of its recurring job
	OtherRuns []Job  `json:"other_runs,omitempty"` // the latest ten of that
	MayKill   bool   `json:"may_kill,omitempty"`   // the caller may
	// Restricted means that the caller may list the job but not view it, so the fields below are left out.
	Restricted  bool      `json:"restricted,omitempty"`
	Diagnostics string    `json:"diagnostics,omitempty"`
	Diagnosed   time.Time `json:"diagnosed,omitzero"` // when the RM gave them, if the job is live
	Host        string    `json:"host,omitempty"`     // of its AM
	Links       Links     `json:"links,omitzero"`
	Edits       []string  `json:"edits,omitempty"` // what the gateway changed in it
	TraceID     string    `json:"trace_id,omitempty"`
}

// The outcomes of a [Job], beside [Unknown]. Those of a job that has ended are its final status.
const (
	Queued    = "queued"   // no RM has saved it
	Accepted  = "accepted" // its RM has yet to start it
	Running   = "running"
	Succeeded = "succeeded"
	Failed    = "failed"
	Killed    = "killed"
	Ended     = "ended" // its AM gave no final status
)

// Outcomes are all that a job can have.
var Outcomes = []string{Queued, Accepted, Running, Succeeded, Failed, Killed, Ended, Unknown}

// A Step is one line of a job's timeline.
type Step struct {
	Time time.Time `json:"time"`
	Kind string    `json:"kind"` // acknowledged, submitted, waited, sent, rejected, started, attempt or ended
	Text string    `json:"text"`
}

// Links are for a browser. Each is a path on the gateway, or an http or https URL.
type Links struct {
	Logs            string `json:"logs,omitempty"`             // of its latest AM
	Tracking        string `json:"tracking,omitempty"`         // the job's own page
	ResourceManager string `json:"resource_manager,omitempty"` // the RM's page about it
}

// Logs says where the logs of a job's latest AM are.
type Logs struct {
	URL string `json:"url"` // http or https
}

// Jobs is one page of the jobs on record that match a query, the newest first.
type Jobs struct {
	Jobs     []Job  `json:"jobs"`
	Total    int    `json:"total"`              // of all pages
	Newer    int    `json:"newer"`              // how many of those come before this page
	Next     string `json:"next,omitempty"`     // the before of the next page, if there is one
	Previous string `json:"previous,omitempty"` // the before of the previous page, unless that is the first
}

// A JobsQuery chooses a page of jobs. All of it is optional.
type JobsQuery struct {
	Text                       string // an id, or any part of a name
	User, Queue, Cluster, Type string
	Outcome, State             string
	Since, Until               string // an age such as 7d, a day, or a time in RFC 3339
	Before                     string // an application id
	Limit                      int    // 100 if it is 0, and at most MaxPage
}

// Jobs returns one page of the jobs on record.
func (c *Client) Jobs(ctx context.Context, query JobsQuery) (*Jobs, error) {
	values := url.Values{
		"q":       {query.Text},
		"user":    {query.User},
		"queue":   {query.Queue},
		"cluster": {query.Cluster},
		"type":    {query.Type},
		"outcome": {query.Outcome},
		"state":   {query.State},
		"since":   {query.Since},
		"until":   {query.Until},
		"before":  {query.Before},
		"limit":   {strconv.Itoa(query.Limit)},
	}
	return call[Jobs](ctx, c, http.MethodGet, "jobs?"+values.Encode(), nil)
}

// Job returns all that is known of a job, at any stage.
func (c *Client) Job(ctx context.Context, id string) (*Job, error) {
	return call[Job](ctx, c, http.MethodGet, "jobs/"+url.PathEscape(id), nil)
}

// Kill kills a job at any stage, as the caller or, with the admin token, as an operator. It may return before the job
// has ended.
func (c *Client) Kill(ctx context.Context, id string) (*Job, error) {
	return call[Job](ctx, c, http.MethodPost, "jobs/"+url.PathEscape(id)+"/kill", nil)
}
