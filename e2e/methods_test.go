package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/native"
)

// featureful has a queue for reservations, priorities, labels and node attributes.
func featureful(release string) hadoop.Options {
	const capacity = "yarn.scheduler.capacity.root."
	return hadoop.Options{Release: release, Site: hadoop.Settings{
		"yarn.resourcemanager.reservation-system.enable":                       "true",
		"yarn.cluster.max-application-priority":                                "10",
		"yarn.nodemanager.node-attributes.provider":                            "config",
		"yarn.nodemanager.node-attributes.provider.configured-node-attributes": "arch,STRING,arm64",
	}, Capacity: hadoop.Settings{
		capacity + "queues":                          "default,other,plan",
		capacity + "default.capacity":                "40",
		capacity + "other.capacity":                  "10",
		capacity + "plan.capacity":                   "50",
		capacity + "plan.reservable":                 "true",
		capacity + "plan.instantaneous-max-capacity": "100",
		capacity + "plan.average-capacity":           "100",
	}}
}

func TestTheRestOfTheProtocolOnRealClusters(t *testing.T) {
	needLong(t)
	ctx := t.Context()
	older := ownCluster(t, featureful("2.7.7"))
	newer := ownCluster(t, featureful("3.4.2"))
	g := realGateway(t, older, newer)
	alice := sharedJVM(t, "3.4.2").Client(g.Address, "alice")

	t.Run("by id", func(t *testing.T) {
		id := Must(alice.Submit(ctx, on("3.4.2")))(t)
		Must(alice.AwaitStart(ctx, id))(t)
		attempt := Must(alice.Call(ctx, "getApplicationAttempts", id))(t).Get("value.0.ApplicationAttemptId")
		container := Must(alice.Call(ctx, "getContainers", attempt))(t).Get("value.0.ContainerId")
		Want(t, Must(alice.Call(ctx, "getContainerReport", container))(t), "value.AllocatedResource.Memory", "128")
		yarn := func(args string) { Must(alice.Yarn(ctx, "ApplicationCLI", strings.Fields(args)...))(t) }
		yarn("application -appId " + id + " -updatePriority 7")
		yarn("application -appId " + id + " -updateLifetime 600")
		yarn("application -appId " + id + " -changeQueue other")
		yarn("container -signal " + container + " OUTPUT_THREAD_DUMP")
		report := Must(alice.Call(ctx, "getApplicationReport", id))(t)
		Want(t, report, "value.Priority.Priority", "7", "value.Queue", "root.other")
		if report.Int("value.ApplicationTimeouts.LIFETIME.RemainingTime") < 1 {
			t.Errorf("no lifetime in %v", report)
		}
		yarn("applicationattempt -fail " + attempt)
		Eventually(t, "the attempt to fail", func() error {
			return Mismatch(Must(alice.Call(ctx, "getApplicationAttemptReport", attempt))(t),
				"value.YarnApplicationAttemptState", "FAILED")
		})
		Must(alice.Call(ctx, "killApplication", id))(t)
	})

	t.Run("merged", func(t *testing.T) {
		c := Dial(t, g.Address, "3.4.2", "alice")
		Want(t, c.Invoke("getClusterNodeAttributes", nil), "nodeAttributes.0.attributeKey.attributeName", "arch")
		Want(t, c.Invoke("getAttributesToNodes", nil), "attributesToNodes.0.nodeValueMap.0.attributeValue", "arm64")
		Want(t, c.Invoke("getNodesToAttributes", nil), "nodesToAttributes.0.nodeAttributes.0.attributeValue", "arm64")
		// 3.4.2 spells them with "root.", and 2.7.7 without.
		queues := Must(alice.Call(ctx, "getQueueAclsInfo"))(t).Each("value", "QueueName")
		WantSet(t, slices.DeleteFunc(queues, func(name string) bool { return strings.HasSuffix(name, "plan-default") }),
			"root", "default", "other", "plan")
		WantSet(t, Must(alice.Call(ctx, "getRootQueueInfos"))(t).Each("value", "Capacity"), "0.4", "0.1", "0.5")
	})

	// Up to 2.7 the RM names a reservation; later the client does.
	for _, pair := range [][2]*hadoop.Cluster{{older, older}, {older, newer}, {newer, newer}} {
		client, home := pair[0].Release, pair[1]
		t.Run("a reservation from "+client+" on "+home.Release, func(t *testing.T) {
			c := sharedJVM(t, client).Client(realGateway(t, home).Address, "alice")
			start := time.Now().Add(time.Hour).UnixMilli()
			definition := fmt.Sprintf(
				`reservation_definition {arrival: %d deadline: %d reservation_name: "r" reservation_requests {
				interpreter: R_ALL
				reservation_resources {capability {memory: 1024 virtual_cores: 1} duration: 60000}}} `,
				start, start+600_000)
			idOf := func(reply Doc) string {
				id := native.ID(reply.Get("value.ReservationId"))
				return fmt.Sprintf("reservation_id {cluster_timestamp: %s id: %s}",
					id.Get("cluster_timestamp"), id.Get("id"))
			}
			id := ""
			if client != "2.7.7" {
				id = idOf(Must(c.Raw(ctx, "getNewReservation", ""))(t))
			}
			var reply Doc
			Eventually(t, "the plan to learn the cluster's size", func() (err error) {
				reply, err = c.Raw(ctx, "submitReservation", `queue: "plan" `+definition+id)
				return err
			})
			if id == "" {
				id = idOf(reply)
			}
			// Through a gateway that has no record of it.
			other := sharedJVM(t, client).Client(g.Address, "alice")
			Must(other.Raw(ctx, "updateReservation", definition+id))(t)
			if home == newer {
				Want(t, Must(alice.Raw(ctx, "listReservations", `queue: "plan"`))(t),
					"value.ReservationAllocationState.#", "1")
				fresh := realGateway(t, older, newer)
				listed := Dial(t, fresh.Address, "3.4.2", "alice")
				reserved := listed.Invoke("listReservations", Doc{"queue": "plan"}).Doc("reservations.0.reservation_id")
				job := listed.Submit("", Doc{"queue": "plan", "reservation_id": reserved})
				Dial(t, newer.RPC, "3.4.2", "alice").Report(job)
			}
			Must(c.Raw(ctx, "deleteReservation", id))(t)
			_, err := c.Raw(ctx, "deleteReservation", id)
			WantError(t, err, "reservation_", "does not exist")
		})
	}
}

