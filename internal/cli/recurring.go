package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway/api"
)

func recurringCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "recurring [ID]",
		Short: "List the recurring jobs, or show what one needs and how its runs have fared",
		Long: "List the recurring jobs, or show what one needs and how its runs have fared. A recurring job is the\n" +
			"jobs of one user, queue and type whose names are the same once dates, counters and ids are taken out.",
		Args: cobra.MaximumNArgs(1),
		Example: `  yarngate recurring --user etl --name daily --config yarngate.yaml
  yarngate recurring 3fa85f64c0de --config yarngate.yaml --json`,
	}
	connect := gatewayFlags(command)
	asJSON := jsonFlag(command)
	flags := command.Flags()
	var query api.RecurringQuery
	flags.StringVar(&query.User, "user", "", "only this user's jobs")
	flags.StringVar(&query.Cluster, "cluster", "", "only the jobs that have run on this cluster")
	flags.StringVar(&query.Name, "name", "", "only the jobs whose names have this `text`")
	limit := flags.Uint("limit", 50, "the most jobs to list, by id; 0 lists all")
	_ = command.RegisterFlagCompletionFunc("cluster", clusterNames(connect)) // the flag is there
	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := connect(command, true)
		if err != nil {
			return err
		}
		w := command.OutOrStdout()
		if len(args) == 1 {
			job, err := client.RecurringJob(command.Context(), args[0])
			return printReply(w, job, err, *asJSON, printRecurringJob)
		}
		jobs, err := listRecurring(command.Context(), client, query, *limit)
		return printReply(w, jobs, err, *asJSON, printRecurringJobs)
	}
	return command
}

// listRecurring joins pages until it has limit jobs, or all of them.
func listRecurring(
	ctx context.Context, client *api.Client, query api.RecurringQuery, limit uint,
) (*api.RecurringJobs, error) {
	jobs, next, err := joinPages(limit, func(cursor string, size int) ([]api.RecurringJob, string, error) {
		query.After = cursor
		query.Limit = size
		page, err := client.RecurringJobs(ctx, query)
		if err != nil {
			return nil, "", err
		}
		return page.Jobs, page.Next, nil
	})
	if err != nil {
		return nil, err
	}
	return &api.RecurringJobs{Jobs: jobs, Next: next}, nil
}

func printRecurringJobs(w io.Writer, jobs *api.RecurringJobs) error {
	table := newTable(w)
	fmt.Fprintln(table, "ID\tUSER\tQUEUE\tTYPE\tNAME\tRUNS A DAY\tFAILED")
	for _, entry := range jobs.Jobs {
		var clusters []string
		for _, history := range entry.Clusters {
			clusters = append(clusters, failures(history.Figures)+" on "+history.Cluster)
		}
		if entry.Bypasses {
			clusters = append(clusters, "bypasses the gateway")
		}
		job := entry.Job
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%.50s\t%v\t%s\n", plain(job.ID), plain(job.User), plain(job.Queue),
			plain(job.Type), plain(job.Name), entry.RunsPerDay, plain(strings.Join(clusters, ", ")))
	}
	if jobs.Next != "" {
		fmt.Fprintln(table, "and more; --limit 0 lists all")
	}
	return table.Flush()
}

func printRecurringJob(w io.Writer, entry *api.RecurringJob) error {
	table := newTable(w)
	row := func(title string, values ...string) {
		if text := strings.Join(values, ", "); text != "" {
			fmt.Fprintf(table, "%s\t%s\n", title, plain(text))
		}
	}
	job := entry.Job
	row("name", job.Name)
	row("user", job.User)
	row("queue", job.Queue)
	row("type", job.Type)
	row("runs", fmt.Sprintf("%v a day, since %s", entry.RunsPerDay, entry.FirstSeen.Local().Format(time.DateOnly)))
	row("moves at", fmt.Sprintf("%d%%", entry.Percentile))
	if entry.Bypasses {
		row("bypasses", "the gateway, and a migration does not move such runs")
	}
	if needs := entry.Needs; needs != nil {
		var sizes []string
		for _, name := range slices.Sorted(maps.Keys(needs.AM)) {
			sizes = append(sizes, name+" "+string(needs.AM[name]))
		}
		row("client", needs.Dialect, needs.Release+" or later")
		row("AM", sizes...)
		row("label", needs.Label)
		row("file systems", needs.FileSystems...)
		row("a service of", needs.Services...)
		row("runtimes", needs.Runtimes...)
		row("tokens", needs.Tokens...)
		row("parent", needs.Parent)
		if needs.Relay {
			row("relay", "needed")
		}
	}
	for _, history := range entry.Clusters {
		fmt.Fprintf(table, "\nOn %s, %s failed.\nRUN\tSUBMITTED\tOUTCOME\tWAIT\tRUN TIME\tMB-SECONDS\tCAUSE\n",
			plain(history.Cluster), failures(history.Figures))
		runs, _ := first(history.Runs, shownCauses, false)
		for _, run := range runs {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%d\t%s\n", plain(run.ID),
				run.Submitted.Local().Format(time.DateTime),
				plain(run.Outcome), seconds(run.WaitSeconds), seconds(run.RunSeconds), run.MemorySeconds,
				plain(run.Cause))
		}
	}
	return table.Flush()
}
