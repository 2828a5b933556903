//go:build !linux

package proc

import "syscall"

// attributes keeps Ctrl-C for the harness, which cleans up in order.
func attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
