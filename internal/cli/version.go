package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/schemas"
)

type version struct {
	Version      string `json:"version"`
	Go           string `json:"go"`
	OldestHadoop string `json:"oldest_hadoop"`
	NewestHadoop string `json:"newest_hadoop"`
}

func readVersion(packaged string) version {
	v := version{
		Version:      "(devel)",
		Go:           runtime.Version(),
		OldestHadoop: schemas.Embedded().Releases()[0].String(),
		NewestHadoop: schemas.Newest().String(),
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		v.Version = build.Main.Version
	}
	v.Version = cmp.Or(packaged, v.Version)
	return v
}

func versionCommand(v version) *cobra.Command {
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print the version, and the Hadoop releases that it knows",
		Example: "  yarngate version --json",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *asJSON {
			return printJSON(command.OutOrStdout(), v)
		}
		_, err := fmt.Fprintf(command.OutOrStdout(), "yarngate %s, %s, for Hadoop %s to %s\n",
			v.Version, v.Go, v.OldestHadoop, v.NewestHadoop)
		return err
	}
	return command
}
