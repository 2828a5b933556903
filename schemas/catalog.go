// Package schemas holds the protocol definitions of Hadoop releases, as extracted from their jars.
//
// It is no API: it serves yarngate's own programs, and any of its names may change in any release.
package schemas

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const extension = ".binpb"

//go:embed releases/*.binpb
var embedded embed.FS

// A Catalog is a set of releases: the embedded ones, and any that an operator imported.
type Catalog struct {
	releases []*Release
}

// Embedded returns the reference releases that are built in.
func Embedded() *Catalog { return embeddedCatalog() }

var embeddedCatalog = sync.OnceValue(func() *Catalog {
	c := &Catalog{}
	entries, _ := embedded.ReadDir("releases") // the embed directive guarantees the folder
	for _, entry := range entries {
		c.add(embeddedRelease(entry.Name()))
	}
	return c
})

// Load returns the embedded releases and those that [Import] saved in dir, which need not exist.
func Load(dir string) (*Catalog, error) {
	c := &Catalog{releases: Embedded().Releases()}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), extension)
		if !ok {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		release, err := parseImported(name, data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; import it again or remove it", path, err)
		}
		c.add(release)
	}
	return c, nil
}

// add replaces any release of the same name.
func (c *Catalog) add(r *Release) {
	c.releases = slices.DeleteFunc(c.releases, func(other *Release) bool { return other.name == r.name })
	c.releases = append(c.releases, r)
	slices.SortStableFunc(c.releases, func(a, b *Release) int { return a.version.compare(b.version) })
}

// Releases lists the catalog, oldest first.
func (c *Catalog) Releases() []*Release { return slices.Clone(c.releases) }

// Newest returns the release whose messages the gateway works in.
func Newest() *Release {
	releases := Embedded().releases
	return releases[len(releases)-1]
}

// Find returns the entry that serves the release called name: the one of that very name, else the
// reference release of its minor line, else the nearest earlier one. An imported schema serves only its own
// name, since one vendor's additions say nothing of another's.
func (c *Catalog) Find(name string) (*Release, error) {
	if i := slices.IndexFunc(c.releases, func(r *Release) bool { return r.name == name }); i >= 0 {
		return c.releases[i], nil
	}
	wanted, err := parseVersion(name)
	if err != nil {
		return nil, err
	}
	var found *Release
	for _, r := range Embedded().releases {
		firstOfLine := r.version.sameLine(wanted) && (found == nil || !found.version.sameLine(wanted))
		if firstOfLine || r.version.compare(wanted) <= 0 {
			found = r
		}
	}
	if found == nil {
		oldest := Embedded().releases[0]
		return nil, fmt.Errorf("release %s is older than %s, the oldest that yarngate knows", name, oldest)
	}
	if namesPatch := strings.Count(name, ".") > 1; namesPatch {
		return found.atPatch(wanted), nil
	}
	return found, nil
}
