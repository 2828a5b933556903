package cli

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway"
)

func serveCommand(build version, beforeServe func() <-chan os.Signal) *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Run the gateway",
		Long: "Run the gateway. `yarngate client-config` prints what its clients must set.\n" +
			"SIGHUP reloads the settings. Telemetry is set by the standard OTEL_* variables.",
		Example: `  yarngate serve --config yarngate.yaml
  yarngate serve --listen :8032 --cluster prod=/etc/hadoop/conf
  yarngate serve --listen :8032 --cluster old=http://rm0:8088 --cluster new=http://rm1:8088`,
		Args: cobra.NoArgs,
	}
	options := settingsFlags(command)
	flags := command.Flags()
	flags.StringVar(&options.State, "state", "", stateUsage)
	flags.BoolVar(&options.Force, "force", false,
		"start even if a cluster with unfinished jobs is no longer in the settings")
	format := flags.String("log-format", "text", "text or json")
	var level slog.Level
	flags.TextVar(&level, "log-level", slog.LevelInfo, "the least `level` to log: debug, info, warn or error")
	command.RunE = func(command *cobra.Command, _ []string) error {
		settings := &slog.HandlerOptions{Level: level}
		switch *format {
		case "text":
			options.Log = slog.New(slog.NewTextHandler(command.ErrOrStderr(), settings))
		case "json":
			options.Log = slog.New(slog.NewJSONHandler(command.ErrOrStderr(), settings))
		default:
			return fmt.Errorf("--log-format is text or json, not %q", *format)
		}
		options.Reload = beforeServe()
		options.Ready = func() { tellSystemd(options.Log) }
		options.Version = build.Version
		return gateway.Serve(command.Context(), *options)
	}
	return command
}

// tellSystemd does nothing unless systemd waits for the gateway.
func tellSystemd(log *slog.Logger) {
	if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
		log.Warn("cannot tell systemd that the gateway is ready", "cause", err)
	}
}

func settingsFlags(command *cobra.Command) *gateway.Options {
	options := &gateway.Options{}
	flags := command.Flags()
	flags.StringVarP(&options.ConfigFile, "config", "c", "", "YAML `file` of settings")
	flags.StringArrayVar(&options.Clusters, "cluster", nil,
		"a cluster as [NAME=]`WHERE`: an RM's web address, a conf folder, or HOST:PORT[,HOST:PORT]; "+
			"repeat it for more, in place of --config")
	flags.StringVar(&options.Listen, "listen", "", "`address` for Hadoop RPC and HTTP (default 127.0.0.1:8032)")
	flags.StringVar(&options.Advertise, "advertise", "",
		"`address` at which nodes and browsers reach the gateway (default: that of --listen, or this host's name)")
	return options
}
