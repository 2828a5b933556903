// Package hadoopconf reads Hadoop's XML settings as Hadoop does.
package hadoopconf

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
)

// A Conf is a set of Hadoop's keys.
type Conf struct {
	Warnings    []string
	HasCapacity bool // capacity-scheduler.xml was among the files
	dir         string
	local       bool // variables may come from this process
	properties  map[string]property
}

type property struct {
	value string
	at    string // file:line
	final bool
}

// renamed maps deprecated keys to their successors. Either name sets both.
var renamed = map[string]string{
	"yarn.resourcemanager.zk-address":                       "hadoop.zk.address",
	"yarn.resourcemanager.system-metrics-publisher.enabled": "yarn.system-metrics-publisher.enabled",
	"fs.default.name": "fs.defaultFS",
}

// defaults are the built-in values that other keys commonly refer to.
var defaults = map[string]string{
	"yarn.resourcemanager.hostname": "0.0.0.0",
	"hadoop.tmp.dir":                "/tmp/hadoop-${user.name}",
}

// fileNames has a conf folder's files in the order that an RM reads them. A later file overrides an earlier one.
var fileNames = []string{
	"core-site.xml",
	"hadoop-policy.xml",
	"hdfs-site.xml",
	"yarn-site.xml",
	"resource-types.xml",
	"capacity-scheduler.xml",
}

// Load reads a conf folder. Of its files, only yarn-site.xml must be there.
func Load(dir string) (*Conf, error) {
	c := &Conf{dir: dir, local: true, properties: map[string]property{}}
	for _, name := range fileNames {
		root, err := readFile(filepath.Join(dir, name), new(maxIncludes))
		if errors.Is(err, fs.ErrNotExist) && name != "yarn-site.xml" {
			continue
		}
		if err != nil {
			return nil, err
		}
		if err := c.add(root, map[string]string{}); err != nil {
			return nil, err
		}
		if name == "capacity-scheduler.xml" {
			c.HasCapacity = true
		}
	}
	return c, nil
}

// Parse reads one document from elsewhere, such as an RM's /conf page. It follows no includes.
func Parse(name string, data []byte) (*Conf, error) {
	root, err := parse(name, data)
	if err != nil {
		return nil, err
	}
	c := &Conf{properties: map[string]property{}}
	return c, c.add(&element{children: []*element{root}}, map[string]string{})
}

// add takes the properties under holder. seen has, for each key that this file has set so far, where it did.
func (c *Conf) add(holder *element, seen map[string]string) error {
	for _, e := range holder.children {
		switch e.Name.Local {
		case "configuration":
			if err := c.add(e, seen); err != nil {
				return err
			}
		case "property":
			c.set(e, seen)
		default:
			if holder.at == "" { // the holder stands for the document, and is no element of the file
				return fmt.Errorf("%s: the root is <%s>, not <configuration>", e.at, e.Name.Local)
			}
			c.warn("%s: <%s> is not a property, and is ignored", e.at, e.Name.Local)
		}
	}
	return nil
}

func (c *Conf) warn(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

var brokenWord = regexp.MustCompile(`[^\s,][ \t]*\r?\n\s*[^\s,]`)

func (c *Conf) set(e *element, seen map[string]string) {
	name := successor(strings.TrimSpace(e.field("name")))
	value := e.field("value")
	if name == "" || value == "" { // Hadoop ignores an empty value, too
		return
	}
	if earlier := c.properties[name]; earlier.final {
		if earlier.value != value {
			c.warn("%s: %s is ignored, since it is final at %s", e.at, name, earlier.at)
		}
		return
	}
	if seen[name] != "" {
		c.warn("%s: %s was already set at %s; the later value wins", e.at, name, seen[name])
	}
	// Rules and options are the values that people rightly spread over lines.
	if brokenWord.MatchString(value) && !strings.Contains(name, "auth_to_local") && !strings.HasSuffix(name, "opts") {
		c.warn("%s: an item of %s has a line break inside it, which Hadoop keeps", e.at, name)
	}
	seen[name] = e.at
	c.properties[name] = property{value: value, at: e.at, final: strings.TrimSpace(e.field("final")) == "true"}
}

// successor returns the name that has replaced a deprecated key, or else the key itself.
func successor(key string) string { return cmp.Or(renamed[key], key) }

var variable = regexp.MustCompile(`\$\{[^}$ ]+\}`)

const (
	maxSubstitutions = 20      // Hadoop gives up after as many
	maxValueBytes    = 1 << 20 // stops a value that doubles with each substitution
)

// Get returns a key's value, trimmed, with its variables expanded. A variable that is not set is left as it is.
func (c *Conf) Get(key string) string {
	value := c.properties[successor(key)].value
	for i := 0; i < maxSubstitutions && len(value) < maxValueBytes; i++ {
		at := variable.FindStringIndex(value)
		if at == nil {
			break
		}
		start, end := at[0], at[1]
		replacement, found := c.lookUp(value[start+len("${") : end-len("}")])
		if !found {
			break
		}
		value = value[:start] + replacement + value[end:]
	}
	// An ACL is users, a space and groups, so a space at its start has a meaning.
	if strings.HasSuffix(key, ".acl") || strings.HasSuffix(key, ".acl.blocked") {
		return value
	}
	return strings.TrimSpace(value)
}

// lookUp returns the value for ${name}.
func (c *Conf) lookUp(name string) (string, bool) {
	if reference, isEnv := strings.CutPrefix(name, "env."); isEnv && c.local {
		return lookUpEnv(reference)
	}
	if name == "user.name" && c.local {
		if current, err := user.Current(); err == nil {
			return current.Username, true
		}
	}
	if p, set := c.properties[successor(name)]; set {
		return p.value, true
	}
	value, found := defaults[name]
	return value, found
}

// lookUpEnv reads NAME, NAME-fallback or NAME:-fallback as a shell does.
// The last form also takes the fallback for a variable that is set and empty.
func lookUpEnv(reference string) (string, bool) {
	if name, fallback, given := strings.Cut(reference, ":-"); given {
		return cmp.Or(os.Getenv(name), fallback), true
	}
	name, fallback, given := strings.Cut(reference, "-")
	if value, set := os.LookupEnv(name); set {
		return value, true
	}
	return fallback, given
}

// Values returns every key, as Get gives it.
func (c *Conf) Values() map[string]string {
	values := make(map[string]string, len(c.properties))
	for key := range c.properties {
		values[key] = c.Get(key)
	}
	return values
}

// getExpanded is Get for a key that the gateway relies on. It fails if a variable in the value is not set.
func (c *Conf) getExpanded(key string) (string, error) {
	value := c.Get(key)
	if strings.Contains(value, "$") {
		return "", fmt.Errorf("%s: %s is %q, and its variable is not set", c.properties[key].at, key, value)
	}
	return value, nil
}
