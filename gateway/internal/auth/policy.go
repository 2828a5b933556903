package auth

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// A Proxy says for whom one user may act, and from where.
type Proxy struct {
	Hosts  []string `yaml:"hosts"`
	Users  []string `yaml:"users"`
	Groups []string `yaml:"groups"`
}

// A Policy has the checks that an RM makes of a new connection. The RM sees only the gateway's connections, so the
// gateway makes these checks of its clients.
type Policy struct {
	Names   *Names
	Groups  Groups
	Proxies map[string]Proxy

	// Service-level authorization of the client protocol.
	allowed, blocked    ACL
	hosts, blockedHosts Hosts
}

// NewPolicy reads Hadoop's settings, which may be nil. rules and proxies, if given, win over those settings.
func NewPolicy(hadoop map[string]string, defaultRealm, rules string, proxies map[string]Proxy) (*Policy, error) {
	names, err := ParseNames(cmp.Or(rules, hadoop["hadoop.security.auth_to_local"]), defaultRealm)
	p := &Policy{
		Names:   names,
		Groups:  Groups{Static: staticGroups(hadoop)},
		Proxies: readProxies(hadoop),
		allowed: ACL{Users: []string{"*"}},
		hosts:   Hosts{"*"},
	}
	maps.Copy(p.Proxies, proxies)
	if strings.EqualFold(strings.TrimSpace(hadoop["hadoop.security.authorization"]), "true") {
		setting := func(name, preset string) string {
			return cmp.Or(hadoop[clientProtocolPrefix+name], hadoop[anyProtocolPrefix+name], preset)
		}
		p.allowed = ParseACL(setting("acl", "*"))
		p.blocked = ParseACL(setting("acl.blocked", ""))
		p.hosts = List(setting("hosts", "*"))
		p.blockedHosts = List(setting("hosts.blocked", ""))
	}
	return p, err
}

// The keys of service-level authorization start with these.
const (
	clientProtocolPrefix = "security.applicationclient.protocol."
	anyProtocolPrefix    = "security.service.authorization.default."
)

func staticGroups(hadoop map[string]string) map[string][]string {
	static := map[string][]string{}
	for entry := range strings.SplitSeq(hadoop["hadoop.user.group.static.mapping.overrides"], ";") {
		user, groups, _ := strings.Cut(strings.TrimSpace(entry), "=")
		static[user] = List(groups)
	}
	return static
}

// readProxies reads keys such as hadoop.proxyuser.oozie.hosts. The RM's own keys win over the common ones.
func readProxies(hadoop map[string]string) map[string]Proxy {
	proxies := map[string]Proxy{}
	for _, prefix := range []string{"hadoop.proxyuser.", "yarn.resourcemanager.proxyuser."} {
		for key, value := range hadoop {
			rest, found := strings.CutPrefix(key, prefix)
			dot := strings.LastIndexByte(rest, '.') // a user's name may have dots too
			if !found || dot <= 0 {
				continue
			}
			user := rest[:dot]
			proxy := proxies[user]
			switch rest[dot+1:] {
			case "hosts":
				proxy.Hosts = List(value)
			case "users":
				proxy.Users = List(value)
			case "groups":
				proxy.Groups = List(value)
			}
			proxies[user] = proxy
		}
	}
	return proxies
}

// Admit checks a connection for the user effective. actor is the authenticated user who acts for them, or is empty
// if they act for themselves. Admit returns the short names of the two.
func (p *Policy) Admit(effective, actor string, from netip.Addr) (user, realUser string, err error) {
	if user, err = p.Names.Short(effective); err != nil {
		return user, "", err
	}
	if actor != "" {
		if realUser, err = p.Names.Short(actor); err != nil {
			return user, realUser, err
		}
	}
	proxy := p.Proxies[realUser]
	mayActFor := ACL{Users: proxy.Users, Groups: proxy.Groups}
	//nolint:staticcheck // the errors have Hadoop's wording, capitals included
	switch {
	case actor != "" && !mayActFor.Allows(user, &p.Groups):
		err = fmt.Errorf("User: %s is not allowed to impersonate %s", actor, effective)
	case actor != "" && !Hosts(proxy.Hosts).Includes(from):
		err = fmt.Errorf("Unauthorized connection for super-user: %s from IP %s", actor, from)
	case len(p.blocked.Groups) > 0 && p.Groups.of(user).failed: // the user may be in a blocked group
		err = fmt.Errorf("the groups of %s cannot be looked up", user)
	case !p.allowed.Allows(user, &p.Groups) || p.blocked.Allows(user, &p.Groups):
		err = fmt.Errorf("User %s is not authorized for protocol ApplicationClientProtocolPB", effective)
	case !p.hosts.Includes(from) || p.blockedHosts.Includes(from):
		err = fmt.Errorf("Host %s is not authorized for protocol ApplicationClientProtocolPB", from)
	}
	return user, realUser, err
}

// Differences names the keys in which a cluster's rules for clients differ from those that the gateway applies.
// ownName is the gateway's user, whose own proxy rights are not among those rules.
func Differences(gateway, cluster map[string]string, ownName string) (keys []string) {
	all := maps.Clone(cluster)
	maps.Copy(all, gateway)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if isClientRule(key, ownName) && !slices.Equal(strings.Fields(gateway[key]), strings.Fields(cluster[key])) {
			keys = append(keys, key)
		}
	}
	return keys
}

// isClientRule tells whether a key is a rule that the RM cannot apply to the gateway's clients by itself.
func isClientRule(key, ownName string) bool {
	isProxy := strings.Contains(key, ".proxyuser.") && !strings.Contains(key, ".proxyuser."+ownName+".")
	isHosts := strings.HasPrefix(key, clientProtocolPrefix+"hosts") || strings.HasPrefix(key, anyProtocolPrefix+"hosts")
	return isProxy || isHosts || key == "hadoop.security.auth_to_local"
}
