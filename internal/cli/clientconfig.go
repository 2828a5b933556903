package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway"
)

func clientConfigCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "client-config [HOST:PORT...]",
		Short: "Print the yarn-site.xml that clients need",
		Long: "Print the yarn-site.xml that clients need. " +
			"Give each replica's address as clients reach it, or a load balancer's.\n" +
			"With none, it is this host at the config's port.",
		Example: `  yarngate client-config --config yarngate.yaml > yarn-site.xml
  yarngate client-config gw1.example.com:8032 gw2.example.com:8032`,
	}
	var options gateway.Options
	command.Flags().StringVarP(&options.ConfigFile, "config", "c", "", "the gateway's YAML `file`")
	command.RunE = func(command *cobra.Command, replicas []string) error {
		site, err := gateway.ClientConfig(options, replicas)
		fmt.Fprint(command.OutOrStdout(), site)
		return err
	}
	return command
}
