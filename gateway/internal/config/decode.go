package config

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/yarngate/yarngate/internal/spelling"
)

const (
	maxFaults = 20
	maxValues = 200_000 // after aliases are expanded
	maxNested = 64
)

// faults gathers what is wrong, by key path such as "clusters[1].rpc".
type faults struct {
	file  string
	lines map[string]int
	found []error
}

func (f *faults) add(path, format string, args ...any) {
	line := 0
	for at := path; line == 0 && at != ""; at = at[:max(strings.LastIndexAny(at, ".["), 0)] {
		line = f.lines[at]
	}
	f.addAt(line, path, format, args...)
}

func (f *faults) addAt(line int, path, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if path != "" {
		text = path + ": " + text
	}
	if f.file != "" {
		text = fmt.Sprintf("%s:%d: %s", f.file, max(line, 1), text)
	}
	if len(f.found) < maxFaults {
		f.found = append(f.found, errors.New(text))
	}
}

func (f *faults) err() error { return errors.Join(f.found...) }

// A decoder fills a struct from YAML's syntax tree. Unlike the library's own, it keeps each key's line,
// and reads a scalar as it was typed, so that release 2.10 does not become 2.1.
type decoder struct {
	*faults
	anchors map[string]ast.Node
	values  int
}

// tooDeep returns the line at which nesting passes the limit, or 0. The parser's memory grows with its square.
func tooDeep(tokens token.Tokens) int {
	brackets, onLine, line := 0, 0, 0
	for _, t := range tokens {
		if t.Position.Line != line {
			line, onLine = t.Position.Line, 0
		}
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets = max(brackets-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			onLine++
		default:
		}
		if brackets+onLine > maxNested {
			return line
		}
	}
	return 0
}

// joinColons mends the library's reading of {rpc: [rm1:8032]}. In YAML a colon with no space after it
// is part of a plain value, but within braces the lexer splits there.
func joinColons(tokens token.Tokens) (joined token.Tokens) {
	plain := func(t *token.Token) bool { return t.Indicator == token.NotIndicator && t.Type != token.InvalidType }
	for i := 0; i < len(tokens); i++ {
		t := tokens[i]
		for plain(t) && i+2 < len(tokens) && tokens[i+1].Type == token.MappingValueType && plain(tokens[i+2]) &&
			strings.HasPrefix(tokens[i+2].Origin, tokens[i+2].Value) && tokens[i+2].Position.Line == t.Position.Line && len(t.Value) < 1024 {
			t.Type, t.Value, i = token.StringType, t.Value+":"+tokens[i+2].Value, i+2
		}
		joined.Add(t)
	}
	return joined
}

func decode(text string, into *Config, f *faults) {
	for i, line := range strings.Split(text, "\n") {
		if content, _, _ := strings.Cut(line, "#"); !utf8.ValidString(content) || strings.ContainsRune(content, 0) {
			f.addAt(i+1, "", "the text is not UTF-8; save the file as UTF-8")
			return
		}
	}
	tokens := joinColons(lexer.Tokenize(text))
	if line := tooDeep(tokens); line != 0 {
		f.addAt(line, "", "nesting is over the limit of %d levels", maxNested)
		return
	}
	for _, t := range tokens {
		if t.Type == token.TagType && !strings.HasPrefix(t.Value, "!!") { // as in `constraint: !spot`
			f.addAt(t.Position.Line, "", "YAML takes %.50q for a tag; put quotes round a value that starts with !", t.Value)
			return
		}
	}
	file, err := parser.Parse(tokens, 0)
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		f.addAt(syntax.GetToken().Position.Line, "", "%s", syntax.GetMessage())
		return
	} else if err != nil {
		f.add("", "%v", err)
		return
	}
	d, seen := &decoder{faults: f, anchors: map[string]ast.Node{}}, false
	for _, document := range file.Docs {
		if document.Body == nil || document.Body.Type() == ast.DirectiveType {
			continue
		}
		if seen {
			f.addAt(lineOf(document.Body), "", "a second YAML document; put all settings in one")
			return
		}
		seen = true
		d.value(document.Body, reflect.ValueOf(into).Elem(), "", 0)
	}
}

func lineOf(node ast.Node) int { return node.GetToken().Position.Line }

// resolve returns nil for a null, and after a fault.
func (d *decoder) resolve(node ast.Node, path string) ast.Node {
	switch n := node.(type) {
	case *ast.AnchorNode:
		d.anchors[n.Name.GetToken().Value] = d.resolve(n.Value, path)
		return d.anchors[n.Name.GetToken().Value]
	case *ast.AliasNode:
		target, found := d.anchors[n.Value.GetToken().Value]
		if !found {
			d.addAt(lineOf(n), path, "no anchor is called %q; put quotes round a pattern that starts with *", n.Value.GetToken().Value)
		}
		return target
	case *ast.TagNode:
		return d.resolve(n.Value, path)
	case *ast.LiteralNode:
		return n.Value
	case *ast.NullNode:
		return nil
	}
	return node
}

