package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

// bulky is a job of which a node runs few at a time, so that thousands start few processes.
var bulky = Doc{
	"resource":          Doc{"memory": 4096, "virtual_cores": 1},
	"am_container_spec": Doc{"command": []string{untilKilled}},
}

// inParallel has so many users do some work, each with a connection of their own.
func inParallel(t *testing.T, address, release string, users int, work func(user int, c Caller)) {
	var working sync.WaitGroup
	for user := range users {
		c := Dial(t, address, release, fmt.Sprint("user", user))
		working.Go(func() { work(user, c) })
	}
	working.Wait()
}

func inFrontOfReal(t *testing.T, cluster *hadoop.Cluster) *gate.Gateway {
	g := StartGateway(t, "clusters:\n%s", realEntry("a", cluster, ""))
	awaitSchedulers(t, g)
	return g
}

// The queue has room for one AM at a time, so the order of the starts is the scheduler's.
func TestARealSchedulerStartsAJobInItsPlaceAmongDirectOnes(t *testing.T) {
	cluster := ownCluster(t, hadoop.Options{
		Release:  "3.4.2",
		Capacity: hadoop.Settings{"yarn.scheduler.capacity.maximum-am-resource-percent": "0.0001"},
	})
	direct := Dial(t, cluster.RPC, "3.4.2", "alice")
	through := Dial(t, inFrontOfReal(t, cluster).Address, "3.4.2", "alice")
	var ids []string
	for _, c := range []Caller{direct, through, direct, through, through, direct} {
		ids = append(ids, c.Submit("", Doc{"am_container_spec": Doc{"command": []string{untilKilled}}}))
	}
	for i, id := range ids {
		var launched []string
		Eventually(t, "the next launch", func() error {
			launched = slices.DeleteFunc(slices.Clone(ids[i:]), func(id string) bool {
				return direct.Report(id).Int("launchTime") == 0
			})
			return Holds(len(launched) > 0)
		})
		if !slices.Equal(launched, []string{id}) {
			t.Fatalf("of %v, %v came next", ids[i:], launched)
		}
		direct.Invoke("forceKillApplication", ByID(id))
	}
}

func TestARealRMThatRemembersFewEndsLosesNoKill(t *testing.T) {
	needLong(t)
	const users, each = 16, 100
	cluster := ownCluster(t, hadoop.Options{
		Release: "3.4.2",
		Site:    hadoop.Settings{"yarn.resourcemanager.max-completed-applications": "50"},
	})
	g := inFrontOfReal(t, cluster)
	ids := make([][]string, users)
	inParallel(t, g.Address, "3.4.2", users, func(user int, c Caller) {
		for range each {
			ids[user] = append(ids[user], c.Submit("", bulky))
		}
	})
	AwaitEmptyQueue(t, g)
	inParallel(t, g.Address, "3.4.2", users, func(user int, c Caller) {
		for _, id := range ids[user] {
			c.Invoke("forceKillApplication", ByID(id))
		}
	})
	WantText(t, Must(Command(t, g, "cluster drain a --wait"))(t), "0 unfinished")
	if kept := len(Dial(t, cluster.RPC, "3.4.2", "yarn").List(nil)); kept > 2*50 {
		t.Errorf("the RM remembers %d jobs", kept)
	}
	inParallel(t, g.Address, "3.4.2", users, func(user int, c Caller) {
		for _, id := range ids[user] {
			Want(t, c.Report(id), "yarn_application_state", "KILLED")
		}
	})
}

// Which submits the RM has in hand when it steps down is a matter of chance, so the test logs how many there were.
func TestARealGracefulFailoverInABurst(t *testing.T) {
	needLong(t)
	const users, each, failovers = 32, 20, 3
	cluster := ownCluster(t, hadoop.Options{Release: "2.10.2", HA: true})
	g := inFrontOfReal(t, cluster)
	var ids []string
	for round := range failovers {
		var noting sync.Mutex
		halfway := make(chan struct{})
		failedOver := InBackground(func() error {
			<-halfway
			return errors.Join(cluster.RMs[round%2].StandBy(t.Context()), cluster.Activate(t.Context(), (round+1)%2))
		})
		inParallel(t, g.Address, "2.10.2", users, func(_ int, c Caller) {
			for range each {
				id, err := c.TrySubmit("", bulky)
				if err != nil {
					t.Error(err)
					return
				}
				noting.Lock()
				if ids = append(ids, id); len(ids)%(users*each) == users*each/3 {
					close(halfway)
				}
				noting.Unlock()
			}
		})
		if t.Failed() {
			return
		}
		Check(t, <-failedOver)
		AwaitEmptyQueue(t, g)
	}
	WantNoText(t, g.Output(), "msg=refused")
	through := Dial(t, g.Address, "2.10.2", "yarn")
	direct := Dial(t, cluster.RMs[failovers%2].RPC, "2.10.2", "yarn")
	failed := 0
	for _, id := range ids {
		saved := direct.Report(id) // so the RM has every job
		if saved.Get("yarn_application_state") == "FAILED" && saved.Int("currentApplicationAttemptId.attemptId") <= 0 {
			failed++
			WantText(t, through.Report(id).Get("diagnostics"), "InterruptedException", "It never ran")
		} else {
			WantNoText(t, Get(t, g, "/api/v1/jobs/"+id).Text, "Interrupted", "UNKNOWN", "never")
		}
	}
	t.Logf("%d sends had no reply, and the RM itself saved %d of %d jobs as failed",
		strings.Count(g.Output(), "no reply to a submission"), failed, len(ids))
}

