package e2e

import (
	"strings"
	"testing"

	"github.com/yarngate/yarngate/internal/native"
)

// submitLater starts a submit that is expected to be parked.
func (c caller) submitLater() (string, <-chan error) {
	id := c.newID()
	return id, inBackground(func() error { return c.try("submitApplication", native.Submission(id, nil, nil)) })
}

func TestAFullQueueParksCallsAndGivesRoomToWhoHasLeast(t *testing.T) {
	onBothJournals(t, func(t *testing.T, state string) {
		rm := downFake(t, "3.4.2")
		g := startGateway(t, "%s%squeue: {max_jobs: 3, max_parked: 3}", clustersOf(rm), state)
		as := func(user string) caller { return dial(t, g.Address, "3.4.2", user) }
		alice, leaving := as("alice"), as("carol")
		first, second, third := alice.submit("", nil), alice.submit("", nil), alice.submit("", nil)
		fourth, alicesCall := alice.submitLater()
		awaitParked(t, g, 1)
		_, err := alice.trySubmit("", nil)
		wantError(t, err, "ConnectException") // her half of the places is taken
		bobs, bobsCall := as("bob").submitLater()
		_, _ = leaving.submitLater()
		awaitParked(t, g, 3)

		_, err = as("dave").trySubmit("", nil)
		wantError(t, err, "ConnectException", "the queue is full", "3 calls are waiting")
		alice.do("submitApplication", native.Submission(first, map[string]string{"YARNGATE_CLUSTER": ""}, nil)) // a repeat needs no room
		leaving.Close()
		awaitParked(t, g, 2)

		alice.do("forceKillApplication", byID(first))
		check(t, <-bobsCall)
		awaitParked(t, g, 1)
		check(t, rm.Start())
		check(t, <-alicesCall)
		awaitEmptyQueue(t, g)
		wantSet(t, rm.Started(), second, third, fourth, bobs)
	})
}

func TestEachLimitEndsInTheRetrySignal(t *testing.T) {
	t.Parallel()
	large := doc{"am_container_spec": doc{"resource": doc{"memory": 128}, "command": []string{strings.Repeat("x", 600)}}}
	for limit, othersFit := range map[string]bool{"max_jobs: 1": false, "max_bytes: 1kB": false, "max_user_jobs: 1": true, "max_user_bytes: 1kB": true} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			rm := downFake(t, "3.4.2")
			g := startGateway(t, "%squeue: {hold: 100ms, %s}", clustersOf(rm), limit)
			alice := dial(t, g.Address, "2.1.0-beta", "alice")
			alice.submit("", large)
			id, err := alice.trySubmit("", large)
			wantError(t, err, "ConnectException", "is full")
			if _, err := dial(t, g.Address, "3.4.2", "bob").trySubmit("", large); (err == nil) != othersFit {
				t.Errorf("another user: %v", err)
			}

			// An alpha client would not survive that signal, so it stays parked while later clients come and go.
			alpha := dial(t, g.Address, "2.0.5-alpha", "alice")
			held := inBackground(func() error { return alpha.try("submitApplication", native.Submission(alpha.newID(), nil, large)) })
			awaitParked(t, g, 1)
			_, err = alice.trySubmit("", large)
			wantError(t, err, "ConnectException")
			check(t, rm.Start())
			check(t, <-held)
			if awaitEmptyQueue(t, g); rm.Starts(id) > 0 {
				t.Error("a job that was not acknowledged has run")
			}
		})
	}
}

func TestRealClientsSurviveBackPressure(t *testing.T) {
	for _, release := range releases() {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			jvm, rm := sharedJVM(t, release), downFake(t, "3.4.2")
			g := startGateway(t, "%squeue: {hold: 200ms, max_jobs: 1}", clustersOf(rm))
			// Only the pause between tries is shortened.
			alice := jvm.Client(g.Address, "alice", "yarn.resourcemanager.connect.retry-interval.ms=300", "yarn.resourcemanager.connect.retry_interval.secs=1")
			must(alice.Submit(t.Context()))(t)
			parked := inBackground(func() error {
				_, err := alice.Submit(t.Context())
				return err
			})
			if native.Release(release).Alpha() {
				awaitParked(t, g, 1)
			} else {
				check(t, g.AwaitLog(t.Context(), "told a client to try again", 2))
			}
			check(t, rm.Start())
			check(t, <-parked)
			awaitStarts(t, rm, 2)
		})
	}
}
