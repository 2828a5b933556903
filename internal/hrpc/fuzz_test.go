package hrpc

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"
)

// script is a connection whose peer has sent all that it will.
type script struct {
	net.Conn
	in  io.Reader
	out bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)     { return s.in.Read(p) }
func (s *script) Write(p []byte) (int, error)    { return s.out.Write(p) }
func (*script) Close() error                     { return nil }
func (*script) RemoteAddr() net.Addr             { return nil }
func (*script) SetReadDeadline(time.Time) error  { return nil }
func (*script) SetWriteDeadline(time.Time) error { return nil }

// Whatever a client sends, the server ends, and what it wrote is whole replies in the client's framing.
func FuzzServer(f *testing.F) {
	for _, d := range dialects {
		f.Add(append(hello(d), callFrame(d, 1, "body")...))
	}
	f.Add(append([]byte("hrpc\x09\x00\xdf"), appendSized(nil, "\x06\x08\x02\x18\x41\x22\x00\x02\x10\x01")...))
	f.Fuzz(func(t *testing.T, input []byte) {
		conn := &script{in: bytes.NewReader(input)}
		_ = (&Server{Accept: echo}).ServeConn(t.Context(), conn)
		if conn.out.Len() == 0 || input[4] < 7 {
			return
		}
		d := IPC9
		if input[4] < 9 {
			d = IPC8
			declined := []byte("\x00\x00\x00\x00\xff\xff\xff\xa8") // SASL, in favour of SIMPLE
			conn.out = *bytes.NewBuffer(bytes.TrimPrefix(conn.out.Bytes(), declined))
		}
		for s := newStream(&script{in: &conn.out}, 4096, time.Second); conn.out.Len()+s.in.Buffered() > 0; {
			if _, err := s.readResponse(d, nil); err != nil {
				t.Fatal(err)
			}
		}
	})
}

// Whatever a server sends, a reply holds no more than arrived.
func FuzzReplies(f *testing.F) {
	for _, d := range dialects {
		f.Add(byte(d), append(appendResponse(nil, d, &requestHeader{}, 4, nil), "body"...))
		f.Add(byte(d), appendResponse(nil, d, &requestHeader{}, 0, &Error{Class: "a.B", Message: "m"}))
	}
	f.Add(byte(0), appendSized(appendSized([]byte(oldRefusalMark), VersionMismatch), "m"))
	f.Fuzz(func(t *testing.T, dialect byte, input []byte) {
		d, s := dialects[dialect%4], newStream(&script{in: bytes.NewReader(input)}, 4096, time.Second)
		for err := s.checkFirstReply(d); err == nil; {
			var r response
			r, err = s.readResponse(d, nil)
			if len(r.body) > len(input) {
				t.Fatalf("a body of %d bytes from %d", len(r.body), len(input))
			}
		}
	})
}
