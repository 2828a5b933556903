package hadoopconf

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const maxDepth = 100

// An element is an XML element of a parsed file.
type element struct {
	xml.StartElement
	at       string          // file:line; it is empty for a holder, which stands for a whole document
	text     strings.Builder // without that of its children
	offset   int             // its place in its parent's text
	children []*element
	warnings []string // only a holder has any
}

func (e *element) attribute(name string) string {
	for _, attribute := range e.Attr {
		if attribute.Name.Local == name {
			return attribute.Value
		}
	}
	return ""
}

// child returns the last one of that name, or nil.
func (e *element) child(name string) (found *element) {
	for _, child := range e.children {
		if child.Name.Local == name {
			found = child
		}
	}
	return found
}

// adopt adds a child after the text so far.
func (e *element) adopt(child *element) {
	child.offset = e.text.Len()
	e.children = append(e.children, child)
}

// allText returns the element's text, with that of its children in their places.
func (e *element) allText() string {
	var all strings.Builder
	text, copied := e.text.String(), 0
	for _, child := range e.children {
		all.WriteString(text[copied:child.offset])
		all.WriteString(child.allText())
		copied = child.offset
	}
	return all.String() + text[copied:]
}

// parse returns a holder of a document's root. External entities are read from dir, unless that is empty.
func parse(name, dir string, data []byte) (*element, error) {
	d, err := decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s:1: %w", name, err)
	}
	x, err := expand(d, dir)
	if err != nil {
		return nil, fmt.Errorf("%s:%d: %w", name, x.line, err)
	}
	holder := &element{}
	for _, warning := range x.warnings {
		holder.warnings = append(holder.warnings, name+": "+warning)
	}
	decoder := xml.NewDecoder(strings.NewReader(x.out.String()))
	tree := &treeBuilder{
		open:       []*element{holder},
		namespaces: map[string]bool{"": true, "xmlns": true, "http://www.w3.org/XML/1998/namespace": true},
		restore:    x.restore,
	}
	for {
		token, err := decoder.Token()
		line, _ := decoder.InputPos()
		at := func() string { return name + ":" + strconv.Itoa(x.lines[line-1]) }
		if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
			err = errors.New(syntax.Msg)
		}
		if err == nil {
			err = tree.add(token, at)
		}
		switch {
		case errors.Is(err, io.EOF) && len(holder.children) == 0:
			return nil, fmt.Errorf("%s: there is no root element, such as <configuration>", at())
		case errors.Is(err, io.EOF):
			return holder, nil
		case err != nil:
			return nil, fmt.Errorf("%s: %w", at(), err)
		}
	}
}

// A treeBuilder makes elements of tokens. It refuses what Java's parsers do and encoding/xml does not.
type treeBuilder struct {
	open       []*element // the holder, and the elements whose end is still to come
	namespaces map[string]bool
	restore    func(string) string
}

func (b *treeBuilder) add(token xml.Token, at func() string) error {
	top := b.open[len(b.open)-1]
	outside := len(b.open) == 1
	switch token := token.(type) {
	case xml.StartElement:
		if outside && len(top.children) > 0 {
			return fmt.Errorf("<%s> is after the end of the root element", token.Name.Local)
		}
		if len(b.open) > maxDepth {
			return fmt.Errorf("nesting is over the limit of %d levels", maxDepth)
		}
		child := &element{StartElement: token.Copy(), at: at()}
		top.adopt(child)
		b.open = append(b.open, child)
		return b.checkNames(child)
	case xml.EndElement:
		b.open = b.open[:len(b.open)-1]
	case xml.CharData:
		if !outside {
			top.text.WriteString(b.restore(string(token)))
		} else if text := strings.Trim(string(token), " \t\n"); text != "" {
			return fmt.Errorf("the text %.30q is outside the root element", text)
		}
	case xml.Directive:
		return fmt.Errorf("<!%.20s> is out of place, or is a malformed comment", token)
	}
	return nil
}

// maxAttributes is Hadoop's own limit for one element.
const maxAttributes = 1000

func (b *treeBuilder) checkNames(e *element) error {
	if len(e.Attr) > maxAttributes {
		return fmt.Errorf("<%s> has attributes over the limit of %d", e.Name.Local, maxAttributes)
	}
	names := []xml.Name{e.Name}
	for i, attribute := range e.Attr {
		if slices.Contains(names[1:], attribute.Name) {
			return fmt.Errorf("<%s> has the attribute %s twice", e.Name.Local, attribute.Name.Local)
		}
		names = append(names, attribute.Name)
		e.Attr[i].Value = b.restore(attribute.Value)
		if attribute.Name.Space == "xmlns" || attribute.Name.Local == "xmlns" {
			b.namespaces[attribute.Value] = true
		}
	}
	for _, name := range names {
		if !b.namespaces[name.Space] { // the parser leaves a prefix as it is if it knows no namespace for it
			return fmt.Errorf("the prefix of %s:%s is not declared by an attribute xmlns:%[1]s", name.Space, name.Local)
		}
	}
	return nil
}
