package e2e

import (
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wire"
)

// rmWith is a real RM that remembers so many applications. They have ended, for want of their queue.
func rmWith(b *testing.B, timestamp, count int) *hadoop.Cluster {
	rm := ownCluster(b, hadoop.Options{
		Release:   "3.4.2",
		FullSpeed: true,
		NoNode:    true,
		Site:      hadoop.Settings{"yarn.resourcemanager.max-completed-applications": "100000"},
	})
	c := Dial(b, rm.RPC, "3.4.2", "alice")
	var load sync.WaitGroup
	for worker := range 10 {
		load.Go(func() {
			for i := worker; i < count; i += 10 {
				if err := c.Try("submitApplication",
					native.Submission(fmt.Sprintf("application_%d_%d", timestamp, i+1),
						nil, Doc{"queue": "none"})); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	load.Wait()
	Eventually(b, "them all to end", func() error {
		return Holds(len(c.List(Doc{
			"application_states": []string{"NEW", "NEW_SAVING", "SUBMITTED"},
			"limit":              1,
		})) == 0)
	})
	fmt.Println("an RM has", count, "applications")
	return rm
}

// BenchmarkMergedList sets one RM with 50,000 applications against the gateway in front of four with a quarter each.
func BenchmarkMergedList(b *testing.B) {
	const total, clusters = 50_000, 4
	settings := uncached + "clusters:\n"
	for i := range clusters {
		settings += realEntry(fmt.Sprint("c", i), rmWith(b, i+1, total/clusters), "")
	}
	single, g := rmWith(b, 9, total), StartGateway(b, "%s", settings)
	AwaitUp(b, g, clusters)
	list := func(c Caller) (seconds, megabytes float64) {
		began := time.Now()
		reply := Must(c.Call(b.Context(), "getApplications", nil))(b)
		seconds = time.Since(began).Seconds()
		if len(wire.Repeated(reply, 1)) != total {
			b.Fatalf("the list has %d", len(wire.Repeated(reply, 1)))
		}
		return seconds, float64(len(reply)) / 1e6
	}
	direct := Dial(b, single.RPC, "3.4.2", "alice")
	merged := Dial(b, g.Address, "3.4.2", "alice")
	Check(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", g.PID()), []byte("5"), 0o600)) // resets the peak
	idle := memoryOf(b, g.PID(), "VmRSS")
	_, size := list(merged)
	b.ReportMetric((memoryOf(b, g.PID(), "VmHWM")-idle)/size, "memory/reply")
	var theirs, ours []float64
	cpu := cpuTime(b, g.PID())
	for round := range 40 {
		one, _ := list(direct)
		many, _ := list(merged)
		if round >= 25 {
			theirs, ours = append(theirs, one), append(ours, many)
		}
	}
	b.ReportMetric((memoryOf(b, g.PID(), "VmHWM")-idle)/size, "memory/reply-repeated")
	b.ReportMetric(float64((cpuTime(b, g.PID())-cpu).Milliseconds())/40, "gateway-cpu-ms")
	b.ReportMetric(median(theirs)*1000, "one-rm-ms")
	b.ReportMetric(median(ours)*1000, "merged-ms")
	b.ReportMetric(size, "reply-MB")
	b.ReportMetric(0, "ns/op")
}
