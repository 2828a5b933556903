package hadoopconf

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 16 << 20
	maxIncludes  = 100 // files, in all, that one file may bring in
	maxDepth     = 100
)

// An element is an XML element of a parsed file.
type element struct {
	xml.StartElement
	at       string // file:line
	text     strings.Builder
	children []*element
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

// field is a part of a property, given as a child or as an attribute.
func (e *element) field(name string) string {
	if child := e.child(name); child != nil {
		return child.text.String()
	}
	return e.attribute(name)
}

// newDecoder reads a document in the encoding that its byte order mark or its XML declaration gives.
func newDecoder(data []byte) *xml.Decoder {
	isUTF16 := bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
	decoder := xml.NewDecoder(transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop)))
	decoder.CharsetReader = func(label string, input io.Reader) (io.Reader, error) {
		if isUTF16 { // BOMOverride has already turned it into UTF-8
			return input, nil
		}
		return charset.NewReaderLabel(label, input)
	}
	return decoder
}

// parse returns a document's root.
func parse(name string, data []byte) (*element, error) {
	decoder := newDecoder(data)
	document := &element{}
	open := []*element{document} // the elements whose end is still to come
	for first := true; ; first = false {
		token, err := decoder.Token()
		line, _ := decoder.InputPos()
		at := fmt.Sprintf("%s:%d", name, line)
		if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok {
			return nil, fmt.Errorf("%s:%d: %s", name, syntax.Line, syntax.Msg)
		}
		if errors.Is(err, io.EOF) {
			if roots := len(document.children); roots != 1 {
				return nil, fmt.Errorf("%s: there are %d root elements, and there must be one", at, roots)
			}
			return document.children[0], nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", at, err)
		}

		top := open[len(open)-1]
		switch token := token.(type) {
		case xml.ProcInst:
			if token.Target == "xml" && !first {
				return nil, fmt.Errorf("%s: the XML declaration must be the very first thing in the file, "+
					"or Hadoop refuses it", at)
			}
		case xml.StartElement:
			if len(open) > maxDepth {
				return nil, fmt.Errorf("%s: nesting is over the limit of %d levels", at, maxDepth)
			}
			child := &element{StartElement: token.Copy(), at: at}
			top.children = append(top.children, child)
			open = append(open, child)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			top.text.Write(token)
		}
	}
}

// readFile parses a file, and returns a holder whose children are its root, or what an XInclude at its root names.
// budget is the number of files that may still be included.
func readFile(path string, budget *int) (*element, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of %d bytes", path, maxFileBytes)
	}
	root, err := parse(path, data)
	if err != nil {
		return nil, err
	}
	holder := &element{children: []*element{root}}
	if err := holder.include(filepath.Dir(path), budget); err != nil {
		return nil, err
	}
	return holder, nil
}

// include replaces each XInclude under e with what it names.
func (e *element) include(dir string, budget *int) error {
	var children []*element
	for _, child := range e.children {
		if child.Name.Local != "include" {
			if err := child.include(dir, budget); err != nil {
				return err
			}
			children = append(children, child)
			continue
		}
		included, err := child.follow(dir, budget)
		if err != nil {
			return err
		}
		children = append(children, included.children...)
	}
	e.children = children
	return nil
}

// follow returns a holder of what an XInclude names. It fetches nothing over the network: a remote include counts
// as missing, and so needs a fallback.
func (e *element) follow(dir string, budget *int) (*element, error) {
	if *budget <= 0 {
		return nil, fmt.Errorf("%s: more than %d includes; does a file include itself?", e.at, maxIncludes)
	}
	*budget--
	path := e.attribute("href")
	missing := fmt.Errorf("%s: the include %q is remote and has no fallback; copy that file into the folder",
		e.at, path)
	target, err := url.Parse(path)
	if err == nil && target.Scheme == "file" {
		path = target.Path
	}
	if err != nil || target.Scheme == "" || target.Scheme == "file" {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		included, err := readFile(path, budget)
		if !errors.Is(err, fs.ErrNotExist) {
			return included, err
		}
		missing = fmt.Errorf("%s: the included file %s does not exist", e.at, path)
	}
	fallback := e.child("fallback")
	if fallback == nil {
		return nil, missing
	}
	return fallback, fallback.include(dir, budget)
}
