package api

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Status is a gateway at a glance.
type Status struct {
	Version      string      `json:"version"`
	Started      time.Time   `json:"started"`
	Health       string      `json:"health"`  // healthy if a new job could start; otherwise busy, degraded or blocked
	Summary      string      `json:"summary"` // the same in a sentence
	Caller       Caller      `json:"caller"`
	NotReady     string      `json:"not_ready,omitempty"`     // why it cannot take a job now
	ReloadFailed bool        `json:"reload_failed,omitempty"` // the last reload was refused; the log says why
	Clusters     []Cluster   `json:"clusters"`
	Queue        Load        `json:"queue"`
	OldClients   []OldClient `json:"old_clients"`
	History      []Sample    `json:"history"` // the last five minutes, on this replica
	// Stranded is set by a reload that leaves routes or recurring jobs with nowhere to go.
	Stranded *Stranded `json:"stranded,omitempty"`
}

// The kinds of health.
const (
	Healthy  = "healthy"
	Busy     = "busy"     // every cluster is full
	Degraded = "degraded" // some jobs cannot start
	Blocked  = "blocked"  // none can
)

// A Caller is who the gateway takes a request to be from.
type Caller struct {
	User      string `json:"user,omitempty"` // empty if the request gave no name
	Kerberos  bool   `json:"kerberos"`       // the gateway takes no name without proof
	Admin     bool   `json:"admin"`          // may read of all jobs and migrations
	MayChange bool   `json:"may_change"`     // has the admin token
}

// A Trouble keeps a cluster from starting new jobs.
type Trouble struct {
	Kind      string    `json:"kind"` // down, closed, stuck, no nodes, stopped, full, paused or drained
	Cause     string    `json:"cause"`
	Since     time.Time `json:"since"`
	OrEarlier bool      `json:"or_earlier,omitempty"` // it was so when this gateway started
}

// A Cluster is what the gateway knows of one YARN cluster.
type Cluster struct {
	Name     string    `json:"name"`
	State    string    `json:"state"` // "active", "drained" or "paused"
	Up       bool      `json:"up"`
	Fault    string    `json:"fault,omitempty"` // why it is not up
	Release  string    `json:"release,omitempty"`
	ActiveRM string    `json:"active_rm,omitempty"`
	Web      string    `json:"web,omitempty"`
	Troubles []Trouble `json:"troubles,omitempty"` // empty if it could start a job now

	Nodes        int64             `json:"nodes"`
	MemoryMB     int64             `json:"memory_mb"`
	FreeMemoryMB int64             `json:"free_memory_mb"`
	Scheduler    string            `json:"scheduler,omitempty"`
	Minimum      map[string]Amount `json:"minimum,omitempty"` // of one container
	Maximum      map[string]Amount `json:"maximum,omitempty"`

	Unfinished int      `json:"unfinished"`   // jobs that it has, or was sent
	OnTheirWay int      `json:"on_their_way"` // jobs that were chosen for it, and that it has not saved yet
	Queued     int      `json:"queued"`       // jobs in the gateway that may go to it, and perhaps to others
	Accepted   int      `json:"accepted"`     // jobs that it has yet to start
	Running    int      `json:"running"`
	Warnings   []string `json:"warnings,omitempty"`
	// Stranded is set by a drain that leaves routes or recurring jobs with nowhere to go.
	Stranded *Stranded `json:"stranded,omitempty"`
}

// Load is how full the queue is.
type Load struct {
	Jobs          int     `json:"jobs"`
	MaxJobs       int     `json:"max_jobs"`
	Bytes         int64   `json:"bytes"`
	ParkedCalls   int     `json:"parked_calls"`
	OldestSeconds float64 `json:"oldest_seconds"`
}

// An OldClient is a user who has lately connected in a dialect from before Hadoop 2.2.0.
type OldClient struct {
	User     string    `json:"user"`
	Dialect  string    `json:"dialect"`
	Releases string    `json:"releases"` // the releases that speak that dialect
	LastSeen time.Time `json:"last_seen"`
}

// A Sample is one point of the console's charts.
type Sample struct {
	Time           time.Time `json:"time"`
	CallsPerSecond float64   `json:"calls_per_second"`
	QueuedJobs     int       `json:"queued_jobs"`
}

// A Reload asks for the settings to be read again.
type Reload struct {
	Force bool `json:"force,omitempty"` // even if that drops a cluster with unfinished jobs
}

// Retired is what became of the jobs of a cluster that is gone for good.
type Retired struct {
	Cluster    string `json:"cluster"`
	Failed     int    `json:"failed"`     // they never left the queue
	Unknown    int    `json:"unknown"`    // it had them, and nobody saw them end
	Configured bool   `json:"configured"` // it is still in the settings, so new jobs may wait for it
	// Stranded is set if routes or recurring jobs have nowhere to go without it.
	Stranded *Stranded `json:"stranded,omitempty"`
}

// Status returns the state of the gateway, its queue and its clusters.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	return call[Status](ctx, c, http.MethodGet, "status", nil)
}

// Reload applies all of the gateway's settings as they now stand, or none.
func (c *Client) Reload(ctx context.Context, reload Reload) (*Status, error) {
	return call[Status](ctx, c, http.MethodPost, "reload", reload)
}

// Cluster returns the state of one cluster.
func (c *Client) Cluster(ctx context.Context, name string) (*Cluster, error) {
	return call[Cluster](ctx, c, http.MethodGet, "clusters/"+url.PathEscape(name), nil)
}

// Drain has a cluster take no new jobs. It still answers for its old ones.
func (c *Client) Drain(ctx context.Context, name string) (*Cluster, error) {
	return call[Cluster](ctx, c, http.MethodPost, "clusters/"+url.PathEscape(name)+"/drain", nil)
}

// Pause has the jobs that only this cluster can take wait in the queue.
func (c *Client) Pause(ctx context.Context, name string) (*Cluster, error) {
	return call[Cluster](ctx, c, http.MethodPost, "clusters/"+url.PathEscape(name)+"/pause", nil)
}

// Resume undoes Drain or Pause.
func (c *Client) Resume(ctx context.Context, name string) (*Cluster, error) {
	return call[Cluster](ctx, c, http.MethodPost, "clusters/"+url.PathEscape(name)+"/resume", nil)
}

// Retire ends the jobs of a cluster that is gone for good, and forgets its state.
func (c *Client) Retire(ctx context.Context, name string) (*Retired, error) {
	return call[Retired](ctx, c, http.MethodPost, "clusters/"+url.PathEscape(name)+"/retire", nil)
}
