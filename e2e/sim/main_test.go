package sim

import (
	"flag"
	"os"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary
)

// onBothJournals gives a test the line of settings that chooses each journal.
func onBothJournals(t *testing.T, test func(t *testing.T, state string)) {
	t.Parallel()
	t.Run("bbolt", func(t *testing.T) {
		t.Parallel()
		test(t, "")
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		test(t, "state: "+NewDatabase(t)+"\n")
	})
}

func TestMain(m *testing.M) {
	flag.Parse()
	os.Exit(Main(m))
}
