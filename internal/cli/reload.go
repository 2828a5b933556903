package cli

import (
	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway/api"
)

func reloadCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "reload",
		Short: "Have a gateway read its settings again",
		Args:  cobra.NoArgs,
		Long: "Have a gateway read its settings again, as SIGHUP does. " +
			"It applies all of them, or on an error none, and drops no connection.",
		Example: "  yarngate reload --config yarngate.yaml",
	}
	connect := gatewayFlags(command)
	asJSON := jsonFlag(command)
	force := command.Flags().Bool("force", false, "even if that drops or renames a cluster with unfinished jobs")
	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := connect(command, true)
		if err != nil {
			return err
		}
		status, err := client.Reload(command.Context(), api.Reload{Force: *force})
		if err != nil {
			return err
		}
		if !*asJSON {
			defer printStranded(command.ErrOrStderr(), status.Stranded)
		}
		return printStatus(command.OutOrStdout(), status, *asJSON)
	}
	return command
}
