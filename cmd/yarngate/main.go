// Command yarngate is a gateway in front of Hadoop YARN clusters of mixed releases.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/yarngate/yarngate/internal/cli"
)

// packaged is the version, and is set by `make dist`.
var packaged string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	process := cli.Process{Stdout: os.Stdout, Stderr: os.Stderr, Version: packaged, BeforeServe: beforeServe}
	os.Exit(cli.Run(ctx, os.Args[1:], process))
}

func beforeServe() <-chan os.Signal {
	if os.Getenv("GOGC") == "" {
		go paceCollector()
	}
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP)
	return hangUps
}