func TestARealRMThatBacksOffIsNoOutage(t *testing.T) {
	needLong(t)
	const users, each = 32, 10
	rpc := proc.FreeAddress()
	ipc := "ipc." + rpc[strings.LastIndexByte(rpc, ':')+1:]
	cluster := ownCluster(t, hadoop.Options{
		Release: "3.4.2",
		RPC:     rpc,
		Web:     "http://" + proc.FreeAddress(),
		Site: hadoop.Settings{
			"yarn.resourcemanager.client.thread-count": "1",
			"ipc.server.handler.queue.size":            "4",
			ipc + ".backoff.enable":                    "true",
			ipc + ".callqueue.impl":                    "org.apache.hadoop.ipc.FairCallQueue",
			ipc + ".scheduler.impl":                    "org.apache.hadoop.ipc.DecayRpcScheduler",
			ipc + ".scheduler.priority.levels":         "2",
			ipc + ".decay-scheduler.thresholds":        "1",
		},
	})
	g := inFrontOfReal(t, cluster)
	inParallel(t, g.Address, "3.4.2", users, func(_ int, c Caller) {
		for range each {
			c.Submit("", bulky)
		}
	})
	AwaitEmptyQueue(t, g)
	WantNoText(t, g.Output(), "lost the ResourceManager", "cluster is down", "refused")
	beans := FetchWith(t, gate.Transport(), "GET",
		cluster.Web+"/jmx?qry=Hadoop:service=ResourceManager,name=RpcActivityForPort"+ipc[len("ipc."):], "")
	backOffs, hangUps := beans.Int("beans.0.RpcClientBackoff"), beans.Int("beans.0.RpcClientBackoffDisconnected")
	t.Logf("the RM backed off %d times, and hung up in %d of them", backOffs, hangUps)
	apps := FetchWith(t, gate.Transport(), "GET", cluster.Web+RESTRoot+"/metrics", "")
	if submitted := apps.Int("clusterMetrics.appsSubmitted"); hangUps == 0 || submitted != users*each {
		t.Errorf("the RM has %d jobs", submitted)
	}
}

func TestTheLargestJobThatIsTakenFitsARealZooKeeper(t *testing.T) {
	needLong(t)
	zookeeper, site, err := hadoop.StartZooKeeper(t.Context(), "3.4.2", keptDir(t, "zookeeper-"))
	Check(t, err)
	t.Cleanup(zookeeper.Kill)
	cluster := ownCluster(t, hadoop.Options{Release: "3.4.2", Site: site})
	through := Dial(t, inFrontOfReal(t, cluster).Address, "3.4.2", "alice")
	direct := Dial(t, cluster.RPC, "3.4.2", "alice")
	for _, unmanaged := range []bool{true, false} { // the first gets no agent, so its size is known exactly
		id := through.NewID()
		submit := func(size int) error {
			padding := Env{"REST": strings.Repeat("x", size-1_000_000)}
			for i := range 10 {
				padding[fmt.Sprint("V", i)] = strings.Repeat("x", 100_000)
			}
			return through.Try("submitApplication", native.Submission(id, padding, Doc{"unmanaged_am": unmanaged}))
		}
		const limit = 1 << 20
		refusal := submit(limit)
		WantError(t, refusal, "can store at most 1048576 bytes")
		needs := regexp.MustCompile(`needs (\d+)`).FindStringSubmatch(refusal.Error())[1]
		largest := limit - (Must(strconv.Atoi(needs))(t) - limit)
		WantError(t, submit(largest+1), "can store at most")
		Check(t, submit(largest))
		t.Logf("with an unmanaged AM %t, its variables may take %d bytes less than the limit", unmanaged, limit-largest)
		direct.AwaitReport(id, "yarn_application_state", "ACCEPTED")
		direct.Invoke("forceKillApplication", ByID(id))
		direct.AwaitReport(id, "yarn_application_state", "KILLED")
	}
}
