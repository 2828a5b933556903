package constraint

import (
	"slices"
	"strings"
)

// An Index finds the nodes that satisfy an expression, without visiting each node. It is never changed.
type Index struct {
	all     Set
	columns map[string]*column // by attribute, in lower case
}

// A column lists the nodes that have one attribute, sorted by its value. So the nodes that satisfy a comparison are a
// range of the list, and a range is the difference between two prefixes. Every stride-th prefix is kept as a set,
// so a comparison visits fewer than two strides of nodes.
type column struct {
	nodes    []uint32
	values   []value // the distinct values, in order
	starts   []int   // where in nodes each of values begins, and then len(nodes)
	prefixes []Set   // prefixes[i] is the set of nodes[:i*stride]
	truthy   Set     // the nodes that satisfy the attribute's bare name
}

const stride = 128

// A cell is one node's value of one attribute.
type cell struct {
	*value
	node uint32
}

// NewIndex takes each node's attributes. A value that does not suit its attribute's type counts as absent.
func NewIndex(nodes []map[string]string, types Types) *Index {
	index := &Index{all: NewSet(len(nodes)), columns: map[string]*column{}}
	cells := map[*column][]cell{}
	parse := memoizedParser(types)
	for node, attributes := range nodes {
		index.all.Add(node)
		for name, text := range attributes {
			name = strings.ToLower(name)
			c := index.columns[name]
			if c == nil {
				c = &column{truthy: NewSet(len(nodes))}
				index.columns[name] = c
			}
			v := parse(name, text)
			if v == nil {
				continue
			}
			cells[c] = append(cells[c], cell{v, uint32(node)})
			if !isFalse(text) {
				c.truthy.Add(node)
			}
		}
	}
	for _, c := range index.columns {
		c.fill(cells[c], len(nodes))
	}
	return index
}

// memoizedParser parses each distinct value once, since many nodes share it. It gives nil for an invalid value.
func memoizedParser(types Types) func(name, text string) *value {
	parsed := map[[2]string]*value{}
	return func(name, text string) *value {
		key := [2]string{name, text}
		if known := parsed[key]; known != nil {
			return known
		}
		v, err := types.parse(name, text)
		if err != nil {
			return nil
		}
		parsed[key] = &v
		return &v
	}
}

func (c *column) fill(cells []cell, nodeCount int) {
	slices.SortFunc(cells, func(a, b cell) int { return a.compare(*b.value) })
	prefix := NewSet(nodeCount)
	c.prefixes = []Set{slices.Clone(prefix)}
	for i, cell := range cells {
		if i == 0 || cell.compare(*cells[i-1].value) != 0 {
			c.values = append(c.values, *cell.value)
			c.starts = append(c.starts, i)
		}
		c.nodes = append(c.nodes, cell.node)
		prefix.Add(int(cell.node))
		if len(c.nodes)%stride == 0 {
			c.prefixes = append(c.prefixes, slices.Clone(prefix))
		}
	}
	c.starts = append(c.starts, len(cells))
}

// Match returns a new set of the nodes that satisfy e. All of them satisfy a nil one.
func (index *Index) Match(e *Expression) Set {
	if e == nil {
		return slices.Clone(index.all)
	}
	return index.match(e.root)
}

func (index *Index) match(t *term) Set {
	if len(t.operands) == 0 {
		return index.test(t)
	}
	set := index.match(t.operands[0])
	if t.operator == "!" {
		set.flipAll(index.all)
	}
	for _, operand := range t.operands[1:] {
		if t.operator == "&&" {
			set.Keep(index.match(operand))
		} else {
			set.addAll(index.match(operand))
		}
	}
	return set
}

// test returns a new set of the nodes that satisfy a test of one attribute.
func (index *Index) test(t *term) Set {
	set := make(Set, len(index.all))
	c := index.columns[t.name]
	if c == nil {
		return set
	}
	if t.operator == "" {
		copy(set, c.truthy)
		return set
	}
	for _, v := range t.values {
		from, to := c.rangeOf(t.operator, v)
		// A list may name a value twice, and a second flip would remove its nodes again.
		if from < to && !set.Has(int(c.nodes[from])) {
			c.flipPrefix(set, from)
			c.flipPrefix(set, to)
		}
	}
	return set
}

// rangeOf returns the part of c.nodes whose values satisfy a comparison with v.
func (c *column) rangeOf(operator string, v value) (from, to int) {
	at, found := slices.BinarySearchFunc(c.values, v, value.compare)
	equalFrom := c.starts[at]
	equalTo := equalFrom
	if found {
		equalTo = c.starts[at+1]
	}
	switch operator {
	case "<":
		return 0, equalFrom
	case "<=":
		return 0, equalTo
	case ">":
		return equalTo, len(c.nodes)
	case ">=":
		return equalFrom, len(c.nodes)
	default:
		return equalFrom, equalTo
	}
}

// flipPrefix flips c.nodes[:count] in the set. Two such flips leave only the range between them flipped.
func (c *column) flipPrefix(set Set, count int) {
	strides := count / stride
	set.flipAll(c.prefixes[strides])
	for _, node := range c.nodes[strides*stride : count] {
		set.flip(node)
	}
}
