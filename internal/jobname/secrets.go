package jobname

import (
	"slices"
	"strings"
)

// secretSigns are what a secret comes after in a command, a URL or SQL. A space at the end stands for any run
// of white space.
var secretSigns = []string{"password=", "-password ", "passwd=", "pwd=", "secret=", "token=", "identified by "}

const longestSign = len("identified by ")

// withoutSecrets takes out the likely secrets of a name that is a whole command or statement. Patterns outlast the
// RM's memory of a job, and are sent to webhooks.
func withoutSecrets(name string) string {
	for _, sign := range secretSigns {
		for at := indexAfter(name, 0, sign); at >= 0; at = indexAfter(name, at, sign) {
			end := runEnd(name, at, func(c byte) bool { return c > ' ' && c != '&' && c != ';' })
			if end > at && !isQuote(name[at]) { // a literal is taken out whole, later
				name = name[:at] + "*" + name[end:]
			}
		}
	}
	if at := indexAfter(name, 0, "://"); at >= 0 {
		authority := name[at:runEnd(name, at, func(c byte) bool { return c > ' ' })]
		if end := strings.LastIndexByte(authority, '@'); end > 0 && strings.Contains(authority[:end], ":") {
			name = name[:at] + "*" + name[at+end:]
		}
	}
	return name
}

// secretFollows tells whether text ends with one of the secretSigns, in any case.
func secretFollows(text string) bool {
	if trimmed := strings.TrimRight(text, " \t\r\n"); trimmed != text {
		text = trimmed[max(len(trimmed)-longestSign, 0):] + " "
	}
	return slices.ContainsFunc(secretSigns, func(sign string) bool {
		return strings.EqualFold(text[max(len(text)-len(sign), 0):], sign)
	})
}

// indexAfter returns where a sign ends, in any case, or -1.
func indexAfter(text string, from int, sign string) int {
	word, isSpaced := strings.CutSuffix(sign, " ")
	last := word[len(word)-1]
	for end := from + len(word); end <= len(text); end++ {
		if text[end-1]|caseBit != last|caseBit || !strings.EqualFold(text[end-len(word):end], word) {
			continue
		}
		if !isSpaced {
			return end
		}
		if after := runEnd(text, end, func(c byte) bool { return c <= ' ' }); after > end {
			return after
		}
	}
	return -1
}

// caseBit is all that differs between an ASCII letter's two cases.
const caseBit = 0x20
