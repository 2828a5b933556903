package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway"
	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/yarn"
)

func normalizeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "normalize",
		Short: "Say exactly what container a cluster will grant",
		Long: "Say exactly what container a cluster will grant. " +
			"Ask a gateway, or give a folder of Hadoop's settings and a release.\n" +
			"The exit code is 1 if no cluster is known to grant it.",
		Example: `  yarngate normalize --memory 1100 --vcores 2
  yarngate normalize --gateway gw:8032 --cluster prod --queue etl --am --memory 4g --resource yarn.io/gpu=1 --json
  yarngate normalize --hadoop-conf /etc/hadoop/conf --release 2.7.7 --memory 1100`,
		Args: cobra.NoArgs,
	}
	connect := gatewayFlags(command)
	flags := command.Flags()
	asJSON := jsonFlag(command)
	ask := api.Ask{Container: api.Worker}
	flags.StringVar(&ask.Cluster, "cluster", "", "the cluster's `name` (default: every cluster)")
	flags.StringVar(&ask.Queue, "queue", "", "the queue's `name` (default \"default\")")
	flags.StringVar(&ask.User, "user", "", "apply the cluster's mappings for the user of this `name`")
	size := sizeFlags(command, "")
	am := flags.Bool("am", false, "the container is an application master's")
	conf := flags.String("hadoop-conf", "", "work offline, from this `folder` of a cluster's XML files, or one file")
	release := flags.String("release", "", "the `release` of that cluster")
	command.MarkFlagsRequiredTogether("hadoop-conf", "release")
	command.MarkFlagsMutuallyExclusive("hadoop-conf", "cluster")
	_ = command.MarkFlagRequired("memory") // it exists
	command.RunE = func(command *cobra.Command, _ []string) error {
		ask.Resources = size()
		if *am {
			ask.Container = api.AM
		}
		answers, err := normalize(command, connect, *conf, *release, ask)
		if err != nil {
			return err
		}
		switch {
		case !*asJSON:
			err = printAnswers(command.OutOrStdout(), answers)
		case ask.Cluster == "" && *conf == "": // the JSON has the same two shapes as the API's
			err = printJSON(command.OutOrStdout(), api.Answers{Clusters: answers})
		default:
			err = printJSON(command.OutOrStdout(), answers[0])
		}
		if err == nil && !slices.ContainsFunc(answers, func(a api.Answer) bool { return a.Outcome == api.Granted }) {
			err = errors.New("no cluster is known to grant it")
		}
		return err
	}
	return command
}

// sizeFlags returns the function that reads a container's size from the flags.
func sizeFlags(command *cobra.Command, defaultMemory string) func() map[string]api.Amount {
	memory := command.Flags().String("memory", defaultMemory,
		"a `size` such as 1100, 1100m, 4g or 4Gi; in MB if it has no unit")
	vcores := command.Flags().String("vcores", "1", "a `number` of vcores")
	others := command.Flags().StringToString("resource", nil, "another resource, as `NAME=AMOUNT`")
	return func() map[string]api.Amount {
		size := map[string]api.Amount{yarn.Memory: api.Amount(*memory), yarn.VCores: api.Amount(*vcores)}
		for name, amount := range *others {
			size[name] = api.Amount(amount)
		}
		return size
	}
}

// normalize works offline if it is given a conf folder, and else asks the gateway.
func normalize(command *cobra.Command, connect connector, conf, release string, ask api.Ask) ([]api.Answer, error) {
	if conf != "" {
		answer, err := gateway.Normalize(conf, release, ask)
		if err != nil {
			return nil, err
		}
		return []api.Answer{*answer}, nil
	}
	client, err := connect(command, false)
	if err != nil {
		return nil, err
	}
	return client.Normalize(command.Context(), ask)
}

// printAnswers gives the settings too when there is one answer.
func printAnswers(w io.Writer, answers []api.Answer) error {
	table := newTable(w)
	fmt.Fprintln(table, "CLUSTER\tAGE\tGRANTED")
	for _, answer := range answers {
		var granted []string
		for _, name := range slices.Sorted(maps.Keys(answer.Granted)) {
			granted = append(granted, name+"="+string(answer.Granted[name]))
		}
		snapshotAge := time.Duration(answer.AgeSeconds) * time.Second
		outcome := cmp.Or(strings.Join(granted, " "), answer.Outcome)
		fmt.Fprintf(table, "%s\t%s\t%s\n", plain(answer.Cluster), snapshotAge, plain(outcome))
		note := func(label string, lines ...string) {
			for _, line := range slices.DeleteFunc(lines, func(line string) bool { return line == "" }) {
				fmt.Fprintf(table, "\t\t  %s%s\n", label, plain(line))
			}
		}
		note("", append(answer.Steps, answer.Error)...)
		note("stale: ", answer.Stale)
		note("assumed: ", answer.Assumed...)
	}
	if len(answers) == 1 && answers[0].Settings != nil {
		fmt.Fprintln(table, "\nSETTING\tVALUE\tFROM")
		for _, setting := range answers[0].Settings {
			fmt.Fprintf(table, "%s\t%s\t%s\n", plain(setting.Name), plain(setting.Value), plain(setting.Source))
		}
	}
	return table.Flush()
}
