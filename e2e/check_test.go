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

// RunCheck returns the report of `yarngate check --json`, after holding its exit code to it.
func RunCheck(t *testing.T, settings string, args ...any) Doc {
	t.Helper()
	path := filepath.Join(t.TempDir(), "g.yaml")
	Check(t, os.WriteFile(path, fmt.Appendf(nil, settings, args...), 0o600))
	output, err := exec.Command(binary, "check", "--json", "--config", path).Output()
	var report Doc
	Check(t, json.Unmarshal(output, &report))
	Want(t, report, "ok", fmt.Sprint(err == nil))
	return report
}

// overRPC is the release that is assumed where several cannot be told apart.
func overRPC(release string) string {
	return strings.NewReplacer("2.0.2", "2.0.0", "2.0.4", "2.0.3", "2.0.5", "2.0.3", "3.4.2", "3.3.6", "3.5.0", "3.3.6").Replace(release)
}

func WantDetected(t *testing.T, release, rpc, web string) {
	Want(t, RunCheck(t, "clusters: [{name: a, rpc: [%q], web: [%q]}]", rpc, web), "ok", "true",
		"clusters.0.release", release, "clusters.0.detected_by", "REST")
	Want(t, RunCheck(t, "clusters: [{name: a, rpc: [%q, %q]}]", proc.FreeAddress(), rpc),
		"clusters.0.schema", overRPC(release), "clusters.0.detected_by", "RPC", "clusters.0.active_rm", rpc)
}

func TestReleasesAreDetected(t *testing.T) {
	for _, release := range releases() {
		t.Run("real/"+release, func(t *testing.T) {
			t.Parallel()
			cluster := sharedCluster(t, release)
			Eventually(t, "the web side", func() error {
				response, err := http.Get(cluster.Web + "/ws/v1/cluster/info")
				if err != nil {
					return err
				}
				return response.Body.Close()
			})
			WantDetected(t, release, cluster.RPC, cluster.Web)
		})
	}
	for _, release := range AllReleases() {
		rm := StartFake(t, release)
		WantDetected(t, release, rm.Address, rm.Web)
	}
}

func TestVendorsVersionsAndWrongSettings(t *testing.T) {
	t.Parallel()
	rm, other := StartFake(t, "2.6.5"), StartFake(t, "3.4.2")
	rm.Become("2.6.5", "2.6.0-cdh5.16.2")
	const cluster = "clusters: [{name: a, rpc: [%q], web: [%q], release: %q}]"
	Want(t, RunCheck(t, cluster, rm.Address, rm.Web, ""), "clusters.0.release", "2.6.0-cdh5.16.2", "clusters.0.schema", "2.6.5")
	for warning, report := range map[string]Doc{
		"or to another cluster":            RunCheck(t, cluster, rm.Address, other.Web, ""),
		"speaks IPC 8, but the RM":         RunCheck(t, cluster, rm.Address, rm.Web, "2.0.5-alpha"),
		"says 2.4.1, but the RM says 2.6.": RunCheck(t, cluster, rm.Address, rm.Web, "2.4.1"),
	} {
		WantText(t, strings.Join(report.Each("clusters.0.warnings", ""), "\n"), warning)
	}
}

func FaultAt(t *testing.T, address string) string {
	report := RunCheck(t, "clusters: [{name: a, rpc: [%q]}]", strings.TrimPrefix(address, "http://"))
	Want(t, report, "ok", "false")
	return report.Get("clusters.0.fault")
}

func TestOtherServersAreNamed(t *testing.T) {
	t.Parallel()
	web, secure := httptest.NewServer(http.NotFoundHandler()), httptest.NewTLSServer(http.NotFoundHandler())
	defer web.Close()
	defer secure.Close()
	WantText(t, FaultAt(t, web.URL), "an HTTP server", "yarn.resourcemanager.address")
	WantText(t, FaultAt(t, secure.Listener.Addr().String()), "TLS")
	WantText(t, FaultAt(t, proc.FreeAddress()), "connection refused")

	g := StartGateway(t, "clusters: [{name: a, rpc: [%q]}]", proc.FreeAddress())
	Check(t, g.Configure(fmt.Sprintf("clusters: [{name: a, rpc: [%q]}]", strings.Replace(g.Address, "127.0.0.1", "localhost", 1))))
	Check(t, g.Restart(t.Context()))
	Check(t, g.AwaitLog(t.Context(), "it is this gateway itself", 1))
}

func TestARealRMsOtherPortsAreNamed(t *testing.T) {
	for _, release := range []string{"2.0.5-alpha", "3.4.2"} {
		rm := sharedCluster(t, release).RMs[0]
		WantText(t, FaultAt(t, rm.Web), "an HTTP server")
		WantText(t, FaultAt(t, rm.Admin), "another Hadoop service")
		WantText(t, FaultAt(t, rm.Scheduler), "scheduler port")
		WantText(t, fmt.Sprint(RunCheck(t, "clusters: [{name: a, rpc: [%q], web: [%[1]q]}]", rm.RPC)), "it is a Hadoop RPC port")
	}
}

func TestEmbeddedSchemasAreThoseOfTheJars(t *testing.T) {
	needHadoop(t)
	dir := t.TempDir()
	for _, release := range releases() {
		Must(exec.Command(binary, "schemas", "import", "--dir", dir, release, Must(hadoop.Fetch(t.Context(), release))(t)).Output())(t)
		if string(Must(os.ReadFile(filepath.Join(dir, release+".binpb")))(t)) != string(Must(os.ReadFile("../schemas/releases/"+release+".binpb"))(t)) {
			t.Errorf("the schema of %s is stale; run `make schemas`", release)
		}
	}
}

// A vendor's build that calls itself 2.2.0 has the labels of 2.7.7. Its jars are all that the gateway needs.
func TestAnImportedSchemaIsUsedWithNoRebuild(t *testing.T) {
	needHadoop(t)
	rm, dir := WithGPULabel(StartFake(t, "2.7.7")), t.TempDir()
	rm.Become("2.7.7", "2.2.0-vendor1")
	label := Doc{"node_label_expression": "gpu"}
	_, err := Dial(t, InFrontOf(t, "schemas: "+dir, rm).Address, "3.4.2", "alice").TrySubmit("", label)
	WantError(t, err, "2.2.0-vendor1", "node_label_expression")

	Must(exec.Command(binary, "schemas", "import", "--dir", dir, "2.2.0-vendor1", Must(hadoop.Fetch(t.Context(), "2.7.7"))(t)).Output())(t)
	id := Dial(t, InFrontOf(t, "schemas: "+dir, rm).Address, "3.4.2", "alice").Submit("", label)
	Want(t, rm.Submission(id), "node_label_expression", "gpu", "application_id.id", native.ID(id).Get("id"))
}
