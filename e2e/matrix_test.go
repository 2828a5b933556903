package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
)

var tableFlag = flag.String("table", "", "also run with no gateway, and write both results into this Markdown file")

// TestMatrix has each release's own client take a job through its life on each release's cluster.
// The gateways are given no web address, so that they know the least about their clusters.
func TestMatrix(t *testing.T) {
	needHadoop(t)
	all := releases()
	t.Run("start", func(t *testing.T) {
		for _, release := range all {
			t.Run(release, func(t *testing.T) {
				t.Parallel()
				sharedCluster(t, release)
				sharedJVM(t, release)
			})
		}
	})
	var cells sync.Map
	for _, server := range all {
		t.Run("cluster="+server, func(t *testing.T) {
			cluster := sharedCluster(t, server)
			g := StartGateway(t, "clusters: [{name: only, rpc: [%q]}]", cluster.RPC)
			for _, client := range all {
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
		replaceSection(t, *tableFlag, "matrix", matrixTable(all, &cells))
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

func matrixTable(all []string, cells *sync.Map) string {
	table := grid("Client", all, all, func(client, server string) string {
		cell, _ := cells.LoadOrStore([2]string{client, server}, "FAILS")
		return cell.(string)
	})
	pairs := len(all) * len(all)
	return fmt.Sprintf("%d of %d pairs pass through yarngate. %d pass with no gateway.\n\n%s",
		pairs-strings.Count(table, "FAILS"), pairs, strings.Count(table, "·"), table)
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
