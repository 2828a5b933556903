package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A Scope narrows a migration. A job must match one pattern of every list that is not empty.
type Scope struct {
	Users  []string `json:"users,omitempty"`
	Queues []string `json:"queues,omitempty"`
	Types  []string `json:"types,omitempty"`
}

// String describes the scope in words.
func (s Scope) String() string {
	var parts []string
	for i, patterns := range [][]string{s.Users, s.Queues, s.Types} {
		if len(patterns) > 0 {
			parts = append(parts, []string{"user ", "queue ", "type "}[i]+strings.Join(patterns, " or "))
		}
	}
	return cmp.Or(strings.Join(parts, " and "), "all jobs")
}

// A MigrationChange starts a migration, or changes one. What it leaves out stays as it is.
type MigrationChange struct {
	Percent *int   `json:"percent,omitempty"`
	Scope   *Scope `json:"scope,omitempty"`
	Auto    *bool  `json:"auto,omitempty"`
	// With Auto, a step takes at least StepSeconds, by default a day, and StepRuns on To, by default 20.
	StepSeconds *float64 `json:"step_seconds,omitempty"`
	StepRuns    *int     `json:"step_runs,omitempty"`
	// Pins has the cluster to keep each recurring job on, by its id. An empty one lifts the pin.
	Pins map[string]string `json:"pins,omitempty"`
}

// A Migration moves recurring jobs from one cluster to another.
type Migration struct {
	From        string     `json:"from"`
	To          string     `json:"to"`
	State       string     `json:"state"` // "moving", "stopped", "ready", "rolled-back", "finished" or "removed"
	Percent     int        `json:"percent"`
	Scope       Scope      `json:"scope"`
	Auto        bool       `json:"auto"`
	StepSeconds float64    `json:"step_seconds"`
	StepRuns    int        `json:"step_runs"`
	Started     time.Time  `json:"started"`
	Pins        []Pin      `json:"pins"`
	Decisions   []Decision `json:"decisions"` // the latest 200, in their order
	// Warnings say what keeps it from working as one would expect.
	Warnings []string `json:"warnings,omitempty"`
}

// A Pin keeps a recurring job on one cluster.
type Pin struct {
	Job     string         `json:"job"`
	Name    *RecurringName `json:"name,omitempty"` // only in a status
	Cluster string         `json:"cluster"`
	At      time.Time      `json:"at"`
	Auto    bool           `json:"auto,omitempty"`
	Why     string         `json:"why"`
}

// A Decision is one change of a migration.
type Decision struct {
	Number int       `json:"number"`
	At     time.Time `json:"at"`
	// Kind is "start", "set", "pin", "unpin", "rollback" or "finish", or with Auto "step", "pin-back", "stop" or
	// "ready".
	Kind    string `json:"kind"`
	Percent int    `json:"percent"` // after it
	Job     string `json:"job,omitempty"`
	Auto    bool   `json:"auto,omitempty"`
	Why     string `json:"why"`
}

// An Event is what the webhook is sent.
type Event struct {
	From     string   `json:"from"`
	To       string   `json:"to"`
	Decision Decision `json:"decision"`
	Text     string   `json:"text"` // for a chat, with its markup escaped
}

// Migrations is the list of all migrations.
type Migrations struct {
	Migrations []Migration `json:"migrations"`
}

// A MigrationStatus compares each recurring job that has run on To with its own past on From.
type MigrationStatus struct {
	Migration Migration `json:"migration"`
	Next      string    `json:"next,omitempty"` // what the next automatic step waits for
	Jobs      int       `json:"jobs"`           // the recurring jobs that it could move
	Chosen    int       `json:"chosen"`         // those of them that its share and pins have for To
	Untried   int       `json:"untried"`        // the chosen ones that have yet to end a run on To
	ChosenAt  []int     `json:"chosen_at"`      // how many would be chosen at each share, from 0 to 100 percent
	Verdict   string    `json:"verdict"`        // "holds", "in doubt", "worse" or "too few runs"
	Summary   string    `json:"summary"`        // the counts behind the verdict
	// Compared has the worst first.
	Compared  []Comparison `json:"compared"`
	NewCauses []Cause      `json:"new_causes"` // of failures on To, which those jobs never had on From
	Staying   []Cause      `json:"staying"`    // why chosen jobs last ran on From
}

// A Comparison is one recurring job before and after its move.
type Comparison struct {
	Job     RecurringName `json:"job"`
	Verdict string        `json:"verdict"`          // "fails", "slower", "holds" or "too few runs"
	Pinned  string        `json:"pinned,omitempty"` // the cluster
	Before  Figures       `json:"before"`
	After   Figures       `json:"after"`
}

// A Rollback sends every job back.
type Rollback struct {
	// Forget also removes the migration, so that the routes alone decide again.
	Forget bool `json:"forget,omitempty"`
}

// A Finish ends a migration.
type Finish struct {
	Force bool `json:"force,omitempty"` // even below the full share, or if jobs would be stranded
}

// Finished is the outcome of a [Finish].
type Finished struct {
	Finished bool     `json:"finished"`
	Error    string   `json:"error,omitempty"` // why not
	Stranded []Cause  `json:"stranded"`
	Warnings []string `json:"warnings,omitempty"`
	// Edit is the YAML that replaces `routes` in the settings. The migration goes on applying until it does.
	Edit string `json:"edit,omitempty"`
}

func migrationPath(from, to string) string {
	return "migrations/" + url.PathEscape(from) + "/" + url.PathEscape(to)
}

// Migrations lists the migrations, without the comparisons that [Client.MigrationStatus] makes.
func (c *Client) Migrations(ctx context.Context) (*Migrations, error) {
	return call[Migrations](ctx, c, http.MethodGet, "migrations", nil)
}

// MigrationStatus says how a migration is going.
func (c *Client) MigrationStatus(ctx context.Context, from, to string) (*MigrationStatus, error) {
	return call[MigrationStatus](ctx, c, http.MethodGet, migrationPath(from, to), nil)
}

// StartMigration begins to move recurring jobs. The change must have Percent or Auto.
func (c *Client) StartMigration(ctx context.Context, from, to string, change MigrationChange) (*Migration, error) {
	return call[Migration](ctx, c, http.MethodPost, migrationPath(from, to)+"/start", change)
}

// SetMigration changes a migration that has been started.
func (c *Client) SetMigration(ctx context.Context, from, to string, change MigrationChange) (*Migration, error) {
	return call[Migration](ctx, c, http.MethodPost, migrationPath(from, to)+"/set", change)
}

// RollBack sends new jobs to the old cluster again. Jobs that run on the new one stay there.
func (c *Client) RollBack(ctx context.Context, from, to string, rollback Rollback) (*Migration, error) {
	return call[Migration](ctx, c, http.MethodPost, migrationPath(from, to)+"/rollback", rollback)
}

// FinishMigration ends a migration. A refusal because of stranded jobs is an answer, not an error.
func (c *Client) FinishMigration(ctx context.Context, from, to string, finish Finish) (*Finished, error) {
	path := migrationPath(from, to) + "/finish"
	return call[Finished](ctx, c, http.MethodPost, path, finish, http.StatusUnprocessableEntity)
}
