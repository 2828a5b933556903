package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/yarngate/yarngate/e2e/internal/hadoop"
)

// twoWorkers prints a worker's environment, but lets only two workers end. If a heartbeat falls between the two
// requests of Hadoop's distributed shell, it is given a third. It would never finish if its count of those that have
// ended went past two in one step.
const twoWorkers = `#!/bin/sh
mkdir "$0.first" 2>/dev/null || mkdir "$0.second" 2>/dev/null || exec sleep 600
exec env
`

// runShell fails unless the client saw success, and two workers ran with nothing of the relay about them.
func runShell(
	ctx context.Context, release string, home *hadoop.Cluster, launch hadoop.Launch,
) (logs string, err error) {
	shell, err := hadoop.Shell(ctx, release)
	if err != nil {
		return "", err
	}
	if launch.Dir, err = os.MkdirTemp(WorkDir, "shell-"+release+"-"); err != nil {
		return "", err
	}
	if launch.Worker == "" {
		launch.Worker = filepath.Join(launch.Dir, "worker.sh")
		if err := os.WriteFile(launch.Worker, []byte(twoWorkers), 0o700); err != nil {
			return "", err
		}
	}
	id, _, err := shell(ctx, launch)
	logs = home.Logs(id)
	if err == nil {
		err = checkWorkers(logs)
	}
	if err != nil {
		return logs, fmt.Errorf("%w\n%s", err, tail(logs, 4000))
	}
	return logs, nil
}

func checkWorkers(logs string) error {
	if workers := strings.Count(logs, "\nPWD="); workers < 2 {
		return fmt.Errorf("%d workers ran", workers)
	}
	for _, trace := range []string{"\nJAVA_TOOL_OPTIONS=", "\nYARNGATE_AM", "/.yarngate/tokens"} {
		if strings.Contains(logs, trace) {
			return errors.New("a worker has the relay's variables")
		}
	}
	return nil
}
