package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway/api"
)

func showJob(command *cobra.Command, client *api.Client, id string, asJSON bool) error {
	job, err := client.Job(command.Context(), id)
	if err != nil {
		return err
	}
	w := command.OutOrStdout()
	if asJSON {
		return printJSON(w, job)
	}
	fmt.Fprintf(w, "%s\n%s\n", plain(job.Name), plain(job.Summary))
	if job.Restricted {
		fmt.Fprintf(w, "User %s may not view this job, so its diagnostics and links are left out.\n",
			plain(client.User))
	}
	title := "Diagnostics"
	if !job.Diagnosed.IsZero() {
		title += ", as given at " + job.Diagnosed.Local().Format(time.DateTime)
	}
	printSection(w, title, strings.Split(strings.ReplaceAll(job.Diagnostics, "\t", "    "), "\n"))
	var steps []string
	for _, step := range job.Timeline {
		steps = append(steps, step.Time.Local().Format(time.DateTime)+"  "+step.Text)
	}
	printSection(w, "Timeline", steps)
	printSection(w, "What the gateway changed", job.Edits)
	if err := printFacts(w, job, client); err != nil || len(job.OtherRuns) == 0 {
		return err
	}
	fmt.Fprintln(w, "\nOther runs")
	return printJobs(w, job.OtherRuns)
}

// printSection prints nothing if there is nothing to put under the title.
func printSection(w io.Writer, title string, lines []string) {
	if strings.TrimSpace(strings.Join(lines, "")) == "" {
		return
	}
	fmt.Fprintf(w, "\n%s\n", title)
	for _, line := range lines {
		fmt.Fprintln(w, " ", plain(strings.TrimRight(line, "\r")))
	}
}

func printFacts(w io.Writer, job *api.Job, client *api.Client) error {
	whole := func(link string) string {
		if strings.HasPrefix(link, "/") {
			return client.URL() + link
		}
		return link
	}
	table := newTable(w)
	fmt.Fprintln(table)
	for _, fact := range [][2]string{
		{"Id", job.ID},
		{"Outcome", strings.ToUpper(job.Outcome)},
		{"YARN state", job.State},
		{"User", job.User},
		{"Queue", job.Queue},
		{"Type", job.Type},
		{"Tags", strings.Join(job.Tags, ", ")},
		{"Cluster", job.Cluster},
		{"Why there", job.Placed},
		{"May go to", strings.Join(job.Eligible, ", ")},
		{"Warning", job.Warning},
		{"AM host", job.Host},
		{"Logs", whole(job.Links.Logs)},
		{"Its own page", job.Links.Tracking},
		{"The RM's page", whole(job.Links.ResourceManager)},
		{"Trace", job.TraceID},
		{"Recurring job", job.Recurring},
	} {
		if fact[1] != "" {
			fmt.Fprintf(table, "%s\t%s\n", fact[0], plain(fact[1]))
		}
	}
	return table.Flush()
}
