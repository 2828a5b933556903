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
)

func endsWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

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