func (d *decoder) value(node ast.Node, into reflect.Value, path string, depth int) {
	if d.values++; d.values > maxValues || depth > maxNested {
		if len(d.found) == 0 {
			d.add(path, "aliases expand past the limit of %d values or %d levels", maxValues, maxNested)
		}
		return
	}
	if node = d.resolve(node, path); node == nil {
		return
	}
	if d.lines[path] == 0 {
		d.lines[path] = lineOf(node)
	}
	switch into.Kind() {
	case reflect.Struct:
		d.mapping(node, into, path, depth)
	case reflect.Pointer:
		into.Set(reflect.New(into.Type().Elem()))
		d.value(node, into.Elem(), path, depth+1)
	case reflect.Map:
		d.table(node, into, path, depth)
	case reflect.Slice:
		items := []ast.Node{node} // one item needs no brackets
		if list, ok := node.(*ast.SequenceNode); ok {
			items = list.Values
		}
		into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
		for i, item := range items {
			d.value(item, into.Index(i), fmt.Sprintf("%s[%d]", path, i), depth+1)
		}
	default:
		if _, ok := node.(ast.ScalarNode); !ok {
			d.add(path, "expected one value, not a list or a mapping")
		} else if err := setScalar(into, strings.TrimSpace(node.GetToken().Value)); err != nil {
			d.add(path, "%v", err)
		}
	}
}

func (d *decoder) mapping(node ast.Node, into reflect.Value, path string, depth int) {
	fields, keys := map[string]reflect.Value{}, []string(nil)
	for field, value := range into.Fields() {
		if key := field.Tag.Get("yaml"); key != "" {
			fields[key], keys = value, append(keys, key)
		}
	}
	mapping, ok := node.(*ast.MappingNode)
	if !ok {
		d.add(path, "expected `key: value` lines, with keys among %s", strings.Join(keys, ", "))
		return
	}
	d.merge(mapping, into, path, depth)
	for _, entry := range mapping.Values {
		key := entry.Key.GetToken().Value
		if field, known := fields[key]; known {
			child := strings.TrimPrefix(path+"."+key, ".")
			d.lines[child] = lineOf(entry.Key)
			d.value(entry.Value, field, child, depth+1)
		} else if !entry.Key.IsMergeKey() {
			d.addAt(lineOf(entry.Key), path, "unknown key %q; the nearest known key is %q", key, spelling.Nearest(key, keys))
		}
	}
}

// merge comes before a mapping's own keys, so that those win.
func (d *decoder) merge(mapping *ast.MappingNode, into reflect.Value, path string, depth int) {
	for _, entry := range mapping.Values {
		if entry.Key.IsMergeKey() {
			d.value(entry.Value, into, path, depth+1)
		}
	}
}

// table reads a mapping whose keys are the user's own.
func (d *decoder) table(node ast.Node, into reflect.Value, path string, depth int) {
	mapping, ok := node.(*ast.MappingNode)
	if !ok {
		d.add(path, "expected `name: value` lines")
		return
	}
	if into.IsNil() {
		into.Set(reflect.MakeMap(into.Type()))
	}
	d.merge(mapping, into, path, depth)
	for _, entry := range mapping.Values {
		if entry.Key.IsMergeKey() {
			continue
		}
		key, value := entry.Key.GetToken().Value, reflect.New(into.Type().Elem()).Elem()
		d.value(entry.Value, value, path+"."+key, depth+1)
		into.SetMapIndex(reflect.ValueOf(key), value)
	}
}

func setScalar(into reflect.Value, text string) error {
	switch target := into.Addr().Interface().(type) {
	case *bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			*target = true
		case "false", "no", "off":
			*target = false
		default:
			return fmt.Errorf("%q is neither true nor false", text)
		}
	case *int:
		number, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
		if err != nil {
			return fmt.Errorf("%q is not a whole number such as 1000", text)
		}
		*target = number
	case *Bytes:
		size, err := humanize.ParseBytes(strings.ReplaceAll(text, "_", ""))
		if err != nil || size > math.MaxInt64/2 || strings.Contains(text, ",") { // a comma may be a decimal point
			return fmt.Errorf("%q is not a size such as 1048576, 16MiB or 2GB", text)
		}
		*target = Bytes(size)
	case *time.Duration:
		duration, err := parseDuration(text)
		if err != nil {
			return fmt.Errorf("%q is not a time such as 250ms, 90s, 12h or 7d", text)
		}
		*target = duration
	default:
		into.SetString(text)
	}
	return nil
}

func parseDuration(text string) (time.Duration, error) {
	text = strings.ReplaceAll(text, " ", "")
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil && strings.HasSuffix(text, "d") {
		return time.Duration(days) * 24 * time.Hour, nil
	}
	return time.ParseDuration(text)
}
