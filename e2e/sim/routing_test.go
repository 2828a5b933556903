package sim

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wire"
)

// TestEveryPairOnFakes is the quick twin of the matrix. It also calls every merged method that the client has.
func TestEveryPairOnFakes(t *testing.T) {
	t.Parallel()
	for _, server := range AllReleases() {
		t.Run("cluster="+server, func(t *testing.T) {
			Simulate(t, func(t testing.TB) {
				rm := StartFake(t, server)
				g := StartGateway(t, "clusters: [{name: a, rpc: [%q]}]", rm.Address)
				for _, client := range AllReleases() {
					c := Dial(t, g.Address, client, "alice")
					id := c.Submit("", Doc{"application_name": client})
					// The first word of the command starts the agent.
					Want(t, rm.Submission(id), "application_name", client, "am_container_spec.command.1", "sleep 60")
					Want(t, c.Report(id), "user", "alice", "host", "am-host")
					Want(t, c.Invoke("getClusterNodes", nil), "nodeReports.0.capability.memory", "65536")
					if !slices.Contains(c.List(nil), id) {
						t.Errorf("a %s client does not see its job", client)
					}
					for method := range strings.FieldsSeq(
						`getClusterMetrics getQueueUserAcls getNodeToLabels getLabelsToNodes getClusterNodeLabels
					getResourceTypeInfo getClusterNodeAttributes getAttributesToNodes
						getNodesToAttributes getNewReservation`) {
						if c.Release.HasMethod(method) {
							c.Invoke(method, nil)
						}
					}
					c.Invoke("forceKillApplication", ByID(id))
					Want(t, c.Report(id), "yarn_application_state", "KILLED")
					if c.Release.HasField("KillApplicationResponse", "is_kill_completed") {
						Want(t, c.Invoke("forceKillApplication", ByID(id)), "is_kill_completed", "true")
					}
				}
			})
		})
	}
}

func TestRoutesHintsAndNeedsChooseTheCluster(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		old, recent := StartFake(t, "2.2.0"), WithGPULabel(StartFake(t, "3.4.2"))
		g := InFrontOf(t, "routes:\n- {match: {queue: 'etl*'}, to: [b]}\n- {match: {user: alice}, to: [a, b]}",
			old, recent)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		label := Doc{"node_label_expression": "gpu"}
		for name, c := range map[string]struct {
			id   string
			home *fakerm.RM
		}{
			"first of its route": {alice.Submit("", nil), old},
			"by queue":           {alice.Submit("", Doc{"queue": "etl-daily"}), recent},
			"by hint":            {alice.Submit("b", nil), recent},
			"by need":            {alice.Submit("", label), recent},
		} {
			if c.home.Starts(c.id) != 1 || old.Starts(c.id)+recent.Starts(c.id) != 1 {
				t.Errorf("%s: it started %d and %d times", name, old.Starts(c.id), recent.Starts(c.id))
			}
		}
		sent := old.Calls("submitApplication") + recent.Calls("submitApplication")
		_, err := alice.TrySubmit("a", label)
		WantError(t, err, "YarnException", `cluster "a"`, "2.2.0", "node_label_expression")
		_, err = alice.TrySubmit("a", Doc{"queue": "etl"})
		WantError(t, err, "YarnException", "route leads only to b")
		_, err = Dial(t, g.Address, "2.0.5-alpha", "bob").TrySubmit("", nil)
		WantError(t, err, "YarnRemoteExceptionPBImpl", `no route of the gateway matches user "bob"`)
		_, err = alice.TrySubmit("", Doc{"resource": nil})
		WantError(t, err, "InvalidResourceRequestException")
		_, err = alice.TrySubmit("", Doc{"application_name": strings.Repeat("n", 70_000)})
		WantError(t, err, "over the limit of 65536")
		if now := old.Calls("submitApplication") + recent.Calls("submitApplication"); now != sent {
			t.Errorf("%d refused jobs were sent", now-sent)
		}
	})
}

func TestAnIDIsUsedOnce(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := RefuseUnwelcome(StartFake(t, "2.2.0"))
		g := InFrontOf(t, "", rm)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		id := alice.NewID()
		job := native.Submission(id, nil, nil)

		WantError(t, alice.Try("submitApplication", native.Submission(id, nil, Unwelcome)),
			"InvalidResourceRequestException", "the RM's own reason")
		WantText(t, alice.AwaitReport(id, "yarn_application_state", "FAILED").Get("diagnostics"),
			"refused", "the RM's own reason")
		var repeats sync.WaitGroup
		for range 8 {
			repeats.Go(func() {
				if err := alice.Try("submitApplication", job); err != nil {
					t.Error(err)
				}
			})
		}
		repeats.Wait()
		WantError(t, Dial(t, g.Address, "3.4.2", "mallory").Try("submitApplication", job),
			"YarnException", "already used")
		WantError(t, alice.Try("submitApplication", native.Submission(id, nil, Doc{"application_name": "other"})),
			"already used")
		if rm.Starts(id) != 1 {
			t.Errorf("it started %d times", rm.Starts(id))
		}
	})
}

