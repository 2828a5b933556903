package constraint

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Type says how an attribute's values compare.
type Type string

// The types.
const (
	String  Type = "string"
	Long    Type = "long"
	Version Type = "version"
)

// Types has the declared types by name, in lower case. Any other attribute is a string.
type Types map[string]Type

// of returns an attribute's type. The name may be written with its prefix, as in nm.yarn.io/disks.
func (types Types) of(name string) Type { return cmp.Or(types[name], types[shortName(name)], String) }

func shortName(name string) string { return name[strings.LastIndexByte(name, '/')+1:] }

// Check says why text is no value of the attribute's type, or returns nil.
func (types Types) Check(name, text string) error {
	_, err := types.parse(strings.ToLower(name), text)
	return err
}

// A value of any type is ordered by its numbers, then its stage, then its text.
type value struct {
	numbers []int64 // a version has no zeros at the end, so 2.20 equals 2.20.0
	stage   int     // of a version: below zero before its release, above zero for a build or a vendor's patch
	text    string
}

func (v value) compare(other value) int {
	if order := slices.Compare(v.numbers, other.numbers); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(v.stage, other.stage), strings.Compare(v.text, other.text))
}

func (types Types) parse(name, text string) (value, error) {
	switch types.of(name) {
	case Long:
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return value{}, fmt.Errorf("%s is a long, and %.50q is not a whole number such as 8", name, text)
		}
		return value{numbers: []int64{number}}, nil
	case Version:
		return parseVersion(name, text)
	}
	return value{text: text}, nil
}

var (
	versionForm = regexp.MustCompile(`^v?(\d+(?:\.\d+)*)(?:([u_])(\d+))?(.*)$`)
	preRelease  = regexp.MustCompile(`^(alpha|beta|rc|ea|pre|dev|snapshot)`)
	javaName    = regexp.MustCompile(`java|jdk|jre|jvm`)
	digits      = regexp.MustCompile(`\d+`)
)

// parseVersion reads Java's 8u202 and 1.8.0_202 as 8.0.202, which is how later Javas are numbered.
func parseVersion(name, text string) (v value, err error) {
	invalid := fmt.Errorf("%s is a version, and %.50q is not one such as 2.20 or 8u202", name, text)
	match := versionForm.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return v, invalid
	}
	parts := strings.Split(match[1], ".")
	separator, update := match[2], match[3]
	// 1.8.0_202 is Java 8 under any name. A plain 1.8 is that only where the attribute is about Java.
	hasJavaForm := separator == "_" && len(parts) == 3
	startsWithOne := len(parts) > 1 && parts[0] == "1"
	if startsWithOne && (hasJavaForm || javaName.MatchString(name)) {
		parts = parts[1:]
	}
	if update != "" && len(parts) == 1 {
		parts = append(parts, "0", update)
	} else if update != "" {
		parts = append(parts, update)
	}
	for _, part := range parts {
		number, err := strconv.ParseInt(part, 10, 64)
		if err != nil {
			return v, invalid
		}
		v.numbers = append(v.numbers, number)
	}
	for len(v.numbers) > 0 && v.numbers[len(v.numbers)-1] == 0 {
		v.numbers = v.numbers[:len(v.numbers)-1]
	}
	suffix := strings.TrimLeft(match[4], "-+._~")
	if preRelease.MatchString(suffix) {
		v.stage = -1
	} else if suffix != "" {
		v.stage = 1
	}
	// Padded, so that rc10 comes after rc9.
	v.text = digits.ReplaceAllStringFunc(suffix, func(run string) string { return fmt.Sprintf("%020s", run) })
	return v, nil
}

// isFalse tells whether a node with this value fails a test of the attribute's bare name.
func isFalse(text string) bool {
	return slices.Contains([]string{"false", "no", "off", "0"}, strings.ToLower(text))
}
