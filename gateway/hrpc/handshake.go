package hrpc

import (
	"encoding/binary"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarngate/yarngate/internal/wire"
)

// Magic opens every Hadoop RPC connection.
const Magic = "hrpc"

const (
	alphaSimple    = 0x50 // the authentication byte of IPC 7 and 8, when it is not a SASL method
	switchToSimple = -88  // their server's way to decline SASL
	saslNegotiate  = 1    // RpcSaslProto.SaslState
	saslInitiate   = 2
)

// A Peer is the client end of a connection. One connection carries one user.
type Peer struct {
	Dialect  Dialect
	Protocol string
	User     string // on whose behalf calls are made
	RealUser string // who acts for User, when that is someone else
}

// appendHandshake appends all that a client sends before its first call. It gets no reply.
//
//	IPC 7, 8:  "hrpc" | version | 0x50 | 0 | int32 length | context
//	IPC 9:     "hrpc" | 9 | 0 | 0 | int32 length | request header with call id -3 | varint length | context
func appendHandshake(dst []byte, peer Peer, clientID []byte) []byte {
	users := wire.AppendBytes(nil, 1, peer.User)
	if peer.RealUser != "" {
		users = wire.AppendBytes(users, 2, peer.RealUser)
	}
	context := wire.AppendBytes(wire.AppendBytes(nil, 2, users), 3, peer.Protocol)
	dst = append(append(dst, Magic...), peer.Dialect.version())
	if peer.Dialect.alpha() {
		return appendSized(append(dst, alphaSimple, 0), context)
	}
	header := requestHeader{callID: contextCallID, clientID: clientID}
	return appendSized(append(dst, 0, 0), protowire.AppendBytes(header.append(nil, peer.Dialect), context))
}

// handshake reads up to the end of the connection context. The dialect is set as soon as a refusal can use it.
func (c *serverConn) handshake() error {
	opening, err := c.read(len(Magic)+1, nil)
	if err != nil {
		return err
	}
	if string(opening[:len(Magic)]) != Magic {
		return ErrNotHadoop
	}
	var context []byte
	switch version := opening[len(Magic)]; version {
	case 7, 8:
		c.peer.Dialect = IPC7 + Dialect(version-7)
		context, err = c.readAlphaContext()
	case 9:
		c.peer.Dialect = IPC9
		context, err = c.readContext()
	default:
		return c.refuseVersion(version)
	}
	if err != nil {
		return err
	}
	users := wire.Message(context, 2)
	if wire.Check(context) != nil || wire.Check(users) != nil {
		return refusal(CodeInvalidHeader, "the connection context is malformed")
	}
	c.peer.Protocol = string(wire.Bytes(context, 3))
	c.peer.User, c.peer.RealUser = string(wire.Bytes(users, 1)), string(wire.Bytes(users, 2))
	if c.peer.User == "" {
		return refusal(CodeUnauthorized, "the connection context names no user")
	}
	for _, name := range []string{c.peer.User, c.peer.RealUser, c.peer.Protocol} {
		if len(name) > maxName || !utf8.ValidString(name) {
			return refusal(CodeUnauthorized, "names in the connection context must be UTF-8 of at most %d bytes", maxName)
		}
	}
	return nil
}

// refuseVersion answers in the form that a client of that version can print.
func (c *serverConn) refuseVersion(version byte) error {
	advice := "its Hadoop jars are too old (1.x or 0.23); use those of 2.0.0-alpha or later"
	if version > 9 {
		advice = "its Hadoop jars are newer than this server knows"
	}
	failure := &Error{Class: VersionMismatch, Code: codeIPCVersion, Fatal: true, Message: fmt.Sprintf(
		"Server IPC versions 7, 8 and 9 cannot communicate with client version %d: %s", version, advice)}
	if version > 9 {
		c.peer.Dialect = IPC9
		return failure
	}
	mark := oldRefusalMark
	if version < 3 { // call id 0, and a boolean for the status
		mark = "\x00\x00\x00\x00\x01"
	}
	_ = c.write(appendSized(appendSized([]byte(mark), failure.Class), failure.Message))
	return failure
}

func (c *serverConn) readAlphaContext() ([]byte, error) {
	options, err := c.read(2, nil)
	if err != nil {
		return nil, err
	}
	if options[1] != 0 {
		return nil, refusal(codeSerialization, "serialization type %d is not supported, only protobuf", options[1])
	}
	if options[0] != alphaSimple {
		// The client's first SASL token is already on its way, and is dropped.
		decline := int32(switchToSimple)
		if err := c.write(binary.BigEndian.AppendUint32(make([]byte, 4), uint32(decline))); err != nil {
			return nil, err
		}
		if _, err := c.readHandshakeFrame(); err != nil {
			return nil, err
		}
	}
	return c.readHandshakeFrame()
}

// readContext also settles which variant of IPC 9 the client speaks, and steers a SASL client to SIMPLE.
//
//	client: NEGOTIATE    server: NEGOTIATE, offering SIMPLE    client: INITIATE, then the context
func (c *serverConn) readContext() ([]byte, error) {
	if _, err := c.read(2, nil); err != nil { // the service class, and whether SASL follows
		return nil, err
	}
	for range 3 {
		frame, err := c.readHandshakeFrame()
		if err != nil {
			return nil, err
		}
		// Only 2.1.0-beta writes a negative call id in two's complement.
		if header, _, _ := parseRequestHeader(frame, IPC9Beta); header.callID < 0 {
			c.peer.Dialect = IPC9Beta
		}
		header, rest, err := parseRequestHeader(frame, c.peer.Dialect)
		if err == nil {
			rest, _, err = cutDelimited(rest)
		}
		if err != nil {
			return nil, refusal(CodeInvalidHeader, "a handshake frame cannot be read: %v", err)
		}
		if header.callID == contextCallID {
			return rest, nil
		}
		if header.callID != saslCallID {
			break
		}
		if err := c.answerSASL(&header, rest); err != nil {
			return nil, err
		}
	}
	return nil, refusal(CodeInvalidHeader, "Connection context not established")
}

func (c *serverConn) answerSASL(header *requestHeader, message []byte) error {
	switch state, _ := wire.Int(message, 2); {
	case state == saslNegotiate:
		simple := wire.AppendBytes(wire.AppendBytes(nil, 1, "SIMPLE"), 2, "")
		offer := wire.AppendBytes(wire.AppendInt(nil, 2, saslNegotiate), 4, simple)
		return c.reply(header, offer, nil)
	case state == saslInitiate && string(wire.Bytes(wire.Message(message, 4), 1)) == "SIMPLE":
		return nil
	}
	return refusal(CodeUnauthorized, "only SIMPLE authentication is enabled")
}

func (c *serverConn) readHandshakeFrame() ([]byte, error) {
	size, err := c.readInt32()
	if err != nil {
		return nil, err
	}
	if size < 0 || size > smallFrame {
		return nil, refusal(CodeInvalidHeader, "a handshake frame of %d bytes is over the limit of %d", uint32(size), smallFrame)
	}
	return c.read(size, nil)
}
