package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway"
	"github.com/yarngate/yarngate/gateway/api"
)

const tokenVariable = "YARNGATE_ADMIN_TOKEN" //nolint:gosec // a variable's name

// A connector finds the gateway that a command is about, and its admin token if the command changes something.
type connector func(command *cobra.Command, admin bool) (*api.Client, error)

func gatewayFlags(command *cobra.Command) connector {
	options := stateFlags(command)
	address := command.PersistentFlags().String("gateway", "",
		"the gateway's `address` or URL (default: the config's listen, or 127.0.0.1:8032)")
	return func(command *cobra.Command, admin bool) (*api.Client, error) {
		token := strings.TrimSpace(os.Getenv(tokenVariable))
		client, err := gateway.Client(command.Context(), *options, admin && token == "")
		if client != nil && err != nil { // the gateway was found, but not its token
			err = fmt.Errorf("%w; give --config or --state, or set %s", err, tokenVariable)
		}
		if err != nil {
			return nil, err
		}
		if *address != "" {
			useTLS := strings.HasPrefix(client.Address, "https://")
			client.Address = *address
			if useTLS && !strings.Contains(*address, "://") {
				client.Address = "https://" + *address
			}
		}
		if token != "" {
			client.Token = token
		}
		return client, nil
	}
}
