package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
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
		Use:     "list",
		Short:   "List the queue, and what each job waits for",
		Args:    cobra.NoArgs,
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
		queue, err := listQueue(command.Context(), client, *user, *limit)
		return printReply(command.OutOrStdout(), queue, err, *asJSON, printQueue)
	}
	return command
}

// listQueue joins pages until it has limit jobs, or all of them. The totals are those of the last page.
func listQueue(ctx context.Context, client *api.Client, user string, limit uint) (*api.Queue, error) {
	var last *api.Queue
	jobs, _, err := joinPages(limit, func(cursor string, size int) ([]api.Job, string, error) {
		page, err := client.Queue(ctx, api.QueueQuery{User: user, After: cursor, Limit: size})
		if err != nil {
			return nil, "", err
		}
		last = page
		return page.Jobs, page.Next, nil
	})
	if err != nil {
		return nil, err
	}
	last.Jobs = jobs
	return last, nil
}

func printQueue(w io.Writer, queue *api.Queue) error {
	table := newTable(w)
	if len(queue.Jobs) > 0 {
		fmt.Fprintln(table, "ID\tUSER\tNAME\tQUEUE\tAGE\tWHY")
	}
	for _, job := range queue.Jobs {
		fmt.Fprintf(table, "%s\t%s\t%.40s\t%s\t%s\t%s\n",
			plain(job.ID), plain(job.User), plain(job.Name), plain(job.Queue), age(job.Submitted), plain(job.Reason))
	}
	fmt.Fprintf(table, "%d of %d jobs shown; %d bytes queued; %d calls parked\n",
		len(queue.Jobs), queue.TotalJobs, queue.TotalBytes, queue.ParkedCalls)
	return table.Flush()
}

func queueShow(connect connector) *cobra.Command {
	command := &cobra.Command{
		Use:     "show ID",
		Short:   "Show one job, at any stage",
		Args:    cobra.ExactArgs(1),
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
			{"id", job.ID},
			{"user", job.User},
			{"name", job.Name},
			{"queue", job.Queue},
			{"type", job.Type},
			{"tags", strings.Join(job.Tags, ", ")},
			{"submitted", job.Submitted.Format(time.RFC3339)},
			{"stage", job.Stage},
			{"state", job.State},
			{"cluster", job.Cluster},
			{"eligible", strings.Join(job.Eligible, ", ")},
			{"reason", job.Reason},
			{"placed", job.Placed},
			{"warning", job.Warning},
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
		Use:     "cancel ID...",
		Short:   "Kill jobs that are still in the queue",
		Args:    cobra.MinimumNArgs(1),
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
			job, cancelErr := client.Cancel(command.Context(), id)
			if cancelErr != nil {
				err = errors.Join(err, cancelErr)
				continue
			}
			jobs = append(jobs, job)
			if !*asJSON {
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
		Short: "Let jobs from a backup or a copy of the state be sent",
		Long: "Let jobs from a backup or a copy be sent. Every cluster must have been asked about them.\n" +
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
