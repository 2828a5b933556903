package constraint

import (
	"iter"
	"math/bits"
)

// A Set has a bit for each node, by the node's number. Sets that are combined must be of the same size.
type Set []uint64

// NewSet returns an empty set with room for so many nodes.
func NewSet(nodes int) Set { return make(Set, (nodes+63)/64) }

// Add puts a node in the set.
func (s Set) Add(node int) { s[node/64] |= 1 << (node % 64) }

// Has tells whether a node is in the set.
func (s Set) Has(node int) bool { return s[node/64]&(1<<(node%64)) != 0 }

// Keep removes the nodes that are not in other, and returns s. A nil other is an empty set.
func (s Set) Keep(other Set) Set {
	if other == nil {
		clear(s)
	}
	for i, word := range other {
		s[i] &= word
	}
	return s
}

// Overlaps tells whether the sets have a node in common. A nil other is an empty set.
func (s Set) Overlaps(other Set) bool {
	for i, word := range other {
		if s[i]&word != 0 {
			return true
		}
	}
	return false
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
			for word != 0 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
				word &= word - 1 // clears the lowest bit that is set
			}
		}
	}
}

func (s Set) addAll(other Set) {
	for i, word := range other {
		s[i] |= word
	}
}

// flip adds a node that is not in the set, and removes one that is.
func (s Set) flip(node uint32) { s[node/64] ^= 1 << (node % 64) }

func (s Set) flipAll(other Set) {
	for i, word := range other {
		s[i] ^= word
	}
}
