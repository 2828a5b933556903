package e2e

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
)

var (
	tableFlag   = flag.String("table", "", "also run with no gateway, and write both results into this Markdown file")
	clientsFlag = flag.String("clients", "", `TestMatrix's clients, or "all"; by default those of -releases`)
)

// TestMatrix has each release's own client take a job through its life on each release's cluster.
// The gateways are given no web address, so that they know the least about their clusters.
func TestMatrix(t *testing.T) {
	needHadoop(t)
	servers, clients := releases(), releasesIn(cmp.Or(*clientsFlag, *releasesFlag))
	t.Run("start", func(t *testing.T) {
		for _, release := range AllReleases() {
			t.Run(release, func(t *testing.T) {
				t.Parallel()
				if slices.Contains(servers, release) {
					sharedCluster(t, release)
				}
				if slices.Contains(clients, release) {
					sharedJVM(t, release)
				}
			})
		}
	})
	var cells sync.Map
	for _, server := range servers {
		for _, client := range clients {
			cells.Store([2]string{client, server}, "FAILS")
		}
		t.Run("cluster="+server, func(t *testing.T) {
			cluster := sharedCluster(t, server)
			g := StartGateway(t, "clusters: [{name: only, rpc: [%q]}]", cluster.RPC)
			for _, client := range clients {
				t.Run("client="+client, func(t *testing.T) {
					t.Parallel()
					jvm := sharedJVM(t, client)
					Check(t, jvm.Client(g.Address, "alice").RunJob(t.Context(), cluster, 1, func(string) {}))
					cell := "✓"
					if *tableFlag != "" && worksDirectly(t, jvm, cluster) {
						cell = "·"
					}
					cells.Store([2]string{client, server}, cell)
				})
			}
		})
	}
	if *tableFlag != "" {
		keepOtherCells(string(Must(os.ReadFile(*tableFlag))(t)), &cells)
		replaceSection(t, *tableFlag, "matrix", matrixTable(AllReleases(), &cells))
	}
}

// worksDirectly has a time limit because some pairs never return.
func worksDirectly(t *testing.T, jvm *hadoop.JVM, cluster *hadoop.Cluster) bool {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	err := jvm.Client(cluster.RPC, "alice", hadoop.Impatient...).RunJob(ctx, cluster, 1, func(string) {})
	t.Logf("with no gateway: %.200v", err)
	if err != nil && strings.Contains(err.Error(), "it has not started") { // a slow node is no fault of the pair
		err = jvm.Client(cluster.RPC, "alice", hadoop.Impatient...).RunJob(t.Context(), cluster, 1, func(string) {})
	}
	return err == nil
}

// keepOtherCells takes the pairs that were not run from the page's table, so that the matrix can be run in parts.
func keepOtherCells(page string, cells *sync.Map) {
	_, section, _ := strings.Cut(page, "| Client ↓ Cluster → |")
	section, _, _ = strings.Cut(section, "<!-- end -->")
	rows := strings.Split(strings.NewReplacer("α", "-alpha", "β", "-beta", "|", " ").Replace(section), "\n")
	servers := strings.Fields(rows[0])
	for _, row := range rows[1:] {
		if fields := strings.Fields(row); len(fields) == len(servers)+1 {
			for i, server := range servers {
				cells.LoadOrStore([2]string{fields[0], server}, fields[i+1])
			}
		}
	}
}

func matrixTable(all []string, cells *sync.Map) string {
	table := grid("Client", all, all, func(client, server string) string {
		cell, _ := cells.LoadOrStore([2]string{client, server}, "?")
		return cell.(string)
	})
	pairs := len(all) * len(all)
	return fmt.Sprintf("%d of %d pairs pass through yarngate. %d pass with no gateway.\n\n%s",
		strings.Count(table, "✓")+strings.Count(table, "·"), pairs, strings.Count(table, "·"), table)
}

// replaceSection rewrites the part of a page between <!-- name --> and <!-- end -->.
func replaceSection(t testing.TB, path, name, text string) {
	t.Helper()
	const end = "<!-- end -->"
	start := "<!-- " + name + " -->\n"
	before, rest, _ := strings.Cut(string(Must(os.ReadFile(path))(t)), start)
	_, after, found := strings.Cut(rest, end)
	if !found {
		t.Fatalf("%s has no section %q", path, name)
	}
	Check(t, os.WriteFile(path, []byte(before+start+text+end+after), 0o600))
	fmt.Print(text)
}
