// Package classtest builds class files like protoc's, for tests that have no jars.
package classtest

import (
	"encoding/binary"
	"slices"
)

// Class returns a class whose static initializer holds descriptor in chunks.
// Its pool has them in reverse, after a long constant and a string that is no chunk.
func Class(descriptor []byte) []byte {
	u16 := func(dst []byte, n int) []byte { return binary.BigEndian.AppendUint16(dst, uint16(n)) }
	var pool []byte
	slots := 0
	text := func(value []byte) int {
		var encoded []byte
		for _, b := range value {
			if b == 0 || b >= 0x80 {
				encoded = append(encoded, 0xc0|b>>6, 0x80|b&0x3f)
			} else {
				encoded = append(encoded, b)
			}
		}
		pool = append(u16(append(pool, 1), len(encoded)), encoded...)
		slots++
		return slots
	}
	str := func(value []byte) int {
		index := text(value)
		pool = u16(append(pool, 8), index)
		slots++
		return slots
	}
	text([]byte("internalBuildGeneratedFileFrom"))
	name, attribute := text([]byte("<clinit>")), text([]byte("Code"))
	pool, slots = append(pool, 5, 0, 0, 0, 0, 0, 0, 0, 0), slots+2
	str([]byte("FieldName"))

	code := []byte{0x4b, 0xb1} // astore_0, return
	for _, chunk := range slices.Backward(slices.Collect(slices.Chunk(descriptor, 400))) {
		code = slices.Concat(u16([]byte{0x59, 0x10, 0, 0x13}, str(chunk)), []byte{0x53}, code) // dup, bipush, ldc_w, aastore
	}
	code = append([]byte{0x04, 0xbd, 0, 1}, code...) // iconst_1, anewarray
	body := append(binary.BigEndian.AppendUint32(make([]byte, 4), uint32(len(code))), code...)

	class := append(u16([]byte{0xca, 0xfe, 0xba, 0xbe, 0, 0, 0, 50}, slots+1), pool...)
	class = u16(append(class, make([]byte, 10)...), 1) // no interfaces or fields, and one method
	class = u16(u16(u16(u16(u16(class, 8), name), name), 1), attribute)
	return append(binary.BigEndian.AppendUint32(class, uint32(len(body))), body...)
}
