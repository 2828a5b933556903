// Package wire reads and writes protobuf fields in place, for paths that must not build a message tree.
package wire

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed reports bytes that are not a protobuf message.
var ErrMalformed = errors.New("malformed protobuf message")

// Number is a field's number.
type Number = protowire.Number

// A Scanner walks the fields of one message. Its slices alias that message.
type Scanner struct {
	Number Number
	Type   protowire.Type
	Int    uint64 // the value of a varint field
	Bytes  []byte // the value of a length-delimited or fixed-width field
	Raw    []byte // the whole field, tag included
	Err    error
	rest   []byte
}

// Scan starts before the first field of message. Call it before the loop: Go copies a variable that a for statement
// declares at every turn, which costs more than Next does.
func Scan(message []byte) Scanner { return Scanner{rest: message} }

// Next moves to the next field. It returns false at the end, and on an error, which it leaves in Err.
func (s *Scanner) Next() bool {
	rest := s.rest
	if len(rest) == 0 {
		return false
	}
	// Most fields have a tag of one or two bytes, and a value or a length of one.
	tag, at := uint(rest[0]), 1
	if tag >= 0x80 && len(rest) > 1 {
		tag = tag&0x7f | uint(rest[1])<<7
		at = 2
	}
	if at >= len(rest) || tag < 8 || rest[at-1]|rest[at] >= 0x80 {
		return s.nextLong()
	}
	end := at + 1
	switch protowire.Type(tag & 7) {
	case protowire.VarintType:
		s.Int = uint64(rest[at])
		s.Bytes = nil
	case protowire.BytesType:
		if end += int(rest[at]); end > len(rest) {
			return s.nextLong()
		}
		s.Int = 0
		s.Bytes = rest[at+1 : end]
	default:
		return s.nextLong()
	}
	s.Number = Number(tag >> 3)
	s.Type = protowire.Type(tag & 7)
	s.Raw, s.rest = rest[:end], rest[end:]
	return true
}

// nextLong reads a field of any form.
func (s *Scanner) nextLong() bool {
	number, kind, tag := protowire.ConsumeTag(s.rest)
	size := -1
	if tag > 0 && number <= protowire.MaxValidNumber {
		s.Int = 0
		s.Bytes = nil
		switch value := s.rest[tag:]; kind {
		case protowire.VarintType:
			s.Int, size = protowire.ConsumeVarint(value)
		case protowire.BytesType:
			s.Bytes, size = protowire.ConsumeBytes(value)
		case protowire.Fixed32Type, protowire.Fixed64Type:
			size = protowire.ConsumeFieldValue(number, kind, value)
			s.Bytes = value[:max(size, 0)]
		default: // Hadoop uses no groups, and refusing them keeps the walk free of recursion
		}
	}
	if size < 0 {
		s.rest = nil
		s.Err = ErrMalformed
		return false
	}
	s.Number = number
	s.Type = kind
	s.Raw, s.rest = s.rest[:tag+size], s.rest[tag+size:]
	return true
}

// Is tells whether the current field has this number and wire type. With another type it is an unknown field.
func (s *Scanner) Is(number Number, kind protowire.Type) bool {
	return s.Number == number && s.Type == kind
}

// Check reports whether the top level of message is well formed. The getters below stop quietly where it is not.
func Check(message []byte) error {
	s := Scan(message)
	for s.Next() { // walking is the check
	}
	return s.Err
}

// Int returns the value of a varint field.
func Int(message []byte, number Number) (value uint64, found bool) {
	s := Scan(message)
	for s.NextOf(Only(number)) {
		if s.Is(number, protowire.VarintType) {
			value = s.Int
			found = true
		}
	}
	return value, found
}

// Bytes returns the value of a string or bytes field, or nil if it is absent.
func Bytes(message []byte, number Number) (value []byte) {
	s := Scan(message)
	for s.NextOf(Only(number)) {
		if s.Is(number, protowire.BytesType) {
			value = s.Bytes
		}
	}
	return value
}

// Message follows a path of message fields, and returns nil if one is absent.
// Repeats of a field are merged, as protobuf requires.
func Message(message []byte, path ...Number) []byte {
	for _, number := range path {
		var merged []byte
		s := Scan(message)
		for s.NextOf(Only(number)) {
			if !s.Is(number, protowire.BytesType) {
				continue
			}
			if merged == nil {
				merged = slices.Clip(s.Bytes) // so that an append copies
			} else {
				merged = append(merged, s.Bytes...)
			}
		}
		message = merged
	}
	return message
}

// Repeated returns every value of a length-delimited field.
func Repeated(message []byte, number Number) (values [][]byte) {
	s := Scan(message)
	for s.NextOf(Only(number)) {
		if s.Is(number, protowire.BytesType) {
			values = append(values, s.Bytes)
		}
	}
	return values
}

// AppendInt appends a varint field. A negative value takes ten bytes, as in int32 and int64 fields.
func AppendInt[T ~int | ~int32 | ~int64 | ~uint32 | ~uint64](dst []byte, number Number, value T) []byte {
	return protowire.AppendVarint(protowire.AppendTag(dst, number, protowire.VarintType), uint64(value))
}

// AppendBytes appends a string, bytes or message field.
func AppendBytes[T string | []byte](dst []byte, number Number, value T) []byte {
	dst = protowire.AppendTag(dst, number, protowire.BytesType)
	return append(protowire.AppendVarint(dst, uint64(len(value))), value...)
}

// Delimit puts a varint length in front of dst[start:], whose size was not known when it was begun.
func Delimit(dst []byte, start int) []byte {
	var prefix [10]byte
	return slices.Insert(dst, start, protowire.AppendVarint(prefix[:0], uint64(len(dst)-start))...)
}

// AppendJoined appends one field whose bytes are in two parts, and allocates at most once.
func AppendJoined(dst []byte, number Number, first, second []byte) []byte {
	size := len(first) + len(second)
	dst = slices.Grow(dst, protowire.SizeTag(number)+protowire.SizeBytes(size))
	dst = protowire.AppendTag(dst, number, protowire.BytesType)
	return append(append(protowire.AppendVarint(dst, uint64(size)), first...), second...)
}
