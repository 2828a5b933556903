package hadoopconf

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	maxReferences  = 100_000 // to entities, in one file; Hadoop's own limit
	maxEntityDepth = 50
)

// An expander does what encoding/xml leaves out. It reads a document's DTD, and writes the document again without
// it, with each entity in place and the white space in attributes made plain. It leaves other faults to the parser.
type expander struct {
	dir      string // for external entities; it is empty if no file may be read
	controls bool   // references to control characters are allowed, as in XML 1.1

	entities   map[string]entity // by "&name" or "%name"
	references int
	bytes      int // of all the entities that were put in place
	depth      int // of entities within entities
	started    bool

	out      strings.Builder
	line     int   // the line of the file that is being read; all of an entity is on the line that refers to it
	lines    []int // that, for each line of out
	warnings []string
}

// expand returns an expander that has written the document, or that has stopped at the line of a fault.
func expand(d document, dir string) (*expander, error) {
	x := &expander{
		dir:      dir,
		controls: d.version == "1.1",
		entities: map[string]entity{},
		line:     d.firstLine,
		lines:    []int{d.firstLine},
	}
	x.out.Grow(len(d.body))
	return x, x.content(d.body)
}

// pass counts the lines of some text that has been read.
func (x *expander) pass(text string) {
	if x.depth == 0 {
		x.line += strings.Count(text, "\n")
	}
}

func (x *expander) copy(text string) {
	x.out.WriteString(text)
	for range strings.Count(text, "\n") {
		x.pass("\n")
		x.lines = append(x.lines, x.line)
	}
}

// endLine starts a new line of out, at a place where that means nothing, so that what follows has the right line.
func (x *expander) endLine() {
	x.out.WriteByte('\n')
	x.lines = append(x.lines, x.line)
}

// literalLength returns the length of the comment, CDATA section or processing instruction that starts text, or 0.
// One that is not closed runs to the end.
func literalLength(text string) int {
	for _, marks := range [][2]string{{"<!--", "-->"}, {"<![CDATA[", "]]>"}, {"<?", "?>"}} {
		if inside, opens := strings.CutPrefix(text, marks[0]); opens {
			_, rest, _ := strings.Cut(inside, marks[1])
			return len(text) - len(rest)
		}
	}
	return 0
}

var declarationStart = regexp.MustCompile(`^<\?(?i:xml)[\s?]`)

// content expands elements and their text.
func (x *expander) content(text string) (err error) {
	for err == nil {
		next := strings.IndexAny(text, "<&")
		if next < 0 {
			x.copy(text)
			break
		}
		x.copy(text[:next])
		text = text[next:]
		switch length := literalLength(text); {
		case length > 0 && declarationStart.MatchString(text[:length]):
			err = errors.New(`the XML declaration must be the very first thing in the file, in the form ` +
				`<?xml version="1.0" encoding="UTF-8"?>, or Hadoop refuses it`)
		case length > 0:
			x.copy(text[:length])
			text = text[length:]
		case strings.HasPrefix(text, "<!DOCTYPE") && !x.started:
			text, err = x.doctype(text)
			x.started = true
			x.endLine()
		case text[0] == '<':
			text, err = x.tag(text)
			x.started = true
		default:
			text, err = x.reference(text, x.content)
		}
	}
	return err
}

// tag expands the tag that starts text, and returns the rest.
func (x *expander) tag(text string) (rest string, err error) {
	for {
		next := strings.IndexAny(text, `"'>`)
		if next < 0 {
			x.copy(text)
			return "", nil
		}
		mark := text[next : next+1]
		x.copy(text[:next+1])
		value, after, closed := "", text[next+1:], false
		if mark != ">" {
			value, text, closed = strings.Cut(after, mark)
		}
		if !closed {
			return after, nil
		}
		line := x.line
		if err := x.attribute(value); err != nil {
			return "", err
		}
		x.copy(mark)
		if x.line > line {
			x.endLine()
		}
	}
}

var inAttribute = strings.NewReplacer("\n", " ", "\t", " ", "\r", " ", `"`, "&quot;", "'", "&apos;")

// attribute expands an attribute's value.
func (x *expander) attribute(text string) (err error) {
	for text != "" && err == nil {
		plain, _, refers := strings.Cut(text, "&")
		x.pass(plain)
		x.copy(inAttribute.Replace(plain))
		if text = text[len(plain):]; refers {
			text, err = x.reference(text, x.attribute)
		}
	}
	return err
}

// referencePattern captures an entity's name, or "#" and a character's number.
var referencePattern = regexp.MustCompile(`^[&%]([^\s&%;<>"']+);`)

// reference expands the one that starts text by giving its entity to read, and returns the rest.
func (x *expander) reference(text string, read func(string) error) (rest string, err error) {
	whole := referencePattern.FindString(text)
	if whole == "" {
		return "", errors.New("there is a bare &; write it as &amp;")
	}
	rest = text[len(whole):]
	switch whole {
	case "&amp;", "&lt;", "&gt;", "&quot;", "&apos;":
		x.copy(whole)
		return rest, nil
	}
	char, isChar := character(whole)
	switch {
	case !isChar:
		err = x.enter(whole, read)
	case x.controls && char > 0 && char < ' ':
		x.copy(string(controlBase + char))
	default:
		x.copy(whole)
	}
	return rest, err
}

// character reads a reference such as "&#10;" or "&#xA;".
func character(reference string) (char rune, ok bool) {
	digits, isNumber := strings.CutPrefix(strings.TrimSuffix(reference, ";"), "&#")
	base := 10
	if hex, isHex := strings.CutPrefix(digits, "x"); isHex {
		digits, base = hex, 16
	}
	number, err := strconv.ParseUint(digits, base, 21)
	return rune(number), isNumber && err == nil
}

// controlBase is the first of 32 code points that Unicode keeps for a program's own use. They carry control
// characters through encoding/xml, which refuses those.
const controlBase = '\ufdd0'

// restore brings back the control characters in a text that the parser has read.
func (x *expander) restore(text string) string {
	if !x.controls {
		return text
	}
	return strings.Map(func(r rune) rune {
		if r > controlBase && r < controlBase+' ' {
			return r - controlBase
		}
		return r
	}, text)
}

// enter gives read the text of the entity that a reference names.
func (x *expander) enter(reference string, read func(string) error) error {
	e, declared := x.entities[strings.TrimSuffix(reference, ";")]
	if !declared {
		return fmt.Errorf("the entity %.100s is not declared", reference)
	}
	text, err := x.textOf(e)
	if err != nil {
		return fmt.Errorf("the entity %s: %w", reference, err)
	}
	x.references++
	x.bytes += len(text)
	switch {
	case x.depth >= maxEntityDepth:
		return fmt.Errorf("entities are nested over the limit of %d levels; does %s refer to itself?",
			maxEntityDepth, reference)
	case x.references > maxReferences || x.bytes > maxFileBytes:
		return fmt.Errorf("entities expand beyond the limit of %d references or %d bytes", maxReferences, maxFileBytes)
	}
	x.depth++
	defer func() { x.depth-- }()
	return read(text)
}
