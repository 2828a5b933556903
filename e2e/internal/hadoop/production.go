package hadoop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/yarngate/yarngate/internal/native"
)

// NameService is what production-shaped clusters call their HDFS.
const NameService = "prod"

// Files are a folder of Hadoop's settings, by file name.
type Files map[string]Settings

// With returns the files with more keys, which win.
func (f Files) With(more Files) Files {
	both := Files{}
	for _, files := range []Files{f, more} {
		for name, settings := range files {
			if both[name] == nil {
				both[name] = Settings{}
			}
			maps.Copy(both[name], settings)
		}
	}
	return both
}

// Production describes a cluster as sites run them: on HDFS, with an HA pair that has restarted before, two nodes that
// check memory and aggregate logs, and the tree and the variables that Hadoop's own scripts give. Its shuffle and its
// jobs listen on every interface.
func Production(release string, files *HDFS) Options {
	const nm = "yarn.nodemanager."
	node := maps.Clone(Shuffle)
	maps.Copy(node, Settings{
		nm + "resource.memory-mb": "16384",
		// Since 3.2, an NM without cgroups checks nothing unless this is off. The checks themselves are on by default.
		nm + "resource.memory.enforced":         "false",
		nm + "container-monitor.interval-ms":    "500",  // for jobs that last seconds
		nm + "log-container-debug-info.enabled": "true", // the default from 3.0 on
		nm + "delete.debug-delay-sec":           "3600", // so that tests can read what a container had
	})
	return Options{
		Release:     release,
		HA:          true,
		FirstActive: 1,
		HDFS:        files,
		Nodes:       []Settings{node, node},
		Site: Settings{
			"yarn.resourcemanager.epoch":               "17",
			"yarn.log-aggregation-enable":              "true",
			"yarn.scheduler.minimum-allocation-mb":     "1024",
			"yarn.resourcemanager.connect.max-wait.ms": "20000", // a client that can reach no RM ends within a test
		},
	}
}

// ClientFiles is what a production-shaped cluster's site hands to its users.
func (c *Cluster) ClientFiles() Files {
	mapReduce := Settings{"mapreduce.framework.name": "yarn"}
	if !native.Release(c.Release).Predates("3.0") { // as its own error message tells every site to
		for _, key := range []string{"yarn.app.mapreduce.am.env", "mapreduce.map.env", "mapreduce.reduce.env"} {
			mapReduce[key] = "HADOOP_MAPRED_HOME=" + c.tree
		}
	}
	return c.HDFS.clientFiles().With(Files{"yarn-site.xml": c.shared, "mapred-site.xml": mapReduce})
}

func (h *HDFS) clientFiles() Files {
	return Files{
		"core-site.xml": {"fs.defaultFS": "hdfs://" + NameService},
		"hdfs-site.xml": {
			"dfs.replication": "1", "dfs.nameservices": NameService, "dfs.ha.namenodes." + NameService: "nn0",
			"dfs.namenode.rpc-address." + NameService + ".nn0": h.RPC,
			"dfs.client.failover.proxy.provider." + NameService: "org.apache.hadoop.hdfs.server.namenode.ha." +
				"ConfiguredFailoverProxyProvider",
		},
	}
}

// Install returns a tree with a release's jars where its tarball has them, so that default class paths find them.
func Install(ctx context.Context, release string) (string, error) {
	artifact := "org.apache.hadoop:hadoop-hdfs-client:" + release
	if !native.Release(release).Predates("3.0") {
		artifact += alone
	}
	lib, noLib := Fetch(ctx, release)
	hdfs, noHDFS := fetch(ctx, "hdfs-client-"+release, []string{artifact})
	mapReduce, noMapReduce := MapReduceLib(ctx, release)
	if err := errors.Join(noLib, noHDFS, noMapReduce); err != nil {
		return "", err
	}
	return cached("tree-"+release, func(work string) error {
		var errs error
		for source, part := range map[string]string{lib: "common", hdfs: "hdfs", mapReduce: "mapreduce"} {
			jars, _ := filepath.Glob(filepath.Join(source, "*.jar")) // the pattern is well formed
			for _, jar := range jars {
				folder := filepath.Join(work, "share", "hadoop", part)
				if strings.HasPrefix(filepath.Base(jar), "hadoop-yarn-") {
					folder = filepath.Join(work, "share", "hadoop", "yarn")
				}
				errs = errors.Join(errs, os.MkdirAll(folder, 0o750),
					os.Symlink(jar, filepath.Join(folder, filepath.Base(jar))))
			}
		}
		return errs
	})
}

// libsOf lists the folders of jars in a tree that [Install] has made.
func libsOf(tree string) (libs []string) {
	for _, part := range []string{"common", "hdfs", "yarn", "mapreduce"} {
		libs = append(libs, filepath.Join(tree, "share", "hadoop", part))
	}
	return libs
}

// scriptVariables are those that Hadoop's start scripts give a daemon.
func scriptVariables(tree string) []string {
	variables := []string{"MALLOC_ARENA_MAX=4"}
	for _, part := range []string{"COMMON", "HDFS", "YARN", "MAPRED"} {
		variables = append(variables, "HADOOP_"+part+"_HOME="+tree)
	}
	return variables
}

// Workers returns each variable that an application's workers had, as NAME=value, and each word of their commands.
// The scripts that tell them are kept only on a production-shaped cluster.
func (c *Cluster) Workers(ctx context.Context, id string) (seen []string, err error) {
	pattern := filepath.Join(c.Dir, "nm*", "logs", id, "*", "launch_container.sh")
	paths, _ := filepath.Glob(pattern) // it is well formed
	for _, path := range paths {
		if strings.HasSuffix(filepath.Dir(path), "_000001") {
			continue
		}
		script, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		bash := exec.CommandContext(ctx, "bash", "-c",
			strings.Join(exports.FindAllString(string(script), -1), "\n")+"\ncommand -p env -0")
		bash.Env = scriptVariables(c.tree)
		variables, err := bash.Output()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		seen = slices.Concat(seen, strings.Split(string(variables), "\x00"),
			strings.Fields(execLine.FindString(string(script))))
	}
	return seen, nil
}

var (
	exports  = regexp.MustCompile(`(?m)^export \w+=("([^"\\]|\\.)*"|.*)$`)
	execLine = regexp.MustCompile(`(?m)^exec /bin/bash .*$`)
)
