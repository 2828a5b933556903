package sim

import (
	"strings"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/native"
)

func TestAFullQueueParksCallsAndGivesRoomToWhoHasLeast(t *testing.T) {
	onBothJournals(t, func(t testing.TB, state string) {
		rm := DownFake(t, "3.4.2")
		g := StartGateway(t, "%s%squeue: {max_jobs: 3, max_parked: 3}", ClustersOf(rm), state)
		as := func(user string) Caller { return Dial(t, g.Address, "3.4.2", user) }
		alice, leaving := as("alice"), as("carol")
		first := alice.Submit("", nil)
		second := alice.Submit("", nil)
		third := alice.Submit("", nil)
		fourth, alicesCall := alice.SubmitLater()
		AwaitParked(t, g, 1)
		_, err := alice.TrySubmit("", nil)
		WantError(t, err, "ConnectException") // her half of the places is taken
		bobs, bobsCall := as("bob").SubmitLater()
		_, _ = leaving.SubmitLater()
		AwaitParked(t, g, 3)

		_, err = as("dave").TrySubmit("", nil)
		WantError(t, err, "ConnectException", "the queue is full", "3 calls are waiting")
		// A repeat needs no room.
		alice.Invoke("submitApplication", native.Submission(first, Env{"YARNGATE_CLUSTER": ""}, nil))
		leaving.Close()
		AwaitParked(t, g, 2)

		alice.Invoke("forceKillApplication", ByID(first))
		Check(t, <-bobsCall)
		AwaitParked(t, g, 1)
		Check(t, rm.Start())
		Check(t, <-alicesCall)
		AwaitEmptyQueue(t, g)
		WantSet(t, rm.Started(), second, third, fourth, bobs)
	})
}

func TestEachLimitEndsInTheRetrySignal(t *testing.T) {
	t.Parallel()
	large := Doc{
		"am_container_spec": Doc{"resource": Doc{"memory": 128}, "command": []string{strings.Repeat("x", 600)}},
	}
	for limit, othersFit := range map[string]bool{
		"max_jobs: 1":         false,
		"max_bytes: 1kB":      false,
		"max_user_jobs: 1":    true,
		"max_user_bytes: 1kB": true,
	} {
		t.Run(limit, func(t *testing.T) {
			Simulate(t, func(t testing.TB) {
				rm := DownFake(t, "3.4.2")
				g := StartGateway(t, "%squeue: {%s}", ClustersOf(rm), limit)
				alice := Dial(t, g.Address, "2.1.0-beta", "alice")
				alice.Submit("", large)
				began := time.Now()
				id, err := alice.TrySubmit("", large)
				wantTook(t, began, defaultHold)
				WantError(t, err, "ConnectException", "is full")
				if _, err := Dial(t, g.Address, "3.4.2", "bob").TrySubmit("", large); (err == nil) != othersFit {
					t.Errorf("another user: %v", err)
				}

				// An alpha client would not survive that signal, so it stays parked while later clients come and go.
				alpha := Dial(t, g.Address, "2.0.5-alpha", "alice")
				held := InBackground(func() error {
					return alpha.Try("submitApplication", native.Submission(alpha.NewID(), nil, large))
				})
				AwaitParked(t, g, 1)
				_, err = alice.TrySubmit("", large)
				WantError(t, err, "ConnectException")
				Check(t, rm.Start())
				Check(t, <-held)
				AwaitEmptyQueue(t, g)
				if rm.Starts(id) > 0 {
					t.Error("a job that was not acknowledged has run")
				}
			})
		})
	}
}
