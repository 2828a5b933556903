package submission

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func (p *Planner) queuesOn(ctx context.Context) func(cluster string) *scheduler.Model {
	return func(cluster string) *scheduler.Model { return p.Members.Get(cluster).AwaitQueues(ctx) }
}

// CheckMove returns nil if one of the clusters would let the job be moved into the queue that it now names.
func (j *Job) CheckMove(ctx context.Context, clusters []string) error {
	var reasons []string
	var unknown error
	for _, name := range clusters {
		member := j.planner.Members.Get(name)
		view := member.View()
		view.MaySubmit = member.KnownACLs(ctx, j.user)
		queue := view.Queues.Find(view.Queues.Rename(j.facts.Queue))
		var reason string
		switch {
		case !view.Queues.Known():
			unknown = fmt.Errorf("the queues of cluster %q are %w", name, yarn.ErrUnavailable)
			continue
		case queue == nil || queue.Parent:
			reason = "has no such leaf queue"
		case queue.Stopped:
			reason = "has stopped that queue"
		case view.Denies(queue):
			reason = "does not let user " + j.facts.User + " submit to it"
		default:
			return nil
		}
		reasons = append(reasons, fmt.Sprintf("cluster %q %s", name, reason))
	}
	why := cmp.Or(strings.Join(reasons, "; "), "the clusters that have it have rejected the job")
	return cmp.Or(unknown, fmt.Errorf("the job cannot be moved to %.100q: %s", j.facts.Queue, why))
}

// spellQueue gives a submission the name of its queue that its home understands. Every send passes here, so this is
// the last guard against a job that would end the RM.
func (j *Job) spellQueue(
	ctx context.Context, submission *yarnpb.ApplicationSubmissionContext, home *fleet.Member,
) error {
	model := home.AwaitQueues(ctx)
	if name := model.Rename(j.facts.Queue); !model.Known() && scheduler.MayBeFatal(name) {
		return fmt.Errorf("cluster %q has not told its queues, and the name %.100q could end its ResourceManager",
			home.Name, name)
	}
	answer := model.Resolve(j.facts.ForScheduler())
	if answer.Fatal {
		return fmt.Errorf("cluster %q %s", home.Name, answer.Rejection)
	}
	if submission.GetReservationId() != nil { // no rule moves it, and its plan is no leaf
		answer.Spelling = model.Spell(j.facts.Queue)
	}
	if answer.Spelling != j.facts.Queue {
		submission.Queue = &answer.Spelling
	}
	return nil
}

func suggestQueue(model *scheduler.Model, name string) string {
	name = model.Rename(name)
	return fmt.Sprintf("the nearest queue to %.100q is %q", name, model.Nearest(name))
}
