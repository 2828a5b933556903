package e2e

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/gateway/api"
)

// TestAnswersMatchRealGrants draws settings and asks from -seed, and compares the gateway's answers with what real
// RMs do.
func TestAnswersMatchRealGrants(t *testing.T) {
	needLong(t)
	for i, release := range []string{"2.7.7", "3.4.2"} {
		for j, scheduler := range []string{"capacity.CapacityScheduler", "fair.FairScheduler", "fifo.FifoScheduler"} {
			t.Run(release+"/"+scheduler, func(t *testing.T) {
				t.Parallel()
				compareGrants(t, release, scheduler, rand.New(rand.NewPCG(*seedFlag, uint64(3*i+j))))
			})
		}
	}
}

func compareGrants(t *testing.T, release, scheduler string, random *rand.Rand) {
	between := func(low, high int) int { return low + random.IntN(high-low+1) }
	maxMemory, maxVCores := between(2500, 4000), between(4, 5)
	site := hadoop.Settings{
		"yarn.resourcemanager.scheduler.class": "org.apache.hadoop.yarn.server.resourcemanager.scheduler." + scheduler,
		"yarn.scheduler.fair.assignmultiple":   "true", "yarn.scheduler.fair.user-as-default-queue": "false",
	}
	for key, value := range map[string]int{
		"minimum-allocation-mb":       between(200, 900),
		"maximum-allocation-mb":       maxMemory,
		"increment-allocation-mb":     between(100, 700),
		"minimum-allocation-vcores":   between(1, 2),
		"maximum-allocation-vcores":   maxVCores,
		"increment-allocation-vcores": between(1, 3),
	} {
		site["yarn.scheduler."+key] = strconv.Itoa(value)
	}
	calculator := "org.apache.hadoop.yarn.util.resource." + []string{"Default", "Dominant"}[random.IntN(2)] +
		"ResourceCalculator"
	t.Log(site, calculator)
	cluster := ownCluster(t, hadoop.Options{
		Release:  release,
		Site:     site,
		Capacity: hadoop.Settings{"yarn.scheduler.capacity.resource-calculator": calculator},
	})
	g := StartGateway(t, "clusters: [{name: a, hadoop_conf: %q}]", filepath.Join(cluster.Dir, "rm0"))
	ctx := t.Context()
	jvm := sharedJVM(t, "3.4.2")
	straight := Dial(t, cluster.RPC, release, "alice")
	Eventually(t, "the first snapshot", func() error { // a new RM's web server takes seconds to give its first answer
		answers, err := API(g, "").Normalize(ctx, api.Ask{Resources: map[string]api.Amount{"memory-mb": "1"}})
		return Holds(err == nil && answers[0].Outcome != api.Unavailable)
	})

	compare := func(container string, memory, vcores int, granted Doc, refusal error) {
		answer := Must(API(g,
			"").Normalize(ctx, api.Ask{Cluster: "a", Container: container, Resources: map[string]api.Amount{
			"memory-mb": api.Amount(strconv.Itoa(memory)), "vcores": api.Amount(strconv.Itoa(vcores)),
		}}))(t)[0]
		got := fmt.Sprint(answer.Outcome, answer.Granted)
		seen := fmt.Sprintf("grantedmap[memory-mb:%s vcores:%s]", granted.Get("Memory"), granted.Get("VirtualCores"))
		if refusal != nil {
			WantError(t, refusal, "InvalidResourceRequestException")
			seen = "refusedmap[]"
		}
		if got != seen {
			t.Errorf("%s of %d/%d: the gateway says %s, and the RM %s\n%+v",
				container, memory, vcores, got, seen, answer)
		}
	}
	asks := [][2]int{{maxMemory + 1, 1}, {1, maxVCores + 1}, {maxMemory, maxVCores}}
	for range 5 {
		asks = append(asks, [2]int{between(1, maxMemory), between(1, maxVCores)})
	}

	alice := jvm.Client(cluster.RPC, "alice")
	for _, ask := range asks[:6] {
		id, err := alice.Submit(ctx, fmt.Sprint("memory=", ask[0]), fmt.Sprint("vcores=", ask[1]))
		var granted Doc
		if err == nil {
			container := filepath.Base(Must(alice.AwaitStart(ctx, id))(t))
			granted = Must(alice.Call(ctx, "getContainerReport", container))(t).Doc("value.AllocatedResource")
			Must(alice.Call(ctx, "killApplication", id))(t)
		}
		compare(api.AM, ask[0], ask[1], granted, err)
	}

	id := straight.Submit("", Doc{"unmanaged_am": true})
	master := jvm.Client(cluster.RPC, "alice", "yarn.resourcemanager.scheduler.address="+cluster.RMs[0].Scheduler)
	Eventually(t, "the AM's token", func() error { return master.BecomeMaster(ctx, id) })
	Must(master.Raw(ctx, "registerApplicationMaster", `host: "127.0.0.1" rpc_port: 1 tracking_url: ""`))(t)
	responseID := "0"
	for i, ask := range asks {
		request := fmt.Sprintf(`ask {priority {priority: %d} resource_name: "*" capability {memory: %d `+
			`virtual_cores: %d} num_containers: 1}`, i+1, ask[0], ask[1])
		var granted Doc
		var refusal error
		Eventually(t, "a container", func() error {
			reply, err := master.Raw(ctx, "allocate", request+" progress: 0 response_id: "+responseID)
			refusal = err
			if err == nil {
				request = ""
				responseID = reply.Get("value.ResponseId")
				granted = reply.Doc("value.AllocatedContainers.0.Resource")
			}
			return Holds(err != nil || granted != nil)
		})
		compare(api.Worker, ask[0], ask[1], granted, refusal)
	}
}
