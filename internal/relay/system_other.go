//go:build !linux

package relay

import (
	"errors"
	"net/netip"
)

// ReleaseReserves does nothing here.
func ReleaseReserves() {}

func leaveSession() {}

func endWithThisProcess(int) error { return errNotLinux }

func awaitEnd(int) {}

var errNotLinux = errors.New("the relay runs only on Linux")

func ownerOf(_, _ netip.AddrPort) (int, error) { return 0, errNotLinux }
