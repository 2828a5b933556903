// Package auth has Hadoop's rules for who a principal is, who may act for whom, and who is on an ACL.
package auth

import (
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

// A rule with no parts is DEFAULT.
type rule struct {
	parts       int
	format      string
	match, from *regexp.Regexp
	to          string
	all, lower  bool
}

var (
	ruleForm  = regexp.MustCompile(`^(?:DEFAULT|RULE:\[(\d+):([^\]]*)\](?:\(([^)]*)\))?(?:s/([^/]*)/([^/]*)/(g)?)?)/?(L)?(?:\s+|$)`)
	reference = regexp.MustCompile(`\$(\d)`)
)

// ParseNames reads rules that white space separates. With none, there is DEFAULT, which takes the principals of one realm.
func ParseNames(text, defaultRealm string) (*Names, error) {
	names := &Names{realm: defaultRealm}
	if text = strings.TrimSpace(text); text == "" {
		text = "DEFAULT"
	}
	for text != "" {
		m := ruleForm.FindStringSubmatch(text)
		if m == nil {
			return nil, fmt.Errorf("%.100q is not DEFAULT, or a rule such as RULE:[1:$1@$0](.*@REALM)s/@.*//", text)
		}
		r := rule{format: m[2], to: reference.ReplaceAllString(m[5], "$${$1}"), all: m[6] != "", lower: m[7] != ""}
		var err error
		if r.parts, _ = strconv.Atoi(m[1]); m[1] != "" && r.parts == 0 {
			err = fmt.Errorf("a principal has no %s parts", m[1])
		}
		if m[3] != "" && err == nil {
			r.match, err = regexp.Compile("^(?:" + m[3] + ")$")
		}
		if m[4] != "" && err == nil {
			r.from, err = regexp.Compile(m[4])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", strings.TrimSpace(m[0]), err)
		}
		names.rules, text = append(names.rules, r), text[len(m[0]):]
	}
	return names, nil
}

// Short returns the user that a principal is. A plain name is itself.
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
		if applies && (short == "" || strings.ContainsAny(short, "/@")) {
			return "", fmt.Errorf("Non-simple name %q after auth_to_local rule, for %s", short, name) //nolint:staticcheck // Hadoop's words
		} else if applies && r.lower {
			return strings.ToLower(short), nil
		} else if applies {
			return short, nil
		}
	}
	return "", fmt.Errorf("No rules applied to %s", name) //nolint:staticcheck // the same
}

func (r rule) apply(parts []string, defaultRealm string) (short string, applies bool) {
	if r.parts == 0 {
		return parts[1], parts[0] == defaultRealm
	}
	applies = r.parts == len(parts)-1
	short = reference.ReplaceAllStringFunc(r.format, func(ref string) string {
		if i := int(ref[1] - '0'); i < len(parts) {
			return parts[i]
		}
		return "@" // which no user's name has
	})
	switch {
	case !applies || r.match != nil && !r.match.MatchString(short):
		return "", false
	case r.from == nil:
	case r.all:
		short = r.from.ReplaceAllString(short, r.to)
	default:
		if at := r.from.FindStringSubmatchIndex(short); at != nil {
			short = short[:at[0]] + string(r.from.ExpandString(nil, r.to, short, at)) + short[at[1]:]
		}
	}
	return short, true
}
