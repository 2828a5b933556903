package e2e

import (
	"context"
	"encoding/xml"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"golang.org/x/sync/errgroup"

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wait"
)

var roundsFlag = flag.Int("rounds", 5, "how often each path takes its turn in BenchmarkTraffic")

const trafficUsers = 100

func userOf(job int) string { return fmt.Sprint("user", job%trafficUsers) }

// submitMany returns the ids of jobs of many users. clusterOf names each job's cluster.
func submitMany(b *testing.B, address string, count int, clusterOf func(job int) string) []string {
	ids := make([]string, count)
	var users errgroup.Group
	users.SetLimit(10)
	for user := range trafficUsers {
		users.Go(func() (err error) {
			c := Dial(b, address, "3.4.2", userOf(user))
			defer c.Close()
			for job := user; job < count && err == nil; job += trafficUsers {
				ids[job], err = c.TrySubmit(clusterOf(job), nil)
			}
			return err
		})
	}
	Check(b, users.Wait())
	return ids
}

// A crowd has one connection for each job, on which its owner polls it once a second.
type crowd struct {
	stop func()

	mu   sync.Mutex
	took []float64 // in milliseconds
}

func startCrowd(b *testing.B, address string, ids []string) *crowd {
	c := &crowd{}
	ctx, cancel := context.WithCancel(b.Context())
	var clients sync.WaitGroup
	c.stop = func() {
		cancel()
		clients.Wait()
	}
	began := time.Now()
	allConnected := make(chan struct{})
	defer close(allConnected)
	for job, id := range ids {
		caller := Must(native.Dial(ctx, address, "3.4.2", userOf(job)))(b)
		request := Must(native.Encode(caller.Release.Message("GetApplicationReportRequest"), ByID(id)))(b)
		Must(caller.Call(ctx, "getApplicationReport", request))(b)
		offset := time.Duration(job) * time.Second / time.Duration(len(ids))
		clients.Go(func() {
			defer caller.Close()
			<-allConnected
			for ctx.Err() == nil {
				time.Sleep(time.Second - (time.Since(began)+time.Second-offset)%time.Second)
				asked := time.Now()
				if _, err := caller.Call(context.Background(), "getApplicationReport", request); err != nil {
					b.Error(err)
					return
				}
				took := time.Since(asked)
				c.mu.Lock()
				c.took = append(c.took, took.Seconds()*1000)
				c.mu.Unlock()
			}
		})
	}
	return c
}

// measure lets the crowd settle, and returns its figures, with each process's CPU in percent of a core.
func (c *crowd) measure(b *testing.B, processes map[string]int) map[string]float64 {
	const settling, measured = 4 * time.Second, 10 * time.Second
	time.Sleep(settling)
	c.mu.Lock()
	c.took = nil
	c.mu.Unlock()
	figures := cpuShares(b, measured, processes)
	c.mu.Lock()
	defer c.mu.Unlock()
	slices.Sort(c.took)
	figures["rate"] = float64(len(c.took)) / measured.Seconds()
	figures["p50"] = c.took[len(c.took)/2]
	figures["p99"] = c.took[len(c.took)*99/100]
	return figures
}

func cpuShares(b *testing.B, over time.Duration, processes map[string]int) map[string]float64 {
	shares := map[string]float64{}
	for name, pid := range processes {
		shares[name] = -cpuTime(b, pid).Seconds()
	}
	time.Sleep(over)
	for name, pid := range processes {
		shares[name] = 100 * (shares[name] + cpuTime(b, pid).Seconds()) / over.Seconds()
	}
	return shares
}

func inWords(figures map[string]float64) (text string) {
	for _, name := range slices.Sorted(maps.Keys(figures)) {
		text += fmt.Sprintf(" %s=%.2f", name, figures[name])
	}
	return text
}

// atMost reports a figure, and fails the benchmark if it misses its target.
func atMost(b *testing.B, figure, target float64, unit string) {
	b.Helper()
	showMetric(b, figure, unit)
	if figure > target {
		b.Errorf("%s misses its target of at most %g", unit, target)
	}
}

