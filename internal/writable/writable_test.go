package writable

import (
	"math"
	"testing"
)

func TestVLongs(t *testing.T) {
	for value, encoded := range map[uint64]string{
		0:             "\x00",
		127:           "\x7f",
		128:           "\x8f\x80",
		255:           "\x8f\xff",
		256:           "\x8e\x01\x00",
		math.MaxInt64: "\x88\x7f\xff\xff\xff\xff\xff\xff\xff",
	} {
		if got := AppendVLong(nil, value); string(got) != encoded {
			t.Errorf("%d is written as %x, want %x", value, got, encoded)
		}
		if got, rest, ok := CutVLong([]byte(encoded + "rest")); !ok || got != value || string(rest) != "rest" {
			t.Errorf("%x is read as %d, %q, %t", encoded, got, rest, ok)
		}
		for size := range len(encoded) {
			if _, _, ok := CutVLong([]byte(encoded[:size])); ok {
				t.Errorf("the first %d bytes of %x were taken for a number", size, encoded)
			}
		}
	}
}

func TestNegativeVLongsAreRefused(t *testing.T) {
	for _, encoded := range []string{"\xff", "\x90", "\x87\x80" + "more bytes"} {
		if value, _, ok := CutVLong([]byte(encoded)); ok {
			t.Errorf("%x is read as %d", encoded, value)
		}
	}
}

func TestText(t *testing.T) {
	encoded := AppendText(nil, "abc")
	if text, rest, ok := CutText(append(encoded, 'd')); !ok || string(text) != "abc" || string(rest) != "d" {
		t.Errorf("got %q, %q, %t", text, rest, ok)
	}
	if text, _, ok := CutText(encoded[:3]); ok {
		t.Errorf("a text that is cut short is read as %q", text)
	}
}
