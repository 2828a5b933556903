package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/internal/wait"
)

func jsonFlag(command *cobra.Command) *bool {
	return command.Flags().Bool("json", false, "print JSON")
}

func printJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printReply prints the outcome of a call as JSON or with show, unless the call has failed.
func printReply[T any](w io.Writer, reply *T, err error, asJSON bool, show func(io.Writer, *T) error) error {
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(w, reply)
	}
	return show(w, reply)
}

// newTable aligns the tab-separated columns of what is written to it, until it is flushed.
func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

// plain quotes text that has control characters, so that what a user wrote cannot act on the reader's terminal.
func plain(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

func age(since time.Time) time.Duration { return time.Since(since).Round(time.Second) }

func counted(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func printWarnings(w io.Writer, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(w, "warning:", plain(warning))
	}
}

// showProgress prints a line every few seconds, and none once stop has returned.
func showProgress(command *cobra.Command, doing string) (stop func()) {
	ctx, cancel := context.WithCancel(command.Context())
	started := time.Now()
	var printing sync.WaitGroup
	printing.Go(func() {
		for wait.For(ctx, 5*time.Second) {
			command.PrintErrf("still %s, after %s\n", doing, age(started))
		}
	})
	return func() {
		cancel()
		printing.Wait()
	}
}
