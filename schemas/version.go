package schemas

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// version is major, minor and patch. Whatever a vendor adds after them does not order releases.
type version [3]int

// The suffix is narrow because a release's name is also a file name.
var versionPattern = regexp.MustCompile(`^(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?(?:[-._+][-._+A-Za-z0-9]{0,80})?$`)

func parseVersion(name string) (version, error) {
	var v version
	match := versionPattern.FindStringSubmatch(name)
	if match == nil {
		return v, fmt.Errorf("%q is not a Hadoop release such as 3.4.2 or 2.6.0-cdh5.16.2", name)
	}
	for i := range v {
		v[i], _ = strconv.Atoi(match[i+1]) // an absent patch number is 0
	}
	return v, nil
}

func (v version) compare(other version) int { return slices.Compare(v[:], other[:]) }

func (v version) sameLine(other version) bool { return v[0] == other[0] && v[1] == other[1] }
