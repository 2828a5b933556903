package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/wire"
)

// submitRate has 64 clients, each its own user, get an id and submit a job of 10 kB, and wait for each answer.
func submitRate(b *testing.B, g *gate.Gateway, jobs int64) float64 {
	template := native.Submission("application_0_0", map[string]string{"V": strings.Repeat("x", 10_000)},
		Doc{"application_id": nil})
	job := wire.Message(Must(native.Encode(native.Release("3.4.2").Message("SubmitApplicationRequest"), template))(b),
		1)
	var begun atomic.Int64
	var clients sync.WaitGroup
	began := time.Now()
	for i := range 64 {
		c := Dial(b, g.Address, "3.4.2", fmt.Sprint("user", i))
		clients.Go(func() {
			for begun.Add(1) <= jobs {
				fresh, err := c.Call(b.Context(), "getNewApplication", nil)
				if err == nil {
					id := wire.AppendBytes(nil, 1, wire.Message(fresh, 1))
					_, err = c.Call(b.Context(), "submitApplication", wire.AppendBytes(nil, 1, append(id, job...)))
				}
				if err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	clients.Wait()
	return float64(jobs) / time.Since(began).Seconds()
}

// syncRate is how often the disk can write and sync a page.
func syncRate(b *testing.B, dir string) float64 {
	const syncs = 2000
	file := Must(os.Create(filepath.Join(dir, "syncs")))(b)
	defer file.Close()
	began := time.Now()
	for range syncs {
		Must(file.WriteAt(make([]byte, 4096), 0))(b)
		Check(b, syscall.Fdatasync(int(file.Fd())))
	}
	return syncs / time.Since(began).Seconds()
}

// peakHeap is the most, in MB, that the heap held at the end of any collection in a log with GODEBUG=gctrace=1.
func peakHeap(b *testing.B, log string) (peak float64) {
	for _, sizes := range regexp.MustCompile(`\d+->(\d+)->\d+ MB`).FindAllStringSubmatch(log, -1) {
		peak = max(peak, Must(strconv.ParseFloat(sizes[1], 64))(b))
	}
	return peak * (1 << 20) / 1e6
}

// BenchmarkFullQueue fills the queue while its cluster is down, and restarts the gateway on it.
func BenchmarkFullQueue(b *testing.B) {
	const jobs = 100_000
	b.Setenv("GODEBUG", "gctrace=1")
	g := StartGateway(b, "%s", ClustersOf(DownFake(b, "3.4.2")))
	syncs, submits := syncRate(b, g.Dir), submitRate(b, g, jobs)
	began := time.Now()
	Check(b, g.Restart(b.Context()))
	if queued := QueueOf(b, g).TotalJobs; queued != jobs {
		b.Errorf("%d jobs are queued", queued)
	}
	b.ReportMetric(time.Since(began).Seconds(), "s-to-ready")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(submits, "submits/s")
	b.ReportMetric(syncs, "disk-syncs/s")
	b.ReportMetric(peakHeap(b, g.Output()), "peak-heap-MB")
}

// BenchmarkDelivery has each submit wait until a fake RM has saved the job, which takes three writes.
func BenchmarkDelivery(b *testing.B) {
	for _, journal := range []string{"bbolt", "postgres"} {
		b.Run(journal, func(b *testing.B) {
			state := ""
			if journal == "postgres" {
				state = "state: " + NewDatabase(b)
			}
			const jobs = 10_000
			rm := RecoveringFake(b, "3.4.2")
			g := InFrontOf(b, "queue: {ramp: 0s}\n"+state, rm)
			b.ReportMetric(submitRate(b, g, jobs), "submits/s")
			b.ReportMetric(syncRate(b, g.Dir), "disk-syncs/s")
			b.ReportMetric(0, "ns/op")
			AwaitStarts(b, rm, jobs)
		})
	}
}
