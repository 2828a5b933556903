package auth

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// groupsTTL is Hadoop's default for hadoop.security.groups.cache.secs.
	groupsTTL      = 5 * time.Minute
	maxCachedUsers = 10_000
	lookupTimeout  = 5 * time.Second
)

// Groups asks this host for users' groups, as Hadoop does by default, and caches the answers.
// Its zero value is ready for use.
type Groups struct {
	Static map[string][]string // wins over the host

	lookUp func(user string) membership // if set, stands in for hostGroups

	mu    sync.Mutex
	cache *simplelru.LRU[string, *groupLookup]
}

type membership struct {
	names  []string // none for a user whom the host does not know
	failed bool     // the host gave no answer
}

// A groupLookup is shared by all who ask about one user. Its result may be read once done is closed.
type groupLookup struct {
	started time.Time
	done    chan struct{}
	result  membership
}

func (g *Groups) of(user string) membership {
	if groups, found := g.Static[user]; found {
		return membership{names: groups}
	}
	lookup, isNew := g.join(user)
	if !isNew {
		<-lookup.done
		return lookup.result
	}
	defer close(lookup.done)
	if g.lookUp != nil {
		lookup.result = g.lookUp(user)
	} else {
		lookup.result = hostGroups(user)
	}
	if lookup.result.failed { // the next call tries again
		g.mu.Lock()
		defer g.mu.Unlock()
		g.cache.Remove(user)
	}
	return lookup.result
}

// join returns the user's cached lookup, or else caches a new one, which the caller must complete.
func (g *Groups) join(user string) (lookup *groupLookup, isNew bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.cache == nil {
		g.cache, _ = simplelru.NewLRU[string, *groupLookup](maxCachedUsers, nil) // fails only for a size below 1
	}
	if cached, found := g.cache.Get(user); found && time.Since(cached.started) <= groupsTTL {
		return cached, false
	}
	lookup = &groupLookup{started: time.Now(), done: make(chan struct{})}
	g.cache.Add(user, lookup)
	return lookup, true
}

// hostGroups runs `id`, since a static binary cannot use NSS itself.
func hostGroups(user string) membership {
	if strings.Trim(user, "0123456789+ ") == "" { // `id` would take it for a uid
		return membership{}
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	output, err := exec.CommandContext(ctx, "id", "-Gnz", "--", user).Output() //nolint:gosec // only an argument
	// `id` exits with a failure for an unknown user, which is an answer too.
	_, exited := errors.AsType[*exec.ExitError](err)
	if err != nil && (!exited || ctx.Err() != nil) {
		return membership{failed: true}
	}
	return membership{names: strings.FieldsFunc(string(output), func(r rune) bool { return r == 0 })}
}
