package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/e2e/internal/native"
)

// BenchmarkPolls has 32 connections poll one report of a real 3.4.2 RM, each waiting for its reply.
// The paths take turns, so that the noise of the machine falls on all alike. It runs once: use -benchtime 1x.
func BenchmarkPolls(b *testing.B) {
	const warmUpRounds, rounds, roundTime = 8, 15, 1500 * time.Millisecond
	cluster := ownCluster(b, hadoop.Options{Release: "3.4.2", FullSpeed: true, NoNode: true})
	router := must(cluster.StartRouter(b.Context()))(b)
	b.Cleanup(router.Kill)
	const settings = "clusters: [{name: a, rpc: [%q], web: [%q]}]"
	g, sharing := startGateway(b, unshared+settings, cluster.RPC, cluster.Web), startGateway(b, settings, cluster.RPC, cluster.Web)
	id := dial(b, g.Address, "3.4.2", "alice").submit("", nil)

	paths := []struct{ name, address, client string }{
		{"direct", cluster.RPC, "3.4.2"}, {"router", router.Address, "3.4.2"},
		{"yarngate", g.Address, "3.4.2"}, {"yarngate-alpha", g.Address, "2.0.5-alpha"}, {"yarngate-shared", sharing.Address, "3.4.2"},
	}
	rates := map[string][]float64{}
	for round := range warmUpRounds + rounds {
		for _, path := range paths {
			if rate := pollRate(b, path.address, path.client, id, roundTime); round >= warmUpRounds {
				rates[path.name] = append(rates[path.name], rate)
			}
		}
		fmt.Printf("round %d of %d\n", round+1, warmUpRounds+rounds)
	}
	for _, path := range paths {
		slices.Sort(rates[path.name])
		fmt.Printf("%-15s %6.0f calls/s (%.0f to %.0f)\n", path.name, median(rates[path.name]), rates[path.name][0], rates[path.name][rounds-1])
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(rates["yarngate-shared"])/median(rates["direct"]), "shared/direct")
	b.ReportMetric(median(rates["yarngate"])/median(rates["router"]), "x-router")
	b.ReportMetric(median(rates["yarngate"])/median(rates["direct"]), "x-direct")
	b.ReportMetric(median(rates["yarngate-alpha"])/median(rates["yarngate"]), "alpha/pass-through")
}

func median(sorted []float64) float64 { return sorted[len(sorted)/2] }

func pollRate(b *testing.B, address, release, id string, duration time.Duration) float64 {
	request := must(native.Encode(native.Release(release).Message("GetApplicationReportRequest"), byID(id)))(b)
	var callers []caller
	for range 32 {
		callers = append(callers, dial(b, address, release, "alice"))
		want(b, callers[len(callers)-1].report(id), "user", "alice")
	}
	ctx, cancel := context.WithTimeout(b.Context(), duration)
	defer cancel()
	var calls atomic.Int64
	var load sync.WaitGroup
	for _, c := range callers {
		load.Go(func() {
			defer c.Close()
			for ctx.Err() == nil {
				if _, err := c.Call(b.Context(), "getApplicationReport", request); err != nil {
					b.Error(err)
					return
				}
				calls.Add(1)
			}
		})
	}
	load.Wait()
	return float64(calls.Load()) / duration.Seconds()
}
