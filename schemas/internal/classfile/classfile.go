// Package classfile finds the protobuf descriptor that protoc embeds in a generated Java class.
// The layout it reads is chapter 4 of the Java Virtual Machine Specification.
package classfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// marker is the method that receives the descriptor. Shading renames its class but not the method.
const marker = "internalBuildGeneratedFileFrom"

// maxDescriptor stops a small class from repeating one long constant without end.
// Hadoop's largest descriptor is under 32 KiB.
const maxDescriptor = 4 << 20

var errCut = errors.New("the class file is cut short")

// Descriptor returns the serialized FileDescriptorProto in a class, or nil if the class holds none.
func Descriptor(class []byte) ([]byte, error) {
	if !bytes.Contains(class, []byte(marker)) {
		return nil, nil
	}
	r := &reader{rest: class}
	if !bytes.Equal(r.take(4), []byte{0xca, 0xfe, 0xba, 0xbe}) {
		return nil, errors.New("not a Java class file")
	}
	r.take(4) // version
	pool, err := readPool(r)
	if err != nil {
		return nil, err
	}
	r.take(6)           // access flags, this class, superclass
	r.take(2 * r.u16()) // interfaces
	// The fields come first, and then the methods.
	readMembers(r, pool)
	code := readMembers(r, pool)
	if r.cut {
		return nil, errCut
	}
	if code == nil {
		return nil, nil
	}
	return joinStrings(code, pool)
}

// reader returns zeros once it has run out, so that callers check for a cut only once.
type reader struct {
	rest []byte
	cut  bool
}

func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.rest) {
		r.rest = nil
		r.cut = true
		return nil
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) number(size int) int {
	var padded [4]byte
	copy(padded[4-size:], r.take(size))
	return int(binary.BigEndian.Uint32(padded[:]))
}

func (r *reader) u8() int  { return r.number(1) }
func (r *reader) u16() int { return r.number(2) }
func (r *reader) u32() int { return r.number(4) }

// pool holds the two kinds of constant that matter here, by index.
type pool struct {
	utf8    map[int][]byte
	strings map[int]int
}

func readPool(r *reader) (pool, error) {
	p := pool{utf8: map[int][]byte{}, strings: map[int]int{}}
	count := r.u16()
	for i := 1; i < count; i++ {
		switch tag := r.u8(); tag {
		case 1: // Utf8
			p.utf8[i] = r.take(r.u16())
		case 8: // String
			p.strings[i] = r.u16()
		case 7, 16, 19, 20: // Class, MethodType, Module, Package
			r.take(2)
		case 15: // MethodHandle
			r.take(3)
		case 3, 4, 9, 10, 11, 12, 17, 18: // Integer, Float, the three references, NameAndType, the two dynamic ones
			r.take(4)
		case 5, 6: // Long and Double, which take two slots
			r.take(8)
			i++
		default:
			if r.cut {
				return p, errCut
			}
			return p, fmt.Errorf("constant %d has the unknown tag %d", i, tag)
		}
	}
	return p, nil
}

// readMembers reads a table of fields or methods, and returns the static initializer's code if it is there.
func readMembers(r *reader, p pool) (initializer []byte) {
	for members := r.u16(); members > 0 && !r.cut; members-- {
		r.take(2) // access flags
		name := p.utf8[r.u16()]
		r.take(2) // type
		for attributes := r.u16(); attributes > 0 && !r.cut; attributes-- {
			kind := p.utf8[r.u16()]
			attribute := &reader{rest: r.take(r.u32())}
			if string(name) == "<clinit>" && string(kind) == "Code" {
				attribute.take(4) // stack and locals
				initializer = attribute.take(attribute.u32())
			}
		}
	}
	return initializer
}

// joinStrings follows `String[] descriptorData = {...}`, with which every generated initializer opens.
// It follows the code because the pool also holds other strings. Any other opening is not protoc's.
func joinStrings(code []byte, p pool) ([]byte, error) {
	var descriptor []byte
	r := &reader{rest: code}
	for !r.cut {
		var constant int
		switch op := r.u8(); {
		case op == 0x12: // ldc
			constant = r.u8()
		case op == 0x13: // ldc_w
			constant = r.u16()
		case op == 0x4b: // astore_0
			return descriptor, nil
		case op >= 0x03 && op <= 0x08, op == 0x53, op == 0x59: // iconst, aastore, dup
			continue
		case op == 0x10: // bipush
			r.take(1)
			continue
		case op == 0x11, op == 0xbd: // sipush, anewarray
			r.take(2)
			continue
		default:
			return nil, nil
		}
		index, ok := p.strings[constant]
		if !ok {
			return nil, nil
		}
		var err error
		if descriptor, err = appendLatin1(descriptor, p.utf8[index]); err != nil {
			return nil, err
		}
		if len(descriptor) > maxDescriptor {
			return nil, fmt.Errorf("the descriptor is over the limit of %d bytes", maxDescriptor)
		}
	}
	return nil, nil
}

// appendLatin1 decodes modified UTF-8 in which every character stands for one byte.
func appendLatin1(dst, text []byte) ([]byte, error) {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c < 0x80:
			dst = append(dst, c)
		case c&0xfc == 0xc0 && i+1 < len(text):
			i++
			dst = append(dst, c<<6|text[i]&0x3f)
		default:
			return nil, errors.New("the descriptor holds a character that is not a byte")
		}
	}
	return dst, nil
}
