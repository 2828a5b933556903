// Package proc starts and ends the processes that tests need, and finds them loopback ports.
package proc

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// A Process is one that the harness started. It is signalled only by its own id.
type Process struct {
	Log     string
	command *exec.Cmd
	exited  chan struct{}
	err     error
}

// Start runs command with its output appended to the file log.
func Start(command *exec.Cmd, log string) (*Process, error) {
	file, err := os.OpenFile(log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if command.Stdout == nil {
		command.Stdout = file
	}
	given := command.SysProcAttr
	if command.Stderr, command.SysProcAttr = file, attributes(); given != nil {
		command.SysProcAttr.Credential = given.Credential
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &Process{Log: log, command: command, exited: make(chan struct{})}
	go func() {
		p.err = command.Wait()
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.command.Process.Pid }

// Signal does nothing once the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.command.Process.Signal(signal) }

// Kill ends the process at once, and waits for it. It accepts nil.
func (p *Process) Kill() {
	if p != nil {
		p.Signal(syscall.SIGKILL)
		<-p.exited
	}
}

// Stop asks the process to end, and returns how it did.
func (p *Process) Stop() error {
	p.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		return p.err
	case <-time.After(30 * time.Second):
		p.Kill()
		return errors.New("it did not end within 30 s of SIGTERM")
	}
}

// Wait returns how the process ended. It kills one that outlasts ctx, or [Patience] if ctx has no deadline.
func (p *Process) Wait(ctx context.Context) error {
	if _, limited := ctx.Deadline(); !limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, Patience)
		defer cancel()
	}
	select {
	case <-p.exited:
		return p.err
	case <-ctx.Done():
		p.Kill()
		return ctx.Err()
	}
}

// Output returns the log so far.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.Log)
	return string(text)
}

// Await is [Until], but fails with the end of the log if the process ends first.
func (p *Process) Await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.exited:
			cancel(fmt.Errorf("the process ended (%v)", p.err)) //nolint:errorlint // it may be nil
		case <-ctx.Done():
		}
	}()
	err := Until(ctx, what, check)
	if output := p.Output(); err != nil {
		return fmt.Errorf("%w\n%s ends:\n%s", err, p.Log, output[max(len(output)-3000, 0):])
	}
	return nil
}

// Patience is how long any one thing is waited for. It is generous because JVMs on a busy machine are slow.
var Patience = 3 * time.Minute

// Until polls until check passes.
func Until(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w; last: %w", what, context.Cause(ctx), err)
		}
	}
}

var handedOut sync.Map

// FreeAddress returns a loopback address that nothing listens on. Its port is below the range that the
// kernel gives to outgoing connections, so it stays free while a JVM starts or a server restarts.
func FreeAddress() string {
	syscall.ForkLock.RLock() // a child would hold the probe's socket until its exec
	defer syscall.ForkLock.RUnlock()
	for range 10_000 {
		address := fmt.Sprintf("127.0.0.1:%d", 15_000+rand.IntN(17_000))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
	panic("no loopback port is free")
}
