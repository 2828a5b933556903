package wire

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

// The scanner's short cut must read every message as the library does.
func FuzzScanner(f *testing.F) {
	for _, seed := range []string{
		"\x08\x01\x12\x02ab\x12\x00", "\x12\x05ab", "\x00\x01", "\x0d\x01\x02\x03\x04", "\x80\x01\x81\x01", "\x0b\x0c",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		for s := Scan(message); len(message) > 0; {
			number, kind, size := protowire.ConsumeField(message)
			valid := size > 0 && number.IsValid() && kind != protowire.StartGroupType
			if s.Next() != valid || !valid && s.Err == nil {
				t.Fatalf("%x: the library's verdict is %t, and ours %v", message, valid, s.Err)
			} else if !valid {
				return
			}
			_, _, tag := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeVarint(message[tag:])
			content, _ := protowire.ConsumeBytes(message[tag:])
			sameField := s.Number == number && s.Type == kind && bytes.Equal(s.Raw, message[:size])
			sameInt := kind != protowire.VarintType || s.Int == value
			sameBytes := kind != protowire.BytesType || s.Bytes != nil && bytes.Equal(s.Bytes, content)
			if !sameField || !sameInt || !sameBytes {
				t.Fatalf("%x was read as %+v", message, s)
			}
			message = message[size:]
		}
	})
}
