package hadoop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/yarngate/yarngate/internal/kdctest"
	"github.com/yarngate/yarngate/internal/proc"
)

// HDFSRelease is the release of the harness's file system.
const HDFSRelease = "3.4.2"

// An HDFS is a NameNode and a DataNode. Its superuser is "yarn".
type HDFS struct {
	RPC, Web  string
	Lib       string // its jars, which NMs and jobs need to read it
	processes []*proc.Process
}

// StartHDFS returns once files can be written. The KDC may be nil.
func StartHDFS(ctx context.Context, dir string, kdc *kdctest.KDC) (*HDFS, error) {
	h := &HDFS{RPC: proc.FreeAddress(), Web: proc.FreeAddress()}
	if err := h.start(ctx, dir, kdc); err != nil {
		h.Stop()
		return nil, fmt.Errorf("starting HDFS: %w", err)
	}
	return h, nil
}

// FetchHDFS returns the folder of its jars.
func FetchHDFS(ctx context.Context) (string, error) {
	var artifacts []string
	for _, name := range []string{"hdfs", "hdfs-client", "common"} {
		artifacts = append(artifacts, "org.apache.hadoop:hadoop-"+name+":"+HDFSRelease)
	}
	return fetch(ctx, "hdfs-"+HDFSRelease, artifacts)
}

func (h *HDFS) start(ctx context.Context, dir string, kdc *kdctest.KDC) (err error) {
	if h.Lib, err = FetchHDFS(ctx); err != nil {
		return err
	}
	core := secureServer(kdc)
	core["fs.defaultFS"] = "hdfs://" + h.RPC
	core["hadoop.tmp.dir"] = dir
	if kdc != nil {
		maps.Copy(core, SPNEGO)
		core["hadoop.user.group.static.mapping.overrides"] = "rm=supergroup"
	}
	site := Settings{
		"dfs.replication":                   "1",
		"dfs.namenode.http-address":         h.Web,
		"dfs.datanode.hostname":             "127.0.0.1",
		"dfs.namenode.resource.du.reserved": "0",
		"dfs.datanode.address":              proc.FreeAddress(),
		"dfs.datanode.http.address":         proc.FreeAddress(),
		"dfs.datanode.ipc.address":          proc.FreeAddress(),
	}
	maps.Copy(site, core) // HDFS's defaults would win over core-site.xml
	if err := joinRealm(dir, kdc); err != nil {
		return err
	}
	if err := writeConf(dir, "INFO", map[string]Settings{
		"core-site.xml": core,
		"hdfs-site.xml": site,
	}); err != nil {
		return err
	}
	// Maven's jars lack the pages, and the servers want their folders.
	for _, app := range []string{"hdfs", "datanode", "static"} {
		if err := os.MkdirAll(filepath.Join(dir, "webapps", app), 0o750); err != nil {
			return err
		}
	}
	launch := func(class string, args ...string) (*proc.Process, error) {
		process, err := proc.Start(java(dir, []string{h.Lib}, quickStart, "org.apache.hadoop.hdfs.server."+class,
			args...), filepath.Join(dir, class+".log"))
		h.processes = append(h.processes, process)
		return process, err
	}
	format, err := launch("namenode.NameNode", "-format", "-nonInteractive")
	if err != nil {
		return err
	} else if err := format.Wait(ctx); err != nil {
		return fmt.Errorf("%w\n%s", err, format.Output())
	}
	_, noName := launch("namenode.NameNode")
	data, err := launch("datanode.DataNode")
	if err = errors.Join(noName, err); err != nil {
		return err
	}
	return data.Await(ctx, "the DataNode", func() error {
		if !strings.Contains(data.Output(), "sent block report") {
			return errors.New("it has not reported")
		}
		return nil
	})
}

// Stop ends its processes.
func (h *HDFS) Stop() {
	for _, process := range h.processes {
		process.Kill()
	}
}
