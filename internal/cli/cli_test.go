package cli

import (
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryCommandHasExamples(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		if command.Example == "" {
			t.Errorf("%s has no example", command.CommandPath())
		}
		for _, member := range command.Commands() {
			visit(member)
		}
	}
	visit(rootCommand(Process{}))
}