func TestApplicationsSubmittedStraightToAClusterAreFound(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		a, b := StartFake(t, "2.0.5-alpha"), StartFake(t, "2.7.7")
		straight := Dial(t, b.Address, "2.7.7", "alice")
		ended := straight.Submit("", nil)
		b.SetState(ended, "FINISHED")
		g := InFrontOf(t, "", a, b)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		alpha := Dial(t, g.Address, "2.0.5-alpha", "alice")

		live := straight.Submit("", nil)
		alice.Invoke("forceKillApplication", ByID(live))
		Want(t, alpha.Report(live), "yarn_application_state", "KILLED")
		const unknown = "application_5_0001"
		WantError(t, alice.Try("getApplicationReport", ByID(unknown)), "ApplicationNotFoundException")
		Want(t, alpha.Invoke("getApplicationReport", ByID(unknown)), "application_report", "")
		WantError(t, alpha.Try("forceKillApplication", ByID(unknown)), "YarnRemoteExceptionPBImpl")

		a.Stop()
		Want(t, alice.Report(ended), "final_application_status", "APP_SUCCEEDED")
		WantError(t, alice.Try("getApplicationReport", ByID(unknown)), "ConnectException", `cluster "a" is unavailable`)
	})
}

func TestMethodsThatAnOldClusterLacks(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "2.2.0")
		alice := Dial(t, InFrontOf(t, "", rm).Address, "3.5.0", "alice")
		id := alice.Submit("", nil)
		rm.SetState(id, "RUNNING")
		attempt := func(number int) Doc {
			return Doc{"application_attempt_id": Doc{"application_id": native.ID(id), "attemptId": number}}
		}
		Want(t, alice.Invoke("getApplicationAttempts", ByID(id)), "application_attempts.#", "1",
			"application_attempts.0.host", "am-host",
			"application_attempts.0.yarn_application_attempt_state", "APP_ATTEMPT_RUNNING",
			"application_attempts.0.am_container_id.id", "1")
		Want(t, alice.Invoke("getApplicationAttemptReport", attempt(1)), "application_attempt_report.rpc_port", "4040")
		WantError(t, alice.Try("getApplicationAttemptReport", attempt(2)), "ApplicationAttemptNotFoundException")
		WantSet(t, alice.Invoke("getResourceTypeInfo", nil).Each("resource_type_info", "name"), "memory-mb", "vcores")
		WantError(t, alice.Try("getResourceProfiles", nil), "YARNFeatureNotEnabledException")

		container := Doc{
			"container_id": Doc{"app_attempt_id": attempt(1)["application_attempt_id"], "id": 1},
			"command":      "GRACEFUL_SHUTDOWN",
		}
		for method, request := range map[string]Doc{
			"getContainers":               attempt(1),
			"failApplicationAttempt":      attempt(1),
			"getContainerReport":          container,
			"signalToContainer":           container,
			"moveApplicationAcrossQueues": {"application_id": native.ID(id), "target_queue": "q"},
			"updateApplicationPriority":   {"applicationId": native.ID(id), "applicationPriority": Doc{}},
			"updateApplicationTimeouts":   {"applicationId": native.ID(id)},
			"submitReservation":           nil,
			"updateReservation":           nil,
			"deleteReservation":           nil,
			"listReservations":            nil,
		} {
			WantError(t, alice.Try(method, request), "YarnException", method, `cluster "a"`, "Hadoop 2.2.0")
		}
	})
}

func TestAContainerIDCutTo32BitsIsFound(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		old := Dial(t, InFrontOf(t, "", rm).Address, "2.4.1", "alice")
		attempt := Doc{"application_id": native.ID(old.Submit("", nil)), "attemptId": 1}
		rm.Intercept("getContainerReport", func(context.Context, fakerm.Call, func() (Doc, error)) (Doc, error) {
			return nil, &hrpc.Error{Class: "org.apache.hadoop.yarn.exceptions.ContainerNotFoundException"}
		})
		rm.Intercept("getContainers",
			fakerm.Reply(Doc{
				"containers": []Doc{{"container_id": Doc{"id": fmt.Sprint(17<<40 | 5)}, "log_url": "five"}},
			}))
		ask := func(id int) Doc { return Doc{"container_id": Doc{"app_attempt_id": attempt, "id": id}} }
		Want(t, old.Invoke("getContainerReport", ask(5)), "container_report.log_url", "five")
		WantError(t, old.Try("getContainerReport", ask(6)), "ContainerNotFoundException")
	})
}

