// Package classtest builds class files like protoc's, for tests that have no jars.
package classtest

import (
	"encoding/binary"
	"slices"
)

// Class returns a class whose static initializer has descriptor in chunks.
// Its pool has them in reverse, after a long constant and a string that is no chunk.
func Class(descriptor []byte) []byte {
	var p pool
	p.addUTF8([]byte("internalBuildGeneratedFileFrom"))
	methodName := p.addUTF8([]byte("<clinit>"))
	attributeName := p.addUTF8([]byte("Code"))
	p.addLong()
	p.addString([]byte("FieldName"))

	code := []byte{0x4b, 0xb1} // astore_0, return
	for _, chunk := range slices.Backward(slices.Collect(slices.Chunk(descriptor, 400))) {
		load := appendU16([]byte{0x59, 0x10, 0, 0x13}, p.addString(chunk)) // dup, bipush, ldc_w
		code = slices.Concat(load, []byte{0x53}, code)                     // aastore
	}
	code = append([]byte{0x04, 0xbd, 0, 1}, code...) // iconst_1, anewarray
	attribute := appendSized(make([]byte, 4), code)  // after the sizes of the stack and the locals

	class := []byte{0xca, 0xfe, 0xba, 0xbe, 0, 0, 0, 50}
	class = appendU16(class, p.slots+1)
	class = append(class, p.bytes...)
	class = appendU16(class, 0, 0, 0) // access flags, this class, superclass
	class = appendU16(class, 0, 0, 1) // no interfaces, no fields, one method
	const static = 8
	class = appendU16(class, static, methodName, methodName) // any constant will do for its type
	class = appendU16(class, 1, attributeName)               // it has one attribute
	return appendSized(class, attribute)
}

// A pool is a class's constants. Those of its methods that return a number give the new constant's index.
type pool struct {
	bytes []byte
	slots int
}

// addUTF8 takes each byte of value for one character.
func (p *pool) addUTF8(value []byte) int {
	var encoded []byte
	for _, b := range value {
		if b == 0 || b >= 0x80 {
			encoded = append(encoded, 0xc0|b>>6, 0x80|b&0x3f)
		} else {
			encoded = append(encoded, b)
		}
	}
	p.bytes = appendU16(append(p.bytes, 1), len(encoded))
	p.bytes = append(p.bytes, encoded...)
	p.slots++
	return p.slots
}

func (p *pool) addString(value []byte) int {
	index := p.addUTF8(value)
	p.bytes = appendU16(append(p.bytes, 8), index)
	p.slots++
	return p.slots
}

func (p *pool) addLong() {
	p.bytes = append(p.bytes, 5, 0, 0, 0, 0, 0, 0, 0, 0)
	p.slots += 2
}

func appendU16(dst []byte, numbers ...int) []byte {
	for _, n := range numbers {
		dst = binary.BigEndian.AppendUint16(dst, uint16(n))
	}
	return dst
}

func appendSized(dst, data []byte) []byte {
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(data)))
	return append(dst, data...)
}
