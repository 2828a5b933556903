package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/yarngate/yarngate/internal/cli"
	"github.com/yarngate/yarngate/internal/memnet"
)

// serveInProcess runs a command line as the binary would, and answers signals as the binary does.
// ctx must carry a network in memory, and the caller must be under a simulated clock.
func (g *Gateway) serveInProcess(
	ctx context.Context, args []string, log io.Writer, signals <-chan syscall.Signal,
) error {
	sockets := memnet.From(ctx).Fork()
	defer sockets.Close()
	ctx, stop := context.WithCancel(sockets.Context(context.WithoutCancel(ctx)))
	defer stop()
	hangUps := make(chan os.Signal, 1)
	exited := make(chan int)
	go func() {
		exited <- cli.Run(ctx, args, cli.Process{
			Stdout:      log,
			Stderr:      log,
			BeforeServe: func() <-chan os.Signal { return hangUps },
		})
	}()
	for {
		select {
		case code := <-exited:
			return ExitError(code)
		case signal := <-signals:
			switch signal {
			case syscall.SIGHUP:
				hangUps <- signal
			case syscall.SIGTERM:
				stop()
			case syscall.SIGKILL:
				return g.crash(func() {
					sockets.Close()
					stop()
					<-exited
				})
			default:
				panic("a simulated gateway cannot be sent " + signal.String())
			}
		}
	}
}

// crash stands in for SIGKILL. A goroutine cannot be killed, so end cuts the gateway off from the network and stops it,
// and crash then undoes whatever it wrote to a journal in its folder while it stopped.
func (g *Gateway) crash(end func()) error {
	// The simulated clock moves only once every goroutine waits, so after this no write is under way.
	time.Sleep(time.Nanosecond)
	paths, err := filepath.Glob(filepath.Join(g.Dir, "*", "*.db"))
	journals := map[string][]byte{}
	for _, path := range paths {
		content, readErr := os.ReadFile(path)
		journals[path] = content
		err = errors.Join(err, readErr)
	}
	witnesses := filepath.Join(g.Dir, "*", "last-send-*")
	before, _ := filepath.Glob(witnesses)
	end()
	// A witness that had moved on would make the journal pass for a copy.
	after, _ := filepath.Glob(witnesses)
	for _, path := range after {
		if !slices.Contains(before, path) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	for path, content := range journals {
		err = errors.Join(err, os.WriteFile(path, content, 0o600))
	}
	if err != nil {
		panic(err) // the caller of Kill does not look at the error
	}
	return errors.New("signal: killed")
}

// ExitError gives an exit code the words that package exec does. It is nil for 0.
func ExitError(code int) error {
	if code == 0 {
		return nil
	}
	return fmt.Errorf("exit status %d", code)
}
