package relay

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// lastWords is how long the relay goes on serving what is left of an AM that has been told to end.
const lastWords = 5 * time.Second

// supervise keeps the AM in the container's process group, which is what an NM kills.
func (r *relay) supervise(ctx context.Context, command []string) (int, error) {
	runtime.LockOSThread() // the AM's death signal is tied to the thread that starts it
	defer runtime.UnlockOSThread()
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	defer signal.Stop(signals)
	adoptOrphans()
	am := exec.Command(command[0], command[1:]...) //nolint:gosec // running the job's command is the point
	am.Stdin, am.Stdout, am.Stderr, am.SysProcAttr = os.Stdin, os.Stdout, os.Stderr, endsWithParent()
	if err := am.Start(); err != nil {
		return 0, fmt.Errorf("the AM cannot be started: %w", err)
	}
	r.log.Info("started the AM", "cluster", r.Cluster, "release", r.Release)
	go r.cluster() // while its JVM starts
	ended, allEnded := make(chan syscall.WaitStatus, 1), make(chan struct{})
	go reap(am.Process.Pid, ended, allEnded)
	for {
		select {
		case received := <-signals:
			signalDescendants(received.(syscall.Signal))
		case <-ctx.Done():
			signalDescendants(syscall.SIGKILL)
			<-ended
			return 0, context.Cause(ctx)
		case status := <-ended:
			if !status.Signaled() {
				return status.ExitStatus(), context.Cause(ctx)
			}
			// The command's shell dies of a signal at once, while its JVM may still want to unregister.
			select {
			case <-allEnded:
			case <-time.After(lastWords):
			}
			return 128 + int(status.Signal()), context.Cause(ctx)
		}
	}
}

// reap waits for every child, the adopted ones too.
func reap(am int, ended chan<- syscall.WaitStatus, allEnded chan<- struct{}) {
	defer close(allEnded)
	for {
		var status syscall.WaitStatus
		if pid, err := syscall.Wait4(-1, &status, 0, nil); pid == am {
			ended <- status
		} else if errors.Is(err, syscall.ECHILD) {
			return
		}
	}
}