// BenchmarkTraffic has 4,000 clients poll a job each on a real 3.4.2 RM. The gateway is at its defaults, and runs
// only in its own turns, so that its watch adds nothing to the RM's load in the others'.
func BenchmarkTraffic(b *testing.B) {
	const clients = 4000
	rm := ownCluster(b, hadoop.Options{Release: "3.4.2", FullSpeed: true, NoNode: true})
	rmPID := rm.RMs[0].Process.PID()
	federation := Must(rm.StartRouter(b.Context()))(b)
	b.Cleanup(federation.Kill)
	g := StartWithFlags(b, "--cluster", "a="+rm.Web)
	ids := submitMany(b, g.Address, clients, func(int) string { return "" })
	AwaitEmptyQueue(b, g)
	Check(b, g.Stop())
	direct := &path{name: "the RM itself", address: rm.RPC, pid: rmPID}
	haproxy := startHAProxy(b, rm.RPC)
	router := &path{name: "Federation Router", address: federation.Address, pid: federation.PID()}
	ours := &path{name: "yarngate", address: g.Address}
	paths := []*path{direct, haproxy, router, ours}
	for round := range *roundsFlag + 1 { // the first warms the JVMs
		for _, p := range paths {
			if p == ours {
				Check(b, g.Restart(b.Context()))
				AwaitUp(b, g, 1)
				ours.pid = g.PID()
			}
			c := startCrowd(b, p.address, ids)
			figures := c.measure(b, map[string]int{"rm": rmPID, "cpu": p.pid})
			figures["resident"] = memoryOf(b, p.pid, "VmRSS")
			c.stop()
			p.keep(figures, round <= 1)
			fmt.Println("round", round, p.name, inWords(figures))
		}
		if round < *roundsFlag {
			Check(b, g.Stop())
		}
	}
	fmt.Println("| Path | The RM's CPU, % | Its own CPU, % | p50, ms | p99, ms | Resident, MB |")
	fmt.Println("|---|--:|--:|--:|--:|--:|")
	for _, p := range paths {
		f := func(name string) float64 { return median(p.figures[name]) }
		fmt.Printf("| %s | %.0f | %.0f | %.2f | %.1f | %.0f |\n", p.name, f("rm"), f("cpu"), f("p50"), f("p99"),
			f("resident"))
	}
	time.Sleep(3 * time.Second)
	idle := cpuShares(b, 30*time.Second, map[string]int{"rm": rmPID})["rm"]
	atMost(b, ours.against(direct, "rm"), 0.4, "rm-cpu/direct")
	atMost(b, ours.against(haproxy, "cpu"), 1, "cpu/haproxy")
	atMost(b, ours.against(direct, "p99"), 1, "p99/direct")
	atMost(b, slices.Max(ours.figures["resident"]), 120, "resident-MB")
	atMost(b, idle, 3, "idle-rm-%")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkCrowds has as many such clients as there are descriptors for, up to 40,000, over 20 fake RMs, and then a
// quarter of them. Their jobs are the same.
func BenchmarkCrowds(b *testing.B) {
	var descriptors syscall.Rlimit
	Check(b, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &descriptors))
	most := min(int(descriptors.Cur)*4/5, 40_000) / 400 * 400
	var rms []*fakerm.RM
	for range 20 {
		rms = append(rms, RecoveringFake(b, "3.4.2"))
	}
	g := InFrontOf(b, "max_connections: 50000\n", rms...)
	// Each user's jobs are on one cluster, which spares the fake RMs 2,000 connections.
	ids := submitMany(b, g.Address, most/4, func(job int) string { return string(rune('a' + job%len(rms))) })
	AwaitEmptyQueue(b, g)
	calls := func(method string) (all float64) {
		for _, rm := range rms {
			all += float64(rm.Calls(method))
		}
		return all
	}
	var runs []map[string]float64
	for _, clients := range [][]string{ids, slices.Concat(ids, ids, ids, ids)} {
		c := startCrowd(b, g.Address, clients)
		figures := c.measure(b, map[string]int{"cpu": g.PID(), "load": os.Getpid()})
		lists, polls := calls("getApplications"), calls("getApplicationReport")
		time.Sleep(10 * time.Second)
		figures["lists"] = (calls("getApplications") - lists) / 10
		figures["calls"] = figures["lists"] + (calls("getApplicationReport")-polls)/10
		figures["resident"] = memoryOf(b, g.PID(), "VmRSS")
		c.stop()
		fmt.Println(len(clients), "clients", inWords(figures))
		atMost(b, float64(len(clients))/figures["rate"], 1.05, fmt.Sprint("s-between-polls-of-", len(clients)))
		runs = append(runs, figures)
	}
	atMost(b, runs[1]["calls"]/runs[0]["calls"], 1.2, "calls-growth")
	atMost(b, runs[1]["cpu"]/runs[0]["cpu"], 4, "cpu-growth")
	atMost(b, runs[1]["resident"]/runs[0]["resident"], 4, "resident-growth")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkRestart has real clients, with the settings that client-config prints, poll through restarts of the gateway.
func BenchmarkRestart(b *testing.B) {
	g := InFrontOf(b, "", StartFake(b, "3.4.2"))
	id := Dial(b, g.Address, "3.4.2", "alice").Submit("", nil)
	var site struct {
		Properties []struct {
			Name  string `xml:"name"`
			Value string `xml:"value"`
		} `xml:"property"`
	}
	Check(b, xml.Unmarshal([]byte(Must(Yarngate(b, "client-config", g.Address))(b)), &site))
	var settings []string
	for _, p := range site.Properties {
		settings = append(settings, p.Name+"="+p.Value)
	}
	for _, release := range []string{"2.2.0", "2.7.7", "3.4.2"} {
		jvm := Must(hadoop.StartJVM(b.Context(), release, keptDir(b, "restart-client-")))(b)
		client := jvm.Client(g.Address, "alice", settings...)
		Must(client.Call(b.Context(), "getApplicationReport", id))(b)
		var longest time.Duration
		stop := wait.InBackground(b.Context(), func(ctx context.Context) {
			for ctx.Err() == nil {
				asked := time.Now()
				if _, err := client.Call(b.Context(), "getApplicationReport", id); err != nil {
					b.Error(err)
					return
				}
				longest = max(longest, time.Since(asked))
			}
		})
		for range 5 {
			Check(b, g.Stop())
			Check(b, g.Restart(b.Context()))
			time.Sleep(3 * time.Second)
		}
		stop()
		jvm.Stop()
		atMost(b, longest.Seconds(), 2, "s-longest-poll-of-"+release)
	}
	b.ReportMetric(0, "ns/op")
}
