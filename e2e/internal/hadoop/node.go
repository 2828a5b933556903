package hadoop

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/yarngate/yarngate/internal/proc"
)

// killWrapper must come first on every NodeManager's PATH. Old NMs run `kill -15 -1234` with no `--`,
// and procps-ng 4.0.2 reads -1234 as -1, which is every process of the user.
const killWrapper = `#!/bin/bash
signal=$1
shift
[ "$1" = -- ] && shift
case "$1" in -1 | 0 | -0 | "") exit 1 ;; esac
builtin kill "$signal" -- "$@"
`

// ownPIDs is the prefix that gives a command its own process namespace, or nil where that is not allowed.
// An NM in one can signal nothing outside it, and its containers end with it.
var ownPIDs = sync.OnceValue(func() []string {
	namespace := []string{"--pid", "--fork", "--mount-proc", "--kill-child"}
	for _, flags := range [][]string{namespace, append([]string{"--user", "--map-current-user"}, namespace...)} {
		if probe := exec.Command("unshare", append(slices.Clone(flags), "true")...); probe.Run() == nil {
			return append([]string{probe.Path}, flags...)
		}
	}
	return nil
})

// NodeDir is the folder of an NM, which holds its containers' folders and logs.
func (c *Cluster) NodeDir(index int) string {
	return filepath.Join(c.Dir, strings.TrimSuffix("nm"+strconv.Itoa(index), "0"))
}

// Logs returns all that an application's containers have written to their logs.
func (c *Cluster) Logs(id string) string {
	var all strings.Builder
	paths, _ := filepath.Glob(filepath.Join(c.Dir, "nm*", "logs", id, "*", "*"))
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		if len(text) > 0 && !slices.Contains([]string{"launch_container.sh", "directory.info", "prelaunch.out"},
			filepath.Base(path)) {
			fmt.Fprintf(&all, "== %s\n%s", strings.TrimPrefix(path, c.Dir), text)
		}
	}
	return all.String()
}

// Home is the JDK that the harness runs.
func Home() string {
	launcher, _ := exec.LookPath("java")
	launcher, _ = filepath.EvalSymlinks(launcher)
	return filepath.Dir(filepath.Dir(launcher))
}

// AddNode starts one more NM, at the next address, and returns once it has registered.
func (c *Cluster) AddNode(ctx context.Context, settings Settings) error {
	c.Nodes = append(c.Nodes, settings)
	last := len(c.Nodes) - 1
	if err := c.startNode(last, c.shared); err != nil {
		return err
	}
	return c.nodes[last].Await(ctx, "the NodeManager", func() error {
		return c.ActiveRM().hasNodes(ctx, int64(len(c.Nodes)))
	})
}

func (c *Cluster) startNode(index int, shared Settings) error {
	const nm = "yarn.nodemanager."
	dir := c.NodeDir(index)
	host := "127.0.0." + strconv.Itoa(index+1)
	site := Settings{
		nm + "hostname":                  host,
		nm + "address":                   strings.Replace(proc.FreeAddress(), "127.0.0.1", host, 1),
		nm + "localizer.address":         proc.FreeAddress(),
		nm + "collector-service.address": proc.FreeAddress(), nm + "webapp.address": proc.FreeAddress(),
		nm + "local-dirs": filepath.Join(dir, "local"), nm + "log-dirs": filepath.Join(dir, "logs"),
		nm + "resource.memory-mb": "65536", nm + "resource.cpu-vcores": "64", nm + "resource.cpu-cores": "64",
		nm + "disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
		nm + "heartbeat.interval-ms":                                        "300",
	}
	variables := scriptVariables(c.tree)
	if c.HDFS == nil {
		maps.Copy(site, Settings{
			nm + "vmem-check-enabled": "false", nm + "pmem-check-enabled": "false", nm + "vmem-pmem-ratio": "100",
			nm + "env-whitelist": "JAVA_HOME,HADOOP_CONF_DIR,PATH,JDK_JAVA_OPTIONS",
		})
		variables = []string{"JDK_JAVA_OPTIONS=" + strings.Join(append(realmOptions(dir), quickStart[1:]...), " ")}
	}
	maps.Copy(site, shared)
	maps.Copy(site, c.Nodes[index])
	bin := filepath.Join(dir, "bin")
	if err := c.writeConf(dir, site); err != nil {
		return err
	}
	if err := os.MkdirAll(bin, 0o750); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(bin, "kill"), []byte(killWrapper), 0o700); err != nil {
		return err
	}
	command := java(dir, append(c.libs(), c.NodeLibs...), quickStart, server+"nodemanager.NodeManager")
	command.Env = append(command.Env, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "JAVA_HOME="+Home())
	command.Env = append(command.Env, variables...)
	// An old NM hands its whole environment to containers.
	command.Env = slices.DeleteFunc(command.Env, func(variable string) bool {
		return strings.HasPrefix(variable, "HADOOP_USER_NAME=")
	})
	if prefix := ownPIDs(); prefix != nil {
		command.Path = prefix[0]
		command.Args = slices.Concat(prefix, command.Args)
	}
	node, err := proc.Start(command, dir+".log")
	c.nodes = append(c.nodes, node)
	return err
}
