package wire

import (
	"bytes"
	"errors"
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

func FuzzSkippingHidesNoWantedFieldAndNoFault(f *testing.F) {
	for _, seed := range []string{
		"\x08\x01\x12\x02ab\x18\x01", "\x08\x81\x01\x12\x05ab", "\x00\x01\x18\x01", "\x0d\x81\x82\x83\x84\x18\x01",
		"\x80\x01\x81\x01\x80\x04\x01", "\x0b\x0c\x18\x01", "\x0d\x01\x02", "\x08\x80\x80", "\x12\x80\x80",
		"\x12\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x18\x01", "\x09\x01\x02\x03\x04\x05\x06\x07\x08\x18\x01",
	} {
		f.Add([]byte(seed), uint64(Only(3)))
	}
	f.Fuzz(func(t *testing.T, message []byte, bits uint64) {
		wanted := Set(bits)
		walk := func(next func(*Scanner) bool) (found []byte, err error) {
			s := Scan(message)
			for next(&s) {
				if s.Number >= 64 || wanted&Only(s.Number) != 0 {
					found = append(found, s.Raw...)
				}
			}
			return found, s.Err
		}
		want, wantErr := walk((*Scanner).Next)
		got, err := walk(func(s *Scanner) bool { return s.NextOf(wanted) })
		if !bytes.Equal(got, want) || !errors.Is(err, wantErr) {
			t.Errorf("%x gave %x and %v, want %x and %v", message, got, err, want, wantErr)
		}
	})
}
