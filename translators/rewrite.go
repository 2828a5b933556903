package translators

import (
	"fmt"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
)

var errTooDeep = fmt.Errorf("messages are nested more than %d deep", yarn.MaxDepth)

// run translates a message. One that needs no change is returned as it is, with no allocation.
func (p *plan) run(message []byte, info *CallInfo) ([]byte, error) {
	if !p.changes(message, 0) {
		return message, nil
	}
	if info == nil {
		info = &CallInfo{}
	}
	return p.rewrite(make([]byte, 0, len(message)+64), message, info, 0)
}

// changes tells whether a message must be rewritten. It may be true for one that rewrite leaves as it is.
// It is true for a message that is malformed or must be refused, so that rewrite reports the error.
func (p *plan) changes(message []byte, depth int) bool {
	if p.work != sometimes {
		return p.work == always
	}
	field := wire.Scan(message)
	for field.NextOf(p.checked) {
		var s *step
		if int(field.Number) < len(p.low) {
			s = p.low[field.Number]
		} else {
			s = p.steps[field.Number]
		}
		switch {
		case s == nil:
			if p.unknown != keep {
				return true
			}
		case s.moves(field.Number), s.kind != field.Type, depth >= yarn.MaxDepth:
			return true
		case s.needed && !s.asksNothing(&field):
			return true
		case s.nested != nil:
			if s.nested.changes(field.Bytes, depth+1) {
				return true
			}
		case s.kind == protowire.VarintType:
			if value, action := s.convert(field.Int, p.unknown); action != keep || value != field.Int {
				return true
			}
		}
	}
	return field.Err != nil
}

// rewrite appends the translation of a message to dst.
func (p *plan) rewrite(dst, message []byte, info *CallInfo, depth int) (_ []byte, err error) {
	if p.work == never {
		return append(dst, message...), nil
	}
	if depth > yarn.MaxDepth {
		return nil, errTooDeep
	}
	for _, prepare := range p.before {
		if message, err = prepare(message, info); err != nil {
			return nil, err
		}
	}
	field := wire.Scan(message)
	for err == nil && field.Next() {
		s := p.steps[field.Number]
		switch {
		case s != nil && s.kind == field.Type:
			dst, err = p.rewriteField(dst, s, &field, info, depth)
		case s != nil && s.isPacked(field.Type):
			dst, err = p.rewritePacked(dst, s, &field, info)
		case p.unknown == keep:
			dst = append(dst, field.Raw...)
		case p.unknown == refuse:
			feature := fmt.Sprintf("field %d of %s, which is in no schema that yarngate has", field.Number, p.name)
			err = &UnsupportedError{Feature: feature}
		}
	}
	if err != nil {
		return nil, err
	}
	if field.Err != nil {
		return nil, fmt.Errorf("%s: %w", p.name, field.Err)
	}
	for _, complete := range p.after {
		dst = complete(dst, message, info)
	}
	return dst, nil
}

func (p *plan) rewriteField(dst []byte, s *step, field *wire.Scanner, info *CallInfo, depth int) (_ []byte, err error) {
	if s.needed && !s.asksNothing(field) {
		return nil, &UnsupportedError{Feature: s.name}
	}
	if s.hoist != nil {
		if dst, err = s.hoist.rewrite(dst, field.Bytes, info, depth+1); err != nil {
			return nil, err
		}
	}
	if s.to == 0 {
		return dst, nil
	}
	// A parser merges repeats of a nested message, so each moved field can bring its own wrapper.
	if s.into != 0 {
		dst = protowire.AppendTag(dst, s.into, protowire.BytesType)
	}
	wrapped := len(dst)
	switch {
	case s.nested != nil:
		dst = protowire.AppendTag(dst, s.to, protowire.BytesType)
		start := len(dst)
		if dst, err = s.nested.rewrite(dst, field.Bytes, info, depth+1); err != nil {
			return nil, err
		}
		dst = wire.Delimit(dst, start)
	case s.kind == protowire.VarintType:
		value, action := s.convert(field.Int, p.unknown)
		if action == refuse {
			return nil, s.refusal(field.Int)
		}
		if action == keep {
			dst = wire.AppendInt(dst, s.to, value)
		}
	case s.kind == protowire.BytesType:
		dst = wire.AppendBytes(dst, s.to, field.Bytes)
	default:
		dst = append(protowire.AppendTag(dst, s.to, s.kind), field.Bytes...)
	}
	if s.into != 0 {
		dst = wire.Delimit(dst, wrapped)
	}
	return dst, nil
}

// isPacked tells whether a field that has come with this wire type is a packed list of numbers.
func (s *step) isPacked(kind protowire.Type) bool {
	return kind == protowire.BytesType && s.kind == protowire.VarintType && s.field.IsList()
}

// rewritePacked writes a packed list one value to a field, which every parser accepts.
func (p *plan) rewritePacked(dst []byte, s *step, field *wire.Scanner, info *CallInfo) (_ []byte, err error) {
	for packed := field.Bytes; err == nil && len(packed) > 0; {
		value, n := protowire.ConsumeVarint(packed)
		if n < 0 {
			return nil, fmt.Errorf("%s: %w", s.name, wire.ErrMalformed)
		}
		packed = packed[n:]
		dst, err = p.rewriteField(dst, s, &wire.Scanner{Type: protowire.VarintType, Int: value}, info, 0)
	}
	return dst, err
}

// convert maps an enum value, or narrows a number to 32 bits. An undeclared value is treated as an unknown field is.
func (s *step) convert(value uint64, unknown action) (uint64, action) {
	if s.values != nil {
		if planned, declared := s.values[int32(value)]; declared {
			return uint64(planned.number), planned.action
		}
		return value, unknown
	}
	nearest := uint64(min(max(int64(value), math.MinInt32), math.MaxInt32))
	switch {
	case s.narrow == keepWide || nearest == value:
		return value, keep
	case s.narrow == clampWide:
		return nearest, keep
	}
	return value, refuse
}

func (s *step) refusal(value uint64) error {
	if planned, declared := s.values[int32(value)]; declared {
		return &UnsupportedError{Feature: planned.name}
	}
	return &UnsupportedError{Feature: fmt.Sprintf("the value %d in %s", int64(value), s.name)}
}
