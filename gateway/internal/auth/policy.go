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

// A Policy has the checks that an RM makes of a connection, and that it cannot make of the gateway's clients.
type Policy struct {
	Names   *Names
	Groups  Groups
	Proxies map[string]Proxy

	// Service-level authorization of the client protocol.
	allowed, blocked    ACL
	hosts, blockedHosts Hosts
}

// NewPolicy reads Hadoop's settings, which may be none. Rules and proxies that are given win over those.
func NewPolicy(hadoop map[string]string, defaultRealm, rules string, proxies map[string]Proxy) (*Policy, error) {
	names, err := ParseNames(cmp.Or(rules, hadoop["hadoop.security.auth_to_local"]), defaultRealm)
	p := &Policy{Names: names, Proxies: map[string]Proxy{}, allowed: ACL{Users: []string{"*"}}, hosts: Hosts{"*"}}
	p.Groups.Static = map[string][]string{}
	for entry := range strings.SplitSeq(hadoop["hadoop.user.group.static.mapping.overrides"], ";") {
		user, groups, _ := strings.Cut(strings.TrimSpace(entry), "=")
		p.Groups.Static[user] = List(groups)
	}
	for _, prefix := range []string{"hadoop.proxyuser.", "yarn.resourcemanager.proxyuser."} {
		for key, value := range hadoop {
			rest, found := strings.CutPrefix(key, prefix)
			if dot := strings.LastIndexByte(rest, '.'); found && dot > 0 {
				proxy := p.Proxies[rest[:dot]]
				if list := map[string]*[]string{"hosts": &proxy.Hosts, "users": &proxy.Users, "groups": &proxy.Groups}[rest[dot+1:]]; list != nil {
					*list = List(value)
				}
				p.Proxies[rest[:dot]] = proxy
			}
		}
	}
	maps.Copy(p.Proxies, proxies)
	if strings.EqualFold(strings.TrimSpace(hadoop["hadoop.security.authorization"]), "true") {
		setting := func(name, preset string) string {
			return cmp.Or(hadoop["security.applicationclient.protocol."+name], hadoop["security.service.authorization.default."+name], preset)
		}
		p.allowed, p.blocked = ParseACL(setting("acl", "*")), ParseACL(setting("acl.blocked", ""))
		p.hosts, p.blockedHosts = List(setting("hosts", "*")), List(setting("hosts.blocked", ""))
	}
	return p, err
}

// Admit returns the short names of a user, and of one who has proved themselves and acts for that user. Its errors have Hadoop's words.
//
//nolint:staticcheck // for those
func (p *Policy) Admit(effective, actor string, from netip.Addr) (user, realUser string, err error) {
	if user, err = p.Names.Short(effective); err == nil && actor != "" {
		realUser, err = p.Names.Short(actor)
	}
	switch proxy := p.Proxies[realUser]; {
	case err != nil:
	case actor != "" && !(ACL{proxy.Users, proxy.Groups}).Allows(user, &p.Groups):
		err = fmt.Errorf("User: %s is not allowed to impersonate %s", actor, effective)
	case actor != "" && !Hosts(proxy.Hosts).Includes(from):
		err = fmt.Errorf("Unauthorized connection for super-user: %s from IP %s", actor, from)
	case len(p.blocked.Groups) > 0 && p.Groups.of(user).failed:
		err = fmt.Errorf("the groups of %s cannot be looked up", user)
	case !p.allowed.Allows(user, &p.Groups) || p.blocked.Allows(user, &p.Groups):
		err = fmt.Errorf("User %s is not authorized for protocol ApplicationClientProtocolPB", effective)
	case !p.hosts.Includes(from) || p.blockedHosts.Includes(from):
		err = fmt.Errorf("Host %s is not authorized for protocol ApplicationClientProtocolPB", from)
	}
	return user, realUser, err
}

// Differences names the keys in which a cluster's rules are not those of the gateway's settings, proxy rights of the gateway aside.
func Differences(gateway, cluster map[string]string, ownName string) (keys []string) {
	all := maps.Clone(cluster)
	maps.Copy(all, gateway)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		matters := strings.Contains(key, ".proxyuser.") && !strings.Contains(key, ".proxyuser."+ownName+".") || key == "hadoop.security.auth_to_local" ||
			strings.HasPrefix(key, "security.applicationclient.protocol.hosts") || strings.HasPrefix(key, "security.service.authorization.default.hosts")
		if matters && !slices.Equal(strings.Fields(gateway[key]), strings.Fields(cluster[key])) {
			keys = append(keys, key)
		}
	}
	return keys
}
