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

// calmSeconds of slight garbage end a burst. What it has left in caches is gone by then.
const calmSeconds = 5

// A burst is a time of much garbage, as when all clients connect at once. Go would keep its memory for minutes, since
// the next collection is then far off.
type burst struct {
	bytes uint64
	calm  int
}

// hasEnded takes each second's garbage. It ignores a burst that is small beside the heap, so that it adds fewer
// collections than the burst itself has caused.
func (b *burst) hasEnded(live, rate uint64) bool {
	if rate >= slightRate {
		*b = burst{bytes: b.bytes + rate}
		return false
	}
	if b.calm++; b.calm < calmSeconds {
		return false
	}
	isLarge := b.bytes > max(live, usualGarbage.leastBytes*2)
	*b = burst{}
	return isLarge
}

// paceCollector never returns.
func paceCollector() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	percent := 100
	var allocated uint64
	var latest burst
	for range time.Tick(time.Second) {
		metrics.Read(samples)
		live := samples[0].Value.Uint64()
		rate := samples[1].Value.Uint64() - allocated
		allocated += rate
		// A change stops every goroutine for a moment, so a slight one is not made.
		if next := garbagePercent(live, rate) / 5 * 5; next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
		if latest.hasEnded(live, rate) {
			debug.FreeOSMemory()
		}
	}
}
