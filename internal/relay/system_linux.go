package relay

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// leaveSession takes the relay out of the container's session, since an NM charges a container for the orphans in it.
// The call fails only for the leader of a process group, and start.sh does not make the relay one.
func leaveSession() { _, _ = unix.Setsid() }

// endWithThisProcess has the kernel end a process when this one ends, however that comes about. An AM whose relay
// has gone would otherwise keep its containers until the RM gives up on it.
//
// When one end of a pipe closes, the owner of the other gets SIGIO, which ends a process that does not catch it.
// Both ends stay open here, and the kernel may close either first.
func endWithThisProcess(pid int) error {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	for _, end := range pipe {
		_, noOwner := unix.FcntlInt(uintptr(end), unix.F_SETOWN, pid)
		_, noSignal := unix.FcntlInt(uintptr(end), unix.F_SETFL, unix.O_ASYNC)
		if err := errors.Join(noOwner, noSignal); err != nil {
			return err
		}
	}
	return nil
}

const (
	// exitGrace is how long the relay goes on serving what is left of an AM whose command has ended.
	// That command's shell dies of a signal at once, while its JVM may still want to unregister.
	exitGrace    = 5 * time.Second
	pollInterval = 200 * time.Millisecond
)

// awaitEnd returns once a container's first process has ended, and so have all that inherited the pipe on our stdout.
// It is prompt, since an NM cannot remove a container's cgroup while a process is in it.
func awaitEnd(pid int) {
	process, _ := os.FindProcess(pid) // it never fails on Linux
	for process.Signal(syscall.Signal(0)) == nil {
		if readersGone(pollInterval) {
			time.Sleep(pollInterval / 10)
		}
	}
	for until := time.Now().Add(exitGrace); time.Now().Before(until); {
		if readersGone(pollInterval) {
			return
		}
	}
}

func readersGone(within time.Duration) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(syscall.Stdout)}}, int(within.Milliseconds()))
	return ready > 0
}

// ownerOf returns the user of this host's socket that is connected from one address to another.
func ownerOf(from, to netip.AddrPort) (uid int, err error) {
	// Java connects to an IPv4 address from an IPv6 socket, where it can.
	for table, size := range map[string]int{"/proc/net/tcp": 4, "/proc/net/tcp6": 16} {
		const established = "01" // a socket that has closed is shown as root's
		connection := " " + formatAddress(from, size) + " " + formatAddress(to, size) + " " + established + " "
		if row := findRow(table, connection); len(row) > 7 {
			return strconv.Atoi(row[7])
		}
	}
	return 0, errors.New("its socket is not in /proc/net")
}

// formatAddress writes an address as the kernel's tables do: as words of 32 bits in the host's order.
func formatAddress(address netip.AddrPort, size int) (text string) {
	whole := address.Addr().As16()
	for word := range slices.Chunk(whole[16-size:], 4) {
		text += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(word))
	}
	return fmt.Sprintf("%s:%04X", text, address.Port())
}

func findRow(table, part string) []string {
	file, err := os.Open(table)
	if err != nil {
		return nil
	}
	defer file.Close()
	for rows := bufio.NewScanner(file); rows.Scan(); {
		if strings.Contains(rows.Text(), part) {
			return strings.Fields(rows.Text())
		}
	}
	return nil
}
