package main

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// An allowance is the garbage that may gather between collections: a share of the live heap, or so many bytes if
// that is more, since a small heap would be collected all the time.
type allowance struct{ percent, leastBytes uint64 }

// Go's default lets garbage double the heap. A gateway's heap is mostly jobs and connections that stay, so it gets
// less. While it only answers polls from lists, which makes next to no garbage, it gets less again.
var usualGarbage, slightGarbage = allowance{35, 16 << 20}, allowance{20, 8 << 20}

// slightRate is in bytes a second.
const slightRate = 6 << 20

func garbagePercent(live, rate uint64) int {
	allowed := usualGarbage
	if rate < slightRate {
		allowed = slightGarbage
	}
	return int(max(allowed.percent, 100*allowed.leastBytes/max(live, allowed.leastBytes)))
}

// paceCollector never returns.
func paceCollector() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	percent := 100
	var allocated uint64
	for range time.Tick(time.Second) {
		metrics.Read(samples)
		rate := samples[1].Value.Uint64() - allocated
		allocated += rate
		// A change stops every goroutine for a moment, so a slight one is not made.
		if next := garbagePercent(samples[0].Value.Uint64(), rate) / 5 * 5; next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}
