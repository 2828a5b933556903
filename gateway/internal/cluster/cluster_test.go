package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/gatewaytest"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
	"github.com/yarngate/yarngate/translators"
)

var ann = auth.User{Name: "ann"}

// connect runs a cluster alone, without the watchers that a fleet would add.
func connect(t *testing.T, site *gatewaytest.Site, rm *fakerm.RM, keys ...string) *cluster.Cluster {
	settings := site.Settings(gatewaytest.Cluster("a", rm, keys...))
	c := cluster.New(settings, settings.Clusters[0], cluster.Options{Log: gatewaytest.Log})
	t.Cleanup(wait.InBackground(site.Ctx, c.Run))
	_, err := c.AwaitSession(site.Ctx)
	gatewaytest.Check(t, err)
	return c
}

func TestChangedFiresAtAStallARecoveryAndALoss(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		rm := site.StartRM("3.4.2")
		c := connect(t, site, rm)
		session := c.ResponsiveOrNil()
		rm.Intercept(yarn.GetNewApplication, gatewaytest.Throw(yarn.Exception)) // a new profile is a change too
		expect := func(what string, after time.Duration, want *cluster.Session) {
			t.Helper()
			gatewaytest.Takes(t, after, what, func() { wait.ForChange(site.Ctx, c.Changed(), time.Minute) })
			synctest.Wait()
			if got := c.ResponsiveOrNil(); got != want || (c.Err() == nil) != (want != nil) {
				t.Fatalf("after %s, the session is %p and the error %v; want %p", what, got, c.Err(), want)
			}
		}
		expect("the first count of nodes", time.Second, session)

		rm.Intercept(yarn.GetClusterMetrics, fakerm.Delay(5*time.Second))
		expect("a stall", 3*time.Second, nil)
		if kept, err := c.AwaitSession(site.Ctx); kept != session {
			t.Errorf("a stalled RM has lost its session: %v", err)
		}
		rm.Intercept(yarn.GetClusterMetrics, nil)
		expect("the recovery", 3*time.Second, session)

		time.AfterFunc(300*time.Millisecond, rm.Stop)
		expect("the loss", 300*time.Millisecond, nil)
		time.Sleep(30 * time.Second)
		soon := c.LongDown()
		time.Sleep(time.Millisecond)
		if soon || !c.LongDown() {
			t.Errorf("LongDown is %t after 30s, and %t just after that", soon, c.LongDown())
		}
	})
}

func TestCallEmulatesOnlyWhatItCanAnswerTruthfully(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		rm := site.StartRM("2.2.0")
		session := connect(t, site, rm).ResponsiveOrNil()
		id := yarn.AppID{Timestamp: 7, Number: 1}
		rm.Intercept(yarn.GetApplicationReport, fakerm.Reply(native.Doc{"application_report": native.Doc{
			"host":                        "am-host",
			"yarn_application_state":      "RUNNING",
			"currentApplicationAttemptId": native.Doc{"attemptId": 2},
		}}))
		reply, err := cluster.CallTyped[yarnpb.GetApplicationAttemptsResponse](site.Ctx, session, ann,
			yarn.GetApplicationAttempts, &yarnpb.GetApplicationAttemptsRequest{ApplicationId: id.Proto()})
		gatewaytest.Check(t, err)
		var attempts []string
		for _, a := range reply.GetApplicationAttempts() {
			attempts = append(attempts, a.GetYarnApplicationAttemptState().String()+" on "+a.GetHost())
		}
		if !slices.Equal(attempts, []string{"APP_ATTEMPT_FAILED on N/A", "APP_ATTEMPT_RUNNING on am-host"}) {
			t.Errorf("the attempts are %q", attempts)
		}

		third := yarn.Encode(&yarnpb.GetApplicationAttemptReportRequest{
			ApplicationAttemptId: &yarnpb.ApplicationAttemptId{ApplicationId: id.Proto(), AttemptId: new(int32(3))},
		})
		_, err = session.Call(site.Ctx, ann, yarn.GetApplicationAttemptReport, third, nil)
		if !yarn.Threw(err, yarn.AttemptNotFoundException) {
			t.Errorf("an attempt to come: %v", err)
		}
		if body, err := session.Call(site.Ctx, ann, yarn.GetLabelsToNodes, nil, nil); len(body) > 0 || err != nil {
			t.Errorf("labels: %q, %v", body, err)
		}
		_, err = session.Call(site.Ctx, ann, yarn.GetResourceProfiles, nil, nil)
		if !yarn.Threw(err, yarn.FeatureNotEnabledException) {
			t.Errorf("profiles: %v", err)
		}
		_, err = session.Call(site.Ctx, ann, yarn.MoveApplicationAcrossQueues, nil, nil)
		_, unsupported := errors.AsType[*translators.UnsupportedError](err)
		if !unsupported || !strings.Contains(err.Error(), `cluster "a" runs Hadoop 2.2.0`) {
			t.Errorf("a move: %v", err)
		}
	})
}

