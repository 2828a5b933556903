package e2e

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/native"
)

// realGateway is in front of real clusters, each named by its release.
func realGateway(t *testing.T, clusters ...*hadoop.Cluster) *gate.Gateway {
	settings := "clusters:\n"
	for _, c := range clusters {
		settings += fmt.Sprintf("  - {name: %s, rpc: [%q], web: [%q]}\n", c.Release, c.RPC, c.Web)
	}
	g := StartGateway(t, "%s", settings)
	AwaitUp(t, g, len(clusters))
	return g
}

func on(release string) string { return "env.YARNGATE_CLUSTER=" + release }

func TestYarnCommandOfEachRelease(t *testing.T) {
	homes := []string{"2.0.2-alpha", "2.2.0", "3.4.2"}
	g := realGateway(t, sharedCluster(t, homes[0]), sharedCluster(t, homes[1]), sharedCluster(t, homes[2]))
	for _, release := range releases() {
		schema := native.Release(release)
		if release < "2.0.3" { // the command came in 2.0.3-alpha
			continue
		}
		t.Run(release, func(t *testing.T) {
			c := sharedJVM(t, release).Client(g.Address, "alice")
			yarn := func(class, args string, parts ...string) {
				t.Helper()
				words := strings.Fields(args)
				if class == "ApplicationCLI" && schema.Predates("2.4") {
					words = words[1:]
				}
				WantText(t, Must(c.Yarn(t.Context(), class, words...))(t), parts...)
			}
			for _, home := range homes {
				id := Must(c.Submit(t.Context(), on(home)))(t)
				Must(c.AwaitStart(t.Context(), id))(t)
				if schema.Alpha() || !schema.Predates("2.2") { // 2.1.0-beta lists only RUNNING jobs
					yarn("ApplicationCLI", "application -list", id)
				}
				yarn("ApplicationCLI", "application -status "+id, "User : alice", "State : ACCEPTED")
				if !schema.Predates("2.4") {
					attempt := strings.Replace(id, "application", "appattempt", 1) + "_000001"
					yarn("ApplicationCLI", "applicationattempt -list "+id, attempt)
					yarn("ApplicationCLI", "applicationattempt -status "+attempt, "AMContainer : container_")
				}
				yarn("ApplicationCLI", "application -kill "+id, id)
				Check(t, c.AwaitState(t.Context(), id, "KILLED"))
			}
			yarn("NodeCLI", "-list", "Total Nodes:3")
			for _, node := range Must(c.Call(t.Context(), "getNodeReports"))(t).Each("value", "NodeId") {
				yarn("NodeCLI", "-status "+node, "Node-State : RUNNING", "Memory-Capacity : 65536")
			}
			if !schema.Predates("2.7") {
				yarn("QueueCLI", "-status default", "Capacity : 100.0", "State : RUNNING")
				yarn("ClusterCLI", "cluster --list-node-labels", "Node Labels:")
			}
		})
	}
}

func TestRealClientsLogInGetTokensAndReadErrors(t *testing.T) {
	g := realGateway(t, sharedCluster(t, "3.4.2"))
	for _, release := range releases() {
		t.Run(release, func(t *testing.T) {
			ctx := t.Context()
			jvm := sharedJVM(t, release)
			schema := native.Release(release)
			for _, option := range []string{"token=1", "real=oozie", "ipc.ping.interval=1"} {
				c := jvm.Client(g.Address, "dave", option)
				id := Must(c.Submit(ctx))(t)
				Want(t, Must(c.Call(ctx, "getApplicationReport", id))(t), "value.User", "dave")
				Must(c.Call(ctx, "killApplication", id))(t)
			}

			alice := jvm.Client(g.Address, "alice")
			class, notFound := "YarnException", "ApplicationNotFoundException"
			if schema.Alpha() {
				class, notFound = "YarnRemoteExceptionPBImpl", "YarnRemoteExceptionPBImpl"
			}
			_, err := alice.Submit(ctx, on("3.4.3"))
			WantError(t, err, class+": ", `the nearest is "3.4.2"`)
			_, err = alice.Submit(ctx, "memory=9000")
			WantError(t, err, "Invalid resource request", "9000")
			if !schema.Predates("2.6") { // a refusal of the RM's own
				_, err = alice.Submit(ctx, "label=gpu")
				WantError(t, err, `has no node label "gpu"`)
			}
			_, err = alice.Call(ctx, "killApplication", "application_5_0001")
			WantError(t, err, notFound+": ")

			token := Must(alice.Raw(ctx, "getDelegationToken", `renewer: "oozie"`))(t)
			WantText(t, fmt.Sprint(token), "Kind:RM_DELEGATION_TOKEN")
		})
	}
}

