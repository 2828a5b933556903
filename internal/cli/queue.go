package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway/api"
)

func queueCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "queue",
		Short: "See and change the jobs that no ResourceManager has saved yet",
		Long: "See and change the jobs that no ResourceManager has saved yet.\n" +
			"Changes need the admin token, from " + tokenVariable + ", or else from the config or the state.",
		Example: `  yarngate queue list --gateway gw.example.com:8032
  yarngate queue cancel --config yarngate.yaml application_1700000000000_0042`,
	}
	connect := gatewayFlags(command)
	return group(command, queueList(connect), queueShow(connect), queueCancel(connect), queueRelease(connect))
}

func queueList(connect connector) *cobra.Command {
	command := &cobra.Command{
		Use: "list", Short: "List the queue, and what each job waits for", Args: cobra.NoArgs,
		Example: "  yarngate queue list --user alice\n  yarngate queue list --limit 0 --json",
	}
	user := command.Flags().String("user", "", "only this user's jobs")
	limit := command.Flags().Uint("limit", 1000, "the most jobs to list; 0 lists all")
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := connect(command, false)
		if err != nil {
			return err
		}
		all := &api.Queue{Jobs: []api.Job{}}
		for more := true; more; more = all.Next != "" && uint(len(all.Jobs)) != *limit {
			query := api.QueueQuery{User: *user, After: all.Next, Limit: api.MaxPage}
			if *limit > 0 {
				query.Limit = int(min(*limit-uint(len(all.Jobs)), api.MaxPage))
			}
			page, err := client.Queue(command.Context(), query)
			if err != nil {
				return err
			}
			page.Jobs, all = append(all.Jobs, page.Jobs...), page
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), all)
		}
		return printQueue(command.OutOrStdout(), all)
	}
	return command
}

func printQueue(w io.Writer, queue *api.Queue) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if len(queue.Jobs) > 0 {
		fmt.Fprintln(table, "ID\tUSER\tNAME\tQUEUE\tAGE\tWHY")
	}
	for _, job := range queue.Jobs {
		fmt.Fprintf(table, "%s\t%s\t%.40s\t%s\t%s\t%s\n", plain(job.ID), plain(job.User), plain(job.Name), plain(job.Queue),
			time.Since(job.Submitted).Round(time.Second), plain(job.Reason))
	}
	fmt.Fprintf(table, "%d of %d jobs shown; %d bytes queued; %d calls parked\n", len(queue.Jobs), queue.TotalJobs, queue.TotalBytes, queue.ParkedCalls)
	return table.Flush()
}

func queueShow(connect connector) *cobra.Command {
	command := &cobra.Command{
		Use: "show ID", Short: "Show one job, at any stage", Args: cobra.ExactArgs(1),
		Example: "  yarngate queue show application_1700000000000_0042 --json",
	}
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := connect(command, false)
		if err != nil {
			return err
		}
		job, err := client.Job(command.Context(), args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), job)
		}
		for _, row := range [][2]string{
			{"id", job.ID}, {"user", job.User}, {"name", job.Name}, {"queue", job.Queue}, {"type", job.Type},
			{"tags", strings.Join(job.Tags, ", ")}, {"submitted", job.Submitted.Format(time.RFC3339)}, {"stage", job.Stage},
			{"state", job.State}, {"cluster", job.Cluster}, {"eligible", strings.Join(job.Eligible, ", ")}, {"reason", job.Reason},
			{"placed", job.Placed}, {"warning", job.Warning},
		} {
			if row[1] != "" {
				fmt.Fprintf(command.OutOrStdout(), "%-10s %s\n", row[0], plain(row[1]))
			}
		}
		return nil
	}
	return command
}

func queueCancel(connect connector) *cobra.Command {
	command := &cobra.Command{
		Use: "cancel ID...", Short: "Kill jobs that are still in the queue", Args: cobra.MinimumNArgs(1),
		Example: "  yarngate queue cancel --config yarngate.yaml application_1700000000000_0042",
	}
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, ids []string) error {
		client, err := connect(command, true)
		if err != nil {
			return err
		}
		jobs := []*api.Job{}
		for _, id := range ids {
			job, failure := client.Cancel(command.Context(), id)
			if err = errors.Join(err, failure); failure != nil {
				continue
			}
			if jobs = append(jobs, job); !*asJSON {
				fmt.Fprintf(command.OutOrStdout(), "%s is %s\n", plain(job.ID), plain(job.State))
			}
		}
		if *asJSON {
			return errors.Join(err, printJSON(command.OutOrStdout(), jobs))
		}
		return err
	}
	return command
}

func queueRelease(connect connector) *cobra.Command {
	command := &cobra.Command{
		Use:   "release [ID...]",
		Short: "Let jobs that were restored from a backup be sent",
		Long: "Let jobs that were restored from a backup be sent. Every cluster must have been asked about them.\n" +
			"One that ran after the backup, and that its cluster has forgotten since, will run again.",
		Example: "  yarngate queue release --config yarngate.yaml --all",
	}
	all := command.Flags().Bool("all", false, "release every such job")
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, ids []string) error {
		client, err := connect(command, true)
		if err != nil {
			return err
		}
		released, err := client.Release(command.Context(), api.Release{IDs: ids, All: *all})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), released)
		}
		_, err = fmt.Fprintf(command.OutOrStdout(), "released %d jobs\n", released.Released)
		return err
	}
	return command
}
