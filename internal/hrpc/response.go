package hrpc

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarngate/yarngate/internal/wire"
)

// RpcStatusProto.
const (
	statusSuccess = 0
	statusError   = 1
	statusFatal   = 2
)

// maxReply is twice what Hadoop's own clients accept by default.
const maxReply = 256 << 20

// appendResponse appends a reply, up to where its body of bodySize bytes begins. A failure has no body.
//
//	IPC 7, 8:  response header | int32 length | body
//	           response header | int32 length | class | int32 length | message
//	IPC 9:     int32 length | response header, holding any failure | varint length | body
func appendResponse(dst []byte, d Dialect, to *requestHeader, bodySize int, failure *Error) []byte {
	frame := len(dst)
	if !d.alpha() {
		dst = append(dst, 0, 0, 0, 0)
	}
	status := statusSuccess
	if failure != nil {
		status = statusError
		if failure.Fatal {
			status = statusFatal
		}
	}
	header := len(dst)
	dst = wire.AppendInt(dst, 1, uint32(to.callID))
	dst = wire.AppendInt(dst, 2, status)
	dst = wire.AppendInt(dst, 3, int(d.version()))
	if d.alpha() {
		dst = wire.Delimit(dst, header)
		if failure != nil {
			return appendSized(appendSized(dst, failure.Class), failure.Message)
		}
		return binary.BigEndian.AppendUint32(dst, uint32(bodySize))
	}
	if failure != nil {
		dst = wire.AppendBytes(dst, 4, failure.Class)
		dst = wire.AppendBytes(dst, 5, strings.ToValidUTF8(failure.Message, "?"))
		dst = wire.AppendInt(dst, 6, max(failure.Code, codeApplication))
	}
	dst = wire.AppendBytes(dst, 7, to.clientID)
	if to.hasRetryCount {
		dst = wire.AppendInt(dst, 8, to.retryCount)
	}
	dst = wire.Delimit(dst, header)
	if failure == nil {
		dst = protowire.AppendVarint(dst, uint64(bodySize))
	}
	return setLength(dst, frame, bodySize)
}

// oldRefusalMark opens the refusal that every server gives to a client of an older IPC version:
// call id -1 and status -1, as in Hadoop 1. The class and the message follow.
const oldRefusalMark = "\xff\xff\xff\xff\xff\xff\xff\xff"

type response struct {
	callID  int32
	body    []byte
	failure *Error

	isInBuffer bool // the body is in the buffer that readResponse was given
}

// readResponse reads a frame into buffer if it fits. buffer may be nil.
func (s *stream) readResponse(d Dialect, buffer []byte) (response, error) {
	if d.alpha() {
		return s.readAlphaResponse()
	}
	size, err := s.readSize(maxReply)
	if err != nil {
		return response{}, err
	}
	var frame []byte
	if size <= len(buffer) {
		frame = buffer[:size]
		err = s.fill(frame)
	} else {
		frame, err = s.read(size, nil)
	}
	if err != nil {
		return response{}, err
	}
	header, rest, err := cutDelimited(frame)
	if err != nil {
		return response{}, err
	}
	r, err := parseResponseHeader(header)
	if err == nil && r.failure == nil {
		r.body, _, err = cutDelimited(rest)
		r.isInBuffer = size <= len(buffer)
	}
	return r, err
}

func (s *stream) readAlphaResponse() (response, error) {
	s.expect(binary.MaxVarintLen32)
	size, err := binary.ReadUvarint(s.in)
	if err != nil {
		return response{}, unexpectedEOF(err)
	}
	if size > smallFrame {
		return response{}, wire.ErrMalformed
	}
	header, err := s.read(int(size), nil)
	if err != nil {
		return response{}, err
	}
	r, err := parseResponseHeader(header)
	if err != nil {
		return r, err
	}
	if r.failure != nil {
		err = s.readException(r.failure)
	} else {
		r.body, err = s.readSized(maxReply)
	}
	return r, err
}

func parseResponseHeader(header []byte) (response, error) {
	var callID, status uint64
	var hasCallID, hasStatus bool
	s := wire.Scan(header)
	for s.Next() {
		if s.Is(1, protowire.VarintType) {
			callID = s.Int
			hasCallID = true
		} else if s.Is(2, protowire.VarintType) {
			status = s.Int
			hasStatus = true
		}
	}
	if !hasCallID || !hasStatus || status > statusFatal {
		return response{}, wire.ErrMalformed
	}
	r := response{callID: int32(callID)}
	if status != statusSuccess {
		code, _ := wire.Int(header, 6)
		r.failure = &Error{
			Class:   string(wire.Bytes(header, 4)),
			Message: string(wire.Bytes(header, 5)),
			Code:    Code(code),
			Fatal:   status == statusFatal,
		}
	}
	return r, nil
}

func (s *stream) readException(into *Error) error {
	class, err := s.readSized(smallFrame)
	if err != nil {
		return err
	}
	message, err := s.readSized(maxReply)
	into.Class = string(class)
	into.Message = string(message)
	return err
}

// readSized reads an int32 length and that many bytes.
func (s *stream) readSized(limit int) ([]byte, error) {
	size, err := s.readSize(limit)
	if err != nil {
		return nil, err
	}
	return s.read(size, nil)
}

// readSize takes Java's null, whose length is -1, for empty.
func (s *stream) readSize(limit int) (int, error) {
	size, err := s.readInt32()
	if err != nil || size == -1 {
		return 0, err
	}
	if size < 0 || size > limit {
		return 0, fmt.Errorf("a reply of %d bytes is over the limit of %d", uint32(size), limit)
	}
	return size, nil
}

// otherProtocols are told by their first bytes. They usually mean a wrong port.
var otherProtocols = []struct{ prefix, name string }{
	{"HTTP", "an HTTP server"},
	{"SSH-", "an SSH server"},
	{"\x15\x03", "a TLS server"},
	{"\x16\x03", "a TLS server"},
}

// checkFirstReply looks for a refusal of our IPC version, or a server of some other kind.
func (s *stream) checkFirstReply(d Dialect) error {
	s.expect(4)
	first, err := s.in.Peek(4)
	if err != nil {
		return unexpectedEOF(err)
	}
	if string(first) == oldRefusalMark[:4] {
		failure := &Error{Code: codeIPCVersion, Fatal: true}
		_, err := s.read(len(oldRefusalMark), nil)
		if err = errors.Join(err, s.readException(failure)); err != nil {
			return fmt.Errorf("%w: %w", ErrNotHadoop, err)
		}
		return failure
	}
	for _, other := range otherProtocols {
		if bytes.HasPrefix(first, []byte(other.prefix)) {
			return fmt.Errorf("%w: it is %s", ErrNotHadoop, other.name)
		}
	}
	// An alpha reply opens with the length and first tag of its header, a later one with a modest length.
	plausible := binary.BigEndian.Uint32(first) <= maxReply
	if d.alpha() {
		plausible = first[1] == 0x08
	}
	if !plausible {
		sample, _ := s.in.Peek(min(s.in.Buffered(), 24))
		return fmt.Errorf("%w: it is some other server, which answered %q", ErrNotHadoop, sample)
	}
	return nil
}
