package constraint

import (
	"iter"
	"maps"
	"math/bits"
	"slices"
	"strings"
)

// A Set holds nodes by their numbers, a bit each. Sets that meet are of one size.
type Set []uint64

// NewSet returns an empty set with room for so many nodes.
func NewSet(nodes int) Set { return make(Set, (nodes+63)/64) }

// Add puts a node in the set.
func (s Set) Add(node int) { s[node/64] |= 1 << (node % 64) }

// Has tells whether a node is in the set.
func (s Set) Has(node int) bool { return s[node/64]&(1<<(node%64)) != 0 }

// Keep removes the nodes that other lacks, and returns s. A nil other lacks all.
func (s Set) Keep(other Set) Set {
	if other == nil {
		clear(s)
	}
	for i, word := range other {
		s[i] &= word
	}
	return s
}

// Len counts the nodes.
func (s Set) Len() (count int) {
	for _, word := range s {
		count += bits.OnesCount64(word)
	}
	return count
}

// All yields the nodes in order.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

func (s Set) flip(other Set) {
	for i, word := range other {
		s[i] ^= word
	}
}

// An Index answers an expression over any number of nodes without visiting each. It is never changed.
type Index struct {
	all     Set
	columns map[string]*column
}

// A column has the nodes with one attribute in the order of their values, so every comparison is a range of it.
type column struct {
	nodes    []int32
	values   []value // each once
	starts   []int   // where in nodes each value begins, and then the end
	prefixes []Set   // prefixes[i] holds nodes[:i*stride]
	truthy   Set
}

type cell struct {
	*value
	node int32
}

const stride = 128

// NewIndex takes each node's attributes. A value that does not suit its attribute's type counts as absent.
func NewIndex(nodes []map[string]string, types Types) *Index {
	index := &Index{all: NewSet(len(nodes)), columns: map[string]*column{}}
	parsed, cells := map[[2]string]*value{}, map[*column][]cell{}
	for node, attributes := range nodes {
		index.all.Add(node)
		for name, text := range attributes {
			name = strings.ToLower(name)
			if index.columns[name] == nil {
				index.columns[name] = &column{truthy: NewSet(len(nodes))}
			}
			c, key := index.columns[name], [2]string{name, text}
			if _, seen := parsed[key]; !seen {
				if v, err := types.parse(name, text); err == nil {
					parsed[key] = &v
				}
			}
			if v := parsed[key]; v != nil {
				if cells[c] = append(cells[c], cell{v, int32(node)}); !isFalse(text) {
					c.truthy.Add(node)
				}
			}
		}
	}
	for _, c := range index.columns {
		c.fill(cells[c], NewSet(len(nodes)))
	}
	return index
}

func (c *column) fill(cells []cell, prefix Set) {
	slices.SortFunc(cells, func(a, b cell) int { return a.compare(*b.value) })
	c.prefixes = []Set{slices.Clone(prefix)}
	for i, cell := range cells {
		if i == 0 || cell.compare(*cells[i-1].value) != 0 {
			c.values, c.starts = append(c.values, *cell.value), append(c.starts, i)
		}
		c.nodes = append(c.nodes, cell.node)
		if prefix.Add(int(cell.node)); len(c.nodes)%stride == 0 {
			c.prefixes = append(c.prefixes, slices.Clone(prefix))
		}
	}
	c.starts = append(c.starts, len(cells))
}

// Names lists the attributes that some node has, in lower case.
func (index *Index) Names() []string { return slices.Sorted(maps.Keys(index.columns)) }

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
		set.flip(index.all)
	}
	for _, operand := range t.operands[1:] {
		if other := index.match(operand); t.operator == "&&" {
			set.Keep(other)
		} else {
			set.addAll(other)
		}
	}
	return set
}

func (s Set) addAll(other Set) {
	for i, word := range other {
		s[i] |= word
	}
}

func (index *Index) test(t *term) Set {
	set, c := make(Set, len(index.all)), index.columns[t.name]
	if c == nil {
		return set
	} else if t.operator == "" {
		return append(set[:0], c.truthy...)
	}
	for _, v := range t.values {
		at, found := slices.BinarySearchFunc(c.values, v, value.compare)
		below, upTo := c.starts[at], c.starts[at]
		if found {
			upTo = c.starts[at+1]
		}
		from, to := below, upTo
		switch t.operator {
		case "<":
			from, to = 0, below
		case "<=":
			from = 0
		case ">":
			from, to = upTo, len(c.nodes)
		case ">=":
			to = len(c.nodes)
		}
		if from < to && !set.Has(int(c.nodes[from])) { // a list may name a value twice
			c.flipPrefix(set, from)
			c.flipPrefix(set, to)
		}
	}
	return set
}

// flipPrefix flips so many of the first nodes. Two such flips leave the range between them.
func (c *column) flipPrefix(set Set, count int) {
	set.flip(c.prefixes[count/stride])
	for _, node := range c.nodes[count/stride*stride : count] {
		set[node>>6] ^= 1 << (node & 63)
	}
}
