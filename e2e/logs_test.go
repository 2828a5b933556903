package e2e

import (
	"encoding/xml"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/gate"
	"github.com/yarngate/yarngate/e2e/internal/hadoop"
	"github.com/yarngate/yarngate/internal/hadoopconf"
)

func TestLogsAreFoundAfterAMove(t *testing.T) {
	needHadoop(t)
	m := moveWithLogs(t, nil)
	root := hadoop.Settings{logRootKey: m.root}

	// The client knows the gateway and the folder, and looks in the wrong place under it.
	addresses := printedSettings(t, m.gateway.Address)
	WantText(t, yarnLogs(t, "3.4.2", m.oldJob, root, addresses), "logs-tfile", "exit status")
	WantText(t, yarnLogs(t, "3.4.2", m.oldJob, m.printed), "\nsaid on 2.10.2\n", "<nil>")
	WantText(t, yarnLogs(t, "3.4.2", m.newJob, m.printed), "\nsaid on 3.4.2\n", "<nil>")

	// These two could read the old cluster's logs before the merge.
	cured := hadoop.Settings{"yarn.log-aggregation.TFile.remote-app-log-dir-suffix": "logs"}
	WantText(t, yarnLogs(t, "3.4.2", m.oldJob, root, cured, m.printed), "\nsaid on 2.10.2\n", "<nil>")
	WantText(t, yarnLogs(t, "2.10.2", m.oldJob, root, m.printed), "\nsaid on 2.10.2\n", "<nil>")

	WantText(t, m.checked,
		"new (TFile in file://"+m.root+"/USER/bucket-logs-tfile/NNNN)", "old (TFile in file://"+m.root+"/USER/logs)")
}

func TestWhichClientsReadWhichLogs(t *testing.T) {
	needLong(t)
	indexed := hadoop.Settings{
		"yarn.log-aggregation.file-formats": "IndexedFormat,TFile",
		"yarn.log-aggregation.file-controller.IndexedFormat.class": "org.apache.hadoop.yarn.logaggregation." +
			"filecontroller.ifile.LogAggregationIndexedFileController",
	}
	for format, test := range map[string]struct {
		site     hadoop.Settings
		oldFrom  string // the first client that reads the old cluster's logs with only the printed settings
		keptFrom string // the same for one that has that cluster's file too
	}{
		"TFile":         {nil, "3.1.4", "2.7.7"},
		"IndexedFormat": {indexed, "2.9.2", "2.9.2"},
	} {
		t.Run(format, func(t *testing.T) {
			m := moveWithLogs(t, test.site)
			root := hadoop.Settings{logRootKey: m.root}
			var readsOld, readsKept, readsNew bool
			for _, client := range []string{"2.7.7", "2.9.2", "3.0.3", "3.1.4", "3.2.4", "3.3.6", "3.5.0"} {
				wantReads := func(want bool, id string, files ...hadoop.Settings) {
					t.Helper()
					if output := yarnLogs(t, client, id, files...); strings.Contains(output, "\nsaid on ") != want {
						t.Errorf("%s should read %s: %v\n%s", client, id, want, output)
					}
				}
				readsOld = readsOld || client == test.oldFrom
				readsKept = readsKept || client == test.keptFrom
				readsNew = readsNew || client == "3.3.6"
				wantReads(readsOld, m.oldJob, m.printed)
				wantReads(readsKept, m.oldJob, root, test.site, m.printed)
				wantReads(readsNew, m.newJob, root, test.site, m.printed)
			}
		})
	}
}

const logRootKey = "yarn.nodemanager.remote-app-log-dir"

// A logMove is an ended job on each of two clusters, 2.10.2 and 3.4.2, which aggregate logs under one root.
type logMove struct {
	root           string
	oldJob, newJob string
	gateway        *gate.Gateway   // in front of the old cluster
	printed        hadoop.Settings // by client-config, for both clusters
	checked        string          // the warnings of check
}

