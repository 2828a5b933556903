package credentials

import (
	"bytes"
	"strings"
	"testing"
)

var (
	long        = strings.Repeat("i", 300)
	firstFormat = "HDTS\x00\x01\x01a\x8e\x01\x2c" + long + "\x01p\x01K\x01s\x01\x01b\x03key"
	protobuf    = "HDTS\x01\xca\x02\x0a\xbd\x02\x0a\x01a\x12\xb7\x02\x0a\xac\x02" + long +
		"\x12\x01p\x1a\x01K\x22\x00" + "\x12\x08\x0a\x01b\x1a\x03key"
)

func TestBothFormats(t *testing.T) {
	for data, service := range map[string]string{firstFormat: "\x01s", protobuf: "\x00"} {
		c, err := Parse([]byte(data))
		if err != nil {
			t.Fatal(err)
		}
		if got := string(c.Encode()); got != strings.Replace(firstFormat, "\x01s", service, 1) {
			t.Errorf("got %q", got)
		}
		for size := 1; size < len(data); size++ {
			if _, err := Parse([]byte(data[:size])); err == nil {
				t.Errorf("the first %d bytes were taken for a file", size)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(firstFormat))
	f.Add([]byte(protobuf))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := Parse(data); err == nil {
			if again, err := Parse(c.Encode()); err != nil || !bytes.Equal(again.Encode(), c.Encode()) {
				t.Fatal(c, again, err)
			}
		}
	})
}
