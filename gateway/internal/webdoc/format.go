package webdoc

import (
	"encoding/json"
	"fmt"
	"mime"
	"strconv"
	"strings"
)

// A Format is a media type.
type Format string

// The formats that an RM speaks.
const (
	JSON Format = "application/json"
	XML  Format = "application/xml"
)

// FormatOf returns the format of a Content-Type, or "".
func FormatOf(contentType string) Format {
	switch name, _, _ := mime.ParseMediaType(contentType); name {
	case string(JSON):
		return JSON
	case string(XML), "text/xml":
		return XML
	}
	return ""
}

// Accepted returns the format that an Accept header likes best. Of two that it likes alike, the first wins, and a
// name wins over a wildcard.
func Accepted(header string) Format {
	best := JSON
	var bestQuality float64
	bestIsNamed := false
	for item := range strings.SplitSeq(header, ",") {
		name, parameters, _ := mime.ParseMediaType(item)
		format := FormatOf(name)
		isNamed := format != ""
		if name == "*/*" || name == "application/*" {
			format = JSON
		}
		quality, err := strconv.ParseFloat(parameters["q"], 64)
		if err != nil {
			quality = 1
		}
		if format == "" || quality <= 0 { // q=0 refuses a format
			continue
		}
		if quality > bestQuality || quality == bestQuality && isNamed && !bestIsNamed {
			best = format
			bestQuality = quality
			bestIsNamed = isNamed
		}
	}
	return best
}

// A Form is what the two formats need to know of one kind of document.
type Form struct {
	Root string // the name of its outermost element
	Bare bool   // its JSON has only what is within that element
}

// Read returns a document's root. Its XML may have no DOCTYPE, and so no entities.
func (f Form) Read(format Format, data []byte) (*Node, error) {
	root, err := f.readRoot(format, data)
	if err != nil {
		return nil, err
	}
	if root == nil || root.Name != f.Root || root.IsValue() && strings.TrimSpace(root.Text) != "" {
		return nil, fmt.Errorf("it is not a document of the kind %q", f.Root)
	}
	return root, nil
}

func (f Form) readRoot(format Format, data []byte) (*Node, error) {
	if format == XML {
		return readXML(data)
	}
	top, err := readJSON(data)
	if err != nil {
		return nil, err
	}
	if !f.Bare {
		return top.Child(f.Root), nil
	}
	top.Name = f.Root
	return top, nil
}

// From makes a document from the JSON of a Go value, which is what is within the root.
func (f Form) From(value any) (*Node, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return Form{Root: f.Root, Bare: true}.Read(JSON, data)
}

// Write encodes a document. One that was read as XML has no types, and so cannot be written as JSON.
func (f Form) Write(format Format, root *Node) []byte {
	switch {
	case format == XML:
		return root.appendXML([]byte(xmlHeader))
	case f.Bare:
		return root.appendJSON(nil)
	}
	return (&Node{Children: []*Node{root}}).appendJSON(nil)
}