// moveWithLogs runs one cluster at a time. The new one has stopped, so the config has its conf folder and release.
func moveWithLogs(t *testing.T, more hadoop.Settings) logMove {
	m := logMove{root: keptDir(t, "aggregated-")}
	site := hadoop.Settings{"yarn.log-aggregation-enable": "true", logRootKey: m.root, "fs.defaultFS": "file:///"}
	maps.Copy(site, more)

	next := ownCluster(t, hadoop.Options{Release: "3.4.2", Site: site})
	m.newJob = endedJob(t, next.RPC, m.root, "said on 3.4.2")
	next.Stop()

	// Only the NM is told to aggregate, so the RM's page would mislead.
	old := ownCluster(t, hadoop.Options{Release: "2.10.2", Nodes: []hadoop.Settings{site}})
	m.gateway = StartWithFlags(t, "--cluster", "old="+old.Web)
	m.oldJob = endedJob(t, m.gateway.Address, m.root, "said on 2.10.2")

	both := fmt.Sprintf("clusters: [{name: old, web: %q}, {name: new, hadoop_conf: %q, release: 3.4.2}]",
		old.Web, next.ConfDir())
	config := filepath.Join(t.TempDir(), "both.yaml")
	Check(t, os.WriteFile(config, []byte(both), 0o600))
	m.printed = printedSettings(t, "--config", config, m.gateway.Address)
	m.checked = strings.Join(RunCheck(t, "%s", both).Each("warnings", ""), "\n")
	return m
}

// endedJob returns once a job's words are among the aggregated logs.
func endedJob(t *testing.T, address, root, words string) string {
	p := probe{t, sharedJVM(t, "3.4.2").Client(address, "alice")}
	id, _ := p.start("echo " + words + " ><LOG_DIR>/stdout")
	p.kill(id)
	Eventually(t, "the aggregated logs of "+id, func() error {
		found := false
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			if filepath.Base(filepath.Dir(path)) == id && isFinishedLog(path, words) {
				found = true
			}
			return err
		})
		if err != nil {
			return err
		}
		return Holds(found)
	})
	return id
}

// isFinishedLog knows two formats. A TFile gets its name once it is whole. An indexed file has its name from the start,
// and ends with the id that it begins with.
func isFinishedLog(path, words string) bool {
	const idSize = 32
	content, _ := os.ReadFile(path)
	text := string(content)
	marks, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*-checksum")) // of a file that is still being written
	if !strings.Contains(text, words) || len(text) < 2*idSize || marks != nil {
		return false
	}
	if strings.Contains(path, "ifile") || strings.Contains(path, "indexedformat") {
		// Its checksums are written when it is closed.
		sums, err := os.Stat(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".crc"))
		return strings.HasSuffix(text, text[:idSize]) && (err != nil || sums.Size() > 0)
	}
	return !strings.HasSuffix(path, ".tmp")
}

func printedSettings(t *testing.T, args ...string) hadoop.Settings {
	printed := Must(Yarngate(t, append([]string{"client-config"}, args...)...))(t)
	return Must(hadoopconf.Parse("client-config", []byte(printed)))(t).Values()
}

// yarnLogs returns what `yarn logs` prints, and then its error, with the files merged in order as its yarn-site.xml.
func yarnLogs(t *testing.T, release, id string, files ...hadoop.Settings) string {
	merged := hadoop.Settings{}
	for _, file := range files {
		maps.Copy(merged, file)
	}
	var site strings.Builder
	for key, value := range merged {
		fmt.Fprintf(&site, "<property><name>%s</name><value>", key)
		Check(t, xml.EscapeText(&site, []byte(value)))
		site.WriteString("</value></property>")
	}
	command := Must(hadoop.Tool(t.Context(), release, t.TempDir(), "<configuration>"+site.String()+"</configuration>",
		"LogsCLI", "-applicationId", id))(t)
	command.Env = append(command.Env, "HADOOP_USER_NAME=alice")
	output, err := command.CombinedOutput()
	return fmt.Sprint(string(output), err)
}
