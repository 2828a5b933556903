package hadoopconf

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"regexp"
	"strings"
)

var variable = regexp.MustCompile(`\$\{[^}$ ]+\}`)

const (
	maxSubstitutions = 20      // Hadoop gives up after as many
	maxValueBytes    = 1 << 20 // stops a value that doubles with each substitution
)

// Get returns a key's value, trimmed, with its variables expanded. A variable that is not set is left as it is.
func (c *Conf) Get(key string) string {
	value, _ := c.substitute(c.properties[successor(key)].value)
	// An ACL is users, a space and groups, so a space at its start has a meaning.
	if strings.HasSuffix(key, ".acl") || strings.HasSuffix(key, ".acl.blocked") {
		return value
	}
	return trim(value)
}

// substitute expands a value's variables from the left. If it must leave one, it also says why.
func (c *Conf) substitute(original string) (value string, err error) {
	value = original
	for range maxSubstitutions {
		at := variable.FindStringIndex(value)
		if at == nil {
			return value, nil
		}
		reference := value[at[0]:at[1]]
		replacement, found := c.lookUp(reference[len("${") : len(reference)-len("}")])
		switch {
		case !found:
			return value, errors.New("its variable is not set")
		case strings.Contains(replacement, reference):
			return original, fmt.Errorf("%s refers to itself", reference)
		case len(value)+len(replacement) > maxValueBytes:
			return original, fmt.Errorf("its variables expand beyond the limit of %d bytes", maxValueBytes)
		}
		value = value[:at[0]] + replacement + value[at[1]:]
	}
	return original, fmt.Errorf("it needs %d substitutions or more, which Hadoop refuses", maxSubstitutions)
}

// lookUp returns the value for ${name}.
func (c *Conf) lookUp(name string) (string, bool) {
	if reference, isEnv := strings.CutPrefix(name, "env."); isEnv && c.local {
		if value, found := lookUpEnv(reference); found {
			return value, true
		}
	}
	if name == "user.name" && c.local {
		if current, err := user.Current(); err == nil {
			return current.Username, true
		}
	}
	if p := c.properties[successor(name)]; p.at != "" {
		return p.value, true
	}
	value := cmp.Or(defaultOf(name, c.release), defaultOf(successor(name), c.release))
	return value, value != ""
}

// lookUpEnv reads NAME, NAME-fallback or NAME:-fallback as a shell does.
// The last form also takes the fallback for a variable that is set and empty.
func lookUpEnv(reference string) (string, bool) {
	name, fallback, given := strings.Cut(reference, "-")
	if bare, evenIfEmpty := strings.CutSuffix(name, ":"); given && evenIfEmpty {
		return cmp.Or(os.Getenv(bare), fallback), true
	}
	if value, set := os.LookupEnv(name); set {
		return value, true
	}
	return fallback, given
}

// Values returns every key, as Get gives it.
func (c *Conf) Values() map[string]string {
	values := make(map[string]string, len(c.properties))
	for key, p := range c.properties {
		if p.at != "" {
			values[key] = c.Get(key)
		}
	}
	return values
}

// getExpanded is Get for a key that the gateway relies on. It fails if a variable is left in the value.
func (c *Conf) getExpanded(key string) (string, error) {
	p := c.properties[successor(key)]
	value, err := c.substitute(p.value)
	if err == nil && strings.Contains(value, "$") {
		err = errors.New("only ${key} and ${env.NAME} are variables in Hadoop's files")
	}
	if err != nil {
		return "", fmt.Errorf("%s: %s is %q, and %w", p.at, key, trim(value), err)
	}
	return trim(value), nil
}
