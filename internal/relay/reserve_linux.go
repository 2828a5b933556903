package relay

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Go reserves tables with an entry for each part of the whole address space, and maps the pages for the parts that
// its heap is in. The largest take 512 MiB each. A margin of 1 MiB beside a mapped page describes 512 GiB more of heap.
// The heap itself is reserved 64 MiB at a time, and so is never taken for such a table.
const (
	largeReserve  = 128 << 20
	reserveMargin = 1 << 20
)

// ReleaseReserves gives back the address space that this program will never use, which is most of its virtual memory.
// That matters in a container with a process namespace of its own, where the relay cannot leave the tree that the NM
// adds up. It is only for a program without cgo, in which every such reserve is the Go runtime's.
func ReleaseReserves() {
	maps, _ := os.ReadFile("/proc/self/maps") // without it, the reserves stay
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		var mode string
		_, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &mode)
		anonymous := len(strings.Fields(line)) == 5
		if err == nil && anonymous && mode == "---p" && end-start >= largeReserve {
			_, _, _ = unix.Syscall(unix.SYS_MUNMAP, start+reserveMargin, end-start-2*reserveMargin, 0)
		}
	}
}
