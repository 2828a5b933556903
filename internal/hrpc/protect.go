package hrpc

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/yarngate/yarngate/internal/budget"
)

// secureServer protects a server's stream. The client's latest piece is counted in reserved, since Java sends a
// whole request as one piece.
func (s *stream) secureServer(ctx context.Context, layer Layer, d Dialect, limit int, reserved *budget.Lease) {
	u := &unwrapper{under: *s, layer: layer, dialect: d, limit: limit, reserved: reserved}
	u.piece = func() ([]byte, error) { return u.fromClient(ctx) }
	s.secure(u, func(m saslMessage) []byte { return saslReply(d, m) })
}

func (s *stream) secureClient(layer Layer, d Dialect) {
	u := &unwrapper{under: *s, layer: layer, dialect: d, limit: maxReply}
	u.piece = u.fromServer
	u.under.trustedPeer = true
	s.secure(u, func(m saslMessage) []byte { return appendSASLRequest(nil, d, m) })
}

// secure puts a layer under the stream. Frames keep their own lengths inside it, and may be cut anywhere.
// IPC 9 carries each piece in a SASL message, and the alphas after a bare length.
func (s *stream) secure(u *unwrapper, frame func(saslMessage) []byte) {
	if u.layer == nil {
		return
	}
	u.over = s
	s.in = bufio.NewReaderSize(u, s.in.Size())
	s.wrap = func(plain []byte) []byte {
		token := u.layer.Wrap(plain)
		if u.dialect.alpha() {
			return appendSized(nil, token)
		}
		return frame(saslMessage{state: saslWrap, token: token})
	}
}

// An unwrapper reads protected pieces from the connection, and gives out their plain bytes.
type unwrapper struct {
	over     *stream // reads the plain bytes
	under    stream  // reads the connection
	piece    func() (token []byte, err error)
	layer    Layer
	dialect  Dialect
	limit    int
	reserved *budget.Lease // nil in a client
	plain    []byte
	err      error
}

func (u *unwrapper) Read(into []byte) (int, error) {
	for len(u.plain) == 0 && u.err == nil {
		// An end or a timeout between pieces is passed on as it is, and reading may go on after it.
		// An error inside a piece is final, since the start of the next piece is then unknown.
		if _, err := u.under.in.Peek(1); err != nil {
			return 0, err
		}
		u.under.frameBy = u.over.frameBy
		u.plain, u.err = u.next()
	}
	n := copy(into, u.plain)
	u.plain = u.plain[n:]
	if len(u.plain) == 0 {
		u.plain = nil // or an idle connection would keep its last piece
		u.reserved.Release()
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

func (u *unwrapper) fromServer() ([]byte, error) {
	if u.dialect.alpha() {
		return u.under.readSized(u.limit)
	}
	r, err := u.under.readResponse(u.dialect, nil)
	if r.failure != nil {
		return nil, r.failure
	} else if err != nil {
		return nil, err
	}
	return wrappedToken(r.callID, r.body)
}

// fromClient reads a piece under the limits of a request. One that finds no room in time ends the connection, as
// it cannot be skipped.
func (u *unwrapper) fromClient(ctx context.Context) ([]byte, error) {
	size, err := u.under.readInt32()
	switch {
	case err != nil:
		return nil, err
	case size < 0 || size > u.limit+smallFrame: // the layer adds a little
		return nil, tooLarge(size, u.limit)
	case size > firstBuffer && u.under.frameBy.IsZero():
		u.under.frameBy = time.Now().Add(u.under.transfer)
	}
	frame, err := u.under.read(size, func() error { return u.under.awaitRoom(ctx, u.reserved, size) })
	if err != nil || u.dialect.alpha() {
		return frame, err
	}
	header, message, err := parseSASLFrame(frame, u.dialect)
	if err != nil {
		return nil, err
	}
	return wrappedToken(header.callID, message)
}

func wrappedToken(callID int32, message []byte) ([]byte, error) {
	if m := parseSASL(message); callID == saslCallID && m.state == saslWrap {
		return m.token, nil
	}
	return nil, saslFailure("a frame came without the protection that was agreed")
}
