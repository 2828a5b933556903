package translators

import (
	"maps"
	"testing"

	"github.com/yarngate/yarngate/schemas"
)

func TestEveryDifferenceIsClassed(t *testing.T) {
	met := map[difference]bool{}
	for _, release := range schemas.Embedded().Releases() {
		all := New(release).differences
		maps.Copy(all, NewMaster(release).differences)
		for d, class := range all {
			if class == unclassed && !met[d] {
				t.Errorf("%s: %s, %s, has no class", release, d.name, d.change)
			}
			met[d] = true
		}
	}
	for d := range classes {
		if !met[d] {
			t.Errorf("%s, %s, is classed but no release differs in it", d.name, d.change)
		}
	}
}

func TestSettledReleasesNeedTheRulesOfTheNewest(t *testing.T) {
	for _, release := range schemas.Embedded().Releases() {
		for _, r := range rules {
			if !release.Predates(settledSince) && r.when(release) != r.when(schemas.Newest()) {
				t.Errorf("%s differs in a rule for %s; raise settledSince", release, r.message)
			}
		}
	}
}
