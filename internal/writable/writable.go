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

// CutVLong undoes [AppendVLong].
func CutVLong(data []byte) (value uint64, rest []byte, ok bool) {
	if len(data) == 0 {
		return 0, nil, false
	} else if data[0] <= 127 {
		return uint64(data[0]), data[1:], true
	}
	size := 0x90 - int(data[0])
	if size < 1 || size > 8 || size >= len(data) {
		return 0, nil, false
	}
	for _, b := range data[1 : 1+size] {
		value = value<<8 | uint64(b)
	}
	return value, data[1+size:], true
}

// CutText undoes [AppendText].
func CutText(data []byte) (text, rest []byte, ok bool) {
	length, data, ok := CutVLong(data)
	if !ok || length > uint64(len(data)) {
		return nil, nil, false
	}
	return data[:length], data[length:], true
}
