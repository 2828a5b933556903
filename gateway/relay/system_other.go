//go:build !linux

package relay

import (
	"errors"
	"net/netip"
	"syscall"
)

func endsWithParent() *syscall.SysProcAttr { return nil }

func adoptOrphans() {}

func signalDescendants(syscall.Signal) {}

func ownerOf(_, _ netip.AddrPort) (int, error) { return 0, errors.New("the relay runs only on Linux") }
