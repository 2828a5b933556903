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
		Use: "cluster", Short: "Drain, pause and resume clusters",
		Long:    "Drain, pause and resume clusters. The state survives a restart, and holds on every replica.",
		Example: "  yarngate cluster pause prod --wait --config yarngate.yaml\n  yarngate cluster resume prod --config yarngate.yaml",
	}
	connect := gatewayFlags(command)
	return group(command,
		stateChange(connect, "drain", "Send a cluster no new jobs; those that only it can run are refused", (*api.Client).Drain),
		stateChange(connect, "pause", "Send a cluster no new jobs; those that only it can run are queued", (*api.Client).Pause),
		stateChange(connect, "resume", "Send jobs to a drained or paused cluster again", (*api.Client).Resume))
}

func stateChange(connect connector, verb, short string, change func(*api.Client, context.Context, string) (*api.Cluster, error)) *cobra.Command {
	command := &cobra.Command{
		Use: verb + " NAME", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: clusterNames(connect),
		Example: "  yarngate cluster " + verb + " prod --config yarngate.yaml",
	}
	asJSON, await := jsonFlag(command), false
	if verb != "resume" {
		command.Flags().BoolVar(&await, "wait", false, "return only when the cluster has no unfinished job")
	}
	command.RunE = func(command *cobra.Command, args []string) error {
		client, err := connect(command, true)
		if err != nil {
			return err
		}
		cluster, err := change(client, command.Context(), args[0])
		if err == nil && await {
			cluster, err = awaitIdle(command, client, cluster)
		}
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), cluster)
		}
		_, err = fmt.Fprintf(command.OutOrStdout(), "%s is %s, with %d unfinished jobs\n", plain(cluster.Name), plain(cluster.State), cluster.Unfinished)
		return err
	}
	return command
}

// awaitIdle rides out a restart of the gateway.
func awaitIdle(command *cobra.Command, client *api.Client, cluster *api.Cluster) (*api.Cluster, error) {
	ctx, told := command.Context(), ""
	for cluster.Unfinished+cluster.OnTheirWay > 0 {
		if !wait.For(ctx, 500*time.Millisecond) {
			return nil, fmt.Errorf("stopped waiting; %s stays %s", plain(cluster.Name), plain(cluster.State))
		}
		var progress string
		now, err := client.Cluster(ctx, cluster.Name)
		switch refusal, refused := errors.AsType[*api.Error](err); {
		case refused && refusal.Status < http.StatusInternalServerError:
			return nil, err
		case err != nil:
			progress = "the gateway does not answer; still waiting"
		case now.State == "active":
			return nil, fmt.Errorf("%s was resumed meanwhile", plain(now.Name))
		case !now.Up:
			cluster, progress = now, fmt.Sprintf("%d jobs left when the cluster last answered", now.Unfinished)
		default:
			cluster, progress = now, fmt.Sprintf("%d jobs left", now.Unfinished)
		}
		if progress != told {
			told = progress
			command.PrintErrln(progress)
		}
	}
	return cluster, nil
}

func clusterNames(connect connector) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), 2*time.Second)
		defer cancel()
		if client, err := connect(command, false); err == nil {
			if status, err := client.Status(ctx); err == nil {
				for _, c := range status.Clusters {
					names = append(names, plain(c.Name))
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
