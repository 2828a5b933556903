// Package hadoopconf reads Hadoop's XML settings as Hadoop does.
package hadoopconf

import (
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/yarngate/yarngate/schemas"
)

// A Conf is a set of Hadoop's keys.
type Conf struct {
	Warnings    []string
	HasCapacity bool // capacity-scheduler.xml was among the files
	dir         string
	site        string           // the name of the file that should have the RM's addresses
	release     *schemas.Release // whose defaults variables may name, or nil if that is not known
	local       bool             // variables may come from this process
	properties  map[string]property
}

type property struct {
	value   string
	at      string // the file and line that set the value; it is empty for a key that is final and has none
	finalAt string
}

// renamed maps deprecated keys to their successors. Either name sets both.
var renamed = map[string]string{
	"yarn.resourcemanager.zk-address":                       "hadoop.zk.address",
	"yarn.resourcemanager.system-metrics-publisher.enabled": "yarn.system-metrics-publisher.enabled",
	"fs.default.name": "fs.defaultFS",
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

// otherFileNames are those of a conf folder's files that Load does not read.
var otherFileNames = []string{"mapred-site.xml", "fair-scheduler.xml"}

// Load reads a conf folder, in which only yarn-site.xml must be. A path to one of the folder's own files stands for
// the folder. Any other file is read alone, as a yarn-site.xml.
func Load(path string) (*Conf, error) {
	c := &Conf{dir: path, site: "yarn-site.xml", local: true, properties: map[string]property{}}
	names, required := fileNames, c.site
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		c.dir, required = filepath.Dir(path), filepath.Base(path)
		if !slices.Contains(fileNames, required) && !slices.Contains(otherFileNames, required) {
			names, c.site = []string{required}, required
		}
	}
	for _, name := range names {
		holder, err := readFile(filepath.Join(c.dir, name))
		if errors.Is(err, fs.ErrNotExist) && name != required {
			continue
		}
		if err != nil {
			return nil, err
		}
		c.add(holder)
		if name == "capacity-scheduler.xml" {
			c.HasCapacity = true
		}
	}
	return c, nil
}

// Parse reads one document from elsewhere, such as an RM's /conf page. It opens no file that the document names.
func Parse(name string, data []byte) (*Conf, error) {
	holder, err := parse(name, "", data)
	if err != nil {
		return nil, err
	}
	if root := holder.children[0]; root.Name.Local != "configuration" { // such as a login page
		return nil, fmt.Errorf("%s: the root is <%s>, not <configuration>", root.at, root.Name.Local)
	}
	c := &Conf{site: name, properties: map[string]property{}}
	c.add(holder)
	return c, nil
}

// beside returns where the folder has a file that a key names. The key has its path on the RM's host, of which the
// folder may be a copy.
func (c *Conf) beside(path string) string { return filepath.Join(c.dir, filepath.Base(path)) }

// ReadNamed returns the content of the file that a key names, or nil if the key is not set or the folder lacks it.
func (c *Conf) ReadNamed(key string) ([]byte, error) {
	if c.Get(key) == "" {
		return nil, nil
	}
	data, err := readLimited(c.beside(c.Get(key)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Where returns the file and line at which a key is set, or nothing.
func (c *Conf) Where(key string) string { return c.properties[successor(key)].at }

// add takes the properties of one file.
func (c *Conf) add(holder *element) {
	c.Warnings = append(c.Warnings, holder.warnings...)
	r := propertyReader{Conf: c, seen: map[string]string{}}
	r.read(holder)
}

// A propertyReader goes through a file's elements in order as Hadoop does, which minds their names and not their depth.
type propertyReader struct {
	*Conf
	seen map[string]string // for each key that this file has set so far, where it did

	// These are the parts of the property that is being read.
	name, value     string
	hasValue, final bool
}

func (r *propertyReader) read(e *element) {
	if e.Name.Local == "property" {
		r.name, r.value, r.final = e.attribute("name"), e.attribute("value"), e.attribute("final") == "true"
		r.hasValue = slices.ContainsFunc(e.Attr, func(a xml.Attr) bool { return a.Name.Local == "value" })
	}
	for _, child := range e.children {
		isExpected := child.Name.Local == "property" || child.Name.Local == "configuration"
		if !isExpected && (e.at == "" || e.Name.Local == "configuration") {
			r.warn("%s: <%s> is not a property, and only the properties in it are read", child.at, child.Name.Local)
		}
		r.read(child)
	}
	switch e.Name.Local {
	case "name":
		r.name = cmp.Or(trim(e.allText()), r.name)
	case "value":
		if text := e.allText(); text != "" { // an empty element sets nothing, though an empty attribute does
			r.value, r.hasValue = text, true
		}
	case "final":
		r.final = e.allText() == "true"
	case "property":
		r.set(e.at)
	}
}

// trim is Java's, which leaves a no-break space alone.
func trim(text string) string { return strings.TrimFunc(text, func(r rune) bool { return r <= ' ' }) }

func (c *Conf) warn(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

var brokenWord = regexp.MustCompile(`[^\s,][ \t]*\r?\n\s*[^\s,]`)

func (r *propertyReader) set(at string) {
	name := successor(r.name)
	earlier := r.properties[name]
	switch {
	case name == "":
		return
	case earlier.finalAt != "":
		if r.hasValue && earlier.value != r.value {
			r.warn("%s: %s is ignored, since it is final at %s", at, name, earlier.finalAt)
		}
		return
	case r.hasValue:
		r.check(name, at)
		earlier = property{value: r.value, at: at}
	}
	if r.final { // even with no value
		earlier.finalAt = at
	}
	r.properties[name] = earlier
}

// check warns of what is likely to be a slip.
func (r *propertyReader) check(name, at string) {
	if r.seen[name] != "" {
		r.warn("%s: %s was already set at %s; the later value wins", at, name, r.seen[name])
	}
	r.seen[name] = at
	// Rules and options are the values that people rightly spread over lines.
	if brokenWord.MatchString(r.value) && !strings.Contains(name, "auth_to_local") && !strings.HasSuffix(name, "opts") {
		r.warn("%s: an item of %s has a line break inside it, which Hadoop keeps", at, name)
	}
	if strings.ContainsFunc(name, func(r rune) bool { return r > '~' && !unicode.IsLetter(r) }) {
		r.warn("%s: the key %+q has a character that does not show, which Hadoop keeps", at, name)
	}
}

// successor returns the name that has replaced a deprecated key, or else the key itself.
func successor(key string) string { return cmp.Or(renamed[key], key) }
