// Package writable has the two pieces of Hadoop's older serialization that tokens still use.
package writable

import "math/bits"

// AppendVLong appends a value that is not negative: itself if small, else a length marker and big-endian bytes.
func AppendVLong(dst []byte, value uint64) []byte {
	if value <= 127 {
		return append(dst, byte(value))
	}
	size := (bits.Len64(value) + 7) / 8
	dst = append(dst, byte(0x90-size))
	for size > 0 {
		size--
		dst = append(dst, byte(value>>(8*size)))
	}
	return dst
}

// AppendText appends bytes after their length.
func AppendText[T string | []byte](dst []byte, text T) []byte {
	return append(AppendVLong(dst, uint64(len(text))), text...)
}

// CutText undoes [AppendText].
func CutText(data []byte) (text, rest []byte, ok bool) {
	if len(data) == 0 {
		return nil, nil, false
	}
	length, data := uint64(data[0]), data[1:]
	if length > 127 {
		size := 0x90 - int(length)
		if size < 1 || size > 4 || size > len(data) {
			return nil, nil, false
		}
		length = 0
		for _, b := range data[:size] {
			length = length<<8 | uint64(b)
		}
		data = data[size:]
	}
	if length > uint64(len(data)) {
		return nil, nil, false
	}
	return data[:length], data[length:], true
}
