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
	value, at string
	final     bool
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

// Load reads a conf folder's files in the order that an RM does. Of them, only yarn-site.xml must be there.
func Load(dir string) (*Conf, error) {
	c := &Conf{dir: dir, local: true, properties: map[string]property{}}
	for _, name := range []string{"core-site.xml", "hadoop-policy.xml", "hdfs-site.xml", "yarn-site.xml", "resource-types.xml", "capacity-scheduler.xml"} {
		root, err := readFile(filepath.Join(dir, name), new(maxIncludes))
		if errors.Is(err, fs.ErrNotExist) && name != "yarn-site.xml" {
			continue
		}
		if err == nil {
			err = c.add(root, map[string]string{})
		}
		if err != nil {
			return nil, err
		}
		c.HasCapacity = name == "capacity-scheduler.xml"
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

// add takes the properties under holder. seen has the keys so far of the same file.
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
			if holder.at == "" {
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
	name, value := strings.TrimSpace(e.field("name")), e.field("value")
	name = cmp.Or(renamed[name], name)
	switch earlier := c.properties[name]; {
	case name == "" || value == "": // Hadoop ignores an empty value, too
		return
	case earlier.final:
		if earlier.value != value {
			c.warn("%s: %s is ignored, since it is final at %s", e.at, name, earlier.at)
		}
		return
	case seen[name] != "":
		c.warn("%s: %s was already set at %s; the later value wins", e.at, name, seen[name])
	}
	// Rules and options are the values that people rightly spread over lines.
	if brokenWord.MatchString(value) && !strings.Contains(name, "auth_to_local") && !strings.HasSuffix(name, "opts") {
		c.warn("%s: an item of %s has a line break inside it, which Hadoop keeps", e.at, name)
	}
	seen[name], c.properties[name] = e.at, property{value, e.at, strings.TrimSpace(e.field("final")) == "true"}
}

var variable = regexp.MustCompile(`\$\{[^}$ ]+\}`)

// Hadoop gives up after 20 substitutions. The size stops a value that doubles with each.
const maxSubstitutions, maxValueBytes = 20, 1 << 20

// Get returns a key's value, trimmed, with its variables expanded. One that cannot be is left as it is.
func (c *Conf) Get(key string) string {
	value := c.properties[cmp.Or(renamed[key], key)].value
	for i := 0; i < maxSubstitutions && len(value) < maxValueBytes; i++ {
		at := variable.FindStringIndex(value)
		if at == nil {
			break
		}
		replacement, found := c.lookUp(value[at[0]+2 : at[1]-1])
		if !found {
			break
		}
		value = value[:at[0]] + replacement + value[at[1]:]
	}
	if strings.HasSuffix(key, ".acl") || strings.HasSuffix(key, ".acl.blocked") { // after its first space come groups
		return value
	}
	return strings.TrimSpace(value)
}

func (c *Conf) lookUp(name string) (string, bool) {
	if variable, isEnv := strings.CutPrefix(name, "env."); isEnv && c.local {
		if variable, preset, given := strings.Cut(variable, ":-"); given && os.Getenv(variable) == "" {
			return preset, true
		} else if given {
			return os.Getenv(variable), true
		}
		variable, preset, given := strings.Cut(variable, "-")
		if value, set := os.LookupEnv(variable); set {
			return value, true
		}
		return preset, given
	}
	if name == "user.name" && c.local {
		if current, err := user.Current(); err == nil {
			return current.Username, true
		}
	}
	if p, set := c.properties[cmp.Or(renamed[name], name)]; set {
		return p.value, true
	}
	value, found := defaults[name]
	return value, found
}

// Values returns every key, as Get gives it.
func (c *Conf) Values() map[string]string {
	values := make(map[string]string, len(c.properties))
	for key := range c.properties {
		values[key] = c.Get(key)
	}
	return values
}

// needed is Get for a key that is in use, where a variable that stays is a fault.
func (c *Conf) needed(key string) (string, error) {
	value := c.Get(key)
	if strings.Contains(value, "$") {
		return "", fmt.Errorf("%s: %s is %q, and its variable is not set", c.properties[key].at, key, value)
	}
	return value, nil
}
