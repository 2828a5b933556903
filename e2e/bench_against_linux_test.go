package e2e

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
	"github.com/yarngate/yarngate/internal/native"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
)

var againstFlag = flag.String("against", "", "other builds of yarngate to compare with, with commas between them")

// BenchmarkAgainst measures this tree beside other builds, in turns. Each build needs its yarngate-am beside it.
// A ratio above 1 means that this tree is faster.
func BenchmarkAgainst(b *testing.B) {
	if *againstFlag == "" {
		b.Skip("give AGAINST=/path/to/yarngate")
	}
	binaries := append([]string{Must(gate.Build(b.Context(), b.TempDir()))(b)}, strings.Split(*againstFlag, ",")...)
	newPaths := func() []*path {
		paths := []*path{{name: "this tree", figures: map[string][]float64{}}}
		for _, binary := range binaries[1:] {
			paths = append(paths, &path{name: filepath.Base(filepath.Dir(binary)), figures: map[string][]float64{}})
		}
		return paths
	}
	report := func(b *testing.B, paths []*path, figure string) {
		for _, other := range paths[1:] {
			b.ReportMetric(paths[0].against(other, figure), figure+"/"+other.name)
		}
		b.ReportMetric(0, "ns/op")
	}

	b.Run("polls", func(b *testing.B) {
		rm := ownCluster(b, hadoop.Options{Release: "3.4.2", FullSpeed: true, NoNode: true})
		paths := newPaths()
		for i, p := range paths {
			g := startBuild(b, binaries[i], uncached+"clusters:\n"+realEntry("a", rm, ""))
			b.Cleanup(g.Kill)
			*p = *plainPath(b, p.name, g.Address, g.PID())
		}
		// Every gateway is given the job, since one that has it on record does more for each poll.
		id := paths[0].dial().NewID()
		for _, p := range paths {
			p.dial().Invoke("submitApplication", native.Submission(id, nil, nil))
		}
		race(b, id, 32, 6, 31, paths...)
		report(b, paths, "rate")
	})
	b.Run("submits", func(b *testing.B) {
		paths := newPaths()
		for round := range 9 {
			for turn := range paths {
				i := (round + turn) % len(paths)
				queued, delivered := submitRates(b, binaries[i])
				paths[i].figures["queued"] = append(paths[i].figures["queued"], queued)
				paths[i].figures["delivered"] = append(paths[i].figures["delivered"], delivered)
				fmt.Printf("%s: %.0f queued and %.0f delivered a second\n", paths[i].name, queued, delivered)
			}
		}
		report(b, paths, "queued")
		report(b, paths, "delivered")
	})
}

func startBuild(b *testing.B, binary, settings string) *gate.Gateway {
	g := Must(gate.Start(b.Context(), binary, b.TempDir(), settings))(b)
	Check(b, g.AwaitClusters(b.Context()))
	return g
}

// submitRates measures submissions while a fake RM saves each, and then while it is down.
func submitRates(b *testing.B, binary string) (queued, delivered float64) {
	const jobs = 2000
	rm := RecoveringFake(b, "3.4.2")
	defer rm.Close()
	g := startBuild(b, binary, ClustersOf(rm))
	defer g.Kill()
	delivered = submitRate(b, g, jobs)
	rm.Stop()
	return submitRate(b, g, 2*jobs), delivered
}
