package hadoopconf

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// An entity has its text, or the address of a file that has it.
type entity struct {
	text, system string
}

const (
	quoted     = `"[^"]*"|'[^']*'`
	externalID = `(?:SYSTEM|PUBLIC\s+(?:` + quoted + `))\s+(` + quoted + `)`
)

var (
	doctypeStart = regexp.MustCompile(`^<!DOCTYPE\s+[^\s\[>]+(?:\s+` + externalID + `)?\s*(\[?)`)
	doctypeEnd   = regexp.MustCompile(`^\s*>`)
	// entityDeclaration captures any "%", the name, and the text or the address.
	entityDeclaration = regexp.MustCompile(
		`^<!ENTITY\s+(%\s+)?([^\s%"']+)\s+(?:(` + quoted + `)|` + externalID + `(?:\s+NDATA\s+[^\s>]+)?)\s*>`)
	// otherDeclaration matches those that serve validation, which Hadoop does not do.
	otherDeclaration = regexp.MustCompile(`^<!(?:ELEMENT|ATTLIST|NOTATION)\s(?:[^"'>]|` + quoted + `)*>`)

	errDoctype = errors.New("the DOCTYPE is malformed")
)

func unquote(literal string) string {
	if literal == "" {
		return ""
	}
	return literal[1 : len(literal)-1]
}

// doctype reads the DOCTYPE that starts text, and returns the rest.
func (x *expander) doctype(text string) (rest string, err error) {
	start := doctypeStart.FindStringSubmatch(text)
	if start == nil {
		return "", errDoctype
	}
	x.pass(start[0])
	rest = text[len(start[0]):]
	if start[2] == "[" {
		if rest, err = x.declarations(rest); err != nil {
			return "", err
		}
		rest = strings.TrimPrefix(rest, "]")
	}
	end := doctypeEnd.FindString(rest)
	if end == "" {
		return "", errDoctype
	}
	x.pass(end)

	return rest[len(end):], x.externalDTD(unquote(start[1]))
}

// externalDTD is read after the file's own declarations, so that those win.
func (x *expander) externalDTD(system string) error {
	if isRemote(system) {
		x.warnings = append(x.warnings, fmt.Sprintf("the DTD %q is remote, and is not read", system))
		return nil
	}
	if system == "" || x.dir == "" {
		return nil
	}
	text, err := x.textOf(entity{system: system})
	if err != nil {
		return fmt.Errorf("the DTD: %w", err)
	}
	x.depth++
	defer func() { x.depth-- }()
	return x.allDeclarations(text)
}

// declarations reads up to a "]" or the end, and returns the rest.
func (x *expander) declarations(text string) (rest string, err error) {
	for text != "" && text[0] != ']' {
		length := len(text) - len(strings.TrimLeft(text, " \t\n"))
		if length == 0 {
			if length, err = x.declaration(text); err != nil {
				return "", err
			}
		}
		x.pass(text[:length])
		text = text[length:]
	}
	return text, nil
}

func (x *expander) allDeclarations(text string) error {
	rest, err := x.declarations(text)
	if rest != "" {
		return errDoctype
	}
	return err
}

// declaration reads the one that starts text, and returns its length.
func (x *expander) declaration(text string) (length int, err error) {
	if reference := referencePattern.FindString(text); strings.HasPrefix(reference, "%") {
		return len(reference), x.enter(reference, x.allDeclarations)
	}
	if length := max(literalLength(text), len(otherDeclaration.FindString(text))); length > 0 {
		return length, nil
	}
	parts := entityDeclaration.FindStringSubmatch(text)
	if parts == nil {
		return 0, fmt.Errorf("%w at %.30q", errDoctype, text)
	}
	name := "&" + parts[2]
	if parts[1] != "" {
		name = "%" + parts[2]
	}
	var value strings.Builder
	if err := x.entityValue(&value, unquote(parts[3])); err != nil {
		return 0, err
	}
	if _, declared := x.entities[name]; !declared { // the first declaration wins
		x.entities[name] = entity{text: value.String(), system: unquote(parts[4])}
	}
	return len(parts[0]), nil
}

// entityValue replaces characters' references and parameter entities. Other entities wait until this one is used.
func (x *expander) entityValue(value *strings.Builder, text string) error {
	for {
		next := strings.IndexAny(text, "&%")
		if next < 0 {
			value.WriteString(text)
			return nil
		}
		value.WriteString(text[:next])
		reference := referencePattern.FindString(text[next:])
		switch char, isChar := character(reference); {
		case reference == "":
			return fmt.Errorf("an entity has a bare %c; write it as &#%[1]d;", text[next])
		case isChar && char >= ' ':
			value.WriteRune(char)
		case reference[0] == '&':
			value.WriteString(reference)
		default:
			if err := x.enter(reference, func(text string) error { return x.entityValue(value, text) }); err != nil {
				return err
			}
		}
		text = text[next+len(reference):]
	}
}

// textOf reads an external entity only from a local file, and only for a document that is one too.
func (x *expander) textOf(e entity) (string, error) {
	if e.system == "" {
		return e.text, nil
	}
	if x.dir == "" {
		return "", errors.New("it is external, which only a local file's may be")
	}
	path, err := locate(e.system, x.dir)
	if err != nil {
		return "", err
	}
	data, err := readLimited(path)
	if err != nil {
		return "", err
	}
	d, err := decode(data)
	return d.body, err
}
