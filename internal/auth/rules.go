// Package auth has Hadoop's rules for who a principal is, who may act for whom, who may connect from where, and who
// may see or change a job. An RM sees only the gateway's connections, so the gateway applies each RM's rules for it.
package auth

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/kerberos"
)

// A Proxy says for whom one user may act, and from where.
type Proxy struct {
	Hosts  []string `yaml:"hosts"`
	Users  []string `yaml:"users"`
	Groups []string `yaml:"groups"`
}

// Settings are what the gateway's own config says of a cluster's rules.
type Settings struct {
	Cluster string
	RM      kerberos.Principal // zero if the cluster has no Kerberos
	Realm   string             // the gateway's default realm

	// These are the operator's overrides.
	AuthToLocal   string
	Proxies       map[string]Proxy
	AnyProtection bool
	// Shared has the keys in kerberos.hadoop_conf. Its service rules apply beside the cluster's own.
	Shared map[string]string
}

// Rules are one cluster's. They are never changed, only replaced.
type Rules struct {
	settings Settings
	reading  Reading
	lookups  *Lookups
	err      error // why the cluster takes no calls

	names       *Names // for clients who have authenticated; nil if the rules cannot be parsed
	claimed     *Names // for the others
	proxies     map[string]proxyRule
	services    []serviceRule
	static      map[string][]string
	weakest     hrpc.Protection // the least that a client's connection must have, or 0
	admins      acl
	maxLifetime time.Duration
	renewal     time.Duration

	recent atomic.Pointer[admitted]
}

type proxyRule struct {
	users acl
	hosts hostList
}

// A serviceRule is the service-level authorization of the client protocol.
type serviceRule struct {
	allowed, blocked    acl
	hosts, blockedHosts hostList
	static              map[string][]string
}

// Hadoop's defaults.
const (
	defaultMaxLifetime = 7 * 24 * time.Hour
	defaultRenewal     = 24 * time.Hour
)

// NewRules parses a reading. A rule that cannot be parsed is never skipped: [Rules.Err] then names it.
func NewRules(settings Settings, reading Reading, lookups *Lookups) *Rules {
	r := &Rules{settings: settings, reading: reading, lookups: lookups}
	keys := reading.Keys
	p := &parser{}
	r.parseNames(p)
	r.parseProxies(p)
	for _, source := range []map[string]string{keys, settings.Shared} {
		if IsOn(source[AuthorizationKey]) {
			r.services = append(r.services, p.service(source))
		}
	}
	r.static = p.static(keys)
	r.admins = parseACL(cmp.Or(keys[AdminsKey], "*"))
	r.maxLifetime = p.duration(keys, lifetimeKey, defaultMaxLifetime)
	r.renewal = p.duration(keys, renewalKey, defaultRenewal)
	if r.usesKerberos() && !settings.AnyProtection {
		levels, err := ParseLevels(keys[protectionKey])
		p.note(protectionKey, err)
		r.weakest = levels & -levels // the lowest bit that is set
	}
	r.err = p.err
	if reading.Unreadable != "" {
		r.err = errors.New(reading.Unreadable)
	}
	return r
}

// Err says why the cluster takes no calls, or is nil.
func (r *Rules) Err() error { return r.err }

// Reading returns what the rules were parsed from.
func (r *Rules) Reading() Reading { return r.reading }

// Known tells whether the cluster's own settings have been read.
func (r *Rules) Known() bool { return r.reading.Keys != nil }

// Names returns how the cluster names the principals of clients who have authenticated.
func (r *Rules) Names() *Names { return r.names }

func (r *Rules) usesKerberos() bool { return r.settings.RM.Service != "" }

// parseNames gives a cluster without Kerberos the gateway's names for principals, since by default it has no rule
// that tells one realm from another.
func (r *Rules) parseNames(p *parser) {
	own := r.reading.Keys[namesKey]
	shared := r.settings.Shared[namesKey]
	text := cmp.Or(shared, own)
	if r.usesKerberos() && r.Known() {
		text = own
	}
	// An RM's default realm is on no page. It is nearly always that of its own principal.
	realm := cmp.Or(r.rmPrincipal().Realm, r.settings.Realm)
	var err error
	r.names, err = ParseNames(cmp.Or(r.settings.AuthToLocal, text, "DEFAULT"), realm)
	p.note(namesKey, err)
	if err == nil && r.usesKerberos() && r.settings.AuthToLocal == "" {
		r.names.keepsPrincipals = strings.EqualFold(r.reading.Keys[mechanismKey], "mit")
	}
	// Such a name proves nothing, so one that the cluster's rules do not map is left for its RM to refuse.
	r.claimed, _ = ParseNames(own+" "+simpleNames, realm)
}

func (r *Rules) rmPrincipal() kerberos.Principal {
	if served, err := kerberos.ParsePrincipal(r.reading.Keys[principalKey]); err == nil && r.usesKerberos() {
		served.Realm = cmp.Or(served.Realm, r.settings.RM.Realm)
		return served
	}
	return r.settings.RM
}

