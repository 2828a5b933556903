// Command yarngate is a gateway in front of Hadoop YARN clusters of mixed releases.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "yarngate:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "yarngate",
		Short: "One endpoint for YARN clients of any release, in front of clusters of any release",
		Example: `  yarngate serve --listen :8032 --cluster prod=http://rm.example.com:8088
  yarngate check --config yarngate.yaml
  yarngate status --gateway gw.example.com:8032`,
		Version:       readVersion().Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	root.AddCommand(serveCommand(), checkCommand(), statusCommand(), jobsCommand(), clusterCommand(), reloadCommand(), clientConfigCommand(),
		explainCommand(), normalizeCommand(), queueCommand(), stateCommand(), schemasCommand(), versionCommand())
	return root
}

// group makes a command that only holds others. Without RunE, cobra answers a mistyped one with success.
func group(command *cobra.Command, members ...*cobra.Command) *cobra.Command {
	command.Args = cobra.NoArgs
	command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	command.AddCommand(members...)
	return command
}

func jsonFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("json", false, "print JSON")
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// plain keeps users' text from acting on a terminal.
func plain(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
