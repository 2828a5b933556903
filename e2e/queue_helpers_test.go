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

func newDatabase(t testing.TB) string {
	t.Helper()
	pgtest.Need(t)
	server := share(t, "postgres", func(string) (*pgtest.Server, error) { return pgtest.Start(context.Background()) })
	return must(server.NewDatabase(t.Context()))(t)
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
		test(t, "state: "+newDatabase(t)+"\n")
	})
}

// downFake is an RM with recovery on that is not running yet.
func downFake(t testing.TB, release string) *fakerm.RM {
	rm := fakerm.New(release)
	rm.SetRecovery(true)
	t.Cleanup(rm.Close)
	return rm
}

func recoveringFake(t testing.TB, release string) *fakerm.RM {
	rm := downFake(t, release)
	check(t, rm.Start())
	return rm
}

// hangUp loses the reply, after the call has taken effect or before.
func hangUp(takesEffect bool) fakerm.Hook {
	return func(_ context.Context, _ fakerm.Call, answer func() (doc, error)) (doc, error) {
		if takesEffect {
			_, _ = answer()
		}
		return nil, fakerm.ErrHangUp
	}
}

func awaitStarts(t testing.TB, rm *fakerm.RM, count int) []string {
	t.Helper()
	eventually(t, fmt.Sprint(count, " jobs to start"), func() error { return holds(len(rm.Started()) >= count) })
	return rm.Started()
}

func queueOf(t testing.TB, g *gate.Gateway) *api.Queue {
	t.Helper()
	return must((&api.Client{Address: g.Address}).Queue(t.Context(), api.QueueQuery{}))(t)
}

func awaitParked(t testing.TB, g *gate.Gateway, calls int) {
	t.Helper()
	eventually(t, fmt.Sprint(calls, " parked calls"), func() error { return holds(queueOf(t, g).ParkedCalls == calls) })
}

func awaitEmptyQueue(t testing.TB, g *gate.Gateway) {
	t.Helper()
	eventually(t, "the queue to drain", func() error {
		if queue := queueOf(t, g); queue.TotalJobs > 0 {
			return fmt.Errorf("it has %d jobs, such as %+v", queue.TotalJobs, queue.Jobs[:min(len(queue.Jobs), 1)])
		}
		return nil
	})
}

// command runs yarngate with a gateway's config. An error holds what it printed.
func command(g *gate.Gateway, words string) (string, error) {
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

func commandJSON(t testing.TB, g *gate.Gateway, words string) (reply doc) {
	t.Helper()
	check(t, json.Unmarshal([]byte(must(command(g, words+" --json"))(t)), &reply))
	return reply
}

// unwelcome is a job that an RM with refuseUnwelcome turns down, for a reason that the gateway cannot foresee.
var unwelcome = doc{"application_name": "unwelcome"}

func refuseUnwelcome(rm *fakerm.RM) *fakerm.RM {
	rm.Intercept("submitApplication", func(_ context.Context, call fakerm.Call, answer func() (doc, error)) (doc, error) {
		if call.Request.Get("application_submission_context.application_name") == "unwelcome" {
			return nil, &hrpc.Error{Class: "org.apache.hadoop.yarn.exceptions.InvalidResourceRequestException", Message: "the RM's own reason"}
		}
		return answer()
	})
	return rm
}
