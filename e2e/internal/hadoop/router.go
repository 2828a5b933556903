package hadoop

import (
	"context"
	"path/filepath"

	"github.com/yarngate/yarngate/internal/proc"
)

// A Router is Hadoop's Federation Router, set to forward every call to one cluster.
type Router struct {
	*proc.Process
	Address string
}

// StartRouter starts a Router of the cluster's release, which must be one whose Router is on Maven Central.
func (c *Cluster) StartRouter(ctx context.Context) (*Router, error) {
	lib, err := fetch(ctx, "router-"+c.Release,
		append(artifacts(c.Release), "org.apache.hadoop:hadoop-yarn-server-router:"+c.Release))
	if err != nil {
		return nil, err
	}
	router := &Router{Address: proc.FreeAddress()}
	dir := filepath.Join(c.Dir, "router")
	if err := c.writeConf(dir, Settings{
		"yarn.router.bind-host": "127.0.0.1", "yarn.router.clientrm.address": router.Address,
		"yarn.router.rmadmin.address": proc.FreeAddress(), "yarn.router.webapp.address": proc.FreeAddress(),
		"yarn.router.pipeline.cache-max-size":       "1000", // with more users, it connects anew for each call
		"yarn.router.deregister.subcluster.enabled": "false",
		"yarn.resourcemanager.hostname":             "127.0.0.1", "yarn.resourcemanager.address": c.RPC,
	}); err != nil {
		return nil, err
	}
	if router.Process, err = proc.Start(java(dir, []string{lib}, nil, server+"router.Router"), dir+".log"); err != nil {
		return nil, err
	}
	asRM := RM{RPC: router.Address, Process: router.Process, cluster: c}
	if err := asRM.await(ctx); err != nil {
		router.Kill()
		return nil, err
	}
	return router, nil
}
