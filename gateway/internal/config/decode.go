package config

import (
	"fmt"
	"iter"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/yarngate/yarngate/internal/spelling"
)

// maxValues bounds the file's values once its aliases are expanded.
const maxValues = 200_000

// decode reads the text of a file over the defaults in c.
func decode(text string, c *Config, errs *errorList) {
	root := parse(text, errs)
	if root == nil || isNull(root) {
		return
	}
	n := normalizer{errs: errs}
	root = n.value(root, place{kind: reflect.TypeFor[Config]()}, nil)
	if errs.err() != nil {
		return
	}
	if err := root.Decode(c); err != nil {
		errs.add("", "%v", err)
	}
}

// A normalizer checks a YAML tree against the type that it is to fill, and makes a copy that the library can decode
// only one way: with no aliases, merges or nulls, with brackets round a list of one, and with each number, size and
// time in Go's own spelling. On the way it records the line of each setting.
type normalizer struct {
	errs   *errorList
	values int
}

// A place is where in the settings a value goes.
type place struct {
	path  string
	kind  reflect.Type
	depth int
}

func (p place) below(suffix string, kind reflect.Type) place {
	return place{path: strings.TrimPrefix(p.path+suffix, "."), kind: kind, depth: p.depth + 1}
}

// value returns the normal form of a node. merged is what a merge key has already put in this place, or nil.
// A null leaves that as it is, and so does an error.
func (n *normalizer) value(node *yaml.Node, at place, merged *yaml.Node) *yaml.Node {
	n.values++
	if n.values > maxValues || at.depth > maxNesting {
		if len(n.errs.found) == 0 {
			n.errs.add(at.path, "aliases expand past the limit of %d values or %d levels", maxValues, maxNesting)
		}
		return merged
	}
	node = resolveAlias(node)
	if isNull(node) {
		return merged
	}
	if !n.errs.isGiven(at.path) {
		n.errs.lines[at.path] = node.Line
	}
	if at.kind.Kind() == reflect.Pointer {
		at.kind = at.kind.Elem()
	}
	switch at.kind.Kind() {
	case reflect.Struct, reflect.Map:
		return n.mapping(node, at, merged)
	case reflect.Slice:
		return n.list(node, at)
	}
	if node.Kind != yaml.ScalarNode {
		n.errs.add(at.path, "expected one value, not a list or a mapping")
		return merged
	}
	scalar, err := normalScalar(strings.TrimSpace(node.Value), at.kind)
	if err != nil {
		n.errs.add(at.path, "%v", err)
	}
	return scalar
}

func (n *normalizer) list(node *yaml.Node, at place) *yaml.Node {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	list := &yaml.Node{Kind: yaml.SequenceNode}
	for i, item := range items {
		// The library would drop an empty item. It is kept, so that validation can refuse it.
		empty := scalarNode("!!str", "")
		if at.kind.Elem().Kind() == reflect.Struct {
			empty = &yaml.Node{Kind: yaml.MappingNode}
		}
		list.Content = append(list.Content, n.value(item, at.below(fmt.Sprintf("[%d]", i), at.kind.Elem()), empty))
	}
	return list
}

