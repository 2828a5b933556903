package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
)

var frameworksFlag = flag.Bool("frameworks", false, "also run the frameworks that are large downloads")

func needFrameworks(t *testing.T) {
	t.Helper()
	needHadoop(t)
	if !*frameworksFlag {
		t.Skip("run by `make frameworks`")
	}
}

// realEntry is a real cluster's line in the config, with more keys.
func realEntry(name string, c *hadoop.Cluster, keys string) string {
	var rpc, web []string
	for _, rm := range c.RMs {
		rpc, web = append(rpc, rm.RPC), append(web, rm.Web)
	}
	return fmt.Sprintf("  - {name: %s, rpc: [%s], web: [%s], %s}\n", name,
		strings.Join(rpc, ", "), strings.Join(web, ", "), keys)
}

// awaitSchedulers returns once the gateway has read every cluster's settings and nodes, which a cold RM is slow to
// give.
func awaitSchedulers(t testing.TB, g *gate.Gateway) {
	t.Helper()
	Eventually(t, "every cluster's scheduler address", func() error {
		for _, v := range Explain(t, g, nil).Clusters {
			notes := strings.Join(v.Notes, ";")
			if !v.Up || v.Standing == "in" && strings.Contains(notes, "not known") ||
				strings.Contains(v.Reason+notes, "no live node") {
				return fmt.Errorf("%+v", v)
			}
		}
		return nil
	})
}

// maxRuns bounds the runs of a job that keeps meeting a known fault of its own framework.
const maxRuns = 3

// succeeds runs a framework's job, and returns its client's output and its containers' logs.
func succeeds(
	t *testing.T, framework hadoop.Framework, g *gate.Gateway, home *hadoop.Cluster, env map[string]string,
) string {
	t.Helper()
	for run := 1; ; run++ {
		launch := hadoop.Launch{
			Address: g.Address,
			Dir:     keptDir(t, "job-"),
			Env:     env,
			Site:    hadoop.Settings{"own.setting": "kept"},
		}
		id, output, err := framework(t.Context(), launch)
		if err == nil {
			err = ends(t, g, id, "APP_SUCCEEDED")
		}
		logs := home.Logs(id)
		if err == nil && logs != "" {
			return output + logs
		}
		if !samzaTookAPort(logs) || run == maxRuns {
			t.Fatalf("%s on %s: %v\n%s", id, home.Release, err, tail(logs, 5000))
		}
		t.Logf("%s is run again, since Samza chose a port that was taken", id)
	}
}

func tail(text string, size int) string { return text[max(len(text)-size, 0):] }

// ends waits for a job to end, and compares its final status.
func ends(t testing.TB, g *gate.Gateway, id, status string) error {
	t.Helper()
	return endsAt(t, g.Address, id, status)
}

func endsAt(t testing.TB, address, id, status string) error {
	t.Helper()
	var report Doc
	watcher := Dial(t, address, "3.4.2", "yarn")
	Eventually(t, "the end of "+id, func() error {
		report = watcher.Report(id)
		return Holds(slices.Contains([]string{"FINISHED", "FAILED", "KILLED"}, report.Get("yarn_application_state")))
	})
	if err := Mismatch(report, "final_application_status", status); err != nil {
		return fmt.Errorf("%w: %s", err, report.Get("diagnostics"))
	}
	return nil
}

// shuffling starts clusters that can run MapReduce. The one of 3.4.2 is an HA pair whose second RM is active.
func shuffling(t *testing.T, releases ...string) (clusters map[string]*hadoop.Cluster, settings string) {
	clusters, settings = map[string]*hadoop.Cluster{}, "clusters:\n"
	for _, release := range releases {
		lib := Must(hadoop.MapReduceLib(t.Context(), release))(t)
		c := ownCluster(t, hadoop.Options{
			Release:  release,
			HA:       release == "3.4.2",
			Nodes:    []hadoop.Settings{hadoop.Shuffle},
			NodeLibs: []string{lib},
		})
		if c.HA {
			Check(t, c.RMs[0].StandBy(t.Context()))
			Check(t, c.Activate(t.Context(), 1))
		}
		clusters[release], settings = c, settings+realEntry(release, c, "")
	}
	return clusters, settings
}

func fetchMapReduce(t *testing.T, releases ...string) map[string]hadoop.Framework {
	frameworks := map[string]hadoop.Framework{}
	for _, release := range releases {
		frameworks[release] = Must(hadoop.MapReduce(t.Context(), release))(t)
	}
	return frameworks
}

// This client knows only the gateway's address, and ships its default for the scheduler's with the job.
func TestAClientNeedsOnlyTheGatewaysAddress(t *testing.T) {
	needLong(t)
	mapReduce := fetchMapReduce(t, "2.7.7", "3.4.2")
	if !inOwnNetwork(t) {
		return
	}
	clusters, settings := shuffling(t, "2.7.7", "3.4.2")
	g := StartGateway(t, "%s", settings)
	awaitSchedulers(t, g)
	for name, home := range clusters {
		t.Run(name, func(t *testing.T) {
			WantText(t, succeeds(t, mapReduce["2.7.7"], g, home, Env{"YARNGATE_CLUSTER": name}),
				"Estimated value of Pi")
		})
	}
}

func TestFrameworksRunOnClustersOfOtherReleases(t *testing.T) {
	needFrameworks(t)
	mapReduce := fetchMapReduce(t, "2.2.0", "2.7.7", "3.3.6", "3.4.2")
	spark := Must(hadoop.Spark(t.Context()))(t)
	samza := Must(hadoop.Samza(t.Context()))(t)
	flink := Must(hadoop.Flink(t.Context()))(t)
	Must(hadoop.Fetch(t.Context(), "2.0.5-alpha"))(t)
	if !inOwnNetwork(t) {
		return
	}
	clusters, _ := shuffling(t, "2.2.0", "2.7.7", "3.3.6")
	clusters["2.0.5-alpha"] = ownCluster(t, hadoop.Options{Release: "2.0.5-alpha"})
	for _, c := range []struct {
		name      string
		framework hadoop.Framework
		cluster   string
		want      string
	}{
		{"MapReduce 3.4.2", mapReduce["3.4.2"], "3.3.6", "Estimated value of Pi"},
		{"MapReduce 3.4.2", mapReduce["3.4.2"], "2.7.7", "Estimated value of Pi"},
		{"MapReduce 3.4.2", mapReduce["3.4.2"], "2.2.0", "Estimated value of Pi"},
		{"Spark 3.5", spark, "2.2.0", "sum 10 setting kept"},
		{"Samza 0.7", samza, "2.0.5-alpha", "processed a message"},
		{"Flink 1.20", flink, "2.2.0", "printed> an element"},
	} {
		t.Run(c.name+" on "+c.cluster, func(t *testing.T) {
			home := clusters[c.cluster]
			WantText(t, succeeds(t, c.framework, before(t, home), home, nil), c.want, "msg=registered")
		})
	}
}
