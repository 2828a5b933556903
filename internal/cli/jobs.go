package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/user"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

func jobsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "jobs [ID | TEXT]",
		Short: "Find jobs, or say what happened to one",
		Long: "With an application id, say what that job is doing or why it ended, with its diagnostics and its " +
			"timeline. Otherwise list the jobs on record, the newest first. TEXT is any part of a name, or a job's " +
			"number. Without Kerberos you ask as HADOOP_USER_NAME, or else as your own user.",
		Args: cobra.MaximumNArgs(1),
		Example: `  yarngate jobs application_1700000000000_0042
  yarngate jobs nightly --user alice --outcome failed --since 7d
  yarngate jobs --cluster legacy --outcome running --limit 0 --json`,
	}
	connect := gatewayFlags(command)
	asJSON := jsonFlag(command)
	flags := command.Flags()
	var query api.JobsQuery
	flags.StringVar(&query.User, "user", "", "only this user's jobs")
	flags.StringVar(&query.Queue, "queue", "", "only the jobs in this queue")
	flags.StringVar(&query.Cluster, "cluster", "", "only the jobs on this cluster, or that wait for it")
	flags.StringVar(&query.Type, "type", "", "only those of this type, such as SPARK")
	flags.StringVar(&query.Outcome, "outcome", "", "only those that are "+strings.Join(api.Outcomes, ", "))
	flags.StringVar(&query.State, "state-is", "", "only those with this YARN state or final status, such as finished")
	flags.StringVar(&query.Since, "since", "", "only those submitted since an age, a day in UTC, or an RFC 3339 `time`")
	flags.StringVar(&query.Until, "until", "", "only those submitted before such a `time`")
	limit := flags.Uint("limit", 50, "the most jobs to list; 0 lists all")
	_ = command.RegisterFlagCompletionFunc("cluster", clusterNames(connect)) // the flag is there
	command.RunE = func(command *cobra.Command, args []string) error {
		if err := checkStateIsFolder(command.Flag("state").Value.String()); err != nil {
			return err
		}
		client, err := connect(command, false)
		if err != nil {
			return err
		}
		client.User = hadoopUser()
		query.Text = strings.Join(args, "")
		if _, err := yarn.ParseID(query.Text); err == nil {
			return showJob(command, client, strings.TrimSpace(query.Text), *asJSON)
		}
		jobs, err := listJobs(command.Context(), client, query, *limit)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), jobs)
		}
		if jobs.Total == 0 {
			defer fmt.Fprintln(command.ErrOrStderr(), "No job on record matches.")
		} else if jobs.Next != "" {
			defer fmt.Fprintf(command.ErrOrStderr(), "These are %d of %d jobs; --limit 0 lists all.\n",
				len(jobs.Jobs), jobs.Total)
		}
		return printJobs(command.OutOrStdout(), jobs.Jobs)
	}
	return command
}

// hadoopUser is who a Hadoop client without Kerberos would claim to be.
func hadoopUser() string {
	name := os.Getenv("HADOOP_USER_NAME")
	if current, err := user.Current(); name == "" && err == nil {
		name = current.Username
	}
	return name
}

// checkStateIsFolder catches --state in place of --state-is, which would list every job.
func checkStateIsFolder(given string) error {
	name := strings.ToUpper(given)
	_, isState := yarnpb.YarnApplicationState_value[name]
	if _, err := os.Stat(given); err == nil || !isState && name != "UNKNOWN" {
		return nil
	}
	return fmt.Errorf("--state is the journal's folder; to list jobs by their state, give --state-is %s", given)
}

// listJobs joins pages until it has limit jobs, or all of them.
func listJobs(ctx context.Context, client *api.Client, query api.JobsQuery, limit uint) (*api.Jobs, error) {
	total := 0
	jobs, next, err := joinPages(limit, func(cursor string, size int) ([]api.Job, string, error) {
		query.Before = cursor
		query.Limit = size
		page, err := client.Jobs(ctx, query)
		if err != nil {
			return nil, "", err
		}
		total = page.Total
		return page.Jobs, page.Next, nil
	})
	if err != nil {
		return nil, err
	}
	return &api.Jobs{Jobs: jobs, Total: total, Next: next}, nil
}

func printJobs(w io.Writer, jobs []api.Job) error {
	table := newTable(w)
	fmt.Fprintln(table, "ID\tUSER\tNAME\tOUTCOME\tCLUSTER\tAGE\tWHY")
	for _, job := range jobs {
		why := job.Summary
		if slices.Contains([]string{api.Accepted, api.Running, api.Succeeded}, job.Outcome) {
			why = cmp.Or(job.Placed, why) // of a job that is doing well, that says more
		}
		fmt.Fprintf(table, "%s\t%s\t%.40s\t%s\t%s\t%s\t%s\n",
			plain(job.ID), plain(job.User), plain(job.Name), plain(strings.ToUpper(job.Outcome)),
			plain(cmp.Or(job.Cluster, "-")), age(job.Submitted), plain(why))
	}
	return table.Flush()
}
