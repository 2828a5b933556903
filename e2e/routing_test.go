package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wire"
)

// TestEveryPairOnFakes is the quick twin of the matrix. It also calls every merged method that the client has.
func TestEveryPairOnFakes(t *testing.T) {
	t.Parallel()
	for _, server := range allReleases() {
		t.Run("cluster="+server, func(t *testing.T) {
			t.Parallel()
			rm := startFake(t, server)
			g := startGateway(t, "clusters: [{name: a, rpc: [%q]}]", rm.Address)
			for _, client := range allReleases() {
				c := dial(t, g.Address, client, "alice")
				id := c.submit("", doc{"application_name": client})
				want(t, rm.Submission(id), "application_name", client, "am_container_spec.command.1", "sleep 60") // after what starts the agent
				want(t, c.report(id), "user", "alice", "host", "am-host")
				want(t, c.do("getClusterNodes", nil), "nodeReports.0.capability.memory", "65536")
				if !slices.Contains(c.list(nil), id) {
					t.Errorf("a %s client does not see its job", client)
				}
				for method := range strings.FieldsSeq(`getClusterMetrics getQueueUserAcls getNodeToLabels getLabelsToNodes getClusterNodeLabels
					getResourceTypeInfo getClusterNodeAttributes getAttributesToNodes getNodesToAttributes getNewReservation`) {
					if c.Release.HasMethod(method) {
						c.do(method, nil)
					}
				}
				c.do("forceKillApplication", byID(id))
				want(t, c.report(id), "yarn_application_state", "KILLED")
				if c.Release.HasField("KillApplicationResponse", "is_kill_completed") {
					want(t, c.do("forceKillApplication", byID(id)), "is_kill_completed", "true")
				}
			}
		})
	}
}

func TestRoutesWishesAndNeedsChooseTheCluster(t *testing.T) {
	t.Parallel()
	old, recent := startFake(t, "2.2.0"), withGPULabel(startFake(t, "3.4.2"))
	g := inFrontOf(t, "routes:\n- {match: {queue: 'etl*'}, to: [b]}\n- {match: {user: alice}, to: [a, b]}", old, recent)
	alice := dial(t, g.Address, "3.4.2", "alice")
	label := doc{"node_label_expression": "gpu"}
	for name, c := range map[string]struct {
		id   string
		home *fakerm.RM
	}{
		"first of its route": {alice.submit("", nil), old},
		"by queue":           {alice.submit("", doc{"queue": "etl-daily"}), recent},
		"by wish":            {alice.submit("b", nil), recent},
		"by need":            {alice.submit("", label), recent},
	} {
		if c.home.Starts(c.id) != 1 || old.Starts(c.id)+recent.Starts(c.id) != 1 {
			t.Errorf("%s: it started %d and %d times", name, old.Starts(c.id), recent.Starts(c.id))
		}
	}
	sent := old.Calls("submitApplication") + recent.Calls("submitApplication")
	_, err := alice.trySubmit("a", label)
	wantError(t, err, "YarnException", `cluster "a"`, "2.2.0", "node_label_expression")
	_, err = alice.trySubmit("a", doc{"queue": "etl"})
	wantError(t, err, "YarnException", "route leads only to b")
	_, err = dial(t, g.Address, "2.0.5-alpha", "bob").trySubmit("", nil)
	wantError(t, err, "YarnRemoteExceptionPBImpl", `no route of the gateway matches user "bob"`)
	_, err = alice.trySubmit("", doc{"resource": nil})
	wantError(t, err, "InvalidResourceRequestException")
	_, err = alice.trySubmit("", doc{"application_name": strings.Repeat("n", 70_000)})
	wantError(t, err, "over the limit of 65536")
	if now := old.Calls("submitApplication") + recent.Calls("submitApplication"); now != sent {
		t.Errorf("%d refused jobs were sent", now-sent)
	}
}

func TestAnIDIsUsedOnce(t *testing.T) {
	t.Parallel()
	rm := refuseUnwelcome(startFake(t, "2.2.0"))
	g := inFrontOf(t, "", rm)
	alice := dial(t, g.Address, "3.4.2", "alice")
	id := alice.newID()
	job := native.Submission(id, nil, nil)

	wantError(t, alice.try("submitApplication", native.Submission(id, nil, unwelcome)),
		"InvalidResourceRequestException", "the RM's own reason")
	wantText(t, alice.awaitReport(id, "yarn_application_state", "FAILED").Get("diagnostics"), "refused", "the RM's own reason")
	var repeats sync.WaitGroup
	for range 8 {
		repeats.Go(func() {
			if err := alice.try("submitApplication", job); err != nil {
				t.Error(err)
			}
		})
	}
	repeats.Wait()
	wantError(t, dial(t, g.Address, "3.4.2", "mallory").try("submitApplication", job), "YarnException", "already used")
	wantError(t, alice.try("submitApplication", native.Submission(id, nil, doc{"application_name": "other"})), "already used")
	if rm.Starts(id) != 1 {
		t.Errorf("it started %d times", rm.Starts(id))
	}
}

