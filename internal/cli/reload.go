package cli

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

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
		if isShutOut(err) {
			return fmt.Errorf("%w; this command calls with the new `tls` and `admin_token`, "+
				"so if you have changed either, send the gateway SIGHUP instead", err)
		}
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

// isShutOut tells whether a call failed at the TLS handshake, or was refused for its scheme or its credentials.
// It is not tried in another way, since that could give the token to a server that the config does not trust.
func isShutOut(err error) bool {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Op == "remote error" // crypto/tls has no exported type for a peer's alert
	}
	return errors.As(err, new(*tls.CertificateVerificationError))
}
