package rmrest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/gateway/internal/webdoc"
	"github.com/yarngate/yarngate/internal/yarn"
)

// A field is a place in a request's body. As for an RM, a number may be in quotes, a list of one needs no brackets, and
// unknown fields are ignored. The fields of one body share its first error.
type field struct {
	node *webdoc.Node // nil if the body lacks it
	path string
	err  *error
}

func (r *request) readBody(form webdoc.Form) (field, error) {
	data, err := io.ReadAll(r.Body)
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return field{}, fail(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", tooLarge.Limit)
	}
	if yarn.IsRetriable(err) {
		return field{}, err
	}
	format := cmp.Or(webdoc.FormatOf(r.Header.Get("Content-Type")), webdoc.JSON)
	var document *webdoc.Node
	if err == nil {
		document, err = form.Read(format, data)
	}
	if err != nil {
		return field{}, fail(http.StatusBadRequest, "the body cannot be read as %s: %.300s", format, err)
	}
	return field{node: document, err: new(error)}, nil
}

func (f field) refuse(format string, args ...any) {
	if *f.err == nil {
		*f.err = fail(http.StatusBadRequest, "%s: %s", f.path, fmt.Sprintf(format, args...))
	}
}

func (f field) isGiven() bool {
	return f.node != nil && (f.node.Text != "" || len(f.node.Children) > 0)
}

func (f field) required() field {
	if !f.isGiven() {
		f.refuse("it is missing")
	}
	return f
}

func (f field) get(name string) field {
	if f.node != nil && strings.TrimSpace(f.node.Text) != "" {
		f.refuse("it must be an object, with fields such as %q", name)
	}
	return field{f.node.Child(name), strings.TrimPrefix(f.path+"."+name, "."), f.err}
}

func (f field) each(name string) (items []field) {
	path := f.get(name).path
	for i, node := range f.node.All(name) {
		items = append(items, field{node, fmt.Sprintf("%s[%d]", path, i), f.err})
	}
	return items
}

// eachEntry visits a map in the order of its keys. Of two entries with one key, the last counts.
func (f field) eachEntry(visit func(key string, value field)) {
	entries := map[string]field{}
	for _, entry := range f.each("entry") {
		entries[entry.get("key").required().text()] = entry.get("value")
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		visit(key, entries[key])
	}
}

func (f field) text() string {
	if f.node == nil {
		return ""
	}
	if len(f.node.Children) > 0 {
		f.refuse("it must be a plain value")
	}
	return f.node.Text
}

// optional is nil for a text that is missing or empty.
func (f field) optional() *string {
	if text := f.text(); text != "" {
		return &text
	}
	return nil
}

func (f field) texts(name string) (values []string) {
	for _, item := range f.each(name) {
		values = append(values, item.text())
	}
	return values
}

func (f field) number(bits int) int64 {
	text := strings.TrimSpace(f.text())
	value, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, bits)
	if err != nil && text != "" {
		f.refuse("%.50q is not a whole number of %d bits", text, bits)
	}
	return value
}

func (f field) int64() *int64 { return new(f.number(64)) }

func (f field) int32() *int32 { return new(int32(f.number(32))) }

// flag is nil if it is missing.
func (f field) flag() *bool {
	text := strings.TrimSpace(f.text())
	if text == "" {
		return nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		f.refuse("%.50q is neither true nor false", text)
	}
	return &value
}

// choice reads a value of a protobuf enum, whose names have a prefix that the REST API leaves out.
func choice[E ~int32](f field, prefix string, known map[string]int32) *E {
	value, found := known[prefix+strings.TrimSpace(f.required().text())]
	if !found {
		names := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
		f.refuse("%.50q is not one of %s", f.text(), strings.ReplaceAll(names, prefix, ""))
	}
	return new(E(value))
}
