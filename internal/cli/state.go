package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway"
	"github.com/yarngate/yarngate/gateway/api"
)

const stateUsage = "the journal's `folder`, or a postgres:// URL (default $YARNGATE_DEFAULT_STATE, or ./yarngate-state)"

func stateFlags(command *cobra.Command) *gateway.Options {
	options := &gateway.Options{}
	command.PersistentFlags().StringVarP(&options.ConfigFile, "config", "c", "", "the gateway's YAML `file`")
	command.PersistentFlags().StringVar(&options.State, "state", "", stateUsage)
	return options
}

func stateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "state",
		Short: "Back up and restore the journal",
		Example: `  yarngate state backup --config yarngate.yaml monday.db
  yarngate state restore --state postgres://db/yarngate monday.db`,
	}
	options := stateFlags(command)
	backup := copyCommand(options, gateway.Backup, "wrote", &cobra.Command{
		Use:   "backup FILE",
		Short: "Write a copy of the state to a new file, also while a gateway runs",
		Long: "Write a copy of the state to a new file, also while a gateway runs. " +
			"The copy holds the secrets of queued jobs.\n" +
			"After a restore those jobs count as possibly sent, and wait for `yarngate queue release`.",
		Example: "  yarngate state backup --config yarngate.yaml /backups/monday.db",
	})
	backup.Flags().StringVar(&options.Listen, "gateway", "",
		"the `address` of a gateway that is using the folder (default: the config's listen)")
	restore := copyCommand(options, gateway.Restore, "restored", &cobra.Command{
		Use:     "restore FILE",
		Short:   "Load a backup into a folder or a database that holds no state yet",
		Example: "  yarngate state restore --config yarngate.yaml /backups/monday.db",
	})
	return group(command, backup, restore)
}

// A copier is [gateway.Backup] or [gateway.Restore].
type copier func(ctx context.Context, options gateway.Options, file string) (*api.Backup, error)

// copyCommand completes a command that copies the state. verb is what its last line says that it did.
func copyCommand(options *gateway.Options, run copier, verb string, command *cobra.Command) *cobra.Command {
	asJSON := jsonFlag(command)
	command.Args = cobra.ExactArgs(1)
	command.RunE = func(command *cobra.Command, args []string) error {
		stopProgress := showProgress(command, "copying")
		copied, err := run(command.Context(), *options, args[0])
		stopProgress()
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), copied)
		}
		_, err = fmt.Fprintf(command.OutOrStdout(), "%s %s: %d applications, %d of them queued\n",
			verb, copied.Path, copied.Applications, copied.Queued)
		return err
	}
	return command
}
