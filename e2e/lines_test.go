package e2e

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/gateway/api"
)

// These tests are of what sets a minor line apart from its neighbours.

const schedulerPackage = "org.apache.hadoop.yarn.server.resourcemanager.scheduler."

// byRPCAlone starts a gateway that must find the release of its cluster with no web address.
func byRPCAlone(t *testing.T, cluster *hadoop.Cluster) string {
	g := StartGateway(t, "clusters: [{name: a, rpc: [%q]}]", cluster.RPC)
	AwaitUp(t, g, 1)
	return g.Address
}

func TestALifetimeEndsAJobOnHadoop29(t *testing.T) {
	cluster := ownCluster(t, hadoop.Options{
		Release: "2.9.2",
		NoNode:  true,
		Site:    hadoop.Settings{"yarn.resourcemanager.application-timeouts.monitor.interval-ms": "100"},
	})
	lifetime := Doc{"application_timeouts": []Doc{{"application_timeout_type": "APP_TIMEOUT_LIFETIME", "timeout": 1}}}
	for _, address := range []string{cluster.RPC, byRPCAlone(t, cluster)} {
		alice := Dial(t, address, "3.4.2", "alice")
		report := alice.AwaitReport(alice.Submit("", lifetime), "yarn_application_state", "KILLED")
		WantText(t, report.Get("diagnostics"), "exceeded the lifetime period")
	}
}

func TestTheNodeAttributesOfHadoop32AreRead(t *testing.T) {
	needLong(t)
	const provider = "yarn.nodemanager.node-attributes.provider"
	cluster := ownCluster(t, hadoop.Options{
		Release: "3.2.4",
		Nodes:   []hadoop.Settings{{provider: "config", provider + ".configured-node-attributes": "arch,STRING,arm64"}},
	})
	for _, address := range []string{cluster.RPC, byRPCAlone(t, cluster)} {
		alice := Dial(t, address, "3.4.2", "alice")
		Eventually(t, "the node's attribute", func() error {
			return Mismatch(alice.Invoke("getNodesToAttributes", nil),
				"nodesToAttributes.0.nodeAttributes.0.attributeValue", "arm64")
		})
	}
}

func TestHadoop30AndHadoop210AreToldApartWithAJobAndWithout(t *testing.T) {
	needLong(t)
	for _, release := range []string{"2.10.2", "3.0.3"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			cluster := ownCluster(t, hadoop.Options{Release: release, NoNode: true})
			WantDetected(t, release, cluster.RPC, cluster.Web)
			Dial(t, cluster.RPC, release, "alice").Submit("", nil)
			WantDetected(t, release, cluster.RPC, cluster.Web)
		})
	}
}

// 3.0 ignores a queue's maximum, though the lines on both sides of it enforce it.
func TestAQueuesMaximumIsEnforcedWhereTheRMEnforcesIt(t *testing.T) {
	needLong(t)
	allocations := filepath.Join(t.TempDir(), "pools.xml")
	Check(t, os.WriteFile(allocations, []byte(`<allocations><queue name="default">
		<maxContainerAllocation>1024 mb, 1 vcores</maxContainerAllocation></queue></allocations>`), 0o600))
	for _, c := range []struct {
		release, scheduler string
		enforced           bool
	}{
		{"2.9.2", "capacity.CapacityScheduler", true},
		{"3.0.3", "capacity.CapacityScheduler", false},
		{"3.2.4", "capacity.CapacityScheduler", true},
		{"3.2.4", "fair.FairScheduler", true},
	} {
		t.Run(c.release+"/"+c.scheduler, func(t *testing.T) {
			t.Parallel()
			cluster := ownCluster(t, hadoop.Options{
				Release: c.release,
				NoNode:  true,
				Site: hadoop.Settings{
					"yarn.resourcemanager.scheduler.class":      schedulerPackage + c.scheduler,
					"yarn.scheduler.fair.allocation.file":       allocations,
					"yarn.scheduler.fair.user-as-default-queue": "false",
				},
				Capacity: hadoop.Settings{"yarn.scheduler.capacity.root.default.maximum-allocation-mb": "1024"},
			})
			large := Doc{"resource": Doc{"memory": 2048, "virtual_cores": 1}}
			if _, err := Dial(t, cluster.RPC, "3.4.2", "alice").TrySubmit("", large); (err != nil) != c.enforced {
				t.Fatalf("with no gateway: %v", err)
			}
			g := StartGateway(t, "clusters: [{name: a, hadoop_conf: %q}]", filepath.Join(cluster.Dir, "rm0"))
			ask := api.Ask{Resources: map[string]api.Amount{"memory-mb": "2048"}}
			outcome := api.Granted
			if c.enforced {
				outcome = api.Refused
			}
			Eventually(t, "the gateway to agree", func() error {
				answers, err := API(g, "").Normalize(t.Context(), ask)
				return Holds(err == nil && answers[0].Outcome == outcome)
			})
			if _, err := Dial(t, g.Address, "3.4.2", "alice").TrySubmit("", large); (err != nil) != c.enforced {
				t.Errorf("through the gateway: %v", err)
			}
		})
	}
}

// The FairScheduler is the one whose rounding changes between lines.
func TestAnswersMatchTheFairGrantsOfTheLinesBetween(t *testing.T) {
	needLong(t)
	for i, release := range []string{"2.5.2", "2.9.2", "3.0.3", "3.2.4"} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			compareGrants(t, release, "fair.FairScheduler", rand.New(rand.NewPCG(*seedFlag, uint64(i))))
		})
	}
}

// The launch script goes by the name of the AM's jar, and the gateway by the cluster's line.
func TestTheRelayRunsWhereALineNeedsIt(t *testing.T) {
	needLong(t)
	for _, c := range []struct {
		job, cluster string
		relayed      bool
	}{
		{"3.0.3", "2.3.0", true}, // for its allocation ids
		{"3.4.2", "2.5.2", true},
		{"2.10.2", "2.9.2", false},
		{"2.3.0", "3.0.3", false},
		{"2.5.2", "3.2.4", false},
		{"2.0.5-alpha", "3.0.3", true},
	} {
		t.Run(c.job+" on "+c.cluster, func(t *testing.T) {
			t.Parallel()
			takeSlot(t)
			home := sharedCluster(t, c.cluster)
			logs := Must(runShell(t.Context(), c.job, home, hadoop.Launch{Address: before(t, home).Address}))(t)
			if relayed := strings.Contains(logs, "msg=registered"); relayed != c.relayed {
				t.Errorf("it ran behind the relay: %v", relayed)
			}
		})
	}
}
