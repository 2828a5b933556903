package classfile_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/schemas/internal/classfile"
	"github.com/yarngate/yarngate/schemas/internal/classfile/classtest"
)

func everyByte() []byte {
	var all []byte
	for i := range 1000 {
		all = append(all, byte(i))
	}
	return all
}

func TestDescriptorFollowsTheCodeAndKeepsEveryByte(t *testing.T) {
	got, err := classfile.Descriptor(classtest.Class(everyByte()))
	if err != nil || !bytes.Equal(got, everyByte()) {
		t.Errorf("got %d bytes, %v", len(got), err)
	}
}

func TestOtherClassesHoldNothing(t *testing.T) {
	class := bytes.Replace(classtest.Class([]byte("x")), []byte("internalBuild"), []byte("somethingElse"), 1)
	if got, err := classfile.Descriptor(class); got != nil || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestACutClassIsAnError(t *testing.T) {
	class := classtest.Class(everyByte())
	for size := 60; size < len(class); size++ {
		if _, err := classfile.Descriptor(class[:size]); err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Fatalf("cut to %d of %d bytes: %v", size, len(class), err)
		}
	}
}

func FuzzDescriptor(f *testing.F) {
	f.Add(classtest.Class(everyByte()[:500]))
	f.Fuzz(func(t *testing.T, class []byte) {
		got, err := classfile.Descriptor(class)
		if len(got) > 4<<20 || (got != nil && err != nil) {
			t.Fatalf("got %d bytes, %v", len(got), err)
		}
	})
}
