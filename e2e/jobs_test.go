package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
)

var jobTableFlag = flag.String("job-table", "",
	"run every job on every cluster, also with no gateway, and write the results into this Markdown file")

// corners has, by cluster, the jobs that are farthest from it in each way.
var corners = map[string][]string{
	"2.0.2-alpha": {"3.4.2"},
	"2.0.5-alpha": {"2.2.0"},
	"2.1.0-beta":  {"2.7.7"},
	"2.2.0":       {"2.0.5-alpha", "3.4.2"},
	"3.4.2":       {"2.0.5-alpha", "2.1.0-beta"},
}

// before starts a gateway that is told only the web address of one cluster, called "a".
func before(t testing.TB, c *hadoop.Cluster) *gate.Gateway {
	t.Helper()
	g := StartWithFlags(t, "--cluster", "a="+c.Web)
	awaitSchedulers(t, g)
	return g
}

// beforeWith is for the tests of a cluster's keys, and of more settings.
func beforeWith(t testing.TB, c *hadoop.Cluster, keys string, more ...string) *gate.Gateway {
	t.Helper()
	g := StartGateway(t, "%s\nclusters:\n%s", strings.Join(more, "\n"), realEntry("a", c, keys))
	awaitSchedulers(t, g)
	return g
}

// jvmSlots keeps jobs, each of which is two JVMs at their busiest, from starving each other.
var jvmSlots = make(chan struct{}, 3)

func takeSlot(t *testing.T) {
	jvmSlots <- struct{}{}
	t.Cleanup(func() { <-jvmSlots })
}

// TestJobMatrix runs each release's unchanged distributed shell, whose client knows only the gateway's address.
func TestJobMatrix(t *testing.T) {
	needHadoop(t)
	full := *jobTableFlag != ""
	var cells sync.Map
	for _, server := range releases() {
		t.Run("cluster="+server, func(t *testing.T) {
			jobs := corners[server]
			start := func() *hadoop.Cluster { return sharedCluster(t, server) }
			if full {
				jobs = hadoop.ShellReleases
				start = func() *hadoop.Cluster { return ownCluster(t, hadoop.Options{Release: server}) }
			} else {
				t.Parallel()
			}
			if jobs == nil {
				return
			}
			home := start()
			g := before(t, home)
			for _, job := range jobs {
				t.Run("job="+job, func(t *testing.T) {
					t.Parallel()
					takeSlot(t)
					logs := Must(runShell(t.Context(), job, home, hadoop.Launch{Address: g.Address}))(t)
					cell := map[bool]string{true: "R", false: "✓"}[strings.Contains(logs, "msg=registered")]
					cells.Store([2]string{job, server}, cell)
					if full {
						cells.Store([2]string{job, "direct " + server}, directly(t, job, home))
					} else if cell != "R" {
						t.Error("it ran with no relay")
					}
				})
			}
		})
	}
	if full {
		replaceSection(t, *jobTableFlag, "jobs",
			jobTable(&cells, "")+"\nWith no gateway, and the client given the scheduler's address too:\n\n"+
				jobTable(&cells, "direct "))
	}
}

func directly(t *testing.T, job string, home *hadoop.Cluster) string {
	site := hadoop.Settings{"yarn.resourcemanager.scheduler.address": home.RMs[0].Scheduler}
	for _, setting := range hadoop.Impatient {
		key, value, _ := strings.Cut(setting, "=")
		site[key] = value
	}
	// Some pairs never return.
	_, err := runShell(t.Context(), job, home, hadoop.Launch{Address: home.RPC, Site: site, Timeout: 90 * time.Second})
	if err != nil {
		t.Logf("with no gateway: %s", tail(err.Error(), 600))
		return "–"
	}
	return "✓"
}

func jobTable(cells *sync.Map, prefix string) string {
	table := grid("Job", hadoop.ShellReleases, releases(), func(job, server string) string {
		cell, _ := cells.LoadOrStore([2]string{job, prefix + server}, "–")
		return cell.(string)
	})
	passed := len(hadoop.ShellReleases) * len(releases())
	return fmt.Sprintf("%s\n%d of %d end SUCCEEDED.\n", table, passed-strings.Count(table, "–"), passed)
}

func grid(corner string, rows, columns []string, cell func(row, column string) string) string {
	short := strings.NewReplacer("-alpha", "α", "-beta", "β")
	table := "| " + corner + " ↓ Cluster → | " + short.Replace(strings.Join(columns, " | ")) + " |\n|---|" +
		strings.Repeat(":-:|", len(columns)) + "\n"
	for _, row := range rows {
		cells := slices.Clone(columns)
		for i, column := range columns {
			cells[i] = cell(row, column)
		}
		table += "| " + row + " | " + strings.Join(cells, " | ") + " |\n"
	}
	return table
}
