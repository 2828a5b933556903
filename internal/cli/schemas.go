package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/yarngate/yarngate/schemas"
)

func schemasCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "schemas",
		Short: "List, show, compare and import the protocol schemas of Hadoop releases",
		Example: `  yarngate schemas list
  yarngate schemas show 2.2.0 ApplicationReport
  yarngate schemas diff 2.7.7 3.4.2
  yarngate schemas import 2.6.0-cdh5.16.2 /opt/hadoop`,
	}
	dir := command.PersistentFlags().String("dir", "yarngate-schemas",
		"`folder` of imported schemas: the config's schemas key")
	return group(command, schemasList(dir), schemasShow(dir), schemasDiff(dir), schemasImport(dir))
}

func schemasList(dir *string) *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the known releases",
		Example: "  yarngate schemas list --json",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		catalog, err := schemas.Load(*dir)
		if err != nil {
			return err
		}
		type row struct {
			Release string `json:"release"`
			Family  string `json:"family"`
			Methods int    `json:"client_methods"`
			Files   int    `json:"files"`
			Source  string `json:"source"`
		}
		var rows []row
		for _, release := range catalog.Releases() {
			r := row{
				Release: release.String(),
				Family:  "modern",
				Methods: release.ClientService().Methods().Len(),
				Files:   len(release.Files()),
				Source:  "embedded",
			}
			if release.Alpha() {
				r.Family = "alpha"
			}
			if release.Imported() {
				r.Source = "imported"
			}
			rows = append(rows, r)
		}
		if *asJSON {
			return printJSON(command.OutOrStdout(), rows)
		}
		table := newTable(command.OutOrStdout())
		fmt.Fprintln(table, "RELEASE\tFAMILY\tCLIENT METHODS\tFILES\tSOURCE")
		for _, r := range rows {
			fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\n", r.Release, r.Family, r.Methods, r.Files, r.Source)
		}
		return table.Flush()
	}
	return command
}

// findRelease says so when another release's schema stands in for the one that was asked for.
func findRelease(command *cobra.Command, dir, name string) (*schemas.Release, error) {
	catalog, err := schemas.Load(dir)
	if err != nil {
		return nil, err
	}
	release, err := catalog.Find(name)
	if err == nil && release.String() != name {
		command.PrintErrf("%s is served by the schema of %s\n", name, release)
	}
	return release, err
}

func schemasShow(dir *string) *cobra.Command {
	return &cobra.Command{
		Use:   "show RELEASE [NAME...]",
		Short: "Print a release's schema, or some of its files, messages, enums or services, as .proto text",
		Example: `  yarngate schemas show 3.4.2
  yarngate schemas show 2.0.5-alpha ApplicationReport YarnApplicationState
  yarngate schemas show 2.7.7 yarn_protos.proto`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			release, err := findRelease(command, *dir, args[0])
			if err != nil {
				return err
			}
			return release.Print(command.OutOrStdout(), args[1:]...)
		},
	}
}

func schemasDiff(dir *string) *cobra.Command {
	command := &cobra.Command{
		Use:     "diff A B",
		Short:   "List what was added (+), removed (-) and changed (~) from one release to another",
		Example: "  yarngate schemas diff 2.7.7 2.8.5\n  yarngate schemas diff 2.0.5-alpha 3.4.2 --json",
		Args:    cobra.ExactArgs(2),
	}
	asJSON := jsonFlag(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		var releases [2]*schemas.Release
		for i, name := range args {
			var err error
			if releases[i], err = findRelease(command, *dir, name); err != nil {
				return err
			}
		}
		changes := schemas.Diff(releases[0], releases[1])
		out := command.OutOrStdout()
		if *asJSON {
			return printJSON(out, changes)
		}
		if len(changes) == 0 {
			fmt.Fprintln(out, "no differences")
		}
		for _, change := range changes {
			switch {
			case change.From == "":
				fmt.Fprintf(out, "+ %s: %s\n", change.Name, change.To)
			case change.To == "":
				fmt.Fprintf(out, "- %s: %s\n", change.Name, change.From)
			default:
				fmt.Fprintf(out, "~ %s: %s -> %s\n", change.Name, change.From, change.To)
			}
		}
		return nil
	}
	return command
}

func schemasImport(dir *string) *cobra.Command {
	return &cobra.Command{
		Use:   "import RELEASE JAR|FOLDER...",
		Short: "Extract a schema from a vendor's jars",
		Long: "Extract a schema from hadoop-common, hadoop-yarn-api and hadoop-yarn-common. " +
			"Give the jars, or folders to search.\n" +
			`Name the release exactly as its ResourceManager does (see "yarngate check"), ` +
			"or set the cluster's release key to the name.\n" +
			"A gateway reads imported schemas when it starts.",
		Example: `  yarngate schemas import 2.6.0-cdh5.16.2 /opt/cloudera/parcels/CDH/jars
  yarngate schemas import --dir /etc/yarngate/yarngate-schemas 3.1.1.7.1.9 ` +
			`hadoop-common.jar hadoop-yarn-api.jar hadoop-yarn-common.jar`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			release, err := schemas.Import(*dir, args[0], args[1:]...)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "imported %s into %s: %d files, %d client methods\n",
				release, *dir, len(release.Files()), release.ClientService().Methods().Len())
			return err
		},
	}
}
