package auth

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// An ACL lets in users, and the members of groups. "*" in either list lets in everyone.
type ACL struct{ Users, Groups []string }

// List splits one of Hadoop's lists at commas and white space.
func List(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(", \n\t\r", r) })
}

// ParseACL reads Hadoop's form: users, a space, and groups.
func ParseACL(text string) ACL {
	users, groups, _ := strings.Cut(text, " ")
	return ACL{Users: List(users), Groups: List(groups)}
}

// Allows tells whether the ACL lets a user in. It looks up the user's groups only if the answer depends on them.
func (a ACL) Allows(user string, groups *Groups) bool {
	if slices.Contains(a.Users, "*") || slices.Contains(a.Groups, "*") || slices.Contains(a.Users, user) {
		return true
	}
	if len(a.Groups) == 0 {
		return false
	}
	return slices.ContainsFunc(groups.of(user).names, func(group string) bool {
		return slices.Contains(a.Groups, group)
	})
}

// Hosts is a list of addresses, CIDR ranges and host names, or "*".
type Hosts []string

// Includes tells whether a client is on the list. It resolves the list's names, and never looks up the client's
// reverse record, which the client may control.
func (h Hosts) Includes(client netip.Addr) bool {
	if slices.Contains(h, "*") {
		return true
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	return slices.ContainsFunc(h, func(entry string) bool {
		if network, err := netip.ParsePrefix(entry); err == nil {
			return network.Contains(client)
		}
		// An address resolves to itself, and a name that does not resolve matches nobody.
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", entry)
		return slices.ContainsFunc(addresses, func(a netip.Addr) bool { return a.Unmap() == client })
	})
}
