package harness

import (
	"context"
	"fmt"
	"testing"

	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/memnet"
	"github.com/yarngate/yarngate/internal/native"
)

func newFake(t testing.TB, release string) (rm *fakerm.RM) {
	if n := memnet.From(t.Context()); n != nil {
		rm = fakerm.NewOn(n, release)
	} else {
		rm = fakerm.New(release)
	}
	t.Cleanup(rm.Close)
	return rm
}

// StartFake returns a running RM with recovery off.
func StartFake(t testing.TB, release string) *fakerm.RM {
	t.Helper()
	rm := newFake(t, release)
	Check(t, rm.Start())
	return rm
}

// DownFake is an RM with recovery on that is not running yet.
func DownFake(t testing.TB, release string) *fakerm.RM {
	rm := newFake(t, release)
	rm.SetRecovery(true)
	return rm
}

// RecoveringFake returns a running RM with recovery on.
func RecoveringFake(t testing.TB, release string) *fakerm.RM {
	rm := DownFake(t, release)
	Check(t, rm.Start())
	return rm
}

// RestartFake crashes an RM and starts it again.
func RestartFake(t testing.TB, rm *fakerm.RM) {
	t.Helper()
	rm.Stop()
	Check(t, rm.Start())
}

// WithGPULabel gives an RM the node label "gpu", if its release has labels.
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

// Unwelcome is a job that an RM with RefuseUnwelcome turns down, for a reason that the gateway cannot foresee.
var Unwelcome = Doc{"application_name": "unwelcome"}

// RefuseUnwelcome has an RM refuse the job [Unwelcome].
func RefuseUnwelcome(rm *fakerm.RM) *fakerm.RM {
	rm.Intercept("submitApplication",
		func(_ context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
			if call.Request.Get("application_submission_context.application_name") == "unwelcome" {
				return nil, &hrpc.Error{
					Class:   "org.apache.hadoop.yarn.exceptions.InvalidResourceRequestException",
					Message: "the RM's own reason",
				}
			}
			return answer()
		})
	return rm
}

// AwaitStart waits until a job has started on an RM exactly once.
func AwaitStart(t testing.TB, rm *fakerm.RM, id string) {
	t.Helper()
	Eventually(t, "the start of "+id, func() error { return Holds(rm.Starts(id) == 1) })
}

// AwaitStarts waits until at least so many jobs have started on an RM, and returns their ids in order.
func AwaitStarts(t testing.TB, rm *fakerm.RM, count int) []string {
	t.Helper()
	Eventually(t, fmt.Sprint(count, " jobs to start"), func() error { return Holds(len(rm.Started()) >= count) })
	return rm.Started()
}

// WithACLs turns on an RM's ACLs, as far as its /conf page tells. Its only admin is "yarn".
func WithACLs(rm *fakerm.RM) *fakerm.RM {
	rm.Configure("yarn.acl.enable", "true")
	rm.Configure("yarn.admin.acl", "yarn")
	return rm
}