// parseProxies takes the RM's own keys over the common ones, and the operator's overrides over both.
func (r *Rules) parseProxies(p *parser) {
	source := r.reading.Keys
	if !r.KnowsProxies() {
		source = r.settings.Shared
	}
	texts := map[string]map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(source)) { // "hadoop" sorts before "yarn"
		if user, part, found := cutProxyKey(key); found {
			if texts[user] == nil {
				texts[user] = map[string]string{}
			}
			texts[user][part] = p.expanded(key, source[key])
		}
	}
	for user, given := range r.settings.Proxies {
		texts[user] = map[string]string{
			"hosts":  strings.Join(given.Hosts, ","),
			"users":  strings.Join(given.Users, ","),
			"groups": strings.Join(given.Groups, ","),
		}
	}
	r.proxies = map[string]proxyRule{}
	for user, text := range texts {
		hosts, err := parseHosts(text["hosts"])
		p.note(proxyPrefix+user+".hosts", err)
		r.proxies[user] = proxyRule{users: newACL(text["users"], text["groups"]), hosts: hosts}
	}
}

// KnowsProxies tells whether the cluster's own proxy rules have been read.
func (r *Rules) KnowsProxies() bool {
	provider := r.reading.Keys[impersonationKey]
	isStandard := provider == "" || strings.HasSuffix(provider, ".DefaultImpersonationProvider")
	return r.Known() && r.reading.ProxiesUnreadable == "" && isStandard
}

// IsProxy tells whether some rule lets a user act for others.
func (r *Rules) IsProxy(name string) bool {
	users := r.proxies[name].users
	return len(users.users)+len(users.groups) > 0
}

// TokenLifetimes returns how long the cluster's delegation tokens last: in all, and between two renewals.
func (r *Rules) TokenLifetimes() (maximum, renewal time.Duration) { return r.maxLifetime, r.renewal }

// Protections returns the levels at which a client may connect: the cluster's weakest, and all that are stronger.
func (r *Rules) Protections() hrpc.Protection {
	return hrpc.AnyProtection &^ (max(r.weakest, hrpc.Authentication) - 1)
}

// levelNames are in the order of the bits of [hrpc.Protection].
var levelNames = []string{"authentication", "integrity", "privacy"}

// ParseLevels reads a value of hadoop.rpc.protection. An empty one is every level.
func ParseLevels(text string) (levels hrpc.Protection, err error) {
	for _, name := range List(strings.ToLower(text)) {
		bit := slices.Index(levelNames, name)
		if bit < 0 {
			return 0, fmt.Errorf("%.50q is not one of %s", name, strings.Join(levelNames, ", "))
		}
		levels |= 1 << bit
	}
	return cmp.Or(levels, hrpc.AnyProtection), nil
}

// A parser keeps its first error, with the key of the rule.
type parser struct{ err error }

func (p *parser) note(key string, err error) {
	if err != nil && p.err == nil {
		p.err = fmt.Errorf("the rule %s cannot be parsed: %w", key, err)
	}
}

// expanded refuses a variable that only the RM's own process could fill in.
func (p *parser) expanded(key, value string) string {
	if strings.Contains(value, "${") {
		p.note(key, fmt.Errorf("%.100q has a variable that is not set", value))
	}
	return value
}

func (p *parser) service(keys map[string]string) serviceRule {
	setting := func(name, preset string) (key, value string) {
		for _, key := range []string{clientProtocolPrefix + name, anyProtocolPrefix + name} {
			if keys[key] != "" {
				return key, p.expanded(key, keys[key])
			}
		}
		return "", preset
	}
	users := func(name, preset string) acl {
		_, value := setting(name, preset)
		return parseACL(value)
	}
	hosts := func(name, preset string) hostList {
		key, value := setting(name, preset)
		list, err := parseHosts(value)
		p.note(key, err)
		return list
	}
	return serviceRule{
		allowed:      users("acl", "*"),
		blocked:      users("acl.blocked", ""),
		hosts:        hosts("hosts", "*"),
		blockedHosts: hosts("hosts.blocked", ""),
		static:       p.static(keys),
	}
}

func (p *parser) static(keys map[string]string) map[string][]string {
	static, err := staticGroups(keys[staticKey])
	p.note(staticKey, err)
	return static
}

func (p *parser) duration(keys map[string]string, key string, preset time.Duration) time.Duration {
	if keys[key] == "" {
		return preset
	}
	const century = 100 * 365 * 24 * time.Hour // stands for what a Duration cannot hold
	milliseconds, err := strconv.ParseInt(keys[key], 10, 64)
	if err != nil {
		p.note(key, fmt.Errorf("%.50q is not a number of milliseconds", keys[key]))
		return preset
	}
	return time.Duration(min(milliseconds, century.Milliseconds())) * time.Millisecond
}
