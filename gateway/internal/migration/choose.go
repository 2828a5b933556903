// Package migration moves recurring jobs from one cluster to another in steps. It keeps the migrations, says which
// jobs each has chosen, compares their runs before and after, and steers those that are automatic.
//
// It never touches a job that has a cluster, and never submits one.
package migration

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/gateway/internal/recurring"
	"github.com/yarngate/yarngate/internal/glob"
)

// A Chooser is a migration with its patterns compiled. It is never changed.
type Chooser struct {
	*journal.Migration
	user, queue, kind *regexp.Regexp // nil matches anything
}

// NewChooser takes a migration that nothing will change.
func NewChooser(m *journal.Migration) *Chooser {
	return &Chooser{
		Migration: m,
		user:      glob.Compile(false, m.Users...),
		queue:     glob.Compile(false, m.Queues...),
		kind:      glob.Compile(true, m.Types...),
	}
}

// Covers tells whether a recurring job is in the migration's scope.
func (c *Chooser) Covers(key recurring.Key) bool {
	matches := func(pattern *regexp.Regexp, text string) bool { return pattern == nil || pattern.MatchString(text) }
	return matches(c.user, key.User) && matches(c.queue, key.Queue) && matches(c.kind, key.Type)
}

// CoversAll tells whether the migration's scope is empty, so that it has every job.
func (c *Chooser) CoversAll() bool { return len(c.Users)+len(c.Queues)+len(c.Types) == 0 }

// Choose says whether a job is to move. parent is the job that has submitted it, or nil.
func (c *Chooser) Choose(key recurring.Key, parent *journal.Application) place.Move {
	move := place.Move{From: c.From, To: c.To}
	switch pin := c.Pins[key.ID]; {
	case c.State == journal.RolledBack:
		move.Why = "it has been rolled back"
	case pin.Cluster != "":
		move.Chosen = pin.Cluster == c.To
		move.HeldBack = pin.Auto
		move.Why = fmt.Sprintf("the recurring job %s is pinned to %q", key.ID, pin.Cluster)
	case parent != nil && (parent.Cluster == c.From || parent.Cluster == c.To && parent.MovedFrom == c.From):
		move.Chosen = parent.Cluster == c.To
		move.HeldBack = !move.Chosen && c.Covers(key)
		move.Why = fmt.Sprintf("the job follows its parent, %s, on %q", parent.ID, parent.Cluster)
	case !c.Covers(key):
		move.Why = "the job is not among its users, queues and types"
	default:
		move.Chosen = key.Percentile() <= c.Percent
		move.Why = fmt.Sprintf("it is at %d%%, and the recurring job %s moves at %d%%",
			c.Percent, key.ID, key.Percentile())
	}
	return move
}

// A Set is all the migrations at one moment.
type Set []*Chooser

// Leaves tells whether a migration leaves one of the clusters.
func (s Set) Leaves(clusters []string) bool {
	return slices.ContainsFunc(s, func(c *Chooser) bool { return slices.Contains(clusters, c.From) })
}

// Moves returns the choice of each migration that leaves one of a job's candidates.
func (s Set) Moves(candidates []string, key recurring.Key, parent *journal.Application) (moves []place.Move) {
	for _, c := range s {
		if slices.Contains(candidates, c.From) {
			moves = append(moves, c.Choose(key, parent))
		}
	}
	return moves
}

// Find returns nil if there is no such migration.
func (s Set) Find(from, to string) *Chooser {
	for _, c := range s {
		if c.From == from && c.To == to {
			return c
		}
	}
	return nil
}
