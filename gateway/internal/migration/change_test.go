package migration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
)

func TestGoingOnAfterAStopStartsANewComparisonEvenAfterManyPins(t *testing.T) {
	e := &edit{now: time.Now()}
	m := &journal.Migration{From: "a", To: "b", State: journal.Stopped, Auto: true, Since: e.now.Add(-time.Hour)}
	e.decide(m, "stop", "", "jobs fail more often")
	pins := map[string]string{}
	for i := range maxDecisions {
		pins[fmt.Sprintf("%012x", i)] = "a"
	}
	for _, change := range []api.MigrationChange{{Pins: pins}, {Auto: new(true)}} {
		if err := e.apply(m, "set", change); err != nil {
			t.Fatal(err)
		}
	}
	if m.State != journal.Moving || !m.Since.Equal(e.now) {
		t.Errorf("it is %s, and compares the runs of the last %s", m.State, e.now.Sub(m.Since))
	}
}

func TestADecisionGivesTheStepTimeThatWasSet(t *testing.T) {
	if got := describeChange(api.MigrationChange{StepSeconds: new(1.5)}); !strings.HasSuffix(got, " 1.5s") {
		t.Errorf("it says %q", got)
	}
}
