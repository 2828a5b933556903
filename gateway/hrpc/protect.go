package hrpc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
)

// secure puts a layer under the stream. Frames keep their own lengths inside it, and may be cut anywhere.
// IPC 9 carries each piece in a SASL message, and the alphas after a bare length.
func (s *stream) secure(layer Layer, d Dialect, server bool, limit int) {
	if layer == nil {
		return
	}
	under := *s
	under.chosen = !server
	s.in = bufio.NewReaderSize(&unwrapper{over: s, under: &under, layer: layer, dialect: d, server: server, limit: limit}, s.in.Size())
	s.wrap = func(plain []byte) []byte {
		switch token := layer.Wrap(plain); {
		case d.alpha():
			return appendSized(nil, token)
		case server:
			return saslReply(d, saslMessage{state: saslWrap, token: token})
		default:
			return appendSASLRequest(nil, d, saslMessage{state: saslWrap, token: token})
		}
	}
}

type unwrapper struct {
	over, under *stream
	layer       Layer
	dialect     Dialect
	server      bool
	limit       int
	plain       []byte
	err         error
}

func (u *unwrapper) Read(into []byte) (int, error) {
	for len(u.plain) == 0 && u.err == nil {
		// Between pieces, an end or a timeout is that of the connection. Within one, nothing more can be trusted.
		if _, err := u.under.in.Peek(1); err != nil {
			return 0, err
		}
		u.under.frameBy = u.over.frameBy
		u.plain, u.err = u.next()
	}
	n := copy(into, u.plain)
	if u.plain = u.plain[n:]; n == 0 {
		return 0, u.err
	}
	return n, nil
}

func (u *unwrapper) next() ([]byte, error) {
	token, err := u.piece()
	if err != nil {
		if thrown, ok := errors.AsType[*Error](err); ok {
			return nil, thrown
		}
		return nil, fmt.Errorf("%w in a protected frame: %s", io.ErrUnexpectedEOF, err.Error())
	}
	plain, err := u.layer.Unwrap(token)
	if err != nil {
		return nil, saslFailure("a protected frame was altered or is out of order: %v", err)
	}
	return plain, nil
}

func (u *unwrapper) piece() (message []byte, err error) {
	var callID int32
	switch {
	case u.dialect.alpha():
		return u.under.readSized(u.limit)
	case u.server:
		var header requestHeader
		if message, err = u.under.readSized(u.limit); err == nil {
			header, message, err = parseSASLFrame(message, u.dialect)
		}
		callID = header.callID
	default:
		var r response
		if r, err = u.under.readResponse(u.dialect); r.failure != nil {
			return nil, r.failure
		}
		callID, message = r.callID, r.body
	}
	if m := parseSASL(message); err != nil || callID == saslCallID && m.state == saslWrap {
		return m.token, err
	}
	return nil, saslFailure("a frame came without the protection that was agreed")
}
