package launchedit

import (
	"fmt"
	"strings"
)

// replaceReferences replaces each $NAME, ${NAME} and {{NAME}} for which with returns true. It passes over \$NAME.
// A value may have megabytes, which a regular expression would take seconds to read.
func replaceReferences(source string, with func(name, written string) (string, bool)) string {
	var edited strings.Builder
	copied := 0
	for i := 0; i < len(source); i++ {
		if source[i] == '\\' {
			i++
			continue
		}
		name, written := referenceAt(source[i:])
		if name == "" {
			continue
		}
		if replacement, found := with(name, written); found {
			edited.WriteString(source[copied:i])
			edited.WriteString(replacement)
			copied = i + len(written)
		}
		i += len(written) - 1
	}
	if copied == 0 {
		return source
	}
	return edited.String() + source[copied:]
}

// referenceAt returns the reference that text opens with, or "".
func referenceAt(text string) (name, written string) {
	var start, end, alsoInName string
	switch {
	case strings.HasPrefix(text, "${"):
		start, end = "${", "}"
		alsoInName = ".-"
	case strings.HasPrefix(text, "{{"):
		start, end = "{{", "}}"
	case text[0] == '$':
		start = "$"
	default:
		return "", ""
	}
	i := len(start)
	for ; i < len(text); i++ {
		char := text[i]
		startsName := char == '_' || isLetter(char)
		continuesName := '0' <= char && char <= '9' || strings.IndexByte(alsoInName, char) >= 0
		if !startsName && (i == len(start) || !continuesName) {
			break
		}
	}
	if !strings.HasPrefix(text[i:], end) {
		return "", ""
	}
	return text[len(start):i], text[:i+len(end)]
}

func isLetter(char byte) bool {
	lower := 'a' <= char && char <= 'z'
	upper := 'A' <= char && char <= 'Z'
	return lower || upper
}

// maxExpansion bounds the bytes that are written in place of references, which can multiply. Linux starts nothing
// with as many.
const maxExpansion = 8 << 20

// An expansion replaces references until it has written too much.
type expansion struct {
	written int
	err     error
}

func (e *expansion) replace(variable, source string, with func(name string) (string, bool)) string {
	return replaceReferences(source, func(name, written string) (string, bool) {
		if e.err != nil {
			return "", false
		}
		text, found := with(name)
		if found {
			e.written += len(text) + len(written) // so that empty values count too
		}
		if e.written > maxExpansion && e.err == nil {
			e.err = fmt.Errorf(
				"with the references in %s written out, the launch context grows past the limit of %d bytes",
				describe(variable), maxExpansion)
		}
		return text, found
	})
}