func TestApplicationsSubmittedStraightToAClusterAreFound(t *testing.T) {
	t.Parallel()
	a, b := startFake(t, "2.0.5-alpha"), startFake(t, "2.7.7")
	straight := dial(t, b.Address, "2.7.7", "alice")
	ended := straight.submit("", nil)
	b.SetState(ended, "FINISHED")
	g := inFrontOf(t, "queue: {hold: 100ms}", a, b)
	alice, alpha := dial(t, g.Address, "3.4.2", "alice"), dial(t, g.Address, "2.0.5-alpha", "alice")

	live := straight.submit("", nil)
	alice.do("forceKillApplication", byID(live))
	want(t, alpha.report(live), "yarn_application_state", "KILLED")
	const unknown = "application_5_0001"
	wantError(t, alice.try("getApplicationReport", byID(unknown)), "ApplicationNotFoundException")
	want(t, alpha.do("getApplicationReport", byID(unknown)), "application_report", "")
	wantError(t, alpha.try("forceKillApplication", byID(unknown)), "YarnRemoteExceptionPBImpl")

	a.Stop()
	want(t, alice.report(ended), "final_application_status", "APP_SUCCEEDED")
	wantError(t, alice.try("getApplicationReport", byID(unknown)), "ConnectException", `cluster "a" is unavailable`)
}

func TestMethodsThatAnOldClusterLacks(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "2.2.0")
	alice := dial(t, inFrontOf(t, "", rm).Address, "3.5.0", "alice")
	id := alice.submit("", nil)
	rm.SetState(id, "RUNNING")
	attempt := func(number int) doc {
		return doc{"application_attempt_id": doc{"application_id": native.ID(id), "attemptId": number}}
	}
	want(t, alice.do("getApplicationAttempts", byID(id)), "application_attempts.#", "1", "application_attempts.0.host", "am-host",
		"application_attempts.0.yarn_application_attempt_state", "APP_ATTEMPT_RUNNING", "application_attempts.0.am_container_id.id", "1")
	want(t, alice.do("getApplicationAttemptReport", attempt(1)), "application_attempt_report.rpc_port", "4040")
	wantError(t, alice.try("getApplicationAttemptReport", attempt(2)), "ApplicationAttemptNotFoundException")
	wantSet(t, alice.do("getResourceTypeInfo", nil).Each("resource_type_info", "name"), "memory-mb", "vcores")
	wantError(t, alice.try("getResourceProfiles", nil), "YARNFeatureNotEnabledException")

	container := doc{"container_id": doc{"app_attempt_id": attempt(1)["application_attempt_id"], "id": 1}, "command": "GRACEFUL_SHUTDOWN"}
	for method, request := range map[string]doc{
		"getContainers": attempt(1), "failApplicationAttempt": attempt(1), "getContainerReport": container, "signalToContainer": container,
		"moveApplicationAcrossQueues": {"application_id": native.ID(id), "target_queue": "q"},
		"updateApplicationPriority":   {"applicationId": native.ID(id), "applicationPriority": doc{}},
		"updateApplicationTimeouts":   {"applicationId": native.ID(id)},
		"submitReservation":           nil, "updateReservation": nil, "deleteReservation": nil, "listReservations": nil,
	} {
		wantError(t, alice.try(method, request), "YarnException", method, `cluster "a"`, "Hadoop 2.2.0")
	}
}

func TestAContainerIDCutTo32BitsIsFound(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "3.4.2")
	old := dial(t, inFrontOf(t, "", rm).Address, "2.4.1", "alice")
	attempt := doc{"application_id": native.ID(old.submit("", nil)), "attemptId": 1}
	rm.Intercept("getContainerReport", func(context.Context, fakerm.Call, func() (doc, error)) (doc, error) {
		return nil, &hrpc.Error{Class: "org.apache.hadoop.yarn.exceptions.ContainerNotFoundException"}
	})
	rm.Intercept("getContainers", fakerm.Reply(doc{"containers": []doc{{"container_id": doc{"id": fmt.Sprint(17<<40 | 5)}, "log_url": "five"}}}))
	ask := func(id int) doc { return doc{"container_id": doc{"app_attempt_id": attempt, "id": id}} }
	want(t, old.do("getContainerReport", ask(5)), "container_report.log_url", "five")
	wantError(t, old.try("getContainerReport", ask(6)), "ContainerNotFoundException")
}

