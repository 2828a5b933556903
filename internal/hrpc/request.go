package hrpc

import (
	"encoding/binary"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarngate/yarngate/internal/budget"
	"github.com/yarngate/yarngate/internal/wire"
)

// Call ids below zero mark frames that are not calls.
const (
	noCallID      = -1 // a refusal of the whole connection; also the whole of an alpha ping
	contextCallID = -3
	pingCallID    = -4
	saslCallID    = -33
)

const protobufKind = 2 // RpcKindProto.RPC_PROTOCOL_BUFFER

// requestHeader is RpcRequestHeaderProto, which alpha releases call RpcPayloadHeaderProto.
type requestHeader struct {
	kind          uint64
	callID        int32
	clientID      []byte
	retryCount    uint64 // as it was encoded: it is only echoed
	hasRetryCount bool
	callerContext []byte
}

func (h *requestHeader) append(dst []byte, d Dialect) []byte {
	start := len(dst)
	dst = wire.AppendInt(dst, 1, protobufKind)
	dst = wire.AppendInt(dst, 2, 0) // RPC_FINAL_PACKET
	if d == IPC9 {
		dst = wire.AppendInt(dst, 3, protowire.EncodeZigZag(int64(h.callID)))
	} else {
		dst = wire.AppendInt(dst, 3, uint32(h.callID))
	}
	if !d.alpha() {
		dst = wire.AppendBytes(dst, 4, h.clientID)
		dst = wire.AppendInt(dst, 5, 0)
		if h.callerContext != nil {
			dst = wire.AppendBytes(dst, 7, h.callerContext)
		}
	}
	return wire.Delimit(dst, start)
}

// parseRequestHeader reads the header at the start of a frame, and returns what follows it.
func parseRequestHeader(frame []byte, d Dialect) (h requestHeader, rest []byte, err error) {
	header, rest, err := cutDelimited(frame)
	if err != nil {
		return h, nil, err
	}
	if len(header) > smallFrame {
		return h, nil, errors.New("it is over 64 KiB")
	}
	hasCallID := false
	s := wire.Scan(header)
	for s.Next() {
		switch {
		case s.Is(1, protowire.VarintType):
			h.kind = s.Int
		case s.Is(3, protowire.VarintType):
			hasCallID = true
			h.callID = int32(s.Int)
			if d == IPC9 {
				h.callID = int32(protowire.DecodeZigZag(s.Int))
			}
		case s.Is(4, protowire.BytesType):
			h.clientID = s.Bytes
		case s.Is(5, protowire.VarintType):
			h.retryCount = s.Int
			h.hasRetryCount = true
		case s.Is(7, protowire.BytesType):
			h.callerContext = s.Bytes
		}
	}
	if s.Err == nil && !hasCallID {
		return h, nil, errors.New("it has no call id")
	}
	return h, rest, s.Err
}

func cutDelimited(data []byte) (message, rest []byte, err error) {
	message, n := protowire.ConsumeBytes(data)
	if n < 0 {
		return nil, nil, wire.ErrMalformed
	}
	return message, data[n:], nil
}

// A Call is one request to a server.
type Call struct {
	Protocol string
	Version  uint64
	Method   string
	Body     []byte
	// Memory is for a handler that needs much. What it takes shrinks to the size of its reply, until that is read.
	Memory *budget.Lease
	// Scratch is empty. A handler may build its reply in it, if it keeps no part of that.
	Scratch []byte
	// IsSpent may be set by a handler that keeps no part of the call, whose memory then serves another.
	IsSpent bool
	// Repeater may be set by a handler, to be asked first if the connection's next call is the same. It is ignored for
	// a call that is large or slow, or that came with others.
	Repeater Repeater
}

// methodFields gives the numbers of the protocol and its version in the method header.
func methodFields(d Dialect) (protocol, version wire.Number) {
	if d == IPC9 {
		return 2, 3
	}
	return 3, 4
}

// appendCall appends a call's frame. Headers and messages in it each follow a varint length.
//
//	IPC 7, 8:  int32 length | request header | method header, with the body as its field 2
//	IPC 9:     int32 length | request header | method header | body
func appendCall(dst []byte, d Dialect, h *requestHeader, call *Call) []byte {
	frame := len(dst)
	dst = h.append(append(dst, 0, 0, 0, 0), d)
	method := len(dst)
	protocol, version := methodFields(d)
	dst = wire.AppendBytes(dst, 1, call.Method)
	if d.alpha() {
		dst = wire.AppendBytes(dst, 2, call.Body)
	}
	dst = wire.AppendBytes(dst, protocol, call.Protocol)
	dst = wire.Delimit(wire.AppendInt(dst, version, call.Version), method)
	if !d.alpha() {
		dst = protowire.AppendBytes(dst, call.Body)
	}
	return setLength(dst, frame, 0)
}

// setLength fills in the int32 at dst[start:], counting what follows it and extra bytes still to come.
func setLength(dst []byte, start, extra int) []byte {
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-4+extra))
	return dst
}

// maxName bounds the names of protocols, methods and users, which end up in messages and logs.
const maxName = 1024

// parseCall reads what follows a call's request header. Names that it shares with an earlier call are not copied.
func parseCall(data []byte, d Dialect, earlier Call) (call Call, err error) {
	header, rest, err := cutDelimited(data)
	if err != nil {
		return call, err
	}
	protocol, version := methodFields(d)
	s := wire.Scan(header)
	for s.Next() {
		switch {
		case s.Is(1, protowire.BytesType):
			call.Method = textOf(s.Bytes, earlier.Method)
		case s.Is(protocol, protowire.BytesType):
			call.Protocol = textOf(s.Bytes, earlier.Protocol)
		case s.Is(version, protowire.VarintType):
			call.Version = s.Int
		case s.Is(2, protowire.BytesType):
			call.Body = s.Bytes
		}
	}
	switch {
	case s.Err != nil:
		return call, s.Err
	case call.Method == "" || call.Protocol == "":
		return call, errors.New("it names no method or no protocol")
	case len(call.Method) > maxName || len(call.Protocol) > maxName:
		return call, errors.New("a name in it is over 1024 bytes")
	case !d.alpha():
		call.Body, _, err = cutDelimited(rest)
	}
	return call, err
}

// textOf returns name as a string, without a copy if it equals likely.
func textOf(name []byte, likely string) string {
	if string(name) == likely {
		return likely
	}
	return string(name)
}
