package hrpc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"time"
)

// secure puts a layer under the stream. Frames keep their own lengths inside it, and may be cut anywhere.
// IPC 9 carries each piece in a SASL message, and the alphas after a bare length.
// A server gives the reservation that holds its client's latest piece, since Java sends a whole request as one.
func (s *stream) secure(layer Layer, d Dialect, limit int, held *reservation) {
	if layer == nil {
		return
	}
	under, server := *s, held != nil
	under.chosen = !server
	s.in = bufio.NewReaderSize(&unwrapper{over: s, under: &under, layer: layer, dialect: d, limit: limit, held: held}, s.in.Size())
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
	limit       int
	held        *reservation // nil in a client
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
	if u.plain = u.plain[n:]; len(u.plain) == 0 {
		u.plain = nil // or an idle connection would keep its last piece
		u.held.release()
	}
	if n == 0 {
		return 0, u.err
	}
	return n, nil
}

func (u *unwrapper) next() ([]byte, error) {
	token, err := u.piece()
	if err != nil {
		if _, thrown := errors.AsType[*Error](err); thrown || errors.Is(err, ErrBusy) {
			return nil, err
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
	case u.dialect.alpha() && u.held == nil:
		return u.under.readSized(u.limit)
	case u.dialect.alpha():
		return u.fromClient()
	case u.held != nil:
		var header requestHeader
		if message, err = u.fromClient(); err == nil {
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

// fromClient reads a piece under the limits of a request. One that is refused ends the connection, as it cannot be skipped.
func (u *unwrapper) fromClient() ([]byte, error) {
	size, err := u.under.readInt32()
	switch {
	case err != nil:
		return nil, err
	case size < 0 || size > u.limit+smallFrame: // the layer adds a little
		return nil, tooLarge(size, u.limit)
	case size > firstBuffer && u.under.frameBy.IsZero():
		u.under.frameBy = time.Now().Add(u.under.transfer)
	}
	return u.under.read(size, u.held.grow)
}
