package api

import (
	"context"
	"net/http"
)

// A DryRun describes a job, to learn where it would go. All of it is optional.
type DryRun struct {
	User      string            `json:"user,omitempty"`  // the gateway's own
	Queue     string            `json:"queue,omitempty"` // "default"
	Name      string            `json:"name,omitempty"`
	Type      string            `json:"type,omitempty"` // "YARN"
	Tags      []string          `json:"tags,omitempty"`
	Label     string            `json:"label,omitempty"`     // the AM's node label
	Resources map[string]Amount `json:"resources,omitempty"` // the AM's size; 1024 MB and 1 vcore
	Env       map[string]string `json:"env,omitempty"`       // the AM's, with the job's wishes
	Files     map[string]string `json:"files,omitempty"`     // the URL of each local resource, by name
	Command   string            `json:"command,omitempty"`
	Client    string            `json:"client,omitempty"` // the release that the job was built with; the newest
}

// The outcomes of a [DryRun], beside [Refused].
const (
	Placed = "placed"
	Waits  = "waits" // no cluster can take it yet
)

// An Explanation is what the gateway would do with a job now.
type Explanation struct {
	Outcome  string    `json:"outcome"`
	Cluster  string    `json:"cluster,omitempty"` // where it would be placed
	Error    string    `json:"error,omitempty"`   // the refusal, as a client would get it
	Clusters []Verdict `json:"clusters"`          // the best first; empty if the job itself is at fault
}

// A Verdict is how one cluster stands with a job.
type Verdict struct {
	Cluster  string   `json:"cluster"`
	Standing string   `json:"standing"` // "in", "waits" or "out"
	Up       bool     `json:"up"`
	Score    float64  `json:"score"`              // the highest among those that are in and up wins
	Reason   string   `json:"reason,omitempty"`   // why it is not in
	Notes    []string `json:"notes,omitempty"`    // what would be done to the job there
	Warnings []string `json:"warnings,omitempty"` // what might go wrong with it there
}

// Explain submits nothing. A refusal is an answer, not an error.
func (c *Client) Explain(ctx context.Context, job DryRun) (*Explanation, error) {
	return call[Explanation](ctx, c, http.MethodPost, "explain", job)
}
