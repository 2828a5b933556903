package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

// runCheck returns the report of `yarngate check --json`, after holding its exit code to it.
func runCheck(t *testing.T, settings string, args ...any) doc {
	t.Helper()
	path := filepath.Join(t.TempDir(), "g.yaml")
	check(t, os.WriteFile(path, fmt.Appendf(nil, settings, args...), 0o600))
	output, err := exec.Command(binary, "check", "--json", "--config", path).Output()
	var report doc
	check(t, json.Unmarshal(output, &report))
	want(t, report, "ok", fmt.Sprint(err == nil))
	return report
}

// overRPC is the release that is assumed where several cannot be told apart.
func overRPC(release string) string {
	return strings.NewReplacer("2.0.2", "2.0.0", "2.0.4", "2.0.3", "2.0.5", "2.0.3", "3.4.2", "3.3.6", "3.5.0", "3.3.6").Replace(release)
}

func detects(t *testing.T, release, rpc, web string) {
	want(t, runCheck(t, "clusters: [{name: a, rpc: [%q], web: [%q]}]", rpc, web), "ok", "true",
		"clusters.0.release", release, "clusters.0.detected_by", "REST")
	want(t, runCheck(t, "clusters: [{name: a, rpc: [%q, %q]}]", proc.FreeAddress(), rpc),
		"clusters.0.schema", overRPC(release), "clusters.0.detected_by", "RPC", "clusters.0.active_rm", rpc)
}

func TestReleasesAreDetected(t *testing.T) {
	for _, release := range releases() {
		t.Run("real/"+release, func(t *testing.T) {
			t.Parallel()
			cluster := sharedCluster(t, release)
			eventually(t, "the web side", func() error {
				response, err := http.Get(cluster.Web + "/ws/v1/cluster/info")
				if err != nil {
					return err
				}
				return response.Body.Close()
			})
			detects(t, release, cluster.RPC, cluster.Web)
		})
	}
	for _, release := range allReleases() {
		rm := startFake(t, release)
		detects(t, release, rm.Address, rm.Web)
	}
}

func TestVendorsVersionsAndWrongSettings(t *testing.T) {
	t.Parallel()
	rm, other := startFake(t, "2.6.5"), startFake(t, "3.4.2")
	rm.Become("2.6.5", "2.6.0-cdh5.16.2")
	const cluster = "clusters: [{name: a, rpc: [%q], web: [%q], release: %q}]"
	want(t, runCheck(t, cluster, rm.Address, rm.Web, ""), "clusters.0.release", "2.6.0-cdh5.16.2", "clusters.0.schema", "2.6.5")
	for warning, report := range map[string]doc{
		"or to another cluster":            runCheck(t, cluster, rm.Address, other.Web, ""),
		"speaks IPC 8, but the RM":         runCheck(t, cluster, rm.Address, rm.Web, "2.0.5-alpha"),
		"says 2.4.1, but the RM says 2.6.": runCheck(t, cluster, rm.Address, rm.Web, "2.4.1"),
	} {
		wantText(t, strings.Join(report.Each("clusters.0.warnings", ""), "\n"), warning)
	}
}

func faultAt(t *testing.T, address string) string {
	report := runCheck(t, "clusters: [{name: a, rpc: [%q]}]", strings.TrimPrefix(address, "http://"))
	want(t, report, "ok", "false")
	return report.Get("clusters.0.fault")
}

func TestOtherServersAreNamed(t *testing.T) {
	t.Parallel()
	web, secure := httptest.NewServer(http.NotFoundHandler()), httptest.NewTLSServer(http.NotFoundHandler())
	defer web.Close()
	defer secure.Close()
	wantText(t, faultAt(t, web.URL), "an HTTP server", "yarn.resourcemanager.address")
	wantText(t, faultAt(t, secure.Listener.Addr().String()), "TLS")
	wantText(t, faultAt(t, proc.FreeAddress()), "connection refused")

	g := startGateway(t, "clusters: [{name: a, rpc: [%q]}]", proc.FreeAddress())
	check(t, g.Configure(fmt.Sprintf("clusters: [{name: a, rpc: [%q]}]", strings.Replace(g.Address, "127.0.0.1", "localhost", 1))))
	check(t, g.Restart(t.Context()))
	check(t, g.AwaitLog(t.Context(), "it is this gateway itself", 1))
}

func TestARealRMsOtherPortsAreNamed(t *testing.T) {
	for _, release := range []string{"2.0.5-alpha", "3.4.2"} {
		rm := sharedCluster(t, release).RMs[0]
		wantText(t, faultAt(t, rm.Web), "an HTTP server")
		wantText(t, faultAt(t, rm.Admin), "another Hadoop service")
		wantText(t, faultAt(t, rm.Scheduler), "scheduler port")
		wantText(t, fmt.Sprint(runCheck(t, "clusters: [{name: a, rpc: [%q], web: [%[1]q]}]", rm.RPC)), "it is a Hadoop RPC port")
	}
}

func TestEmbeddedSchemasAreThoseOfTheJars(t *testing.T) {
	needHadoop(t)
	dir := t.TempDir()
	for _, release := range releases() {
		must(exec.Command(binary, "schemas", "import", "--dir", dir, release, must(hadoop.Fetch(t.Context(), release))(t)).Output())(t)
		if string(must(os.ReadFile(filepath.Join(dir, release+".binpb")))(t)) != string(must(os.ReadFile("../schemas/releases/"+release+".binpb"))(t)) {
			t.Errorf("the schema of %s is stale; run `make schemas`", release)
		}
	}
}

// A vendor's build that calls itself 2.2.0 has the labels of 2.7.7. Its jars are all that the gateway needs.
func TestAnImportedSchemaIsUsedWithNoRebuild(t *testing.T) {
	needHadoop(t)
	rm, dir := withGPULabel(startFake(t, "2.7.7")), t.TempDir()
	rm.Become("2.7.7", "2.2.0-vendor1")
	label := doc{"node_label_expression": "gpu"}
	_, err := dial(t, inFrontOf(t, "schemas: "+dir, rm).Address, "3.4.2", "alice").trySubmit("", label)
	wantError(t, err, "2.2.0-vendor1", "node_label_expression")

	must(exec.Command(binary, "schemas", "import", "--dir", dir, "2.2.0-vendor1", must(hadoop.Fetch(t.Context(), "2.7.7"))(t)).Output())(t)
	id := dial(t, inFrontOf(t, "schemas: "+dir, rm).Address, "3.4.2", "alice").submit("", label)
	want(t, rm.Submission(id), "node_label_expression", "gpu", "application_id.id", native.ID(id).Get("id"))
}
