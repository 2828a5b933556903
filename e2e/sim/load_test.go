package sim

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/network"
)

func TestOneUserCannotTakeAllConnections(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		g := InFrontOf(t, "max_connections: 20", StartFake(t, "3.4.2"))
		alice := Dial(t, g.Address, "3.4.2", "alice")
		alice.NewID()
		var greedy []Caller
		for i := range 100 {
			greedy = append(greedy, Dial(t, g.Address, "3.4.2", "greedy"))
			greedy[i].NewID()
		}
		Get(t, g, "/healthz").Is(t, http.StatusOK)
		Dial(t, g.Address, "3.4.2", "bob").NewID()
		alice.NewID()
		open := 0
		for _, c := range greedy {
			if c.Try("getClusterMetrics", nil) == nil {
				open++
			}
		}
		if open < 15 || open > 18 {
			t.Errorf("%d of the greedy user's connections are open", open)
		}
		WantText(t, g.Output(), "max_connections is reached", "user=greedy")
	})
}

func TestHeldCallsOfAnySizeStayWithinTheBudget(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := DownFake(t, "3.4.2")
		g := StartGateway(t, "%smax_memory: 16MiB", ClustersOf(rm))
		greedy := Dial(t, g.Address, "3.4.2", "greedy")
		var calls sync.WaitGroup
		for range 200 { // 12 MB, in calls that are each too small to count as large
			calls.Go(func() { _ = greedy.Try("getQueueInfo", Doc{"queueName": strings.Repeat("q", 60_000)}) })
		}
		time.Sleep(20 * time.Second)
		_, line, _ := strings.Cut(Get(t, g, "/metrics").Text, "\nyarngate_memory_used_bytes ")
		var used float64
		if Must(fmt.Sscan(line, &used))(t); used < 3<<20 || used > 32<<20 {
			t.Errorf("%.0f bytes are counted", used)
		}
		large := Doc{"application_name": strings.Repeat("n", 30_000)}
		began := time.Now()
		if Dial(t, g.Address, "3.4.2", "alice").Submit("", large); time.Since(began) > time.Second {
			t.Errorf("another user waited %s", time.Since(began))
		}
		Check(t, rm.Start())
		calls.Wait()
		Settle(t)
		WantText(t, Get(t, g, "/metrics").Text, "\nyarngate_memory_used_bytes 0\n")
	})
}

// pagesOf puts a counting proxy before an RM's web server.
func pagesOf(t testing.TB, rm *fakerm.RM) (web string, count func(path string) int) {
	var pages sync.Map
	proxy := ProxyTo(t, rm)
	counter := func(path string) *atomic.Int32 {
		n, _ := pages.LoadOrStore(path, new(atomic.Int32))
		return n.(*atomic.Int32)
	}
	server := WebServer(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		counter(r.URL.Path).Add(1)
		proxy.ServeHTTP(w, r)
	}))
	return server.URL, func(path string) int { return int(counter(path).Swap(0)) }
}

func TestAWaitingJobOrRestlessNodesCostFewReads(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		paused, other := StartFake(t, "3.4.2"), StartFake(t, "3.4.2")
		var nodes atomic.Int32
		other.Intercept("getClusterMetrics", func(context.Context, fakerm.Call, func() (Doc, error)) (Doc, error) {
			return Doc{"cluster_metrics": Doc{"num_node_managers": 100 + nodes.Add(1)%7}}, nil
		})
		pausedWeb, pausedPages := pagesOf(t, paused)
		otherWeb, otherPages := pagesOf(t, other)
		g := StartGateway(t, "clusters: [{name: a, rpc: %q, web: %q}, {name: b, rpc: %q, web: %q}]",
			paused.Address, pausedWeb, other.Address, otherWeb)
		Must(Command(t, g, "cluster pause a"))(t)
		Dial(t, g.Address, "3.4.2", "alice").Submit("a", nil)
		const scheduler = "/ws/v1/cluster/scheduler"
		reads := func() [4]int {
			return [4]int{pausedPages(scheduler), otherPages(scheduler), otherPages("/conf"),
				other.Calls("getClusterNodes")}
		}
		time.Sleep(2 * time.Minute)
		before := reads()
		time.Sleep(time.Minute)
		after := reads()
		if after[3] -= before[3]; after[0] > 4 || after[1] > 4 || after[2] > 10 || after[3] > 18 {
			t.Errorf("in a minute, both scheduler pages, /conf and the nodes were read %v times", after)
		}
	})
}

