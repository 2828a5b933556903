//go:build !linux

package proc

import "syscall"

// attributes keeps Ctrl-C for the harness, which cleans up in order.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// claimHost is not 127.0.0.1, where a KDC needs its UDP port for itself. Other systems have no more of 127/8.
const claimHost = "::1"
