package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/cli"
)

// Yarngate runs a command line and returns its output. An error has the exit status and what went to stderr.
func Yarngate(t testing.TB, args ...string) (string, error) {
	var stdout, stderr strings.Builder
	var err error
	if Simulated(t) {
		err = gate.ExitError(cli.Run(t.Context(), args, cli.Process{Stdout: &stdout, Stderr: &stderr}))
	} else {
		command := exec.Command(Binary(t), args...)
		command.Stdout = &stdout
		command.Stderr = &stderr
		err = command.Run()
	}
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return stdout.String(), err
}

// Command runs a command about a gateway, as its operator would.
func Command(t testing.TB, g *gate.Gateway, words string) (string, error) {
	settings := []string{"--config", g.Config}
	if g.Config == "" {
		settings = []string{"--gateway", g.Address, "--state", g.StateDir()}
	}
	return Yarngate(t, append(strings.Fields(words), settings...)...)
}

// CommandJSON is [Command] with --json, and must succeed.
func CommandJSON(t testing.TB, g *gate.Gateway, words string) (reply Doc) {
	t.Helper()
	Check(t, json.Unmarshal([]byte(Must(Command(t, g, words+" --json"))(t)), &reply))
	return reply
}

// CheckWith runs `yarngate check` with flags.
func CheckWith(t testing.TB, flags ...string) (string, error) {
	return Yarngate(t, append([]string{"check"}, flags...)...)
}

// RunCheck returns the report of `yarngate check --json` on some settings. The exit code must agree with the report.
func RunCheck(t testing.TB, settings string, args ...any) Doc {
	t.Helper()
	path := filepath.Join(t.TempDir(), "g.yaml")
	Check(t, os.WriteFile(path, fmt.Appendf(nil, settings, args...), 0o600))
	output, err := CheckWith(t, "--json", "--config", path)
	var report Doc
	Check(t, json.Unmarshal([]byte(output), &report))
	Want(t, report, "ok", fmt.Sprint(err == nil))
	return report
}

// FaultAt returns what `yarngate check` finds wrong with an address that is given as an RM's.
func FaultAt(t testing.TB, address string) string {
	t.Helper()
	report := RunCheck(t, "clusters: [{name: a, rpc: [%q]}]", strings.TrimPrefix(address, "http://"))
	Want(t, report, "ok", "false")
	return report.Get("clusters.0.fault")
}
