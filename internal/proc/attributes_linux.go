package proc

import "syscall"

// attributes keeps Ctrl-C for the harness, which cleans up in order, and ends the child if the harness dies.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
