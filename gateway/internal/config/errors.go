package config

import (
	"errors"
	"fmt"
	"strings"
)

// maxErrors keeps the report on a file that is wrong throughout to one screen.
const maxErrors = 20

// An errorList gathers what is wrong with the settings, so that one run reports it all.
// A setting is named by its path, such as "clusters[1].rpc".
type errorList struct {
	file  string         // empty if the settings come from flags alone
	lines map[string]int // the line of each path that the file has
	found []error
}

func newErrorList(file string) *errorList {
	return &errorList{file: file, lines: map[string]int{}}
}

// isGiven tells whether the file has a key, even one with no value.
func (l *errorList) isGiven(path string) bool { return l.lines[path] != 0 }

// add reports an error at the line of path or, if the file lacks that, of the nearest setting that encloses it.
func (l *errorList) add(path, format string, args ...any) {
	at := path
	for at != "" && !l.isGiven(at) {
		at = at[:max(strings.LastIndexAny(at, ".["), 0)]
	}
	line := 1
	if at != "" {
		line = l.lines[at]
	}
	l.addAt(line, path, format, args...)
}

func (l *errorList) addAt(line int, path, format string, args ...any) {
	if len(l.found) == maxErrors {
		return
	}
	text := fmt.Sprintf(format, args...)
	if path != "" {
		text = path + ": " + text
	}
	if l.file != "" {
		text = fmt.Sprintf("%s:%d: %s", l.file, line, text)
	}
	l.found = append(l.found, errors.New(text))
}

func (l *errorList) err() error { return errors.Join(l.found...) }
