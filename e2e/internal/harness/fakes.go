package harness

import (
	"context"
	"fmt"
	"testing"

	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
)

func StartFake(t testing.TB, release string) *fakerm.RM {
	t.Helper()
	rm := fakerm.New(release)
	t.Cleanup(rm.Close)
	Check(t, rm.Start())
	return rm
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

func RestartFake(t testing.TB, rm *fakerm.RM) {
	t.Helper()
	rm.Stop()
	Check(t, rm.Start())
}

func WithGPULabel(rm *fakerm.RM) *fakerm.RM {
	rm.Intercept("getClusterNodeLabels", func(_ context.Context, _ fakerm.Call, next func() (Doc, error)) (Doc, error) {
		if _, err := next(); err != nil { // the release has no labels
			return nil, err
		} else if native.Release(rm.Release()).Predates("2.8") {
			return Doc{"nodeLabels": []string{"gpu"}}, nil
		}
		return Doc{"nodeLabels": []Doc{{"name": "gpu"}}}, nil
	})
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

func AwaitStart(t testing.TB, rm *fakerm.RM, id string) {
	t.Helper()
	Eventually(t, "the start of "+id, func() error { return Holds(rm.Starts(id) == 1) })
}

func AwaitStarts(t testing.TB, rm *fakerm.RM, count int) []string {
	t.Helper()
	Eventually(t, fmt.Sprint(count, " jobs to start"), func() error { return Holds(len(rm.Started()) >= count) })
	return rm.Started()
}
