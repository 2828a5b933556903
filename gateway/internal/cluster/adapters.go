package cluster

import (
	"sync"

	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/translators"
)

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
