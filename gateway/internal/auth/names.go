// Package auth has Hadoop's rules for who a principal is, who may act for whom, and who is on an ACL.
package auth

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/internal/kerberos"
)

// Names maps principals to users by the rules of hadoop.security.auth_to_local.
type Names struct {
	realm string
	rules []rule
}

// A rule is DEFAULT, or RULE:[parts:format](match)s/from/to/ with an optional g and L.
type rule struct {
	parts  int            // how many a principal must have before its realm; 0 for DEFAULT
	format string         // $0 is the realm, and $1 and $2 are the parts
	match  *regexp.Regexp // nil matches all
	from   *regexp.Regexp // nil replaces nothing
	to     string
	all    bool // g: replace every match
	lower  bool // L: put the result in lower case
}

var (
	ruleForm = regexp.MustCompile(`^(?:DEFAULT|RULE:` +
		`\[(\d+):([^\]]*)\]` + // [parts:format]
		`(?:\(([^)]*)\))?` + // (match)
		`(?:s/([^/]*)/([^/]*)/(g)?)?` + // s/from/to/g
		`)/?(L)?(?:\s+|$)`)
	reference = regexp.MustCompile(`\$(\d)`)
)

// ParseNames reads rules with white space between them. No rules means DEFAULT, which accepts the principals of the
// default realm.
func ParseNames(text, defaultRealm string) (*Names, error) {
	names := &Names{realm: defaultRealm}
	text = cmp.Or(strings.TrimSpace(text), "DEFAULT")
	for text != "" {
		groups := ruleForm.FindStringSubmatch(text)
		if groups == nil {
			return nil, fmt.Errorf("%.100q is not DEFAULT, or a rule such as RULE:[1:$1@$0](.*@REALM)s/@.*//", text)
		}
		r, err := newRule(groups)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", strings.TrimSpace(groups[0]), err)
		}
		names.rules = append(names.rules, r)
		text = text[len(groups[0]):]
	}
	return names, nil
}

// newRule takes the groups of ruleForm.
func newRule(groups []string) (r rule, err error) {
	parts := groups[1]
	match := groups[3]
	from := groups[4]
	r = rule{
		format: groups[2],
		to:     reference.ReplaceAllString(groups[5], "$${$1}"), // Java's $1x is Go's ${1}x
		all:    groups[6] != "",
		lower:  groups[7] != "",
	}
	r.parts, _ = strconv.Atoi(parts)
	if parts != "" && r.parts == 0 {
		return r, fmt.Errorf("a principal has no %s parts", parts)
	}
	if match != "" {
		if r.match, err = regexp.Compile("^(?:" + match + ")$"); err != nil {
			return r, err
		}
	}
	if from != "" {
		r.from, err = regexp.Compile(from)
	}
	return r, err
}

// Short returns the user that a principal maps to. A name with no host or realm maps to itself.
//
//nolint:staticcheck // the errors have Hadoop's wording, capitals included
func (n *Names) Short(name string) (string, error) {
	p, err := kerberos.ParsePrincipal(name)
	if err != nil || p.Host == "" && p.Realm == "" {
		return p.Service, err
	}
	parts := []string{p.Realm, p.Service}
	if p.Host != "" {
		parts = append(parts, p.Host)
	}
	for _, r := range n.rules {
		short, applies := r.apply(parts, n.realm)
		if !applies {
			continue
		}
		if short == "" || strings.ContainsAny(short, "/@") {
			return "", fmt.Errorf("Non-simple name %q after auth_to_local rule, for %s", short, name)
		}
		if r.lower {
			short = strings.ToLower(short)
		}
		return short, nil
	}
	return "", fmt.Errorf("No rules applied to %s", name)
}

// apply takes a principal's realm, and then its parts.
func (r rule) apply(parts []string, defaultRealm string) (short string, applies bool) {
	if r.parts == 0 {
		return parts[1], parts[0] == defaultRealm
	}
	if r.parts != len(parts)-1 {
		return "", false
	}
	short = reference.ReplaceAllStringFunc(r.format, func(ref string) string {
		if i := int(ref[1] - '0'); i < len(parts) {
			return parts[i]
		}
		return "@" // there is no such part, and Short refuses a name that has this
	})
	if r.match != nil && !r.match.MatchString(short) {
		return "", false
	}
	return r.substitute(short), true
}

func (r rule) substitute(name string) string {
	if r.from == nil {
		return name
	}
	if r.all {
		return r.from.ReplaceAllString(name, r.to)
	}
	at := r.from.FindStringSubmatchIndex(name)
	if at == nil {
		return name
	}
	return name[:at[0]] + string(r.from.ExpandString(nil, r.to, name, at)) + name[at[1]:]
}
