package harness

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
)

// Conform checks that an RM, real or fake, behaves as the gateway expects of its release.
func Conform(t testing.TB, release, address string) {
	schema := native.Release(release)
	c := Dial(t, address, release, "carol")
	// pick takes the value for the first line that the release predates, or else the last one.
	pick := func(linesAndValues ...string) string {
		for pair := range slices.Chunk(linesAndValues[:len(linesAndValues)-1], 2) {
			if schema.Predates(pair[0]) {
				return pair[1]
			}
		}
		return linesAndValues[len(linesAndValues)-1]
	}
	const alphaClass = "YarnRemoteExceptionPBImpl"

	for _, other := range []string{"2.0.2-alpha", "2.0.5-alpha", "2.1.0-beta", "3.4.2"} {
		if native.Dialect(other) == native.Dialect(release) {
			continue
		}
		refusal, _ := errors.AsType[*hrpc.Error](Dial(t, address, other, "carol").Try("getClusterMetrics", nil))
		if refusal == nil || !refusal.Fatal || refusal.Class != hrpc.VersionMismatch &&
			refusal.Code != hrpc.CodeInvalidHeader {
			t.Errorf("a client of %s got %+v", other, refusal)
		}
	}
	_, err := c.Call(t.Context(), "noSuchMethod", nil)
	WantError(t, err, pick("2.1", "RpcServerException", "RpcNoSuchMethodException"))

	fresh := c.Invoke("getNewApplication", nil)
	Want(t, fresh, "maximumCapability.memory", "8192", "minimumCapability.memory", pick("2.1", "128", ""))
	Want(t, c.Invoke("getClusterMetrics", nil), "cluster_metrics.num_node_managers", "1",
		"cluster_metrics.num_active_nms", pick("2.8", "", "1"))
	Want(t, c.Invoke("getQueueInfo", Doc{"queueName": "default"}),
		"queueInfo.state", "Q_RUNNING", "queueInfo.capacity", "1")
	Want(t, c.Invoke("getClusterNodes", Doc{"nodeStates": []string{"NS_LOST"}}), "nodeReports.#", pick("2.1", "1", ""))
	if schema.Predates("2.8") { // an unknown state vanishes from the filter
		nodes := Must(c.Call(t.Context(), "getClusterNodes", []byte{8, 7}))(t)
		Want(t, Must(native.Decode(schema.Message("GetClusterNodesResponse"), nodes))(t),
			"nodeReports.0.node_state", "NS_RUNNING")
	}

	// An id that the RM never issued.
	id := Doc{"x": Doc{"cluster_timestamp": 77, "id": fresh.Int("application_id.id")}}.AppID("x")
	if schema.Alpha() {
		Want(t, c.Invoke("getApplicationReport", ByID(id)), "application_report", "")
	} else {
		WantError(t, c.Try("getApplicationReport", ByID(id)), "ApplicationNotFoundException")
	}
	WantError(t, c.Try("forceKillApplication", ByID(id)),
		pick("2.1", alphaClass, "2.2", "YarnException", "ApplicationNotFoundException"),
		"Trying to kill an absent application")
	if !schema.Alpha() { // refused, and the id stays usable
		WantError(t, c.Try("submitApplication", native.Submission(id, nil, Doc{"resource": Doc{"memory": 9000}})),
			"InvalidResourceRequestException")
	}
	job := native.Submission(id, nil, Doc{
		"application_name": "first",
		"applicationType":  "KIND",
		"applicationTags":  []string{"tag"},
	})
	if schema.Alpha() { // too large ever to start: the oldest NMs would fail a job that has no files
		job.Doc("application_submission_context.am_container_spec")["resource"] = Doc{"memory": 100_000}
	}
	c.Invoke("submitApplication", job)
	accepted := "ACCEPTED"
	if release == "2.0.0-alpha" {
		accepted = "SUBMITTED"
	}
	report := c.AwaitReport(id, "yarn_application_state", accepted)
	Want(t, report, "user", "carol", "applicationType", pick("2.1", "", "KIND"),
		"applicationTags.0", pick("2.4", "", "tag"))

	again := c.Try("submitApplication", native.Submission(id, nil, Doc{"application_name": "second"}))
	if schema.Predates("2.4") {
		WantError(t, again, pick("2.1", alphaClass, "YarnException"), "is already present")
	} else {
		Check(t, again)
	}
	Want(t, c.Report(id), "name", "first")
	if listed := slices.Contains(c.List(Doc{"users": []string{"nobody"}}), id); listed != schema.Predates("2.3") {
		t.Errorf("listed under another user's filter: %v", listed)
	}

	Want(t, c.Invoke("forceKillApplication", ByID(id)), "is_kill_completed", pick("2.3", "", "false"))
	c.AwaitReport(id, "yarn_application_state", "KILLED", "final_application_status", "APP_KILLED")
	Want(t, c.Invoke("forceKillApplication", ByID(id)), "is_kill_completed", pick("2.3", "", "true"))

	lost := c.NewID()
	c.Invoke("submitApplication", native.Submission(lost, nil, Doc{"queue": "nowhere"}))
	WantText(t, c.AwaitReport(lost, "yarn_application_state", "FAILED").Get("diagnostics"), "unknown queue")
}

