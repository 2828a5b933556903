package proc

import "syscall"

// attributes keeps Ctrl-C for the harness, which cleans up in order, and ends the child if the harness dies.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// claimHost is not 127.0.0.1, where a KDC needs its UDP port for itself.
const claimHost = "127.0.0.254"
