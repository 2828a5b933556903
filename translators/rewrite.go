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
func (p *plan) run(message []byte, facts *CallInfo) ([]byte, error) {
	if !p.changes(message, 0) {
		return message, nil
	}
	if facts == nil {
		facts = &CallInfo{}
	}
	return p.rewrite(make([]byte, 0, len(message)+64), message, facts, 0)
}

// changes may say yes in vain, as it does for a fault, which rewrite then reports.
func (p *plan) changes(message []byte, depth int) bool {
	if p.work != sometimes {
		return p.work == always
	}
	field := wire.Scan(message)
	for field.Next() {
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
		case s.to != field.Number || s.kind != field.Type || s.into != 0 || s.hoist != nil || depth >= yarn.MaxDepth:
			return true
		case s.needed && !s.asksNothing(&field):
			return true
		case s.nested != nil:
			if s.nested.changes(field.Bytes, depth+1) {
				return true
			}
		case s.kind == protowire.VarintType:
			if value, fate := s.convert(field.Int, p.unknown); fate != keep || value != field.Int {
				return true
			}
		}
	}
	return field.Err != nil
}

func (p *plan) rewrite(dst, message []byte, facts *CallInfo, depth int) (_ []byte, err error) {
	if p.work == never {
		return append(dst, message...), nil
	}
	if depth > yarn.MaxDepth {
		return nil, errTooDeep
	}
	for _, prepare := range p.before {
		if message, err = prepare(message, facts); err != nil {
			return nil, err
		}
	}
	field := wire.Scan(message)
	for err == nil && field.Next() {
		switch s := p.steps[field.Number]; {
		case s != nil && s.kind == field.Type:
			dst, err = p.rewriteField(dst, s, &field, facts, depth)
		case s != nil && s.kind == protowire.VarintType && s.field.IsList() && field.Type == protowire.BytesType:
			dst, err = p.rewritePacked(dst, s, &field, facts)
		case p.unknown == keep:
			dst = append(dst, field.Raw...)
		case p.unknown == refuse:
			err = &UnsupportedError{Feature: fmt.Sprintf("field %d of %s, which is in no schema that yarngate has", field.Number, p.name)}
		}
	}
	if err != nil {
		return nil, err
	}
	if field.Err != nil {
		return nil, fmt.Errorf("%s: %w", p.name, field.Err)
	}
	for _, complete := range p.after {
		dst = complete(dst, message, facts)
	}
	return dst, nil
}

func (p *plan) rewriteField(dst []byte, s *step, field *wire.Scanner, facts *CallInfo, depth int) (_ []byte, err error) {
	if s.needed && !s.asksNothing(field) {
		return nil, &UnsupportedError{Feature: s.name}
	}
	if s.hoist != nil {
		if dst, err = s.hoist.rewrite(dst, field.Bytes, facts, depth+1); err != nil {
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
		if dst, err = s.nested.rewrite(dst, field.Bytes, facts, depth+1); err != nil {
			return nil, err
		}
		dst = wire.Delimit(dst, start)
	case s.kind == protowire.VarintType:
		value, fate := s.convert(field.Int, p.unknown)
		if fate == refuse {
			return nil, s.refusal(field.Int)
		}
		if fate == keep {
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

// rewritePacked writes a packed list one value to a field, which every parser accepts.
func (p *plan) rewritePacked(dst []byte, s *step, field *wire.Scanner, facts *CallInfo) (_ []byte, err error) {
	for packed := field.Bytes; err == nil && len(packed) > 0; {
		value, n := protowire.ConsumeVarint(packed)
		if n < 0 {
			return nil, fmt.Errorf("%s: %w", s.name, wire.ErrMalformed)
		}
		packed = packed[n:]
		dst, err = p.rewriteField(dst, s, &wire.Scanner{Type: protowire.VarintType, Int: value}, facts, 0)
	}
	return dst, err
}

// convert maps an enum value, or fits a number into 32 bits. An undeclared value fares like an unknown field.
func (s *step) convert(value uint64, unknown fate) (uint64, fate) {
	if s.values != nil {
		if planned, declared := s.values[int32(value)]; declared {
			return uint64(planned.number), planned.fate
		}
		return value, unknown
	}
	nearest := uint64(min(max(int64(value), math.MinInt32), math.MaxInt32))
	switch {
	case s.narrow == keep || nearest == value:
		return value, keep
	case s.narrow == drop:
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
