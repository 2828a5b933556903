package e2e

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/internal/native"
)

// A path is one way to an RM, in a race of several. Each has a figure per round.
type path struct {
	name    string
	address string
	pid     int // of what is in between, or of the RM if nothing is
	dial    func() Caller
	figures map[string][]float64
}

const roundTime = 1200 * time.Millisecond

// race has paths take turns, so that the noise of the machine falls on all alike. Each caller waits for its reply.
func race(b *testing.B, id string, connections, warmUpRounds, rounds int, paths ...*path) {
	for round := range warmUpRounds + rounds {
		for turn := range paths {
			p := paths[turn]
			if round%2 == 1 {
				p = paths[len(paths)-1-turn]
			}
			p.keep(p.poll(b, id, connections), round == warmUpRounds)
		}
		fmt.Printf("round %d of %d\n", round+1, warmUpRounds+rounds)
	}
	fmt.Printf("| %d connections | Calls/s | Range | p50, µs | p99, µs | CPU per call, µs | Resident, MB |\n"+
		"|---|--:|--:|--:|--:|--:|--:|\n", connections)
	for _, p := range paths {
		fmt.Printf("| %s | %.0f | %.0f–%.0f |", p.name, median(p.figures["rate"]), slices.Min(p.figures["rate"]),
			slices.Max(p.figures["rate"]))
		for _, figure := range []string{"p50", "p99", "cpu", "resident"} {
			fmt.Printf(" %.0f |", median(p.figures[figure]))
		}
		fmt.Println()
	}
	b.ReportMetric(0, "ns/op")
}

// keep adds a round's figures. With isFirst it drops those of the rounds that warmed up.
func (p *path) keep(figures map[string]float64, isFirst bool) {
	if p.figures == nil || isFirst {
		p.figures = map[string][]float64{}
	}
	for name, value := range figures {
		p.figures[name] = append(p.figures[name], value)
	}
}

func (p *path) poll(b *testing.B, id string, connections int) map[string]float64 {
	var callers []Caller
	for range connections {
		callers = append(callers, p.dial())
		Want(b, callers[len(callers)-1].Report(id), "user", "alice")
	}
	request := Must(native.Encode(callers[0].Release.Message("GetApplicationReportRequest"), ByID(id)))(b)
	ctx, cancel := context.WithTimeout(b.Context(), roundTime)
	defer cancel()
	each, cpu := make([][]float64, connections), cpuTime(b, p.pid)
	var load sync.WaitGroup
	for i, c := range callers {
		load.Go(func() {
			for began := time.Now(); ctx.Err() == nil; began = time.Now() {
				if _, err := c.Call(context.Background(), "getApplicationReport", request); err != nil {
					b.Error(err)
					return
				}
				each[i] = append(each[i], float64(time.Since(began))/1e3)
			}
		})
	}
	load.Wait()
	cpu = cpuTime(b, p.pid) - cpu
	for _, c := range callers {
		c.Close()
	}
	took := slices.Sorted(slices.Values(slices.Concat(each...)))
	return map[string]float64{
		"rate": float64(len(took)) / roundTime.Seconds(), "p50": took[len(took)/2], "p99": took[len(took)*99/100],
		"cpu": float64(cpu.Microseconds()) / float64(len(took)), "resident": memoryOf(b, p.pid, "VmRSS"),
	}
}

// showMetric also prints a figure, since a benchmark that fails reports none.
func showMetric(b *testing.B, figure float64, unit string) {
	fmt.Printf("%s: %.2f\n", unit, figure)
	b.ReportMetric(figure, unit)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// against is the median of the two paths' ratio in each round.
func (p *path) against(other *path, figure string) float64 {
	ratios := slices.Clone(p.figures[figure])
	for round := range ratios {
		ratios[round] /= other.figures[figure][round]
	}
	return median(ratios)
}

func cpuTime(t testing.TB, pid int) time.Duration {
	stat := string(Must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))(t))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')'):])
	return time.Duration(Must(strconv.Atoi(fields[12]))(t)+Must(strconv.Atoi(fields[13]))(t)) * 10 * time.Millisecond
}

// memoryOf reads a line of a process's status, in MB.
func memoryOf(t testing.TB, pid int, line string) float64 {
	status := Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))(t)
	return Must(strconv.ParseFloat(string(regexp.MustCompile(line + `:\s*(\d+)`).FindSubmatch(status)[1]),
		64))(t) * 1024 / 1e6
}

// uncached is for measuring a gateway with its cache turned off.
const uncached = "cache: {ttl: 0s}\n"
