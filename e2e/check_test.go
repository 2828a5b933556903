package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/native"
)

func TestReleasesAreDetected(t *testing.T) {
	for _, release := range releases() {
		t.Run("real/"+release, func(t *testing.T) {
			t.Parallel()
			cluster := sharedCluster(t, release)
			Eventually(t, "the web server", func() error {
				response, err := http.Get(cluster.Web + "/ws/v1/cluster/info")
				if err != nil {
					return err
				}
				return response.Body.Close()
			})
			WantDetected(t, release, cluster.RPC, cluster.Web)
		})
	}
}

func TestARealRMsOtherPortsAreNamed(t *testing.T) {
	for _, release := range []string{"2.0.5-alpha", "3.4.2"} {
		rm := sharedCluster(t, release).RMs[0]
		WantText(t, FaultAt(t, rm.Web), "an HTTP server")
		WantText(t, FaultAt(t, rm.Admin), "another Hadoop service")
		WantText(t, FaultAt(t, rm.Scheduler), "scheduler port")
		WantText(t, fmt.Sprint(RunCheck(t, "clusters: [{name: a, rpc: [%q], web: [%[1]q]}]", rm.RPC)),
			"it is a Hadoop RPC port")
	}
}

func TestEmbeddedSchemasAreThoseOfTheJars(t *testing.T) {
	needHadoop(t)
	dir := t.TempDir()
	for _, release := range releases() {
		Must(exec.Command(Binary(t), "schemas", "import", "--dir", dir, release,
			Must(hadoop.Fetch(t.Context(), release))(t)).Output())(t)
		if string(Must(os.ReadFile(filepath.Join(dir,
			release+".binpb")))(t)) != string(Must(os.ReadFile("../schemas/releases/"+release+".binpb"))(t)) {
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

	Must(exec.Command(Binary(t), "schemas", "import", "--dir", dir, "2.2.0-vendor1",
		Must(hadoop.Fetch(t.Context(), "2.7.7"))(t)).Output())(t)
	id := Dial(t, InFrontOf(t, "schemas: "+dir, rm).Address, "3.4.2", "alice").Submit("", label)
	Want(t, rm.Submission(id), "node_label_expression", "gpu", "application_id.id", native.ID(id).Get("id"))
}