// overRPC is the release that is assumed where several cannot be told apart.
func overRPC(release string) string {
	return strings.NewReplacer("2.0.2", "2.0.0", "2.0.4", "2.0.3", "2.0.5", "2.0.3",
		"2.3.0", "2.2.0", "2.5.2", "2.4.1", "3.4.2", "3.3.6", "3.5.0", "3.3.6").Replace(release)
}

// WantDetected checks that `yarngate check` finds an RM's release, with its web address and without.
func WantDetected(t testing.TB, release, rpc, web string) {
	Want(t, RunCheck(t, "clusters: [{name: a, rpc: [%q], web: [%q]}]", rpc, web), "ok", "true",
		"clusters.0.release", release, "clusters.0.detected_by", "REST")
	Want(t, RunCheck(t, "clusters: [{name: a, rpc: [%q, %q]}]", FreeAddress(t), rpc),
		"clusters.0.schema", overRPC(release), "clusters.0.detected_by", "RPC", "clusters.0.active_rm", rpc)
}

// ConformAtLimits checks an RM with recovery on and room for one application: what it says when it is full,
// the pages that tell of that, and what a restart keeps.
func ConformAtLimits(t testing.TB, release, rpc, web string, restart func()) {
	c := Dial(t, rpc, release, "carol")
	first := c.Submit("", nil)
	c.AwaitReport(first, "yarn_application_state", "ACCEPTED")
	second := c.Submit("", nil)
	WantText(t, c.AwaitReport(second, "yarn_application_state", "FAILED").Get("diagnostics"),
		"cannot accept submission of application: "+second)

	// The gateway reads the same from both.
	g := StartGateway(t, "clusters: [{name: a, rpc: [%q], web: [%q]}]", rpc, web)
	Eventually(t, "a job to wait for room", func() error {
		alice := Dial(t, g.Address, "3.4.2", "alice")
		return Holds(strings.Contains(alice.Report(alice.Submit("", nil)).Get("diagnostics"),
			"at maximum-applications (1)"))
	})
	warnings := RunCheck(t, "clusters: [{name: a, rpc: [%q], web: [%q], scheduler: 127.0.0.1}]",
		rpc, web).Each("clusters.0.warnings", "")
	if native.Release(release).Predates("2.3") {
		WantText(t, fmt.Sprint(warnings), "forgets ended jobs even with recovery on")
	} else {
		WantSet(t, warnings)
	}

	restart()
	c = Dial(t, rpc, release, "carol")
	Want(t, c.Report(first), "user", "carol")
	reply, err := c.Do(t.Context(), "getApplicationReport", ByID(second))
	if kept := err == nil && reply.Doc("application_report") != nil; kept == native.Release(release).Predates("2.3") {
		t.Errorf("an ended application was kept: %v", kept)
	}
}

// ConformOnTokens checks that delegation tokens follow the rules of an RM with simple authentication.
func ConformOnTokens(t testing.TB, address string) {
	as := func(user string) Caller { return Dial(t, address, "3.4.2", user) }
	token := as("alice").Invoke("getDelegationToken", Doc{"renewer": "oozie"})
	Want(t, token, "token.kind", "RM_DELEGATION_TOKEN", "token.service", "")
	expiry := time.UnixMilli(as("oozie").Invoke("renewDelegationToken", token).Int("newExpiryTime"))
	if left := time.Until(expiry); left < 23*time.Hour || left > 24*time.Hour {
		t.Errorf("renewed for %s", left)
	}
	WantError(t, as("alice").Try("renewDelegationToken", token), "YarnException", "tries to renew")
	WantError(t, as("bob").Try("cancelDelegationToken", token), "YarnException", "not authorized")
	forged := Doc{
		"token": Doc{
			"identifier": token.Get("token.identifier"),
			"password":   "AAAA",
			"kind":       "RM_DELEGATION_TOKEN",
			"service":    "",
		},
	}
	WantError(t, as("oozie").Try("renewDelegationToken", forged), "YarnException")
	as("alice").Invoke("cancelDelegationToken", token)
	WantError(t, as("oozie").Try("renewDelegationToken", token), "YarnException")
}
