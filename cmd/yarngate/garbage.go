package main

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Go's default lets garbage double the heap. A busy gateway's heap is mostly jobs and connections that stay, so it
// gets less. A small heap gets some megabytes at least, or it would be collected all the time.
const leastPercent, leastGarbage = 25, 10 << 20

func garbagePercent(live uint64) int {
	return int(max(leastPercent, 100*leastGarbage/max(live, leastGarbage)))
}

// paceCollector never returns.
func paceCollector() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	percent := 100
	for range time.Tick(time.Second) {
		metrics.Read(live)
		// A change stops every goroutine for a moment, so a slight one is not made.
		if next := garbagePercent(live[0].Value.Uint64()) / 5 * 5; next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}
