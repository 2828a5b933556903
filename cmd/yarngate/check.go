package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/gateway"
)

func checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check",
		Short: "Check the settings, then each cluster",
		Long:  "Check the settings, then connect to each cluster. The exit code is 1 if there is a fault; warnings leave it 0.",
		Example: `  yarngate check --config yarngate.yaml
  yarngate check --cluster rm.example.com:8032 --json`,
		Args: cobra.NoArgs,
	}
	options, asJSON := settingsFlags(command), jsonFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		checks, err := gateway.Check(command.Context(), *options)
		faults := 0
		for _, check := range checks {
			if check.Fault != "" || len(check.Missing) > 0 {
				faults++
			}
		}
		if faults > 0 {
			err = fmt.Errorf("%d of %d clusters cannot be used", faults, len(checks))
		}
		if *asJSON {
			report := struct {
				OK       bool                   `json:"ok"`
				Error    string                 `json:"error,omitempty"`
				Clusters []gateway.ClusterCheck `json:"clusters,omitempty"`
			}{OK: err == nil, Clusters: checks}
			if err != nil {
				report.Error = err.Error()
			}
			if err := printJSON(command.OutOrStdout(), report); err != nil {
				return err
			}
		} else if checks != nil {
			printChecks(command.OutOrStdout(), checks)
		}
		return err
	}
	return command
}

func printChecks(w io.Writer, checks []gateway.ClusterCheck) {
	fmt.Fprintln(w, "ok     settings")
	for _, check := range checks {
		if check.Fault != "" {
			fmt.Fprintf(w, "FAULT  %s: %s\n", check.Name, check.Fault)
		} else {
			fmt.Fprintf(w, "ok     %s: Hadoop %s (by %s), active at %s\n", check.Name, check.Release, check.DetectedBy, check.ActiveRM)
		}
		for _, missing := range check.Missing {
			fmt.Fprintf(w, "FAULT  %s: %s\n", check.Name, missing)
		}
		for _, warning := range check.Warnings {
			fmt.Fprintf(w, "warn   %s: %s\n", check.Name, warning)
		}
	}
}
