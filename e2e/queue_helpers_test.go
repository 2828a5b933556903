package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/pgtest"
)

func NewDatabase(t testing.TB) string {
	t.Helper()
	pgtest.Need(t)
	server := Share(t, "postgres", func(string) (*pgtest.Server, error) { return pgtest.Start(context.Background()) })
	return Must(server.NewDatabase(t.Context()))(t)
}

// onBothJournals gives a test the line of settings that chooses each journal.
func onBothJournals(t *testing.T, test func(t *testing.T, state string)) {
	t.Parallel()
	t.Run("bbolt", func(t *testing.T) {
		t.Parallel()
		test(t, "")
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		test(t, "state: "+NewDatabase(t)+"\n")
	})
}

// DownFake is an RM with recovery on that is not running yet.
func DownFake(t testing.TB, release string) *fakerm.RM {
	rm := fakerm.New(release)
	rm.SetRecovery(true)
	t.Cleanup(rm.Close)
	return rm
}

func RecoveringFake(t testing.TB, release string) *fakerm.RM {
	rm := DownFake(t, release)
	Check(t, rm.Start())
	return rm
}

// HangUp loses the reply, after the call has taken effect or before.
func HangUp(takesEffect bool) fakerm.Hook {
	return func(_ context.Context, _ fakerm.Call, answer func() (Doc, error)) (Doc, error) {
		if takesEffect {
			_, _ = answer()
		}
		return nil, fakerm.ErrHangUp
	}
}

func AwaitStarts(t testing.TB, rm *fakerm.RM, count int) []string {
	t.Helper()
	Eventually(t, fmt.Sprint(count, " jobs to start"), func() error { return Holds(len(rm.Started()) >= count) })
	return rm.Started()
}

func QueueOf(t testing.TB, g *gate.Gateway) *api.Queue {
	t.Helper()
	return Must((&api.Client{Address: g.Address}).Queue(t.Context(), api.QueueQuery{}))(t)
}

func AwaitParked(t testing.TB, g *gate.Gateway, calls int) {
	t.Helper()
	Eventually(t, fmt.Sprint(calls, " parked calls"), func() error { return Holds(QueueOf(t, g).ParkedCalls == calls) })
}

func AwaitEmptyQueue(t testing.TB, g *gate.Gateway) {
	t.Helper()
	Eventually(t, "the queue to drain", func() error {
		if queue := QueueOf(t, g); queue.TotalJobs > 0 {
			return fmt.Errorf("it has %d jobs, such as %+v", queue.TotalJobs, queue.Jobs[:min(len(queue.Jobs), 1)])
		}
		return nil
	})
}

// Command runs yarngate with a gateway's config. An error holds what it printed.
func Command(g *gate.Gateway, words string) (string, error) {
	settings := []string{"--config", g.Config}
	if g.Config == "" {
		settings = []string{"--gateway", g.Address, "--state", filepath.Join(g.Dir, "yarngate-state")}
	}
	run := exec.Command(binary, append(strings.Fields(words), settings...)...)
	var complaint strings.Builder
	run.Stderr = &complaint
	output, err := run.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &complaint)
	}
	return string(output), err
}

func CommandJSON(t testing.TB, g *gate.Gateway, words string) (reply Doc) {
	t.Helper()
	Check(t, json.Unmarshal([]byte(Must(Command(g, words+" --json"))(t)), &reply))
	return reply
}

// Unwelcome is a job that an RM with refuseUnwelcome turns down, for a reason that the gateway cannot foresee.
var Unwelcome = Doc{"application_name": "unwelcome"}

func RefuseUnwelcome(rm *fakerm.RM) *fakerm.RM {
	rm.Intercept("submitApplication", func(_ context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
		if call.Request.Get("application_submission_context.application_name") == "unwelcome" {
			return nil, &hrpc.Error{Class: "org.apache.hadoop.yarn.exceptions.InvalidResourceRequestException", Message: "the RM's own reason"}
		}
		return answer()
	})
	return rm
}