// mapping reads a struct, or a map whose keys are the user's own. The mapping's own keys win over merged ones.
// Unlike YAML's, a merge is deep: where both have a mapping under one of a struct's keys, the two are merged
// in turn.
func (n *normalizer) mapping(node *yaml.Node, at place, merged *yaml.Node) *yaml.Node {
	isStruct := at.kind.Kind() == reflect.Struct
	keys, kinds := keysOf(at.kind)
	if node.Kind != yaml.MappingNode {
		if isStruct {
			n.errs.add(at.path, "expected `key: value` lines, with keys among %s", strings.Join(keys, ", "))
		} else {
			n.errs.add(at.path, "expected `name: value` lines")
		}
		return merged
	}
	for key, value := range entries(node) {
		if isMergeKey(key) {
			merged = n.value(value, at.below("", at.kind), merged)
		}
	}
	values := map[string]*yaml.Node{}
	if merged != nil {
		for key, value := range entries(merged) {
			values[key.Value] = value
		}
	}
	for key, value := range entries(node) {
		if isMergeKey(key) {
			continue
		}
		name := resolveAlias(key).Value
		switch {
		case resolveAlias(key).Kind != yaml.ScalarNode:
			n.errs.addAt(key.Line, at.path, "expected a name as the key, not a list or a mapping")
		case !isStruct:
			values[name] = n.value(value, at.below("."+name, at.kind.Elem()), scalarNode("!!null", ""))
		case kinds[name] == nil:
			nearest := spelling.Nearest(name, keys)
			n.errs.addAt(key.Line, at.path, "unknown key %q; the nearest known key is %q", name, nearest)
		default:
			field := at.below("."+name, kinds[name])
			n.errs.lines[field.path] = key.Line
			values[name] = n.value(value, field, values[name])
		}
	}
	normal := &yaml.Node{Kind: yaml.MappingNode}
	for name, value := range values {
		if value != nil {
			normal.Content = append(normal.Content, scalarNode("!!str", name), value)
		}
	}
	return normal
}

// keysOf returns the keys of a struct in their order, and the type of each.
func keysOf(kind reflect.Type) (keys []string, kinds map[string]reflect.Type) {
	if kind.Kind() != reflect.Struct {
		return nil, nil
	}
	kinds = map[string]reflect.Type{}
	for field := range kind.Fields() {
		if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); key != "" && key != "-" {
			keys = append(keys, key)
			kinds[key] = field.Type
		}
	}
	return keys, kinds
}

// normalScalar reads a value by the type of its setting, and not by its looks as YAML would.
// So release 2.10 does not become 2.1, and 010 is ten.
func normalScalar(text string, kind reflect.Type) (*yaml.Node, error) {
	switch kind {
	case reflect.TypeFor[bool]():
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			return scalarNode("!!bool", "true"), nil
		case "false", "no", "off":
			return scalarNode("!!bool", "false"), nil
		}
		return nil, fmt.Errorf("%q is neither true nor false", text)
	case reflect.TypeFor[int]():
		number, err := strconv.Atoi(strings.ReplaceAll(text, "_", ""))
		if err != nil {
			return nil, fmt.Errorf("%q is not a whole number such as 1000", text)
		}
		return scalarNode("!!int", strconv.Itoa(number)), nil
	case reflect.TypeFor[float64]():
		number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
		if err != nil || math.IsNaN(number) || math.Abs(number) > maxNumber {
			return nil, fmt.Errorf("%q is not a number such as 2 or 1.5, up to %d", text, maxNumber)
		}
		return scalarNode("!!float", strconv.FormatFloat(number, 'e', -1, 64)), nil
	case reflect.TypeFor[Bytes]():
		size, err := humanize.ParseBytes(strings.ReplaceAll(text, "_", ""))
		if err != nil || size > math.MaxInt64/2 || strings.Contains(text, ",") { // a comma may be a decimal point
			return nil, fmt.Errorf("%q is not a size such as 1048576, 16MiB or 2GB", text)
		}
		return scalarNode("!!int", strconv.FormatUint(size, 10)), nil
	case reflect.TypeFor[time.Duration]():
		duration, err := ParseDuration(text)
		if err != nil {
			return nil, fmt.Errorf("%q is not a time such as 250ms, 90s, 12h or 7d", text)
		}
		return scalarNode("!!str", duration.String()), nil
	}
	return scalarNode("!!str", text), nil
}

// maxNumber keeps what is worked out from a number finite.
const maxNumber = 1_000_000_000_000

// ParseDuration adds whole days to Go's units.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ReplaceAll(text, " ", "")
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(count, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err
	}
	return time.ParseDuration(text)
}

func scalarNode(tag, value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: value}
}

// entries yields the keys and values of a mapping.
func entries(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i+1 < len(mapping.Content); i += 2 {
			if !yield(mapping.Content[i], mapping.Content[i+1]) {
				return
			}
		}
	}
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

func isMergeKey(key *yaml.Node) bool { return key.Tag == "!!merge" }
