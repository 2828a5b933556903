// Package glob has the patterns of the gateway's config.
package glob

import (
	"regexp"
	"strings"
)

// Compile matches text that fits any of the patterns, and returns nil if there is none. They know * and ?.
// Everything else stands for itself, since job names are full of brackets and slashes.
func Compile(ignoreCase bool, patterns ...string) *regexp.Regexp {
	if len(patterns) == 0 {
		return nil
	}
	wildcards, flags := strings.NewReplacer(`\\`, `\\`, `\*`, ".*", `\?`, "."), "s"
	if ignoreCase {
		flags += "i"
	}
	var alternatives []string
	for _, pattern := range patterns {
		alternatives = append(alternatives, wildcards.Replace(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?"))))
	}
	return regexp.MustCompile("^(?" + flags + ":" + strings.Join(alternatives, "|") + ")$")
}
