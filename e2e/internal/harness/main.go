// Package harness is the vocabulary of the end-to-end tests: assertions, fake RMs, gateways, and callers by RPC, HTTP
// and the command line.
package harness

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/internal/pgtest"
	"github.com/yarngate/yarngate/schemas"
)

// BinaryVariable names a built gateway, for a test process that has a network of its own and cannot build one.
const BinaryVariable = "YARNGATE_E2E_ISOLATED"

// WorkDir is removed after the tests, unless one of them has failed.
var WorkDir string

// Main runs a package's tests, and returns the exit code. The flags must have been parsed.
func Main(m *testing.M) int {
	// Tests of processes wait more than they work.
	if parallel := flag.Lookup("test.parallel"); !testing.Short() && parallel.Value.String() == parallel.DefValue {
		_ = parallel.Value.Set("4")
	}
	// A program built with -race otherwise sleeps for a second as it exits.
	_ = os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
	// The gateways' counters go where those of the tests do.
	if dir := flag.Lookup("test.gocoverdir").Value.String(); dir != "" {
		_ = os.Setenv("GOCOVERDIR", dir)
	}
	var err error
	if WorkDir, err = os.MkdirTemp("", "yarngate-e2e-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	code := m.Run()
	for _, stop := range shared.stops {
		stop()
	}
	if code == 0 || os.Remove(WorkDir) == nil {
		_ = os.RemoveAll(WorkDir)
	} else {
		fmt.Println("The servers' logs are kept in", WorkDir)
	}
	return code
}

var build = sync.OnceValues(func() (string, error) {
	if built := os.Getenv(BinaryVariable); built != "" {
		return built, nil
	}
	return gate.Build(context.Background(), WorkDir, append(raceFlag(), coverFlags()...)...)
})

// Binary builds yarngate at its first call, and returns its path. A simulation needs none, and gets "".
func Binary(t testing.TB) string {
	t.Helper()
	if Simulated(t) {
		return ""
	}
	return Must(build())(t)
}

// coverFlags has the gateway's coverage counted whenever that of the tests is.
func coverFlags() []string {
	if testing.CoverMode() == "" {
		return nil
	}
	return []string{"-cover", "-covermode", testing.CoverMode(), "-coverpkg", "github.com/yarngate/yarngate/..."}
}

// raceFlag has the gateway checked for races whenever the tests are.
func raceFlag() []string {
	build, _ := debug.ReadBuildInfo()
	for _, setting := range build.Settings {
		if setting.Key == "-race" && setting.Value == "true" {
			return []string{"-race"}
		}
	}
	return nil
}

// AllReleases names every reference release.
func AllReleases() (names []string) {
	for _, release := range schemas.Embedded().Releases() {
		names = append(names, release.String())
	}
	return names
}

// Need skips a test whose program is missing, but fails it in CI.
func Need(t testing.TB, missing error) {
	t.Helper()
	if missing != nil && os.Getenv("CI") != "" {
		t.Fatal(missing)
	} else if missing != nil {
		t.Skip(missing)
	}
}

var shared struct {
	sync.Mutex
	once  map[string]func() (any, error)
	stops []func()
}

// Starting has a place for each server that may be starting at once. More JVMs would starve each other.
var Starting = make(chan struct{}, 2)

// Share starts a server once for all the tests that give its name, and stops it after the last test.
func Share[T interface{ Stop() }](t testing.TB, name string, start func(dir string) (T, error)) T {
	t.Helper()
	shared.Lock()
	if shared.once == nil {
		shared.once = map[string]func() (any, error){}
	}
	if shared.once[name] == nil {
		shared.once[name] = sync.OnceValues(func() (any, error) {
			Starting <- struct{}{}
			defer func() { <-Starting }()
			started, err := start(filepath.Join(WorkDir, name))
			if err == nil {
				shared.Lock()
				defer shared.Unlock()
				shared.stops = append(shared.stops, started.Stop)
			}
			return started, err
		})
	}
	once := shared.once[name]
	shared.Unlock()
	started, err := once()
	Check(t, err)
	return started.(T)
}

// NewDatabase returns the URL of an empty PostgreSQL database.
func NewDatabase(t testing.TB) string {
	t.Helper()
	pgtest.Need(t)
	server := Share(t, "postgres", func(string) (*pgtest.Server, error) { return pgtest.Start(context.Background()) })
	return Must(server.NewDatabase(t.Context()))(t)
}
