// Package gate builds and runs yarngate. Under a context that carries a network in memory, it runs it in this process.
package gate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/yarngate/yarngate/gateway"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/memnet"
	"github.com/yarngate/yarngate/internal/network"
	"github.com/yarngate/yarngate/internal/proc"
)

// Build compiles yarngate into dir, and returns its path.
// The relay, which is always built plain and static, goes beside it.
func Build(ctx context.Context, dir string, flags ...string) (string, error) {
	binary := filepath.Join(dir, "yarngate")
	const module = "github.com/yarngate/yarngate/cmd/"
	program := exec.CommandContext(ctx, "go",
		slices.Concat([]string{"build", "-o", binary}, flags, []string{module + "yarngate"})...)
	relay := exec.CommandContext(ctx, "go", "build", "-trimpath",
		"-ldflags=-s -w", "-o", binary+"-am", module+"yarngate-am")
	relay.Env = append(os.Environ(), "CGO_ENABLED=0")
	if !slices.Contains(flags, "-race") { // as it is shipped
		program.Env = relay.Env
	}
	for _, build := range []*exec.Cmd{program, relay} {
		if output, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("go build: %w\n%s", err, output)
		}
	}
	return binary, nil
}

// FreeAddress returns an address at which nothing listens, on the network that ctx carries.
func FreeAddress(ctx context.Context) string {
	if n := memnet.From(ctx); n != nil {
		return n.FreeAddress()
	}
	return proc.FreeAddress()
}

// Transport reaches the network that a request's context carries, and leaves no connection open.
func Transport() *http.Transport {
	return &http.Transport{DialContext: network.Dial, DisableKeepAlives: true}
}

// A Gateway is a running `yarngate serve`.
type Gateway struct {
	*proc.Process
	Address string
	Dir     string // holds its config, its state and its log
	Config  string
	Env     []string
	binary  string
	flags   []string // in place of Config
}

// Start serves the given settings on a free loopback port.
func Start(ctx context.Context, binary, dir, settings string, env ...string) (*Gateway, error) {
	g := &Gateway{
		Env:     env,
		Address: FreeAddress(ctx),
		Dir:     dir,
		Config:  filepath.Join(dir, "yarngate.yaml"),
		binary:  binary,
	}
	if err := errors.Join(os.MkdirAll(dir, 0o750), g.Configure(settings)); err != nil {
		return nil, err
	}
	if err := g.Restart(ctx); err != nil {
		g.Kill()
		return nil, err
	}
	return g, nil
}

// StartWithFlags serves with no config file, with its state in dir, on a free loopback port.
func StartWithFlags(ctx context.Context, binary, dir string, flags ...string) (*Gateway, error) {
	g := &Gateway{Address: FreeAddress(ctx), Dir: dir, binary: binary}
	g.flags = append([]string{"--listen", g.Address, "--state", g.StateDir()}, flags...)
	if err := errors.Join(os.MkdirAll(dir, 0o750), g.Restart(ctx)); err != nil {
		g.Kill()
		return nil, err
	}
	return g, nil
}

// Configure writes the settings that the next start will read.
func (g *Gateway) Configure(settings string) error {
	return os.WriteFile(g.Config, []byte("listen: "+g.Address+"\n"+settings), 0o600)
}

// StateDir is where the gateway keeps its state, unless its settings say otherwise.
func (g *Gateway) StateDir() string { return filepath.Join(g.Dir, "yarngate-state") }

// Restart kills the gateway if it runs, starts it again on the same address and state, and waits until it is ready.
func (g *Gateway) Restart(ctx context.Context, flags ...string) error {
	g.Kill()
	settings := g.flags
	if g.Config != "" {
		settings = []string{"--config", g.Config}
	}
	process, err := g.start(ctx, slices.Concat([]string{"serve"}, settings, flags))
	if err != nil {
		return err
	}
	g.Process = process
	return g.Await(ctx, "the gateway to be ready", func() error { return g.ready(ctx) })
}

func (g *Gateway) start(ctx context.Context, args []string) (*proc.Process, error) {
	log := filepath.Join(g.Dir, "yarngate.log")
	if memnet.From(ctx) != nil {
		return proc.Simulate(func(log io.Writer, signals <-chan syscall.Signal) error {
			return g.serveInProcess(ctx, args, log, signals)
		}, log)
	}
	command := exec.Command(g.binary, args...)
	command.Dir = g.Dir
	command.Env = slices.Concat(os.Environ(), g.Env)
	return proc.Start(command, log)
}

func (g *Gateway) ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, proc.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+g.Address+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := Transport().RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

// AwaitLog waits until the log holds text so many times. It is for a test whose subject is that line.
func (g *Gateway) AwaitLog(ctx context.Context, text string, times int) error {
	return g.Await(ctx, fmt.Sprintf("%q in the gateway's log", text), func() error {
		if found := strings.Count(g.Output(), text); found < times {
			return fmt.Errorf("it is there %d times of %d", found, times)
		}
		return nil
	})
}

// AwaitStatus waits until check accepts the gateway's status. It asks as `yarngate status` does, so it works with TLS
// and with Kerberos too.
func (g *Gateway) AwaitStatus(ctx context.Context, what string, check func(*api.Status) error) error {
	client, err := gateway.Client(ctx, gateway.Options{ConfigFile: g.Config, Listen: g.Address}, false)
	if err != nil {
		return err
	}
	defer client.HTTP.CloseIdleConnections()
	return g.Await(ctx, what, func() error {
		status, err := client.Status(ctx)
		if err != nil {
			return err
		}
		return check(status)
	})
}

// notTriedYet is what the status says of a cluster until the first attempt to reach it has ended.
const notTriedYet = "no ResourceManager has answered yet"

// AwaitClusters waits until the gateway has found each of its clusters down, or has read its scheduler.
func (g *Gateway) AwaitClusters(ctx context.Context) error {
	return g.AwaitStatus(ctx, "each cluster to be read or found down", func(status *api.Status) error {
		for _, c := range status.Clusters {
			read := c.Up && c.Scheduler != ""
			down := !c.Up && c.Fault != "" && c.Fault != notTriedYet
			if !read && !down {
				return fmt.Errorf("%+v", c)
			}
		}
		return nil
	})
}
