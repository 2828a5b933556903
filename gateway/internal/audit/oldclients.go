package audit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/yarngate/yarngate/gateway/api"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/dialects"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
)

const (
	oldClientsEvery = 30 * time.Second
	// oldClientsKept is long enough to catch a monthly job.
	oldClientsKept = 45 * 24 * time.Hour
	maxOldClients  = 2000
)

// OldClients remembers who connects in a dialect that current clusters do not speak.
type OldClients struct {
	mu      sync.Mutex
	seen    map[[2]string]api.OldClient // by user and dialect
	unsaved bool
}

// Saw notes a connection, if its dialect is an old one.
func (o *OldClients) Saw(user string, dialect hrpc.Dialect) {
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

func (o *OldClients) add(client api.OldClient) {
	if o.seen == nil {
		o.seen = map[[2]string]api.OldClient{}
	}
	key := [2]string{client.User, client.Dialect}
	known, found := o.seen[key]
	if (found || len(o.seen) < maxOldClients) && client.LastSeen.After(known.LastSeen) {
		o.seen[key] = client
	}
}

// List has the latest first.
func (o *OldClients) List() []api.OldClient {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.seen, func(_ [2]string, c api.OldClient) bool { return time.Since(c.LastSeen) > oldClientsKept })
	list := slices.AppendSeq([]api.OldClient{}, maps.Values(o.seen))
	slices.SortFunc(list, func(a, b api.OldClient) int {
		return cmp.Or(b.LastSeen.Compare(a.LastSeen), cmp.Compare(a.User, b.User))
	})
	return list
}

// Run merges the list with the journal's, which replicas share, until ctx ends and then once more.
func (o *OldClients) Run(ctx context.Context, j *journal.Journal) {
	store := j.OldClients()
	o.sync(ctx, store)
	for wait.For(ctx, oldClientsEvery) {
		o.sync(ctx, store)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	o.sync(last, store)
}

// A listStore is the journal's note that has the list.
type listStore interface {
	Get(ctx context.Context) (list []api.OldClient, found bool, err error)
	PutUntil(ctx context.Context, list []api.OldClient, expires time.Time) error
}

func (o *OldClients) sync(ctx context.Context, store listStore) {
	stored, _, err := store.Get(ctx)
	if err != nil {
		return
	}
	o.mu.Lock()
	for _, client := range stored {
		o.add(client)
	}
	unsaved := o.unsaved
	o.unsaved = false
	o.mu.Unlock()
	// The lengths differ if another replica has written over this one's entries.
	list := o.List()
	if !unsaved && len(list) == len(stored) {
		return
	}
	if err := store.PutUntil(ctx, list, time.Now().Add(oldClientsKept)); err != nil {
		o.mu.Lock()
		o.unsaved = true // so that the next round tries again
		o.mu.Unlock()
	}
}
