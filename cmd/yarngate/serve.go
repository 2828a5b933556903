package main

import (
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway"
)

func serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: "Run the gateway. Clients set yarn.resourcemanager.address to its address, and nothing else.\n" +
			"SIGHUP reloads the settings. Telemetry is set by the standard OTEL_* variables.",
		Example: `  yarngate serve --config yarngate.yaml
  yarngate serve --cluster rm.example.com:8032
  yarngate serve --listen 0.0.0.0:8032 --cluster old=rm0:8032 --cluster new=rm1:8032,rm2:8032`,
		Args: cobra.NoArgs,
	}
	options, flags := settingsFlags(command), command.Flags()
	flags.StringVar(&options.Listen, "listen", "", "`address` for Hadoop RPC and HTTP (default 127.0.0.1:8032)")
	flags.StringVar(&options.State, "state", "", stateUsage)
	flags.BoolVar(&options.Force, "force", false, "start even if a cluster with unfinished jobs is no longer in the settings")
	format := flags.String("log-format", "text", "text or json")
	var level slog.Level
	flags.TextVar(&level, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	command.RunE = func(command *cobra.Command, _ []string) error {
		switch settings := (&slog.HandlerOptions{Level: level}); *format {
		case "text":
			options.Log = slog.New(slog.NewTextHandler(command.ErrOrStderr(), settings))
		case "json":
			options.Log = slog.New(slog.NewJSONHandler(command.ErrOrStderr(), settings))
		default:
			return fmt.Errorf("--log-format is text or json, not %q", *format)
		}
		// A full queue is most of the heap. Go's default would let garbage double it.
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(70)
		}
		hangUps := make(chan os.Signal, 1)
		signal.Notify(hangUps, syscall.SIGHUP)
		options.Reload, options.Version = hangUps, readVersion().Version
		return gateway.Serve(command.Context(), *options)
	}
	return command
}

func settingsFlags(command *cobra.Command) *gateway.Options {
	options := &gateway.Options{}
	command.Flags().StringVarP(&options.ConfigFile, "config", "c", "", "YAML `file` of settings")
	command.Flags().StringArrayVar(&options.Clusters, "cluster", nil,
		"a cluster as [NAME=]`HOST:PORT`, with its other RM after a comma; repeat it for more, in place of --config")
	return options
}
