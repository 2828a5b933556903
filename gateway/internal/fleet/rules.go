package fleet

import (
	"context"
	"reflect"

	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/wait"
)

// recallRules gives a new member the rules that its cluster had when a gateway last reached it.
func (m *Member) recallRules(ctx context.Context) {
	if stored, found, err := m.journal.ClusterRules(m.Name).Get(ctx); found && err == nil {
		m.RecallRules(stored)
	}
}

// storeRules writes the rules to the journal whenever they change, and wakes the jobs that wait, until ctx ends.
func (m *Member) storeRules(ctx context.Context) {
	var stored auth.Reading
	seen := m.Rules()
	for ctx.Err() == nil {
		changed := m.Changed()
		pause := wait.Forever
		rules := m.Rules()
		if rules != seen {
			seen = rules
			m.set.changed.Broadcast()
		}
		if reading := rules.Reading(); m.ResponsiveOrNil() != nil && !reflect.DeepEqual(reading, stored) {
			if m.journal.ClusterRules(m.Name).Put(ctx, reading) == nil {
				stored = reading
			} else {
				pause = storeRetry
			}
		}
		wait.ForChange(ctx, changed, pause)
	}
}