func TestARealHAPairFailsOverWithNoClientError(t *testing.T) {
	needHadoop(t)
	ctx, cluster := t.Context(), ownCluster(t, hadoop.Options{Release: "3.4.2", HA: true})
	first, second := cluster.RMs[0], cluster.RMs[1]
	g := StartGateway(t, "clusters: [{name: ha, rpc: [%q, %q], web: [%q, %q]}]",
		second.RPC, first.RPC, second.Web, first.Web)
	// An alpha client retries nothing, so any error would show.
	alice := sharedJVM(t, "2.0.5-alpha").Client(g.Address, "alice")
	id := Must(alice.Submit(ctx))(t)
	Must(alice.AwaitStart(ctx, id))(t)

	for i, depose := range []func(){func() { Check(t, first.StandBy(ctx)) }, second.Process.Kill} {
		depose()
		var during string
		calls := InBackground(func() (err error) {
			if _, err = alice.Call(ctx, "getQueueInfo", "default"); err == nil {
				during, err = alice.Submit(ctx)
			}
			return err
		})
		Want(t, Must(alice.Call(ctx, "getApplicationReport", id))(t), "value.YarnApplicationState", "ACCEPTED")
		Check(t, cluster.Activate(ctx, 1-i))
		Check(t, <-calls)
		Must(alice.AwaitStart(ctx, during))(t)
	}
	Must(alice.Call(ctx, "killApplication", id))(t)
	Check(t, alice.AwaitState(ctx, id, "KILLED"))
}

func TestARealClusterIsUpgradedUnderTheGateway(t *testing.T) {
	needLong(t)
	before := ownCluster(t, hadoop.Options{Release: "2.0.5-alpha"})
	g := realGateway(t, before)
	alice := sharedJVM(t, "2.2.0").Client(g.Address, "alice")
	// An alpha scheduler never runs the second of two live jobs whose ids differ only in their timestamps.
	Must(alice.AwaitStart(t.Context(), Must(alice.Submit(t.Context()))(t)))(t)
	Check(t, g.Restart(t.Context()))
	Check(t, alice.RunJob(t.Context(), before, 1, func(string) {}))
	before.Stop()
	after := ownCluster(t, hadoop.Options{Release: "2.7.7", RPC: before.RPC, Web: before.Web})
	Check(t, alice.RunJob(t.Context(), after, 1, func(string) {}))
	WantText(t, g.Output(), "release=2.7.7")
}
