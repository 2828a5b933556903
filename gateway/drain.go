package gateway

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/place"
	"github.com/yarngate/yarngate/internal/spelling"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/yarn"
)

// statesEvery is how soon a replica learns that a cluster was drained, paused or resumed on another.
const statesEvery = time.Second

// clusterStates mirrors what operators have made of each cluster, which is a note in the journal.
type clusterStates struct {
	changing sync.Mutex // keeps a slow read from undoing a write
	known    sync.Map   // a place.State by name
}

func stateKey(name string) string { return "state/" + name }

func (s *clusterStates) of(name string) place.State {
	known, _ := s.known.Load(name)
	state, _ := known.(place.State)
	return cmp.Or(state, place.Active)
}

func (s *clusterStates) read(ctx context.Context, notes *journal.Journal, clusters []config.Cluster) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	for _, c := range clusters {
		var state place.State
		if _, err := notes.GetValue(ctx, stateKey(c.Name), &state); err != nil {
			return err
		}
		s.known.Store(c.Name, state)
	}
	return nil
}

func (s *clusterStates) write(ctx context.Context, notes *journal.Journal, name string, state place.State) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	err := notes.PutValue(ctx, stateKey(name), state, forGood())
	if err == nil {
		s.known.Store(name, state)
	}
	return err
}

func (s *server) followStates(ctx context.Context) {
	for journal.IsDatabase(s.now().config.State) && wait.For(ctx, statesEvery) {
		_ = s.states.read(ctx, s.journal, s.now().config.Clusters) // while the journal is away, they cannot change
	}
}

// takesJobs is the last look before a send. It asks the journal, which another replica may just have changed.
func (g *gateway) takesJobs(ctx context.Context, name string) error {
	state := place.Active
	if _, err := g.journal.GetValue(ctx, stateKey(name), &state); err != nil {
		return err
	}
	if g.byName[name] == nil || state != place.Active {
		return fmt.Errorf("cluster %q is %w: it has just been drained, paused or dropped", name, yarn.ErrUnavailable)
	}
	return nil
}

func (g *gateway) findCluster(name string) error {
	if g.byName[name] != nil {
		return nil
	}
	return refuse(http.StatusNotFound, "no cluster is called %.100q; the nearest is %q", name, spelling.Nearest(name, slices.Sorted(maps.Keys(g.byName))))
}

func setState(state place.State) func(*gateway, *http.Request) (any, error) {
	return func(g *gateway, r *http.Request) (any, error) {
		name := r.PathValue("name")
		if err := g.findCluster(name); err != nil {
			return nil, err
		}
		if err := g.states.write(r.Context(), g.journal, name, state); err != nil {
			return nil, err
		}
		return g.showCluster(r)
	}
}
