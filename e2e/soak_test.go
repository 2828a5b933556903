package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/wire"
)

var soakFlag = flag.Duration("soak", 8*time.Second, "how long the soak lasts")

// resourceUse reads a gateway's goroutines, descriptors and live heap.
func resourceUse(t testing.TB, g *gate.Gateway) (goroutines, descriptors, heapMB float64) {
	for range 2 { // each collects, and what is pooled outlives one collection
		Send(t, g, http.MethodGet, "/debug/pprof/threadcreate", "", "Authorization", "Bearer "+AdminToken).
			Is(t, http.StatusOK)
	}
	metrics := Get(t, g, "/metrics").Text
	read := func(name string) float64 {
		return Must(strconv.ParseFloat(regexp.MustCompile(`\n` + name + ` (.*)`).FindStringSubmatch(metrics)[1], 64))(t)
	}
	return read("go_goroutines"), read("process_open_fds"), read("go_gc_heap_live_bytes") / 1e6
}

// deafClient passes calls on to a gateway, and reads none of the replies until ctx ends.
func deafClient(ctx context.Context, t *testing.T, g *gate.Gateway) {
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer listener.Close()
	client := Must(native.Dial(t.Context(), listener.Addr().String(), "3.4.2", "deaf"))(t)
	defer client.Close()
	near, far := Must(listener.Accept())(t), Must(net.Dial("tcp", g.Address))(t)
	defer near.Close()
	defer far.Close()
	go func() { _, _ = io.Copy(far, near) }()
	var calls sync.WaitGroup
	for range 400 {
		calls.Go(func() { _, _ = client.Call(ctx, "getQueueInfo", wire.AppendBytes(nil, 1, "root")) })
	}
	calls.Wait()
}

func TestSoak(t *testing.T) {
	NeedWallClock(t)
	t.Parallel()
	rms := []*fakerm.RM{RecoveringFake(t, "3.4.2"), RecoveringFake(t, "2.7.7"), RecoveringFake(t, "2.10.2")}
	for _, rm := range rms {
		rm.Intercept("getQueueInfo",
			func(_ context.Context, call fakerm.Call, answer func() (Doc, error)) (Doc, error) {
				if call.User == "deaf" { // 400 of these are more than a socket holds
					return Doc{"queueInfo": Doc{"queueName": strings.Repeat("q", 100_000)}}, nil
				}
				return answer()
			})
	}
	slow := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		wait.For(r.Context(), time.Second)
	}))
	t.Cleanup(slow.Close)
	// The gateway keeps as many ended jobs in memory as their RM does. If so many ended within a minute, it could not
	// tell that a job which an RM has lost never ran, and would not send it again.
	const remembered = 900
	settings := func(round int) string {
		few := fmt.Sprint("max_completed: ", remembered)
		return fmt.Sprintf("%sadmin_token: %s\naudit_log: audit.log\nqueue: {ramp: 0s}\nrate_limit: {per_second: %d}",
			ClustersWith(rms, few, few, fmt.Sprint("max_completed: ", remembered+round/4)), AdminToken, 1000+round)
	}
	g := StartAsWritten(t, settings(0), "OTEL_EXPORTER_OTLP_ENDPOINT="+slow.URL, "OTEL_BSP_SCHEDULE_DELAY=200",
		"OTEL_METRIC_EXPORT_INTERVAL=5000")
	AwaitUp(t, g, len(rms))
	for _, release := range []string{"2.0.5-alpha", "3.4.2"} { // what is built at first use is no leak
		c := Dial(t, g.Address, release, "first")
		c.Invoke("forceKillApplication", ByID(c.Submit("", nil)))
		c.Close()
	}
	goroutines, descriptors, heap := resourceUse(t, g)

	ctx, cancel := context.WithTimeout(t.Context(), *soakFlag)
	defer cancel()
	var load sync.WaitGroup
	var mu sync.Mutex
	var flaps, reloads, deaf atomic.Int64
	open, acknowledged := map[string]bool{}, []string(nil)
	every := func(pause time.Duration, work func()) {
		load.Go(func() {
			for wait.For(ctx, pause) && !t.Failed() {
				work()
			}
		})
	}
	for i, release := range []string{"2.0.5-alpha", "2.7.7", "3.4.2", "3.4.2"} {
		random := rand.New(rand.NewPCG(uint64(i), 0))
		every(200*time.Millisecond, func() {
			c := Dial(t, g.Address, release, fmt.Sprint("user", random.IntN(50)))
			defer c.Close()
			id := c.Submit([]string{"", "a", "b", "c"}[random.IntN(4)], nil)
			c.Report(id)
			mu.Lock()
			defer mu.Unlock()
			open[id], acknowledged = true, append(acknowledged, id)
		})
	}
	endJobs := func() {
		mu.Lock()
		defer mu.Unlock()
		maps.DeleteFunc(open, func(id string, _ bool) bool {
			for _, rm := range rms {
				if rm.Starts(id) > 0 {
					rm.SetState(id, "FINISHED")
					return true
				}
			}
			return false
		})
	}
	every(time.Second, endJobs)
	every(2*time.Second, func() {
		rm := rms[flaps.Add(1)%int64(len(rms))]
		rm.Stop()
		wait.For(ctx, 2*time.Second)
		Check(t, rm.Start())
	})
	every(3*time.Second, func() {
		Check(t, g.Configure(settings(int(reloads.Add(1)))))
		Must(API(g, AdminToken).Reload(t.Context(), api.Reload{}))(t)
	})
	every(time.Second, func() {
		silent, cancel := context.WithTimeout(ctx, 45*time.Second) // longer than the gateway waits
		defer cancel()
		deaf.Add(1)
		deafClient(silent, t, g)
	})
	every(time.Minute, func() {
		goroutines, descriptors, heap := resourceUse(t, g)
		t.Logf("%.0f goroutines, %.0f descriptors, %.1f MB", goroutines, descriptors, heap)
	})
	load.Wait()

	Eventually(t, "every job to start", func() error {
		endJobs()
		for id := range open {
			return fmt.Errorf("%d have not, such as %s", len(open), Get(t, g, "/api/v1/jobs/"+id).Text)
		}
		return nil
	})
	for _, id := range acknowledged {
		if starts := rms[0].Starts(id) + rms[1].Starts(id) + rms[2].Starts(id); starts != 1 {
			t.Errorf("%s started %d times", id, starts)
		}
	}
	var now string
	defer func() {
		if profile := filepath.Join(WorkDir, "soak-heap.pprof"); t.Failed() {
			Check(t, os.WriteFile(profile,
				[]byte(Send(t, g, http.MethodGet, "/debug/pprof/heap", "", "Authorization", "Bearer "+AdminToken).Text),
				0o600))
		}
	}()
	Eventually(t, "the gateway to let go", func() error {
		g2, d2, h2 := resourceUse(t, g)
		now = fmt.Sprintf("goroutines %.0f to %.0f, descriptors %.0f to %.0f, heap %.1f to %.1f MB",
			goroutines, g2, descriptors, d2, heap, h2)
		// The heap keeps each set of metric labels, the remembered jobs, and for each job an entry of the search and
		// one of the issued ids. A leak of whole records would be four times those entries.
		jobs := len(acknowledged)
		kept := 3 + float64(2000*min(jobs, len(rms)*remembered)+300*jobs)/1e6
		if g2 > goroutines || d2 > descriptors || h2 > heap+kept {
			return errors.New(now)
		}
		return nil
	})
	t.Logf("%d jobs, %d outages, %d reloads, %d deaf clients; %s", len(acknowledged),
		flaps.Load(), reloads.Load(), deaf.Load(), now)
}
