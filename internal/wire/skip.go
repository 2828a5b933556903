package wire

import "google.golang.org/protobuf/encoding/protowire"

// A Set has field numbers. Those from 64 on are in every set.
type Set uint64

// Every has all numbers.
const Every = ^Set(0)

// Only returns the set of one number.
func Only(number Number) Set { return 1 << uint(number) }

// NextOf is Next, but may pass over sound fields that are not wanted, which costs much less than reading them.
func (s *Scanner) NextOf(wanted Set) bool {
	s.rest = skip(s.rest, wanted)
	return s.Next()
}

// skip stops at the first field that is wanted, or is at all unusual.
func skip(message []byte, wanted Set) []byte {
	for len(message) > 2 {
		tag, at := uint(message[0]), 1
		if tag >= 0x80 {
			tag = tag&0x7f | uint(message[1])<<7
			at = 2
		}
		if number := tag >> 3; number == 0 || number >= 64 || wanted&(1<<number) != 0 {
			return message
		}
		value, size := uint64(message[at]), 1
		if value >= 0x80 {
			value, size = protowire.ConsumeVarint(message[at:])
		}
		switch kind := protowire.Type(tag & 7); {
		case kind == protowire.Fixed32Type:
			size = 4
		case kind == protowire.BytesType && size > 0 && value < uint64(len(message)):
			size += int(value)
		case kind != protowire.VarintType || size < 0:
			return message
		}
		if at+size > len(message) {
			return message
		}
		message = message[at+size:]
	}
	return message
}