// The queue sends a job to another cluster only after ErrNotSent, so that mark must never be on a call that ran.
func TestAnErrorTellsWhetherTheCallMayHaveRun(t *testing.T) {
	hangUp := func(context.Context, fakerm.Call, func() (native.Doc, error)) (native.Doc, error) {
		return nil, fakerm.ErrHangUp
	}
	for name, test := range map[string]struct {
		hook               fakerm.Hook
		retriable, notSent bool
	}{
		"an exception": {gatewaytest.Throw(yarn.Exception), false, false},
		"a lost reply": {hangUp, true, false},
		"a standby":    {gatewaytest.Throw(hrpc.StandbyException), true, true},
	} {
		gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
			rm := site.StartRM("3.4.2")
			rm.Intercept(yarn.ForceKillApplication, test.hook)
			err := connect(t, site, rm).ResponsiveOrNil().Kill(site.Ctx, ann, yarn.AppID{}, "")
			_, thrown := errors.AsType[*hrpc.Error](err)
			notSent := errors.Is(err, hrpc.ErrNotSent)
			if yarn.IsRetriable(err) != test.retriable || thrown == test.retriable || notSent != test.notSent {
				t.Errorf("%s gives %#v", name, err)
			}
		})
	}
}

func TestOneUserGetsHalfOfMaxCalls(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		rm := site.StartRM("3.4.2")
		rm.Intercept(yarn.ForceKillApplication, fakerm.Delay(time.Second))
		session := connect(t, site, rm, "max_calls: 2").ResponsiveOrNil()
		var calls sync.WaitGroup
		defer calls.Wait()
		for i, user := range []string{"ann", "ann", "bob", "cyd"} {
			calls.Go(func() {
				err := session.Kill(site.Ctx, auth.User{Name: user}, yarn.AppID{}, "")
				if refused := errors.Is(err, hrpc.ErrNotSent); refused != (i%2 == 1) {
					t.Errorf("call %d, of %s: %v", i, user, err)
				}
			})
			synctest.Wait()
		}
	})
}

func TestBestErrorPrefersARefusalThenALackOfTheFeature(t *testing.T) {
	down := fmt.Errorf("a is %w", yarn.ErrUnavailable)
	lacks := yarn.Throw(yarn.FeatureNotEnabledException, "no profiles")
	refusal := yarn.Throw(yarn.Exception, "no")
	for _, test := range []struct {
		errs []error
		want error
	}{
		{[]error{down, lacks, refusal}, refusal},
		{[]error{&translators.UnsupportedError{}, refusal}, refusal},
		{[]error{refusal, errors.New("a later one")}, refusal},
		{[]error{down, lacks}, lacks},
		{[]error{hrpc.ErrBusy, down}, down},
	} {
		got := cluster.BestError(test.errs)
		if !errors.Is(got, test.want) || yarn.IsRetriable(got) != yarn.IsRetriable(test.want) {
			t.Errorf("chose %v, want %v", got, test.want)
		}
	}
}

func TestAConfPageThatMentionsAnIPCPortIsRead(t *testing.T) {
	gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
		const note = "8032 is a Hadoop IPC port"
		rm := site.StartRM("3.4.2")
		rm.Configure("site.note", note)
		if got := connect(t, site, rm).Profile().Setting("site.note"); got != note {
			t.Errorf("the setting is %q, want %q", got, note)
		}
	})
}
