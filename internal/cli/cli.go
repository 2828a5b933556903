// Package cli is the command line of yarngate, with a file for each command.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/spelling"

	"github.com/spf13/cobra"
)

// A Process is what the commands take from the process that runs them.
type Process struct {
	Stdout, Stderr io.Writer
	// Version, if it is set, replaces the version in the build's information.
	Version string
	// BeforeServe is called by `serve` alone. It returns the signals on which the gateway reloads its settings.
	BeforeServe func() <-chan os.Signal
}

// Run runs one command line, which does not include the program's name, and returns the exit code.
func Run(ctx context.Context, args []string, process Process) int {
	root := rootCommand(process)
	root.SetArgs(args)
	root.SetOut(process.Stdout)
	root.SetErr(process.Stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(process.Stderr, "yarngate:", err)
		return 1
	}
	return 0
}

func rootCommand(process Process) *cobra.Command {
	build := readVersion(process.Version)
	root := &cobra.Command{
		Use:   "yarngate",
		Short: "One endpoint for YARN clients of any release, in front of clusters of any release",
		Example: `  yarngate serve --listen :8032 --cluster prod=http://rm.example.com:8088
  yarngate check --config yarngate.yaml
  yarngate status --gateway gw.example.com:8032`,
		Version:       build.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	root.AddCommand(
		serveCommand(build, process.BeforeServe),
		checkCommand(),
		statusCommand(),
		jobsCommand(),
		clusterCommand(),
		migrateCommand(),
		recurringCommand(),
		reloadCommand(),
		clientConfigCommand(),
		explainCommand(),
		normalizeCommand(),
		queueCommand(),
		stateCommand(),
		schemasCommand(),
		versionCommand(build),
	)
	return root
}

// group makes a command that only holds others. Without RunE, cobra answers a mistyped one with success.
func group(command *cobra.Command, members ...*cobra.Command) *cobra.Command {
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		var names []string
		for _, member := range members {
			names = append(names, member.Name())
		}
		return fmt.Errorf("unknown command %q for %q; the nearest is %q",
			args[0], command.CommandPath(), spelling.Nearest(args[0], names))
	}
	command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	command.AddCommand(members...)
	return command
}

// joinPages reads pages until it has limit jobs, or all of them, and returns where the next page would begin.
// read is given the page's cursor, which is empty at first, and its size. The jobs are not nil, so JSON has a list.
func joinPages[T any](
	limit uint, read func(cursor string, size int) (jobs []T, next string, err error),
) (jobs []T, next string, err error) {
	jobs = []T{}
	for {
		var page []T
		if page, next, err = read(next, pageSize(limit, len(jobs))); err != nil {
			return nil, "", err
		}
		jobs = append(jobs, page...)
		if next == "" || limit > 0 && uint(len(jobs)) >= limit {
			return jobs, next, nil
		}
	}
}

// pageSize is how many more jobs to ask for, with so many in hand. A limit of 0 is none.
func pageSize(limit uint, have int) int {
	if limit == 0 {
		return api.MaxPage
	}
	return int(min(limit-uint(have), api.MaxPage))
}
