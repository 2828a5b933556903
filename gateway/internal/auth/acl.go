package auth

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

// An ACL lets in users, and the members of groups. "*" in either list lets in all.
type ACL struct{ Users, Groups []string }

// List splits one of Hadoop's lists.
func List(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' || r == '\n' || r == '\t' || r == '\r' })
}

// ParseACL reads Hadoop's form: users, a space, and groups.
func ParseACL(text string) ACL {
	users, groups, _ := strings.Cut(text, " ")
	return ACL{List(users), List(groups)}
}

// Allows looks up the user's groups only if it must.
func (a ACL) Allows(user string, groups *Groups) bool {
	return slices.Contains(a.Users, "*") || slices.Contains(a.Groups, "*") || slices.Contains(a.Users, user) ||
		len(a.Groups) > 0 && slices.ContainsFunc(groups.of(user).names, func(group string) bool { return slices.Contains(a.Groups, group) })
}

const (
	// groupsLast is Hadoop's own default.
	groupsLast    = 5 * time.Minute
	lookupTimeout = 5 * time.Second
	maxKnownUsers = 10_000
)

// Groups asks this host for users' groups, as Hadoop does by default. A static binary cannot use NSS itself, so it runs `id`.
type Groups struct {
	Static map[string][]string // wins over the host

	mu    sync.Mutex
	known map[string]func() membership
	since time.Time
}

type membership struct {
	names  []string // none for a user whom the host does not know
	failed bool     // the host gave no answer
}

func (g *Groups) of(user string) membership {
	if groups, found := g.Static[user]; found {
		return membership{names: groups}
	}
	g.mu.Lock()
	if len(g.known) >= maxKnownUsers || time.Since(g.since) > groupsLast {
		g.known, g.since = map[string]func() membership{}, time.Now()
	}
	lookUp := g.known[user]
	if lookUp == nil {
		lookUp = sync.OnceValue(func() membership {
			if strings.Trim(user, "0123456789+ ") == "" { // `id` would take it for a uid
				return membership{}
			}
			ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
			defer cancel()
			names, err := exec.CommandContext(ctx, "id", "-Gnz", "--", user).Output() //nolint:gosec // the name is only an argument
			if _, exited := errors.AsType[*exec.ExitError](err); err != nil && (!exited || ctx.Err() != nil) {
				g.mu.Lock()
				defer g.mu.Unlock()
				delete(g.known, user)
				return membership{failed: true}
			}
			return membership{names: strings.FieldsFunc(string(names), func(r rune) bool { return r == 0 })}
		})
		g.known[user] = lookUp
	}
	g.mu.Unlock()
	return lookUp()
}

// Hosts is a list of addresses, CIDR ranges and names, or "*".
type Hosts []string

// Includes resolves the list's names, and never trusts the client's own reverse record.
func (h Hosts) Includes(client netip.Addr) bool {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	return slices.Contains(h, "*") || slices.ContainsFunc(h, func(entry string) bool {
		if network, err := netip.ParsePrefix(entry); err == nil {
			return network.Contains(client)
		}
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", entry) // one that does not resolve is no match
		return slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Unmap() == client })
	})
}
