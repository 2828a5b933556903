package hadoop

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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

func (c *Cluster) startNode(shared Settings) (err error) {
	const nm = "yarn.nodemanager."
	dir := filepath.Join(c.Dir, "nm")
	site := Settings{
		nm + "hostname": "127.0.0.1", nm + "address": proc.FreeAddress(), nm + "localizer.address": proc.FreeAddress(),
		nm + "collector-service.address": proc.FreeAddress(), nm + "webapp.address": proc.FreeAddress(),
		nm + "local-dirs": filepath.Join(dir, "local"), nm + "log-dirs": filepath.Join(dir, "logs"),
		nm + "resource.memory-mb": "65536", nm + "resource.cpu-vcores": "64", nm + "resource.cpu-cores": "64",
		nm + "vmem-check-enabled": "false", nm + "pmem-check-enabled": "false", nm + "vmem-pmem-ratio": "100",
		nm + "disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
		nm + "heartbeat.interval-ms":                                        "300",
	}
	maps.Copy(site, shared)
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
	command := java(dir, []string{c.lib}, quickStart, server+"nodemanager.NodeManager")
	command.Env = append(command.Env, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	if launcher, err := filepath.EvalSymlinks(command.Path); err == nil {
		command.Env = append(command.Env, "JAVA_HOME="+filepath.Dir(filepath.Dir(launcher)))
	}
	if prefix := ownPIDs(); prefix != nil {
		command.Path, command.Args = prefix[0], slices.Concat(prefix, command.Args)
	}
	c.node, err = proc.Start(command, dir+".log")
	return err
}
