package hadoop

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

// jobScript is every test job's AM. It notes each start, and its working folder, which shows the cluster.
// Then it waits to be killed. It gives up by itself once its folder is gone, or after ten minutes.
const jobScript = `echo "$PWD" >>"$1"
for ((i = 0; i < 120; i++)); do
  [ -e "$1" ] || exit 1
  sleep 5
done
`

func writeJobScript(dir string) error {
	path := filepath.Join(dir, "job.sh")
	return errors.Join(os.WriteFile(path, []byte(jobScript), 0o600), wholeSeconds(path))
}

// Submit runs the test job, and returns its id. Settings are "key=value", with the keys that Driver.java reads.
func (c Client) Submit(ctx context.Context, settings ...string) (string, error) {
	answer, err := c.run(ctx, append([]string{
		"submit", "file=" + filepath.Join(c.dir, "job.sh"),
		"command=bash job.sh '" + filepath.Join(c.dir, "@ID@") + "'",
	}, settings...)...)
	return answer.Get("value"), err
}

// Starts returns the working folder of each container in which a job of this JVM has started.
func (j *JVM) Starts(id string) []string {
	text, _ := os.ReadFile(filepath.Join(j.dir, id))
	return slices.Collect(strings.Lines(string(text)))
}

// AwaitStart returns the working folder of a job's first container.
func (c Client) AwaitStart(ctx context.Context, id string) (string, error) {
	var ended error
	err := proc.Until(ctx, "the container of "+id, func() error {
		if len(c.Starts(id)) > 0 {
			return nil
		}
		report, err := c.Call(ctx, "getApplicationReport", id)
		if state := report.Get("value.YarnApplicationState"); err != nil || state == "FAILED" || state == "KILLED" {
			ended = errors.Join(err, fmt.Errorf("%s is %s: %s", id, state, report.Get("value.Diagnostics")))
			return nil
		}
		return errors.New("it has not started: " + report.Get("value.Diagnostics"))
	})
	if err = errors.Join(err, ended); err != nil {
		return "", err
	}
	return strings.TrimSpace(c.Starts(id)[0]), nil
}

// AwaitState waits for a job to be reported in a state.
func (c Client) AwaitState(ctx context.Context, id, state string) error {
	return proc.Until(ctx, id+" to be "+state, func() error {
		report, err := c.Call(ctx, "getApplicationReport", id)
		return errors.Join(err, expect(report, "value.YarnApplicationState", state))
	})
}

func expect(doc native.Doc, pathsAndValues ...string) error {
	for pair := range slices.Chunk(pathsAndValues, 2) {
		if got := doc.Get(pair[0]); got != pair[1] {
			return fmt.Errorf("%s is %q, not %q", pair[0], got, pair[1])
		}
	}
	return nil
}

// RunJob takes a client through a job's whole life on a cluster, and tells step what it has seen so far.
// The client must be that of user "alice", and the cluster the only one behind its address, unless settings choose it.
func (c Client) RunJob(ctx context.Context, cluster *Cluster, nodes int, step func(string), settings ...string) error {
	check := func(method, arg string, pathsAndValues ...string) (native.Doc, error) {
		doc, err := c.Call(ctx, method, strings.Fields(arg)...)
		if err == nil {
			err = expect(doc, pathsAndValues...)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", method, err)
		}
		return doc, nil
	}
	count := fmt.Sprint(nodes)
	if _, err := check("getYarnClusterMetrics", "", "value.NumNodeManagers", count); err != nil {
		return err
	}
	_, err := check("getNodeReports", "", "value.#", count, "value.0.NodeState", "RUNNING",
		"value.0.Capability.Memory", "65536")
	if err != nil {
		return err
	}
	_, err = check("getQueueInfo", "default", "value.QueueName", "default",
		"value.QueueState", "RUNNING", "value.Capacity", "1.0")
	if err != nil {
		return err
	}
	step("read the metrics, the nodes and the queue")

	name := "from " + c.Release
	id, err := c.Submit(ctx, append(settings, "name="+name)...)
	if err != nil {
		return fmt.Errorf("submit: %w", err)
	}
	step("submitted " + id)
	folder, err := c.AwaitStart(ctx, id)
	if err != nil {
		return err
	}
	if !strings.Contains(folder, filepath.Join(filepath.Base(cluster.Dir), "nm", "local", "usercache", "alice")) {
		return fmt.Errorf("the container ran in %s, which is not alice's folder on this cluster", folder)
	}
	step("its container is running: " + filepath.Base(folder))

	report, err := check("getApplicationReport", id, "value.ApplicationId", id,
		"value.User", "alice", "value.Name", name,
		"value.FinalApplicationStatus", "UNDEFINED")
	if err != nil {
		return err
	}
	// The job's AM never registers. Clients of IPC 7 are told SUBMITTED, since 2.0.0-alpha has no ACCEPTED.
	state := report.Get("value.YarnApplicationState")
	if state != "ACCEPTED" && (state != "SUBMITTED" || c.Release > "2.0.3") {
		return fmt.Errorf("the running job is reported as %q", state)
	}
	list, err := check("getApplications", "")
	if err != nil {
		return err
	}
	if ids := list.Each("value", "ApplicationId"); !slices.Contains(ids, id) {
		return fmt.Errorf("%s is not in the list %v", id, ids)
	}
	step("it is reported as " + state + ", and is in the list")

	if _, err := check("killApplication", id); err != nil {
		return err
	}
	if err := c.AwaitState(ctx, id, "KILLED"); err != nil {
		return err
	}
	step("killed it, and it is reported as KILLED")
	return nil
}
