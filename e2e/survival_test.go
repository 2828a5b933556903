package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

const jobsPerClient = 3

// A burst is one real client's jobs in one outage, by one path.
type burst struct {
	client  hadoop.Client
	gateway bool

	mu       sync.Mutex
	ids      []string
	failures []error
	longest  time.Duration
	done     sync.WaitGroup
}

func (b *burst) submit(ctx context.Context, settings ...string) {
	b.done.Go(func() {
		began := time.Now()
		id, err := b.client.Submit(ctx, settings...)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.longest = max(b.longest, time.Since(began))
		if err != nil {
			b.failures = append(b.failures, err)
		} else {
			b.ids = append(b.ids, id)
		}
	})
}

// settle waits for the jobs to start, and counts those that the RM does not know although their submit succeeded.
func (b *burst) settle(t *testing.T) (lost int) {
	b.done.Wait()
	for _, id := range b.ids {
		report, err := b.client.Call(t.Context(), "getApplicationReport", id)
		if !b.gateway && (err != nil || report.Doc("value") == nil) {
			lost++
			continue
		}
		Must(b.client.AwaitStart(t.Context(), id))(t)
		Must(b.client.Call(t.Context(), "killApplication", id))(t)
		Check(t, b.client.AwaitState(t.Context(), id, "KILLED"))
		if starts := b.client.Starts(id); len(starts) != 1 {
			t.Errorf("%s started in %v", id, starts)
		}
	}
	return lost
}

// hangStore blocks the RM's one store thread: it saves an application into a pipe that nobody reads.
func hangStore(t *testing.T, cluster *hadoop.Cluster, rpc string) (unblock func()) {
	c := Dial(t, rpc, cluster.Release, "plug")
	id := c.NewID()
	dir := filepath.Join(cluster.StoreDir(), "FSRMStateRoot", "RMAppRoot", id)
	Check(t, os.MkdirAll(dir, 0o750))
	Check(t, syscall.Mkfifo(filepath.Join(dir, id+".tmp"), 0o600))
	c.Invoke("submitApplication", native.Submission(id, nil, nil))
	c.AwaitReport(id, "yarn_application_state", "NEW_SAVING")
	return func() { Check(t, os.RemoveAll(dir)) }
}

// TestRealJobsSurviveOutages puts the same clients through the same faults of one real HA cluster, with the
// gateway and without. With no gateway an alpha client cannot use that cluster, so it gets one of its own release.
func TestRealJobsSurviveOutages(t *testing.T) {
	needLong(t)
	ctx, cluster := t.Context(), ownCluster(t, hadoop.Options{Release: "3.4.2", HA: true})
	first, second := cluster.RMs[0], cluster.RMs[1]
	g := StartGateway(t, "clusters:\n%s", realEntry("ha", cluster, ""))
	compare := *tableFlag != ""
	var alpha *hadoop.Cluster
	if compare {
		alpha = ownCluster(t, hadoop.Options{Release: "2.0.5-alpha"})
	}
	table := "| Outage | Client | Path | Submits failed | Jobs lost | Longest submit |\n|---|---|---|--:|--:|--:|\n"

	for _, outage := range []struct {
		name       string
		begin, end func()
	}{
		{"RM down", first.Process.Kill, func() {
			Check(t, first.Restart(ctx))
			Check(t, cluster.Activate(ctx, 0))
		}},
		{"store hangs, then the RM restarts", nil, func() {
			Check(t, first.Restart(ctx))
			Check(t, cluster.Activate(ctx, 0))
		}},
		{"store hangs, then HA failover", nil, func() { Check(t, cluster.Activate(ctx, 1)) }},
	} {
		var bursts []*burst
		for _, release := range []string{"2.0.5-alpha", "2.7.7", "3.4.2"} {
			jvm := sharedJVM(t, release)
			bursts = append(bursts, &burst{client: jvm.Client(g.Address, "alice"), gateway: true})
			if compare && release != "2.0.5-alpha" {
				bursts = append(bursts, &burst{client: jvm.Client(first.RPC+","+second.RPC, "alice")})
			} else if compare && outage.begin != nil {
				bursts = append(bursts, &burst{client: jvm.Client(alpha.RPC, "alice")})
				alpha.RMs[0].Process.Kill()
			}
		}
		unblock := func() {}
		if outage.begin != nil {
			outage.begin()
		} else {
			unblock = hangStore(t, cluster, first.RPC)
		}
		began := time.Now()
		for _, b := range bursts {
			for range jobsPerClient {
				b.submit(ctx)
			}
		}
		// Every client of the gateway is done while the outage lasts.
		for _, b := range bursts {
			if b.gateway {
				b.done.Wait()
			}
		}
		if compare {
			Check(t, proc.Until(ctx, "the outage to have lasted 20 s", func() error {
				return Holds(time.Since(began) > 20*time.Second)
			}))
		}
		first.Process.Kill()
		unblock()
		outage.end()

		for _, b := range bursts {
			lost := b.settle(t)
			if b.gateway && (len(b.failures) > 0 || len(b.ids) != jobsPerClient) {
				t.Errorf("%s, a %s client: %v", outage.name, b.client.Release, b.failures)
			}
			path := map[bool]string{false: "direct", true: "yarngate"}[b.gateway]
			table += fmt.Sprintf("| %s | %s | %s | %d of %d | %d | %.1f s |\n", outage.name, b.client.Release, path,
				len(b.failures), jobsPerClient, lost, b.longest.Seconds())
		}
	}
	if strings.Contains(g.Output(), "outcome is unknown") {
		t.Error("some job's outcome was unknown")
	}
	if compare {
		replaceSection(t, *tableFlag, "outages", table)
	}
}
