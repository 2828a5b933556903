package config

import (
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// The library reads YAML 1.1, and refuses some things that YAML 1.2 allows or that people type, such as the pattern
// in [node-??]. maskLine hides those characters from the parser, and unmask puts them back into the parsed values.
// So a mask does no harm where it was not needed, as in a quoted string.
//
// A character's mask is its counterpart in Unicode's last plane, which is for private use.
const maskPlane = 0x100000

const (
	maskedColon     = string(rune(maskPlane + ':'))
	maskedBackslash = string(rune(maskPlane + '\\'))
	// spaceAdded comes before a colon after which maskLine has added a space.
	spaceAdded = string(rune(maskPlane + ' '))
)

var (
	// The start of a line, up to its first key or value. Only there does "?" introduce a key.
	lineStart = regexp.MustCompile(`^ *(?:[-?][ \t]+)*`)
	// A value that starts with a colon, as in {listen: :8032}.
	colonFirst = regexp.MustCompile(`(:\s+|[\[,]\s*):([^\s\[\]{},])`)
	// A line whose value is in braces or brackets, and a key there with no space after it, as in {rpc:[rm1]}.
	inBrackets = regexp.MustCompile(`^(?:[\w.-]+:\s+)?(?:&\S+\s+)?[\[{]`)
	tightKey   = regexp.MustCompile(`([{,]\s*[\w.-]+):([\[{"'])`)
	// JSON's escape for a slash, but not a slash after an escaped backslash.
	escapedSlash = strings.NewReplacer(`\\`, `\\`, `\/`, maskedBackslash+"/")
)

func maskLine(line string) string {
	if strings.HasPrefix(line, "%") { // a directive
		return strings.Replace(line, "%YAML 1.2", "%YAML 1.1", 1)
	}
	if strings.Trim(line, " \t") == "" {
		return strings.ReplaceAll(line, "\t", " ")
	}
	start := lineStart.FindString(line)
	rest := strings.Map(maskRune, line[len(start):]) // which also replaces bytes that are not UTF-8
	rest = escapedSlash.Replace(rest)
	rest = colonFirst.ReplaceAllString(rest, "${1}"+maskedColon+"${2}")
	// One match may end with the brace at which the next begins.
	for inBrackets.MatchString(rest) && tightKey.MatchString(rest) {
		rest = tightKey.ReplaceAllString(rest, "${1}"+spaceAdded+": ${2}")
	}
	return strings.ReplaceAll(start, "\t", " ") + rest
}

// maskRune hides "?", "%", control characters, and the line separators that YAML 1.1 has beside "\n".
func maskRune(r rune) rune {
	isControl := unicode.IsControl(r) && r != '\t'
	if r == '?' || r == '%' || isControl || unicode.In(r, unicode.Zl, unicode.Zp) {
		return maskPlane + r
	}
	return r
}

var withoutAddedSpace = strings.NewReplacer(spaceAdded+": ", ":", spaceAdded, "")

func unmask(text string, style yaml.Style) string {
	text = withoutAddedSpace.Replace(text)
	if style&yaml.DoubleQuotedStyle != 0 {
		text = strings.ReplaceAll(text, maskedBackslash, "")
	}
	return strings.Map(func(r rune) rune {
		if r >= maskPlane {
			return r - maskPlane
		}
		return r
	}, text)
}
