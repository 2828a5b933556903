package hadoopconf

import (
	_ "embed"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/schemas"
)

// defaultsTable has the values of core-default.xml and yarn-default.xml in every reference release. A line has a key,
// a release, and the quoted value from that release on, which is empty if the key is gone. `make schemas` writes it.
//
//go:embed defaults.tsv
var defaultsTable string

// For returns the same settings for a cluster of a release, whose own defaults its variables may name.
// Without that, a variable gets the default of the newest release that has the key.
func (c *Conf) For(release *schemas.Release) *Conf {
	known := *c
	known.release, _ = schemas.Embedded().Find(release.String()) // a vendor's build has those of its line
	return &known
}

// defaultOf returns a key's default, or "". It searches the table each time, since few files need it.
func defaultOf(key string, release *schemas.Release) (value string) {
	start := strings.Index(defaultsTable, "\n"+key+"\t")
	if start < 0 {
		return ""
	}
	for line := range strings.Lines(defaultsTable[start+1:]) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		if fields[0] != key {
			break
		}
		since, _ := schemas.Embedded().Find(fields[1])
		changed, _ := strconv.Unquote(fields[2])
		if release == nil && changed != "" || release != nil && since.Compare(release) <= 0 {
			value = changed
		}
	}
	return value
}
