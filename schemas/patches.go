package schemas

import "sync"

// earlyPatches gives, for a few reference releases, the last patch of that line which lacks one of its features.
// The gateway would otherwise refuse jobs that those RMs run.
var earlyPatches = map[string]struct {
	name  string
	lacks Feature
}{
	"2.9.2": {"2.9.1", QueueMaximum},
	"3.1.4": {"3.1.1", QueueMaximum},
}

// earlyReleases has each such patch as a release, which shares the reference release's schema and its place in order.
var earlyReleases = sync.OnceValue(func() map[*Release]*Release {
	releases := map[*Release]*Release{}
	for _, r := range Embedded().releases {
		if patch, found := earlyPatches[r.name]; found {
			early := *r
			early.name = patch.name
			early.features[patch.lacks] = false
			releases[r] = &early
		}
	}
	return releases
})

// atPatch returns the entry that serves a patch of the reference release's line.
func (r *Release) atPatch(wanted version) *Release {
	if early := earlyReleases()[r]; early != nil && wanted.compare(must(parseVersion(early.name))) <= 0 {
		return early
	}
	return r
}
