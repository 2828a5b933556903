package cluster

import (
	"slices"
	"sync"

	"github.com/yarngate/yarngate/gateway/hrpc"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/translators"
)

// DialectOf returns the framing that a release speaks.
func DialectOf(r *schemas.Release) hrpc.Dialect {
	switch {
	case r.Has(schemas.SignedCallIDs):
		return hrpc.IPC9
	case r.Has(schemas.IPC9):
		return hrpc.IPC9Beta
	case r.Has(schemas.IPC8):
		return hrpc.IPC8
	}
	return hrpc.IPC7
}

// ReleasesOf lists the reference releases that speak a dialect, oldest first.
func ReleasesOf(dialect hrpc.Dialect) []*schemas.Release {
	return slices.DeleteFunc(schemas.Embedded().Releases(), func(r *schemas.Release) bool { return DialectOf(r) != dialect })
}

// adapters is keyed by the first and last of a run of releases.
var adapters sync.Map

// adapterFor plans an adapter once, however often clusters reconnect.
func adapterFor(releases []*schemas.Release) *translators.Adapter {
	key := [2]*schemas.Release{releases[0], releases[len(releases)-1]}
	adapter, planned := adapters.Load(key)
	if !planned {
		adapter, _ = adapters.LoadOrStore(key, translators.New(releases...))
	}
	return adapter.(*translators.Adapter)
}
