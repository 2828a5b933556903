package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/wait"
)

// TestAClusterIsUpgradedUnderLoad follows docs/upgrade.md. Each job notes where it runs, and ends.
func TestAClusterIsUpgradedUnderLoad(t *testing.T) {
	needLong(t)
	once := hadoop.Settings{"yarn.resourcemanager.am.max-attempts": "1"}
	before := ownCluster(t, hadoop.Options{Release: "2.7.7", Site: once})
	c := startCollector(t)
	settings := "clusters:\n" + realEntry("prod", before, "")
	g := StartAsWritten(t, settings, c.env("grpc")...)
	awaitSchedulers(t, g)
	dir := keptDir(t, "upgrade-")
	ran := func(id string) string {
		text, _ := os.ReadFile(filepath.Join(dir, id))
		return string(text)
	}
	submit := func(client hadoop.Client, more ...string) (string, error) {
		return client.Submit(t.Context(), append(more, "command=echo $PWD $TRACEPARENT $SITE >> "+dir+"/@ID@")...)
	}

	var mu sync.Mutex
	var ids []string
	var stream sync.WaitGroup
	streaming, stop := context.WithCancel(t.Context())
	defer stream.Wait()
	defer stop()
	var clients []hadoop.Client
	for _, release := range []string{"2.7.7", "3.4.2"} {
		clients = append(clients,
			sharedJVM(t, release).Client(g.Address, "alice", "yarn.resourcemanager.connect.retry-interval.ms=200"))
	}
	for _, client := range clients {
		// The load lasts as long as the upgrade, each step of which has a time limit.
		// A count would run out on a slow machine.
		stream.Go(func() {
			for streaming.Err() == nil {
				id, err := submit(client)
				for polls := 0; err == nil && polls < 8 && wait.For(streaming, 200*time.Millisecond); polls++ {
					_, err = client.Call(t.Context(), "getApplicationReport", id)
				}
				if err != nil {
					t.Errorf("a %s client: %v", client.Release, err)
					return
				}
				mu.Lock()
				ids = append(ids, id)
				mu.Unlock()
			}
		})
	}
	moreJobs := func() {
		t.Helper()
		count := func() int { mu.Lock(); defer mu.Unlock(); return len(ids) }
		target := count() + 2
		Eventually(t, "more jobs", func() error { return Holds(count() >= target || t.Failed()) })
	}

	moreJobs()
	Must(Command(t, g, "cluster pause prod --wait"))(t)
	before.Stop()
	trace, parent := traceparent("d")
	traced := Must(submit(clients[0], "env.TRACEPARENT="+parent))(t)
	Check(t, g.Configure(strings.Replace(settings, "}", "env: {SITE: reloaded}}", 1)))
	Must(Command(t, g, "reload"))(t)
	moreJobs()
	Check(t, g.Stop())
	Check(t, g.Restart(t.Context()))
	after := ownCluster(t, hadoop.Options{Release: "3.4.2", Site: once, RPC: before.RPC, Web: before.Web})
	Eventually(t, "the new release", func() error { return Holds(StatusOf(t, g).Clusters[0].Release == "3.4.2") })
	if ran(traced) != "" {
		t.Error("a job ran while the cluster was paused")
	}
	Must(Command(t, g, "cluster resume prod"))(t)
	moreJobs()
	stop()
	stream.Wait()

	homes := map[bool]int{}
	for _, id := range append(ids, traced) {
		Eventually(t, id+" to run", func() error {
			if ran(id) == "" {
				return fmt.Errorf("%v", Get(t, g, "/api/v1/jobs/"+id).Text)
			}
			return nil
		})
		homes[strings.HasPrefix(ran(id), after.Dir)]++
		if strings.Count(ran(id), "\n") != 1 {
			t.Errorf("%s ran as %q", id, ran(id))
		}
	}
	t.Logf("%d jobs ran on 2.7.7, and %d on 3.4.2", homes[false], homes[true])
	if len(homes) != 2 {
		t.Error("one release ran them all")
	}
	WantText(t, ran(traced), after.Dir, " 00-"+trace+"-", " reloaded")
	c.awaitTrace(t, trace, "\nsubmitApplication > place", "is paused", "\nsubmitApplication > journal",
		"\nsubmitApplication > deliver > place",
		"\nsubmitApplication > deliver > submitApplication [", "yarngate.release=3.4.2",
		"yarngate.stage=saved", "yarn.application.id="+traced)
}
