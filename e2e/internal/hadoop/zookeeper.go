package hadoop

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/yarngate/yarngate/internal/proc"
)

// StartZooKeeper runs the ZooKeeper that comes with a release, and returns the settings of an RM that saves there.
// The RM waits for it to listen.
func StartZooKeeper(ctx context.Context, release, dir string) (*proc.Process, Settings, error) {
	lib, err := Fetch(ctx, release)
	if err != nil {
		return nil, nil, err
	}
	address := proc.FreeAddress()
	host, port, _ := net.SplitHostPort(address)
	file := filepath.Join(dir, "zoo.cfg")
	text := fmt.Sprintf("dataDir=%s\nclientPortAddress=%s\nclientPort=%s\nadmin.enableServer=false\n", dir, host, port)
	if err := errors.Join(writeConf(dir, "INFO", nil), os.WriteFile(file, []byte(text), 0o600)); err != nil {
		return nil, nil, err
	}
	command := java(dir, []string{lib}, quickStart, "org.apache.zookeeper.server.ZooKeeperServerMain", file)
	process, err := proc.Start(command, filepath.Join(dir, "zookeeper.log"))
	return process, Settings{
		"yarn.resourcemanager.recovery.enabled": "true",
		"yarn.resourcemanager.store.class":      server + "resourcemanager.recovery.ZKRMStateStore",
		"yarn.resourcemanager.zk-address":       address,
		"hadoop.zk.address":                     address,
	}, err
}
