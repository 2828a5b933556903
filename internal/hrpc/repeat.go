package hrpc

import (
	"bytes"
	"context"
	"encoding/binary"
)

// A Repeater answers a call that its handler has answered before, at much less cost. Its reply must be no longer than
// the capacity of scratch, in which it may be built. If it returns nil, the handler gets the call.
//
// The connection is not read meanwhile, so it should wait for nothing that the client's other calls would not.
type Repeater func(ctx context.Context, scratch []byte) []byte

// A repeat is the call that a connection is expected to make next. Only its reader uses it.
type repeat struct {
	call   []byte // all that follows the request header: the protocol, the method and the body
	answer Repeater
}

// expectRepeat takes a call that the reader has just answered.
func (c *serverConn) expectRepeat(r *request) {
	if r.Repeater != nil && len(r.encoded) <= serverBuffer {
		c.repeat = repeat{call: append(c.repeat.call[:0], r.encoded...), answer: r.Repeater}
	}
}

// answerRepeat reads and answers the next call if it is the expected one, has come whole, and is alone.
func (c *serverConn) answerRepeat(scratch []byte) (isAnswered bool) {
	if c.repeat.answer == nil {
		return false
	}
	frame, _ := c.in.Peek(c.in.Buffered()) // which cannot fail
	if len(frame) < 4 || binary.BigEndian.Uint32(frame) != uint32(len(frame)-4) || c.handling.Load() > 0 {
		return false
	}
	header, call, err := parseRequestHeader(frame[4:], c.peer.Dialect)
	if err != nil || header.callID < 0 || header.kind != protobufKind || !bytes.Equal(call, c.repeat.call) {
		return false
	}
	body := c.repeat.answer(c.calling, scratch)
	if body == nil {
		return false
	}
	c.send(&header, body, nil)
	_, _ = c.in.Discard(len(frame)) // nor can this
	c.allowSilence()
	return true
}
