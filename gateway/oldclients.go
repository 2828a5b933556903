package gateway

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/internal/dialects"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
)

const (
	oldClientsNote  = "old-clients"
	oldClientsEvery = 30 * time.Second
	// oldClientsKept is long enough to catch a monthly job.
	oldClientsKept = 45 * 24 * time.Hour
	maxOldClients  = 2000
)

// oldClients remembers who connects in a dialect that current clusters do not speak.
type oldClients struct {
	mu      sync.Mutex
	seen    map[[2]string]api.OldClient // by user and dialect
	unsaved bool
}

func (o *oldClients) saw(user string, dialect hrpc.Dialect) {
	if dialect == hrpc.IPC9 {
		return
	}
	releases := dialects.Releases(dialect)
	span := releases[0].String()
	if len(releases) > 1 {
		span += " to " + releases[len(releases)-1].String()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.add(api.OldClient{User: user, Dialect: dialect.String(), Releases: span, LastSeen: time.Now().UTC()})
	o.unsaved = true
}

func (o *oldClients) add(client api.OldClient) {
	if o.seen == nil {
		o.seen = map[[2]string]api.OldClient{}
	}
	key := [2]string{client.User, client.Dialect}
	if known, found := o.seen[key]; (found || len(o.seen) < maxOldClients) && client.LastSeen.After(known.LastSeen) {
		o.seen[key] = client
	}
}

// list has the latest first.
func (o *oldClients) list() []api.OldClient {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.seen, func(_ [2]string, c api.OldClient) bool { return time.Since(c.LastSeen) > oldClientsKept })
	list := slices.AppendSeq([]api.OldClient{}, maps.Values(o.seen))
	slices.SortFunc(list, func(a, b api.OldClient) int {
		return cmp.Or(b.LastSeen.Compare(a.LastSeen), cmp.Compare(a.User, b.User))
	})
	return list
}

// keepOldClients merges the list with the journal's, which replicas share, until ctx ends and once more.
func (s *server) keepOldClients(ctx context.Context) {
	for more := true; more; more = wait.For(ctx, oldClientsEvery) {
		s.mergeOldClients(ctx)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	s.mergeOldClients(last)
}

func (s *server) mergeOldClients(ctx context.Context) {
	o, stored := &s.oldClients, []api.OldClient(nil)
	if _, err := s.journal.GetValue(ctx, oldClientsNote, &stored); err != nil {
		return
	}
	o.mu.Lock()
	for _, client := range stored {
		o.add(client)
	}
	unsaved := o.unsaved
	o.unsaved = false
	o.mu.Unlock()
	if list := o.list(); unsaved || len(list) != len(stored) { // another replica may have written over ours
		_ = s.journal.PutValue(ctx, oldClientsNote, list, time.Now().Add(oldClientsKept)) // the next round tries again
	}
}
