// Package gate builds and runs the yarngate binary.
package gate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/internal/proc"
)

// Build compiles yarngate into dir, and returns its path. The relay, which is always built plain and static, goes beside it.
func Build(ctx context.Context, dir string, flags ...string) (string, error) {
	binary := filepath.Join(dir, "yarngate")
	const module = "github.com/yarngate/yarngate/cmd/"
	gateway := exec.CommandContext(ctx, "go", slices.Concat([]string{"build", "-o", binary}, flags, []string{module + "yarngate"})...)
	relay := exec.CommandContext(ctx, "go", "build", "-trimpath", "-ldflags=-s -w", "-o", binary+"-am", module+"yarngate-am")
	relay.Env = append(os.Environ(), "CGO_ENABLED=0")
	if !slices.Contains(flags, "-race") { // as it is shipped
		gateway.Env = relay.Env
	}
	for _, build := range []*exec.Cmd{gateway, relay} {
		if output, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("go build: %w\n%s", err, output)
		}
	}
	return binary, nil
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
	g := &Gateway{Env: env, Address: proc.FreeAddress(), Dir: dir, Config: filepath.Join(dir, "yarngate.yaml"), binary: binary}
	if err := errors.Join(os.MkdirAll(dir, 0o750), g.Configure(settings)); err != nil {
		return nil, err
	}
	if err := g.Restart(ctx); err != nil {
		g.Kill()
		return nil, err
	}
	return g, nil
}

// StartWithFlags serves with no config file, in dir, on a free loopback port.
func StartWithFlags(ctx context.Context, binary, dir string, flags ...string) (*Gateway, error) {
	g := &Gateway{Address: proc.FreeAddress(), Dir: dir, binary: binary}
	g.flags = append([]string{"--listen", g.Address}, flags...)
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

// Restart kills the gateway if it runs, starts it again on the same address and state, and waits until it listens.
func (g *Gateway) Restart(ctx context.Context, flags ...string) error {
	const ready = "msg=listening"
	earlier := 0
	if g.Kill(); g.Process != nil {
		earlier = strings.Count(g.Output(), ready)
	}
	settings := g.flags
	if g.Config != "" {
		settings = []string{"--config", g.Config}
	}
	command := exec.Command(g.binary, slices.Concat([]string{"serve"}, settings, flags)...)
	command.Dir = g.Dir
	command.Env = slices.Concat(os.Environ(), g.Env)
	process, err := proc.Start(command, filepath.Join(g.Dir, "yarngate.log"))
	if err != nil {
		return err
	}
	g.Process = process
	return g.AwaitLog(ctx, ready, earlier+1)
}

// AwaitLog waits until the log holds text so many times.
func (g *Gateway) AwaitLog(ctx context.Context, text string, times int) error {
	return g.Await(ctx, fmt.Sprintf("%q in the gateway's log", text), func() error {
		if found := strings.Count(g.Output(), text); found < times {
			return fmt.Errorf("it is there %d times of %d", found, times)
		}
		return nil
	})
}

var (
	clusterCount = regexp.MustCompile(`msg=listening .*clusters=(\d+)`)
	clusterState = regexp.MustCompile(`msg="(?:cluster is down|(?:read|cannot refresh) the scheduler's settings)" cluster=(\S+)`)
)

// AwaitClusters waits until a gateway that has been started once has found each of its clusters down, or tried to read its scheduler.
func (g *Gateway) AwaitClusters(ctx context.Context) error {
	return g.Await(ctx, "the state of each cluster in the gateway's log", func() error {
		log, known := g.Output(), map[string]bool{}
		for _, state := range clusterState.FindAllStringSubmatch(log, -1) {
			known[state[1]] = true
		}
		if count := clusterCount.FindStringSubmatch(log); count == nil || count[1] != strconv.Itoa(len(known)) {
			return fmt.Errorf("it has those of %v", slices.Sorted(maps.Keys(known)))
		}
		return nil
	})
}
