package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway/api"
)

func statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the clusters, the queue, and who still uses old clients",
		Args:  cobra.NoArgs,
		Example: `  yarngate status --gateway gw.example.com:8032
  yarngate status --config yarngate.yaml --json`,
	}
	connect := gatewayFlags(command)
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := connect(command, false)
		if err != nil {
			return err
		}
		status, err := client.Status(command.Context())
		if err != nil {
			return err
		}
		return printStatus(command.OutOrStdout(), status, *asJSON)
	}
	return command
}

func printStatus(w io.Writer, status *api.Status, asJSON bool) error {
	if asJSON {
		return printJSON(w, status)
	}
	table := newTable(w)
	fmt.Fprintln(table, "CLUSTER\tSTATE\tHADOOP\tNODES\tFREE MB\tJOBS\tACTIVE RM")
	for _, c := range status.Clusters {
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d of %d\t%d\t%s\n",
			plain(c.Name), plain(c.State), plain(cmp.Or(c.Release, "-")),
			c.Nodes, c.FreeMemoryMB, c.MemoryMB, c.Unfinished, plain(cmp.Or(c.ActiveRM, "down: "+c.Fault)))
	}
	fmt.Fprintf(table, "\n%s: %s\n", plain(status.Health), plain(status.Summary))
	for _, c := range status.Clusters {
		for _, trouble := range c.Troubles {
			fmt.Fprintf(table, "%s: %s for %s; queued for it: %d\n",
				plain(c.Name), plain(trouble.Kind), age(trouble.Since), c.Queued)
		}
	}
	queue := status.Queue
	oldest := ""
	if queue.Jobs > 0 {
		oldest = fmt.Sprint(", the oldest waiting for ", time.Duration(queue.OldestSeconds)*time.Second)
	}
	fmt.Fprintf(table, "queue: %d of %d jobs%s; %d calls parked\n", queue.Jobs, queue.MaxJobs, oldest,
		queue.ParkedCalls)
	if status.NotReady != "" {
		fmt.Fprintln(table, "NOT READY:", plain(status.NotReady))
	}
	if status.ReloadFailed {
		fmt.Fprintln(table, "the last reload was refused; the gateway's log says why")
	}
	if len(status.OldClients) > 0 {
		fmt.Fprintln(table, "\nUSER\tOLD CLIENT\tLAST SEEN")
	}
	for _, c := range status.OldClients {
		fmt.Fprintf(table, "%s\t%s\t%s ago\n", plain(c.User), plain(c.Releases), age(c.LastSeen))
	}
	return table.Flush()
}
