package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway/api"
)

// Without --all, a report shows so many of each thing.
const shownCauses, shownJobs, shownOwners, shownRows = 10, 3, 5, 20

func allFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("all", false, "list every cause and job, and not only the first")
}

// first returns the items to show, and the words for the rest, which are empty if there are none.
func first[T any](items []T, most int, all bool) (shown []T, rest string) {
	if all || len(items) <= most {
		return items, ""
	}
	return items[:most], fmt.Sprintf("and %d more", len(items)-most)
}

func printCauses(w io.Writer, causes []api.Cause, all bool) {
	shown, moreCauses := first(causes, shownCauses, all)
	for _, cause := range shown {
		owners, moreOwners := first(cause.Owners, shownOwners, all)
		fmt.Fprintf(w, "  %s\n    %s and %s, of %s\n", plain(cause.Cause), counted(len(cause.Jobs), "job"),
			counted(cause.Runs, "run"), strings.TrimSpace(plain(strings.Join(owners, ", "))+" "+moreOwners))
		jobs, moreJobs := first(cause.Jobs, shownJobs, all)
		table := newTable(w)
		for _, job := range jobs {
			fmt.Fprintf(table, "      %s\t%s\t%s\n", plain(job.ID), plain(job.User), plain(job.Name))
		}
		_ = table.Flush() // a terminal's write errors have nowhere to go
		if moreJobs != "" {
			fmt.Fprintln(w, "     ", moreJobs)
		}
		if cause.Remedy != "" {
			fmt.Fprintln(w, "    to mend:", plain(cause.Remedy))
		}
	}
	if moreCauses != "" {
		fmt.Fprintln(w, " ", moreCauses, "causes")
	}
}

// printStranded prints nothing for nil.
func printStranded(w io.Writer, stranded *api.Stranded) {
	if stranded == nil {
		return
	}
	for _, route := range stranded.Routes {
		fmt.Fprintf(w, "warn   %s, which takes no jobs\n", plain(route))
	}
	if stranded.Jobs > 0 {
		fmt.Fprintf(w, "warn   %s would have nowhere to go:\n", counted(stranded.Jobs, "recurring job"))
		printCauses(w, stranded.Causes, false)
	}
	if stranded.Error != "" {
		fmt.Fprintln(w, "warn  ", plain(stranded.Error))
	}
}
