package e2e

import (
	"net/url"
	"os/exec"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/hadoopconf/conftest"
)

// Package hadoopconf expects the same of itself.
func TestHadoopReadsEachFormOfXMLAsWeDo(t *testing.T) {
	needHadoop(t)
	for name, value := range conftest.Environment {
		t.Setenv(name, value)
	}
	var folders []string
	for _, c := range conftest.Cases {
		dir := t.TempDir()
		Check(t, c.Write(dir))
		folders = append(folders, dir)
	}
	for _, release := range []string{conftest.Old, conftest.New} {
		classPath := Must(hadoop.ClassPathWith(t.Context(), "ReadConf", release))(t)
		command := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-cp", classPath, "ReadConf")
		command.Args = append(command.Args, folders...)
		lines := strings.Fields(string(Must(command.Output())(t)))
		if len(lines) != len(folders) {
			t.Fatalf("%s answered for %d of %d folders: %s", release, len(lines), len(folders), lines)
		}
		for i, c := range conftest.Cases {
			got := Must(url.QueryUnescape(lines[i]))(t)
			same := got == "="+c.Want || got[0] == '!' && strings.HasPrefix(c.Want, "!")
			if same == (c.Not == release) {
				t.Errorf("%s: %s gives %q; we give %q, and expect %q to differ", c.Name, release, got, c.Want, c.Not)
			}
		}
	}
}
