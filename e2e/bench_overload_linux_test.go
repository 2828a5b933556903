package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
)

// An overload is what one user does to a gateway at its defaults. Its cluster a is down, and b is up.
type overload struct {
	*testing.B
	g    *gate.Gateway
	a, b *fakerm.RM
	ctx  context.Context
	load sync.WaitGroup
}

func (o *overload) dial() Caller { return Dial(o.B, o.g.Address, "3.4.2", "greedy") }

// repeat makes one call many times at once, and minds no error.
func (o *overload) repeat(c Caller, times int, method, message string, request func(i int) Doc) {
	for i := range times {
		body := Must(native.Encode(c.Release.Message(message), request(i)))(o.B)
		o.load.Go(func() { _, _ = c.Call(o.ctx, method, body) })
	}
}

func (o *overload) queueJobs(count int) {
	submitMany(o.B, o.g.Address, count, func(int) string { return "a" })
}

var overloads = map[string]func(o *overload){
	"unread-lists": func(o *overload) {
		o.queueJobs(50_000)
		for range 40 {
			conn := Must(net.Dial("tcp", o.g.Address))(o.B)
			o.Cleanup(func() { conn.Close() })
			fmt.Fprintf(conn, "GET %s/apps?user.name=greedy HTTP/1.1\r\nHost: %s\r\n\r\n", RESTRoot, o.g.Address)
		}
	},
	"held-calls": func(o *overload) {
		name := strings.Repeat("q", 60_000)
		for range 58 {
			c := o.dial()
			body := Must(native.Encode(c.Release.Message("GetQueueInfoRequest"),
				Doc{"queueName": name, "subClusterId": "a"}))(o.B)
			for range 250 {
				o.load.Go(func() { _, _ = c.Call(o.ctx, "getQueueInfo", body) })
			}
		}
	},
	"long-lists": func(o *overload) {
		c := o.dial()
		for range 500 {
			c.Submit("b", Doc{"application_name": strings.Repeat("n", 60_000)})
		}
		o.repeat(c, 200, "getApplications", "GetApplicationsRequest", func(i int) Doc { return Doc{"limit": 1000 + i} })
	},
	"large-submissions": func(o *overload) {
		variables := Env{}
		for i := range 150 {
			variables[fmt.Sprint("V", i)] = strings.Repeat("v", 100_000)
		}
		var taken sync.WaitGroup
		for range 30 {
			taken.Go(func() { o.dial().SubmitWith(variables, nil) })
		}
		taken.Wait()
		AwaitEmptyQueue(o.B, o.g)
	},
	"idle-connections": func(o *overload) {
		var descriptors syscall.Rlimit
		Check(o.B, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &descriptors))
		for range min(int(descriptors.Cur)-200, 25_000) {
			o.dial().Invoke("getClusterMetrics", nil)
		}
	},
}

// BenchmarkOverloads fails if the gateway's peak passes 1 GB, or another user is not served meanwhile.
func BenchmarkOverloads(b *testing.B) {
	for name, begin := range overloads {
		b.Run(name, func(b *testing.B) {
			ctx, stop := context.WithCancel(b.Context())
			o := &overload{B: b, ctx: ctx, a: DownFake(b, "3.4.2"), b: StartFake(b, "3.4.2")}
			o.g = StartGateway(b, "%s", ClustersOf(o.a, o.b))
			begin(o)
			var slowest time.Duration
			for range 10 {
				time.Sleep(time.Second)
				began := time.Now()
				alice := Dial(b, o.g.Address, "3.4.2", "alice")
				Want(b, alice.Report(alice.Submit("b", nil)), "user", "alice")
				alice.Close()
				Get(b, o.g, "/healthz").Is(b, http.StatusOK)
				slowest = max(slowest, time.Since(began))
			}
			atMost(b, memoryOf(b, o.g.PID(), "VmHWM"), 1000, "peak-MB")
			b.ReportMetric(slowest.Seconds(), "s-for-another-user")
			b.ReportMetric(0, "ns/op")
			stop()
			o.load.Wait()
		})
	}
}

// BenchmarkBacklogs measures the gateway's CPU for one call, beside a backlog that the call has nothing to do with.
func BenchmarkBacklogs(b *testing.B) {
	cost := func(g *gate.Gateway, times int, call func()) float64 {
		before := cpuTime(b, g.PID())
		for range times {
			call()
		}
		return (cpuTime(b, g.PID()) - before).Seconds() * 1000 / float64(times)
	}
	g := InFrontOf(b, uncached, StartFake(b, "3.4.2"), StartFake(b, "3.4.2"))
	Must(Command(b, g, "cluster pause a"))(b)
	alice := Dial(b, g.Address, "3.4.2", "alice")
	submit := func() { alice.Submit("b", nil) }
	alone := cost(g, 200, submit)
	greedy := Dial(b, g.Address, "3.4.2", "greedy")
	for size := range 8000 {
		greedy.Submit("a", Doc{"resource": Doc{"memory": 100 + size, "virtual_cores": 1}})
	}
	atMost(b, cost(g, 200, submit)/alone, 2, "submit-beside-8000/alone")
	submitMany(b, g.Address, 42_000, func(int) string { return "a" })
	whole := cost(g, 5, func() { _, _ = alice.Call(b.Context(), "getApplications", nil) })
	empty := cost(g, 20, func() { alice.List(Doc{"applicationTags": []string{"nothing"}}) })
	b.ReportMetric(empty, "ms/empty-list")
	atMost(b, empty/whole, 0.2, "empty-list/whole")
	b.ReportMetric(0, "ns/op")
}
