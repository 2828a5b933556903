package hrpc

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarngate/yarngate/internal/wire"
)

// A Method is a way to authenticate, by Hadoop's name for it.
type Method string

// The methods. A peer that has not authenticated has none.
const (
	Token    Method = "TOKEN"    // by DIGEST-MD5
	Kerberos Method = "KERBEROS" // by GSSAPI

	simple Method = "SIMPLE"
)

var (
	mechanismNames = map[Method]string{Token: "DIGEST-MD5", Kerberos: "GSSAPI"}
	// alphaMethods are the authentication byte of IPC 7 and 8.
	alphaMethods = map[Method]byte{simple: 0x50, Kerberos: 0x51, Token: 0x52}
)

// Protection is a set of the levels of hadoop.rpc.protection. Its bits are those of RFC 4752.
type Protection uint8

// The levels.
const (
	Authentication Protection = 1 << iota
	Integrity
	Privacy

	AnyProtection = Authentication | Integrity | Privacy
)

// Strongest returns the highest level in the set, or 0.
func (p Protection) Strongest() Protection {
	level := Privacy
	for level != 0 && p&level == 0 {
		level >>= 1
	}
	return level
}

func (p Protection) String() string { return p.spell("authentication", "integrity", "privacy") }

func (p Protection) spell(names ...string) string {
	var present []string
	for i, name := range names {
		if p&(1<<i) != 0 {
			present = append(present, name)
		}
	}
	return strings.Join(present, ",")
}

// A Mechanism is one side of one SASL exchange.
type Mechanism interface {
	// Step takes the peer's token, which is empty at first for the side that begins, and gives the answer.
	// The outcome is nil until this side has no more to hear.
	Step(token []byte) (answer []byte, outcome *Outcome, err error)
}

// An Outcome is that of an exchange which has succeeded.
type Outcome struct {
	User, RealUser string // for a server: who the client is
	Layer          Layer  // nil with authentication alone
}

// A Layer signs or seals all that follows the exchange. Each method is called from one goroutine at a time.
type Layer interface {
	Wrap(plain []byte) []byte
	Unwrap(token []byte) ([]byte, error)
}

// RpcSaslProto.SaslState.
const (
	saslSuccess = iota
	saslNegotiate
	saslInitiate
	saslChallenge
	saslResponse
	saslWrap
)

// maxSASLSteps is twice what Kerberos takes.
const maxSASLSteps = 10

// A saslMessage is RpcSaslProto. A nil token is absent.
type saslMessage struct {
	state uint64
	token []byte
	auths []saslAuth
}

type saslAuth struct {
	method             Method
	protocol, serverID string
	challenge          []byte
}

func (m saslMessage) encode() []byte {
	encoded := wire.AppendInt(nil, 2, m.state)
	if m.token != nil {
		encoded = wire.AppendBytes(encoded, 3, m.token)
	}
	for _, a := range m.auths {
		auth := wire.AppendBytes(wire.AppendBytes(nil, 1, string(a.method)), 2, mechanismNames[a.method])
		if a.method != simple {
			auth = wire.AppendBytes(wire.AppendBytes(auth, 3, a.protocol), 4, a.serverID)
		}
		if a.challenge != nil {
			auth = wire.AppendBytes(auth, 5, a.challenge)
		}
		encoded = wire.AppendBytes(encoded, 4, auth)
	}
	return encoded
}

func parseSASL(encoded []byte) (m saslMessage) {
	m.state, _ = wire.Int(encoded, 2)
	m.token = wire.Bytes(encoded, 3)
	for _, auth := range wire.Repeated(encoded, 4) {
		m.auths = append(m.auths, saslAuth{Method(wire.Bytes(auth, 1)), string(wire.Bytes(auth, 3)), string(wire.Bytes(auth, 4)), wire.Bytes(auth, 5)})
	}
	return m
}

// appendSASLRequest and appendSASLReply frame a message of IPC 9.
//
//	int32 length | request or response header with call id -33 | varint length | RpcSaslProto
func appendSASLRequest(dst []byte, d Dialect, m saslMessage) []byte {
	frame, header := len(dst), requestHeader{callID: saslCallID}
	return setLength(protowire.AppendBytes(header.append(append(dst, 0, 0, 0, 0), d), m.encode()), frame, 0)
}

func appendSASLReply(dst []byte, d Dialect, m saslMessage) []byte {
	body := m.encode()
	return append(appendResponse(dst, d, &requestHeader{callID: saslCallID}, len(body), nil), body...)
}

// secure puts a layer under the stream. Frames keep their own lengths inside it, and may be cut anywhere.
// IPC 9 carries each piece in a SASL message, and the alphas after a bare length.
func (s *stream) secure(layer Layer, d Dialect, server bool, limit int) {
	if layer == nil {
		return
	}
	under := *s
	under.frameBy = time.Time{}
	s.in = bufio.NewReaderSize(&unwrapper{under: &under, layer: layer, dialect: d, server: server, limit: limit}, s.in.Size())
	s.wrap = func(plain []byte) []byte {
		switch token := layer.Wrap(plain); {
		case d.alpha():
			return appendSized(nil, token)
		case server:
			return appendSASLReply(nil, d, saslMessage{state: saslWrap, token: token})
		default:
			return appendSASLRequest(nil, d, saslMessage{state: saslWrap, token: token})
		}
	}
}

type unwrapper struct {
	under   *stream
	layer   Layer
	dialect Dialect
	server  bool
	limit   int
	plain   []byte
	err     error
}

func (u *unwrapper) Read(into []byte) (int, error) {
	for len(u.plain) == 0 && u.err == nil {
		// Between pieces, an end or a timeout is that of the connection. Within one, nothing more can be trusted.
		if _, err := u.under.in.Peek(1); err != nil {
			return 0, err
		}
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
	callID := int32(saslCallID)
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

// parseSASLFrame reads a frame that a client of IPC 9 sends before its calls.
func parseSASLFrame(frame []byte, d Dialect) (header requestHeader, message []byte, err error) {
	if header, message, err = parseRequestHeader(frame, d); err == nil {
		message, _, err = cutDelimited(message)
	}
	return header, message, err
}

func saslFailure(format string, args ...any) *Error {
	return &Error{Class: SASLException, Message: fmt.Sprintf(format, args...), Code: CodeUnauthorized, Fatal: true}
}
