package constraint

import (
	"maps"
	"regexp"
	"strings"

	"github.com/yarngate/yarngate/internal/glob"
)

// Hosts gives attributes to the nodes whose names match a pattern.
type Hosts struct {
	Match      []string          `yaml:"match"`
	Attributes map[string]string `yaml:"attributes"`
}

// A Describer returns all of a node's attributes, from its name and the attributes that it reports.
// The map may be shared, and must not be changed.
type Describer func(host string, reported map[string]string) map[string]string

// NewDescriber gives each node the common attributes, then those of each pattern that it matches, then its own.
// The later ones win.
func NewDescriber(common map[string]string, groups []Hosts) Describer {
	var patterns []*regexp.Regexp
	for _, group := range groups {
		patterns = append(patterns, glob.Compile(true, group.Match...))
	}
	return func(host string, reported map[string]string) map[string]string {
		attributes := common
		overlay := func(more map[string]string) {
			both := make(map[string]string, len(attributes)+len(more))
			maps.Copy(both, attributes)
			maps.Copy(both, more)
			attributes = both
		}
		for i, pattern := range patterns {
			if pattern.MatchString(host) {
				overlay(groups[i].Attributes)
			}
		}
		if len(reported) > 0 {
			overlay(reported)
		}
		return attributes
	}
}

// WithShortNames takes what a node reports, by PREFIX/NAME, and adds each attribute without its prefix.
// Where two then clash, an administrator's wins over a node's.
func WithShortNames(attributes map[string]string) map[string]string {
	if len(attributes) == 0 {
		return nil
	}
	named := map[string]string{}
	from := map[string]string{}
	for full, value := range attributes {
		full = strings.ToLower(full)
		named[full] = value
		prefix, short, _ := strings.Cut(full, "/")
		if prefix >= from[short] { // rm.yarn.io comes after nm.yarn.io
			named[short] = value
			from[short] = prefix
		}
	}
	return named
}

// A Rule is a job's constraints with what the config says of nodes. It is enough to judge a node that joins later.
type Rule struct {
	Expressions []string
	Types       Types
	Common      map[string]string
	Hosts       []Hosts
}

// Holds tells whether a node satisfies every expression. It takes what the node reports by PREFIX/NAME.
func (r *Rule) Holds(host string, reported map[string]string) bool {
	attributes := NewDescriber(r.Common, r.Hosts)(host, WithShortNames(reported))
	index := NewIndex([]map[string]string{attributes}, r.Types)
	for _, text := range r.Expressions {
		expression, err := Parse(text, r.Types)
		if err != nil || !index.Match(expression).Has(0) {
			return false
		}
	}
	return true
}
