package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/wait"
)

func clusterCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "cluster",
		Short: "Drain, pause, resume and retire clusters",
		Long:  "Drain, pause, resume and retire clusters. The state survives a restart, and holds on every replica.",
		Example: `  yarngate cluster pause prod --wait --config yarngate.yaml
  yarngate cluster resume prod --config yarngate.yaml`,
	}
	connect := gatewayFlags(command)
	drain := clusterStateCommand(connect, (*api.Client).Drain, "drain",
		"Send a cluster no new jobs; those that only it can run are refused")
	pause := clusterStateCommand(connect, (*api.Client).Pause, "pause",
		"Send a cluster no new jobs; those that only it can run are queued")
	resume := clusterStateCommand(connect, (*api.Client).Resume,
		"resume", "Send jobs to a drained or paused cluster again")
	return group(command, drain, pause, resume, clusterRetire(connect))
}

func clusterRetire(connect connector) *cobra.Command {
	command := &cobra.Command{
		Use:   "retire NAME",
		Short: "End the jobs of a cluster that is gone for good, and forget its state",
		Long: "End the jobs of a cluster that is gone for good, and forget its state.\n" +
			"Jobs that waited for it alone end FAILED, and those that it had end UNKNOWN.\n" +
			"The cluster must be down, or out of the settings. A new cluster of its name starts active.",
		Example: `  yarngate cluster retire legacy --config yarngate.yaml
  yarngate reload --force --config yarngate.yaml && yarngate cluster retire legacy --config yarngate.yaml --json`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: clusterNames(connect),
	}
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := connect(command, true)
		if err != nil {
			return err
		}
		retired, err := client.Retire(command.Context(), args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), retired)
		}
		defer printStranded(command.ErrOrStderr(), retired.Stranded)
		if retired.Configured {
			defer command.PrintErrln("take it out of the settings and reload, or new jobs may wait for it")
		}
		_, err = fmt.Fprintf(command.OutOrStdout(),
			"%s is retired: %d jobs never started, and the end of %d is unknown\n",
			plain(retired.Cluster), retired.Failed, retired.Unknown)
		return err
	}
	return command
}

// A stateChange is the method of [api.Client] that drains, pauses or resumes a cluster.
type stateChange func(client *api.Client, ctx context.Context, cluster string) (*api.Cluster, error)

func clusterStateCommand(connect connector, change stateChange, verb, short string) *cobra.Command {
	command := &cobra.Command{
		Use:               verb + " NAME",
		Short:             short,
		Example:           "  yarngate cluster " + verb + " prod --config yarngate.yaml",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: clusterNames(connect),
	}
	asJSON := jsonFlag(command)
	var await bool
	if verb != "resume" {
		command.Flags().BoolVar(&await, "wait", false, "return only when the cluster has no unfinished job")
	}
	var dryRun bool
	if verb == "drain" {
		command.Flags().BoolVar(&dryRun, "dry-run", false,
			"only say what would have nowhere to go; the exit code is 1 if anything would")
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := connect(command, true)
		if err != nil {
			return err
		}
		if dryRun {
			return tryWithout(command, client, args[0], *asJSON)
		}
		cluster, err := change(client, command.Context(), args[0])
		if err != nil {
			return err
		}
		stranded := cluster.Stranded
		if await || !*asJSON {
			printStranded(command.ErrOrStderr(), stranded)
		}
		if await {
			if cluster, err = awaitIdle(command, client, cluster); err != nil {
				return err
			}
			cluster.Stranded = stranded
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), cluster)
		}
		_, err = fmt.Fprintf(command.OutOrStdout(), "%s is %s, with %d unfinished jobs\n",
			plain(cluster.Name), plain(cluster.State), cluster.Unfinished)
		return err
	}
	return command
}

// awaitIdle polls the gateway until the cluster has no job. It keeps waiting while the gateway restarts.
func awaitIdle(command *cobra.Command, client *api.Client, cluster *api.Cluster) (*api.Cluster, error) {
	ctx := command.Context()
	var printed string
	for cluster.Unfinished+cluster.OnTheirWay > 0 {
		if !wait.For(ctx, 500*time.Millisecond) {
			return nil, fmt.Errorf("stopped waiting; %s stays %s", plain(cluster.Name), plain(cluster.State))
		}
		var progress string
		latest, err := client.Cluster(ctx, cluster.Name)
		refusal, refused := errors.AsType[*api.Error](err)
		switch {
		case refused && refusal.Status < http.StatusInternalServerError:
			return nil, err
		case err != nil:
			progress = "the gateway does not answer; still waiting"
		case latest.State == "active":
			return nil, fmt.Errorf("%s was resumed meanwhile", plain(latest.Name))
		case !latest.Up:
			cluster = latest
			progress = fmt.Sprintf("%d jobs left when the cluster last answered", latest.Unfinished)
		default:
			cluster = latest
			progress = fmt.Sprintf("%d jobs left", latest.Unfinished)
		}
		if progress != printed {
			printed = progress
			command.PrintErrln(progress)
		}
	}
	return cluster, nil
}

// clusterNames completes a cluster's name in a shell. It offers nothing if the gateway does not answer at once.
func clusterNames(connect connector) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), 2*time.Second)
		defer cancel()
		client, err := connect(command, false)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		status, err := client.Status(ctx)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		var names []string
		for _, c := range status.Clusters {
			names = append(names, plain(c.Name))
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// tryWithout is the dry run of a drain.
func tryWithout(command *cobra.Command, client *api.Client, cluster string, asJSON bool) error {
	stopProgress := showProgress(command, "reading the recurring jobs")
	stranded, err := client.Stranded(command.Context(), api.WhatIf{Without: []string{cluster}})
	stopProgress()
	if err != nil {
		return err
	}
	isClear := stranded.Jobs+len(stranded.Routes) == 0
	switch {
	case asJSON:
		err = printJSON(command.OutOrStdout(), stranded)
	case isClear:
		_, err = fmt.Fprintln(command.OutOrStdout(), "every route and recurring job would have somewhere to go")
	default:
		printStranded(command.OutOrStdout(), stranded)
	}
	if err == nil && !isClear {
		err = errors.New("a drain would leave jobs with nowhere to go; nothing was changed")
	}
	return err
}
