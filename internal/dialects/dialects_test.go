package dialects

import (
	"slices"
	"testing"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/schemas"
)

func TestEachReleaseHasItsDialect(t *testing.T) {
	for name, want := range map[string]hrpc.Dialect{
		"2.0.2-alpha": hrpc.IPC7,
		"2.0.5-alpha": hrpc.IPC8,
		"2.1.0-beta":  hrpc.IPC9Beta,
		"2.2.0":       hrpc.IPC9,
		"3.4.2":       hrpc.IPC9,
	} {
		release, err := schemas.Embedded().Find(name)
		if err != nil {
			t.Fatal(err)
		}
		if got := Of(release); got != want {
			t.Errorf("%s speaks %s, want %s", name, got, want)
		}
	}
}

func TestTheDialectsDivideTheReleasesInOrder(t *testing.T) {
	var joined []*schemas.Release
	for dialect := hrpc.IPC7; dialect <= hrpc.IPC9; dialect++ {
		joined = append(joined, Releases(dialect)...)
	}
	if all := schemas.Embedded().Releases(); !slices.Equal(joined, all) {
		t.Errorf("got %v, want %v", joined, all)
	}
}