// The simulated suite expects the same of the gateway's own tokens.
func TestTokensFollowAnRMsRules(t *testing.T) {
	ConformOnTokens(t, sharedCluster(t, "3.4.2").RPC)
}

func TestAHadoop1ClientCanPrintItsRefusal(t *testing.T) {
	needHadoop(t)
	g := InFrontOf(t, "", StartFake(t, "3.4.2"))
	WantText(t, Must(hadoop.ListJobsAsHadoop1(t.Context(), t.TempDir(), g.Address))(t),
		"client version 4", "jars are too old")
}

func TestWhatOldRealClustersLackIsSuppliedOrRefused(t *testing.T) {
	for _, release := range releases() {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			ctx, cluster := t.Context(), sharedCluster(t, release)
			g := realGateway(t, cluster)
			alice := sharedJVM(t, "3.4.2").Client(g.Address, "alice")
			tag := "tag-" + g.Address
			id := Must(alice.Submit(ctx, "sizeAsRequest=1", "type=SPARK", "tag="+tag))(t)
			Must(alice.AwaitStart(ctx, id))(t)
			found := Must(alice.Raw(ctx, "getApplications",
				fmt.Sprintf(`application_types: "spark" applicationTags: %q`, tag)))(t)
			Want(t, found, "value.ApplicationList.#", "1", "value.ApplicationList.0.ApplicationId", id,
				"value.ApplicationList.0.ApplicationResourceUsageReport.UsedResources.Memory", "128")
			Want(t, Must(alice.Call(ctx, "getResourceTypeInfo"))(t), "value.#", "2")
			Want(t, Must(alice.Call(ctx, "getApplicationAttempts", id))(t), "value.#", "1")
			_, err := alice.Call(ctx, "getResourceProfiles")
			WantError(t, err, "YARNFeatureNotEnabledException")
			Must(alice.Call(ctx, "killApplication", id))(t)
			if native.Release(release).Predates("2.6") {
				_, err = alice.Submit(ctx, "label=gpu")
				WantError(t, err, "YarnException", release, "node_label_expression")
			}
		})
	}
}

func TestRealClientsSurviveBackPressure(t *testing.T) {
	for _, release := range releases() {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			jvm, rm := sharedJVM(t, release), DownFake(t, "3.4.2")
			g := StartGateway(t, "%squeue: {hold: 200ms, max_jobs: 1}", ClustersOf(rm))
			// Only the pause between tries is shortened.
			alice := jvm.Client(g.Address, "alice", "yarn.resourcemanager.connect.retry-interval.ms=300",
				"yarn.resourcemanager.connect.retry_interval.secs=1")
			Must(alice.Submit(t.Context()))(t)
			parked := InBackground(func() error {
				_, err := alice.Submit(t.Context())
				return err
			})
			if native.Release(release).Alpha() {
				AwaitParked(t, g, 1)
			} else {
				Check(t, g.AwaitLog(t.Context(), "told a client to try again", 2))
			}
			Check(t, rm.Start())
			Check(t, <-parked)
			AwaitStarts(t, rm, 2)
		})
	}
}
