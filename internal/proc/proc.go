// Package proc starts and ends the processes that tests need, and finds them loopback ports.
package proc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// A Process is one that the harness started. It is signalled only by its own id.
type Process struct {
	Log    string
	pid    int
	signal func(syscall.Signal)
	exited chan struct{}
	err    error
}

// Start runs command with its output appended to the file log.
func Start(command *exec.Cmd, log string) (*Process, error) {
	file, err := openLog(log)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if command.Stdout == nil {
		command.Stdout = file
	}
	given := command.SysProcAttr
	command.Stderr = file
	command.SysProcAttr = attributes()
	if given != nil {
		command.SysProcAttr.Credential = given.Credential
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &Process{
		Log:    log,
		pid:    command.Process.Pid,
		signal: func(signal syscall.Signal) { _ = command.Process.Signal(signal) },
		exited: make(chan struct{}),
	}
	go func() {
		p.err = command.Wait()
		close(p.exited)
	}()
	return p, nil
}

// Simulate runs a function in place of a program. The function gets the signals, and must return on SIGKILL.
func Simulate(run func(log io.Writer, signals <-chan syscall.Signal) error, log string) (*Process, error) {
	file, err := openLog(log)
	if err != nil {
		return nil, err
	}
	signals := make(chan syscall.Signal)
	p := &Process{Log: log, exited: make(chan struct{})}
	p.signal = func(signal syscall.Signal) {
		select {
		case signals <- signal:
		case <-p.exited:
		}
	}
	go func() {
		p.err = errors.Join(run(file, signals), file.Close())
		close(p.exited)
	}()
	return p, nil
}

func openLog(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
}

// PID returns the process id.
func (p *Process) PID() int { return p.pid }

// Signal does nothing once the process has ended.
func (p *Process) Signal(signal syscall.Signal) { p.signal(signal) }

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
	if err != nil {
		output := p.Output()
		return fmt.Errorf("%w\n%s ends:\n%s", err, p.Log, output[max(len(output)-3000, 0):])
	}
	return nil
}

// Patience is how long any one thing is waited for. It is generous because JVMs on a busy machine are slow.
const Patience = 3 * time.Minute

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

// Ports are handed out from below the range that the kernel gives to outgoing connections, so that one stays free
// while a JVM starts or a server restarts.
const (
	firstPort = 15_000
	portCount = 17_000
)

// claims keeps the sockets of [FreeAddress] from the garbage collector, which would close them.
var claims struct {
	sync.Mutex
	sockets []net.PacketConn
}

// FreeAddress returns a loopback address that nothing listens on, and that no other call will return, in this process
// or another, while this process lives.
//
// It claims a TCP port by binding the UDP port of the same number at [claimHost]. The kernel lets only one process
// do that, and ends the claim when the process ends, however it does.
func FreeAddress() string {
	syscall.ForkLock.RLock() // a child would keep the probe's socket open until its exec
	defer syscall.ForkLock.RUnlock()
	for range 10_000 {
		port := strconv.Itoa(firstPort + rand.IntN(portCount))
		claim, err := net.ListenPacket("udp", net.JoinHostPort(claimHost, port))
		if err != nil {
			continue
		}
		address := net.JoinHostPort("127.0.0.1", port)
		probe, err := net.Listen("tcp", address)
		if err != nil || probe.Close() != nil {
			_ = claim.Close()
			continue
		}
		claims.Lock()
		claims.sockets = append(claims.sockets, claim)
		claims.Unlock()
		return address
	}
	panic("no loopback port is free")
}
