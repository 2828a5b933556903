package cli

import (
	"cmp"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway/api"
)

func jobsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "jobs", Short: "List recent jobs, and why each went where it did", Args: cobra.NoArgs,
		Example: "  yarngate jobs --user alice\n  yarngate jobs --cluster legacy --state-is running --limit 0 --json",
	}
	connect, asJSON, flags := gatewayFlags(command), jsonFlag(command), command.Flags()
	var query api.JobsQuery
	flags.StringVar(&query.User, "user", "", "only this user's jobs")
	flags.StringVar(&query.Cluster, "cluster", "", "only the jobs on this cluster")
	flags.StringVar(&query.State, "state-is", "", "only those that are accepted, running, finished, failed or killed")
	limit := flags.Uint("limit", 50, "the most jobs to list; 0 lists all")
	_ = command.RegisterFlagCompletionFunc("cluster", clusterNames(connect)) // the flag is there
	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := connect(command, false)
		if err != nil {
			return err
		}
		all := &api.Jobs{Jobs: []api.Job{}}
		for more := true; more; more = all.Next != "" && (*limit == 0 || uint(len(all.Jobs)) < *limit) {
			if query.Before, query.Limit = all.Next, api.MaxPage; *limit > 0 {
				query.Limit = int(min(*limit-uint(len(all.Jobs)), api.MaxPage))
			}
			page, err := client.Jobs(command.Context(), query)
			if err != nil {
				return err
			}
			all.Jobs, all.Next = append(all.Jobs, page.Jobs...), page.Next
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), all)
		}
		table := tabwriter.NewWriter(command.OutOrStdout(), 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tUSER\tNAME\tSTATE\tCLUSTER\tAGE\tWHY")
		for _, job := range all.Jobs {
			fmt.Fprintf(table, "%s\t%s\t%.40s\t%s\t%s\t%s\t%s\n", plain(job.ID), plain(job.User), plain(job.Name), plain(job.State),
				plain(cmp.Or(job.Cluster, "-")), time.Since(job.Submitted).Round(time.Second), plain(cmp.Or(job.Reason, job.Placed)))
		}
		return table.Flush()
	}
	return command
}
