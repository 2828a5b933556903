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
)

// Command runs yarngate with a gateway's config. An error holds what it printed.
func Command(t testing.TB, g *gate.Gateway, words string) (string, error) {
	settings := []string{"--config", g.Config}
	if g.Config == "" {
		settings = []string{"--gateway", g.Address, "--state", filepath.Join(g.Dir, "yarngate-state")}
	}
	run := exec.Command(Binary(t), append(strings.Fields(words), settings...)...)
	var complaint strings.Builder
	run.Stderr = &complaint
	output, err := run.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &complaint)
	}
	return string(output), err
}

func CommandJSON(t testing.TB, g *gate.Gateway, words string) (reply Doc) {
	t.Helper()
	Check(t, json.Unmarshal([]byte(Must(Command(t, g, words+" --json"))(t)), &reply))
	return reply
}

// CheckWith runs `yarngate check` with flags, and returns what it printed.
func CheckWith(t testing.TB, flags ...string) (string, error) {
	output, err := exec.Command(Binary(t), append([]string{"check"}, flags...)...).CombinedOutput()
	return string(output), err
}

// RunCheck returns the report of `yarngate check --json`, after holding its exit code to it.
func RunCheck(t *testing.T, settings string, args ...any) Doc {
	t.Helper()
	path := filepath.Join(t.TempDir(), "g.yaml")
	Check(t, os.WriteFile(path, fmt.Appendf(nil, settings, args...), 0o600))
	output, err := exec.Command(Binary(t), "check", "--json", "--config", path).Output()
	var report Doc
	Check(t, json.Unmarshal(output, &report))
	Want(t, report, "ok", fmt.Sprint(err == nil))
	return report
}

func FaultAt(t *testing.T, address string) string {
	report := RunCheck(t, "clusters: [{name: a, rpc: [%q]}]", strings.TrimPrefix(address, "http://"))
	Want(t, report, "ok", "false")
	return report.Get("clusters.0.fault")
}
