package relay

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func endsWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

// adoptOrphans keeps the AM's processes below this one when their parents end.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) } // without it, only its last words are lost

// signalDescendants reaches the AM below the shells that start it. Signals other than those to end go only to
// processes that catch them, since they would kill a shell.
func signalDescendants(signal syscall.Signal) {
	children := map[int][]int{}
	files, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, file := range files {
		stat, _ := os.ReadFile(file)
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 1 {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			parent, _ := strconv.Atoi(fields[1])
			children[parent] = append(children[parent], pid)
		}
	}
	ends := signal == syscall.SIGTERM || signal == syscall.SIGKILL || signal == syscall.SIGINT || signal == syscall.SIGHUP
	for below := children[os.Getpid()]; len(below) > 0; below = below[1:] {
		if pid := below[0]; ends || catches(pid, signal) {
			_ = syscall.Kill(pid, signal) // it may just have ended
		}
		below = append(below, children[below[0]]...)
	}
}

func catches(pid int, signal syscall.Signal) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "SigCgt:\t")
	mask, _ := strconv.ParseUint(rest[:min(len(rest), 16)], 16, 64)
	return mask&(1<<(signal-1)) != 0
}

// ownerOf returns the user of this host's socket that is connected from one address to another.
func ownerOf(from, to netip.AddrPort) (uid int, err error) {
	// Java connects to an IPv4 address from an IPv6 socket, where it can.
	for table, size := range map[string]int{"/proc/net/tcp": 4, "/proc/net/tcp6": 16} {
		const established = "01" // a socket that has closed is shown as root's
		if row := findRow(table, " "+spell(from, size)+" "+spell(to, size)+" "+established+" "); len(row) > 7 {
			return strconv.Atoi(row[7])
		}
	}
	return 0, errors.New("its socket is not in /proc/net")
}

// spell writes an address as the kernel's tables do: as words of 32 bits in the host's order.
func spell(address netip.AddrPort, size int) (text string) {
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
