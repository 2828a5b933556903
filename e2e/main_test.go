package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/schemas"
)

var (
	releasesFlag = flag.String("releases", "2.0.2-alpha,2.0.5-alpha,2.1.0-beta,2.2.0,2.7.7,3.4.2", `real releases to test, or "all"`)
	longFlag     = flag.Bool("long", false, "also run the tests that are too slow for every change")

	WorkDir string
	binary  = os.Getenv(BinaryVariable)
)

func TestMain(m *testing.M) {
	flag.Parse()
	// Most of these tests wait more than they work.
	if parallel := flag.Lookup("test.parallel"); parallel.Value.String() == parallel.DefValue {
		_ = parallel.Value.Set("8")
	}
	// A program built with -race otherwise sleeps for a second as it exits.
	_ = os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
	os.Exit(run(m))
}

func run(m *testing.M) (code int) {
	var err error
	if WorkDir, err = os.MkdirTemp("", "yarngate-e2e-"); err == nil && binary != "" {
		err = setUpOwnNetwork()
	} else if err == nil {
		defer fetchAhead()()
		binary, err = gate.Build(context.Background(), WorkDir, raceFlag()...)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	code = m.Run()
	for _, stop := range shared.stops {
		stop()
	}
	if code == 0 {
		_ = os.RemoveAll(WorkDir)
	} else {
		fmt.Println("Hadoop's logs are kept in", WorkDir)
	}
	return code
}

// fetchAhead downloads the releases while the gateway is built, if every test is to run.
// A test that needs a release that failed fetches it again, and reports why.
func fetchAhead() (wait func()) {
	var fetching sync.WaitGroup
	if flag.Lookup("test.run").Value.String() == "" && !testing.Short() && hadoop.Missing() == nil {
		fetching.Go(func() {
			for _, release := range releases() {
				_, _ = hadoop.Fetch(context.Background(), release)
			}
		})
	}
	return fetching.Wait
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

func releases() []string {
	if *releasesFlag != "all" {
		return strings.Split(*releasesFlag, ",")
	}
	return AllReleases()
}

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

// needHadoop marks a test of real Hadoop. Such a test does not call t.Parallel, though its subtests may:
// many JVMs at once starve each other and the tests of the fake RM.
func needHadoop(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("real Hadoop is left out with -short")
	}
	Need(t, hadoop.Missing())
}

func needLong(t *testing.T) {
	t.Helper()
	if needHadoop(t); !*longFlag {
		t.Skip("run by `make test-all`")
	}
}

// jobLife is how long a real job lasts if its test does not end it: as long as an RM bears with a silent AM.
// A job spans many steps of a test, each of which may be slow.
const jobLife = 590 * time.Second

var untilKilled = fmt.Sprint("sleep ", jobLife.Seconds())

// Starting JVMs is what takes time, so tests share them, and start two at most at once.
var (
	shared struct {
		sync.Mutex
		once  map[string]func() (any, error)
		stops []func()
	}
	starting = make(chan struct{}, 2)
)

func Share[T interface{ Stop() }](t testing.TB, name string, start func(dir string) (T, error)) T {
	t.Helper()
	shared.Lock()
	if shared.once == nil {
		shared.once = map[string]func() (any, error){}
	}
	if shared.once[name] == nil {
		shared.once[name] = sync.OnceValues(func() (any, error) {
			starting <- struct{}{}
			defer func() { <-starting }()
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

func sharedCluster(t testing.TB, release string) *hadoop.Cluster {
	t.Helper()
	needHadoop(t)
	return Share(t, "cluster-"+release, func(dir string) (*hadoop.Cluster, error) {
		return hadoop.Start(context.Background(), hadoop.Options{Release: release, Dir: dir})
	})
}

func sharedJVM(t testing.TB, release string) *hadoop.JVM {
	t.Helper()
	needHadoop(t)
	return Share(t, "client-"+release, func(dir string) (*hadoop.JVM, error) {
		return hadoop.StartJVM(context.Background(), release, dir)
	})
}

// ownCluster is for a test that restarts its cluster, or needs settings of its own.
func ownCluster(t testing.TB, options hadoop.Options) *hadoop.Cluster {
	t.Helper()
	needHadoop(t)
	starting <- struct{}{}
	defer func() { <-starting }()
	options.Dir = Must(os.MkdirTemp(WorkDir, "cluster-"+options.Release+"-"))(t)
	cluster := Must(hadoop.Start(t.Context(), options))(t)
	t.Cleanup(cluster.Stop)
	return cluster
}
