package submission

import (
	"context"
	"fmt"

	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func (p *Planner) queuesOn(ctx context.Context) func(cluster string) *scheduler.Model {
	return func(cluster string) *scheduler.Model { return p.Members.Get(cluster).AwaitQueues(ctx) }
}

func (j *Job) mayHaveQueue(cluster string) bool {
	model := j.planner.Members.Get(cluster).Queues().Model
	queue := model.Find(j.facts.Queue)
	return model == nil || queue != nil && !queue.Parent
}

// spellQueue gives a submission the name of its queue that its home understands. Every send passes here, so this is
// the last guard against a job that would end the RM.
func (j *Job) spellQueue(
	ctx context.Context, submission *yarnpb.ApplicationSubmissionContext, home *fleet.Member,
) error {
	model := home.AwaitQueues(ctx)
	if model == nil && scheduler.MayBeFatal(j.facts.Queue) {
		return fmt.Errorf("cluster %q has not told its queues, and the name %.100q could end its ResourceManager",
			home.Name, j.facts.Queue)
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
	return fmt.Sprintf("the nearest queue to %.100q is %q", name, model.Nearest(name))
}