func TestUnknownMethodsAndProtocols(t *testing.T) {
	t.Parallel()
	rm := startFake(t, "2.7.7")
	rm.Intercept("vendorMethod", func(_ context.Context, call fakerm.Call, _ func() (doc, error)) (doc, error) {
		return doc{"raw": call.Body}, nil
	})
	one, two := inFrontOf(t, "", rm), inFrontOf(t, "", rm, startFake(t, "2.7.7"))
	body := wire.AppendInt(nil, 1, 42)
	if reply, err := dial(t, one.Address, "3.4.2", "alice").Call(t.Context(), "vendorMethod", body); err != nil || !slices.Equal(reply, body) {
		t.Errorf("got %x, %v", reply, err)
	}
	_, err := dial(t, one.Address, "2.0.5-alpha", "alice").Call(t.Context(), "vendorMethod", body)
	wantError(t, err, "YarnRemoteExceptionPBImpl", "vendorMethod", "2.7.7")
	c := dial(t, two.Address, "3.4.2", "alice")
	_, err = c.Call(t.Context(), "vendorMethod", body)
	wantError(t, err, "RpcNoSuchMethodException", "more than one cluster")
	_, err = c.Call(t.Context(), "submitApplication", []byte{0x0a, 0x7f})
	wantError(t, err, "YarnException", "malformed")
	c.newID() // the connection is still good

	hdfs := must(hrpc.Dial(t.Context(), one.Address, hrpc.Peer{Dialect: hrpc.IPC9, Protocol: "hdfs.ClientProtocol", User: "alice"}))(t)
	defer hdfs.Close()
	_, err = hdfs.Call(t.Context(), "getFileInfo", nil)
	wantError(t, err, "RpcNoSuchProtocolException", "hdfs.ClientProtocol")
	_, err = c.Call(t.Context(), "submitApplication", make([]byte, 64<<20))
	wantError(t, err, "YarnException", "over the limit of 67108864")

	health, err := http.Get("http://" + one.Address + "/healthz")
	check(t, err)
	defer health.Body.Close()
	if text := must(io.ReadAll(health.Body))(t); health.StatusCode != http.StatusOK || string(text) != "ok\n" {
		t.Errorf("/healthz: %s %q", health.Status, text)
	}
}

func TestTheRealUserIsForwardedOnlyByOptIn(t *testing.T) {
	t.Parallel()
	for forward, wanted := range map[bool]string{false: "", true: "oozie"} {
		rm := startFake(t, "3.4.2")
		rm.Intercept("getQueueInfo", func(_ context.Context, call fakerm.Call, _ func() (doc, error)) (doc, error) {
			return doc{"queueInfo": doc{"queueName": call.User, "queuePath": call.RealUser}}, nil
		})
		g := startGateway(t, "clusters: [{name: a, rpc: [%q], forward_real_user: %v}]", rm.Address, forward)
		schema := native.Release("3.4.2")
		conn := must(hrpc.Dial(t.Context(), g.Address, hrpc.Peer{Dialect: hrpc.IPC9, Protocol: schema.ClientProtocol(), User: "alice", RealUser: "oozie"}))(t)
		defer conn.Close()
		want(t, caller{&native.Client{Client: conn, Release: schema}, t}.do("getQueueInfo", nil), "queueInfo.queueName", "alice", "queueInfo.queuePath", wanted)
		wantText(t, g.Output(), "user=alice real_user=oozie")
	}
}

func TestConnectionsOverTheLimitAreClosed(t *testing.T) {
	t.Parallel()
	g := inFrontOf(t, "max_connections: 1", startFake(t, "3.4.2"))
	first := dial(t, g.Address, "3.4.2", "alice")
	first.newID()
	if err := dial(t, g.Address, "3.4.2", "bob").try("getNewApplication", nil); err == nil {
		t.Error("a second connection was served")
	}
	first.newID()
	first.Close()
	eventually(t, "room for a connection", func() error { return dial(t, g.Address, "3.4.2", "bob").try("getNewApplication", nil) })
}