func TestAnRMWhoseStoreHangsIsAskedLittle(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := RecoveringFake(t, "3.4.2")
		g := InFrontOf(t, "queue: {ramp: 0s, confirm: 0s}", rm)
		rm.HangStore(true)
		for user := range 20 {
			c := Dial(t, g.Address, "3.4.2", fmt.Sprint("user", user))
			for range 15 {
				c.Submit("", nil)
			}
		}
		time.Sleep(time.Minute)
		if sent := rm.Calls("submitApplication"); sent != 300 {
			t.Fatalf("%d jobs were sent", sent)
		}
		if calls := forwardedDuring(rm, func() { time.Sleep(20 * time.Second) }); calls > 20*60 {
			t.Errorf("it got %d calls a second", calls/20)
		}
		rm.HangStore(false)
		time.Sleep(time.Second)
		if left := QueueOf(t, g).TotalJobs; left != 0 {
			t.Errorf("a second after its store is back, %d jobs are not known to be saved", left)
		}
	})
}

func TestJobsThatEachWaitForSomethingElseAllStartInTheirOrder(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := InFrontOf(t, "queue: {ramp: 0s}\n", rm, StartFake(t, "3.4.2"))
		Must(Command(t, g, "cluster pause a"))(t)
		alice := Dial(t, g.Address, "3.4.2", "alice")
		var ids []string
		for i := range 300 {
			ids = append(ids, alice.Submit("a", Doc{"resource": Doc{"memory": 100 + i, "virtual_cores": 1}}))
			time.Sleep(7 * time.Millisecond) // so that the queue looks at them at different times
		}
		began := time.Now()
		alice.AwaitReport(alice.Submit("b", nil), "host", "am-host")
		if waited := time.Since(began); waited > time.Second {
			t.Errorf("a job that could run waited %s behind those that could not", waited)
		}
		time.Sleep(5 * time.Second)
		Must(Command(t, g, "cluster resume a"))(t)
		WantText(t, fmt.Sprint(AwaitStarts(t, rm, len(ids))), fmt.Sprint(ids))
	})
}

func TestTheListsOfAClientWhoHangsUpStayCounted(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := InFrontOf(t, "max_memory: 16MiB\n", rm)
		var asked atomic.Int32
		rm.Intercept("getApplications",
			func(_ context.Context, c fakerm.Call, answer func() (Doc, error)) (Doc, error) {
				if c.User == "alice" {
					asked.Add(1)
					time.Sleep(1500 * time.Millisecond)
				}
				return answer()
			})
		for i := range 100 {
			alice := Dial(t, g.Address, "3.4.2", "alice")
			done := InBackground(func() error { return alice.Try("getApplications", Doc{"limit": 1000 + i}) })
			time.Sleep(10 * time.Millisecond)
			alice.Close()
			WantError(t, <-done)
		}
		if asked.Load() != 1 {
			t.Errorf("%d lists are being built", asked.Load())
		}
		time.Sleep(2 * time.Second)
		WantText(t, Get(t, g, "/metrics").Text, "\nyarngate_memory_used_bytes 0\n")
	})
}

func TestParkedSubmissionsLeaveRoomToDeliverTheJobsBeforeThem(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		rm := StartFake(t, "3.4.2")
		g := InFrontOf(t, "max_memory: 16MiB\nqueue: {max_jobs: 1, ramp: 0s}\n", rm)
		Must(Command(t, g, "cluster pause a"))(t)
		data := []Doc{{"key": "k", "value": strings.Repeat("eHh4", 125_000)}}
		large := Doc{"am_container_spec": Doc{"command": []string{"true"}, "service_data": data}}
		Dial(t, g.Address, "3.4.2", "alice").Submit("", large)
		var parked sync.WaitGroup
		for i := range 3 {
			c := Dial(t, g.Address, "3.4.2", fmt.Sprint("user", i))
			parked.Go(func() { c.Submit("", large) })
		}
		AwaitParked(t, g, 3)
		resumed := time.Now()
		Must(Command(t, g, "cluster resume a"))(t)
		parked.Wait()
		if took := time.Since(resumed); took > 10*time.Second {
			t.Errorf("the parked calls were answered after %s", took)
		}
	})
}

func TestOnlySoManyStrangersCanSitOnLongHandshakes(t *testing.T) {
	Simulate(t, func(t testing.TB) {
		g := InFrontOf(t, "", StartFake(t, "3.4.2"))
		unfinished := append([]byte("hrpc\x09\x00\x00\x00\x01\x00\x00"), make([]byte, 9000)...)
		var closed atomic.Int32
		for range 1010 {
			conn := Must(network.Dial(t.Context(), "tcp", g.Address))(t)
			defer conn.Close()
			Must(conn.Write(unfinished))(t)
			go func() {
				_, _ = io.ReadAll(conn)
				closed.Add(1)
			}()
		}
		time.Sleep(time.Second)
		if closed.Load() != 10 {
			t.Errorf("%d were closed", closed.Load())
		}
		Dial(t, g.Address, "3.4.2", "alice").Submit("", nil)
	})
}