func TestUnknownMethodsAndProtocols(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "2.7.7")
		rm.Intercept("vendorMethod", func(_ context.Context, call fakerm.Call, _ func() (Doc, error)) (Doc, error) {
			return Doc{"raw": call.Body}, nil
		})
		one, two := InFrontOf(t, "", rm), InFrontOf(t, "", rm, StartFake(t, "2.7.7"))
		body := wire.AppendInt(nil, 1, 42)
		reply, err := Dial(t, one.Address, "3.4.2", "alice").Call(t.Context(), "vendorMethod", body)
		if err != nil || !slices.Equal(reply, body) {
			t.Errorf("got %x, %v", reply, err)
		}
		_, err = Dial(t, one.Address, "2.0.5-alpha", "alice").Call(t.Context(), "vendorMethod", body)
		WantError(t, err, "YarnRemoteExceptionPBImpl", "vendorMethod", "2.7.7")
		c := Dial(t, two.Address, "3.4.2", "alice")
		_, err = c.Call(t.Context(), "vendorMethod", body)
		WantError(t, err, "RpcNoSuchMethodException", "more than one cluster")
		_, err = c.Call(t.Context(), "submitApplication", []byte{0x0a, 0x7f})
		WantError(t, err, "YarnException", "malformed")
		c.NewID() // the connection is still good

		hdfs := Must(hrpc.Dial(t.Context(), one.Address, hrpc.Peer{
			Dialect:  hrpc.IPC9,
			Protocol: "hdfs.ClientProtocol",
			User:     "alice",
		}))(t)
		defer hdfs.Close()
		_, err = hdfs.Call(t.Context(), "getFileInfo", nil)
		WantError(t, err, "RpcNoSuchProtocolException", "hdfs.ClientProtocol")
		_, err = c.Call(t.Context(), "submitApplication", make([]byte, 64<<20))
		WantError(t, err, "YarnException", "over the limit of 67108864")

		if health := Get(t, one, "/healthz").Is(t, http.StatusOK); health.Text != "ok\n" {
			t.Errorf("/healthz: %q", health.Text)
		}
	})
}

func TestTheRealUserIsForwardedOnlyByOptIn(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		for forward, wanted := range map[bool]string{false: "", true: "oozie"} {
			rm := StartFake(t, "3.4.2")
			rm.Intercept("getQueueInfo", func(_ context.Context, call fakerm.Call, _ func() (Doc, error)) (Doc, error) {
				return Doc{"queueInfo": Doc{"queueName": call.User, "queuePath": call.RealUser}}, nil
			})
			rm.Configure("hadoop.proxyuser.oozie.users", "*")
			rm.Configure("hadoop.proxyuser.oozie.hosts", "*")
			g := StartGateway(t, "clusters: [{name: a, web: %q, forward_real_user: %v}]", rm.Web, forward)
			schema := native.Release("3.4.2")
			conn := Must(hrpc.Dial(t.Context(), g.Address, hrpc.Peer{
				Dialect:  hrpc.IPC9,
				Protocol: schema.ClientProtocol(),
				User:     "alice",
				RealUser: "oozie",
			}))(t)
			defer conn.Close()
			Want(t, NewCaller(t, &native.Client{Client: conn, Release: schema}).Invoke("getQueueInfo", nil),
				"queueInfo.queueName", "alice", "queueInfo.queuePath", wanted)
			WantText(t, g.Output(), "user=alice real_user=oozie")
		}
	})
}

func TestAJobOfTheSameIdElsewhereTakesOverNothing(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		open, own := StartFake(t, "3.4.2"), DownFake(t, "3.4.2")
		g := StartGateway(t, "%s", ClustersOf(open, own))
		id := Dial(t, g.Address, "3.4.2", "alice").Submit("b", nil)
		impostor := Dial(t, open.Address, "3.4.2", "alice")
		impostor.Invoke("submitApplication", native.Submission(id, nil, nil))
		later := impostor.Submit("", nil)
		Eventually(t, "the watcher to pass", func() error {
			return Holds(Get(t, g, "/api/v1/jobs/"+later).Status == http.StatusOK)
		})

		Check(t, g.Configure(ClustersOf(open)))
		_, err := Command(t, g, "reload")
		WantError(t, err, `cluster "b" has 1 unfinished jobs`)
		Check(t, own.Start())
		AwaitStart(t, own, id)
	})
}
