package hadoop

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// Tool prepares a class of a release's `yarn` command, such as TopCLI, in a JVM of its own that has only this
// yarn-site.xml.
func Tool(ctx context.Context, release, dir, yarnSite, class string, args ...string) (*exec.Cmd, error) {
	lib, err := Fetch(ctx, release)
	if err != nil {
		return nil, err
	}
	err = errors.Join(writeConf(dir, "WARN", nil),
		os.WriteFile(filepath.Join(dir, "yarn-site.xml"), []byte(yarnSite), 0o600))
	return java(dir, []string{lib}, quickStart, "org.apache.hadoop.yarn.client.cli."+class, args...), err
}

// RESTClient returns a folder for PYTHONPATH that has PyPI's yarn-api-client.
func RESTClient(ctx context.Context) (string, error) {
	return cached("yarn-api-client-1.0.3", func(work string) error {
		return shell(ctx, work, "python3 -m pip install --quiet --target lib yarn-api-client==1.0.3")
	})
}
