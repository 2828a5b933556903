package hrpc

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/yarngate/yarngate/internal/budget"
	"github.com/yarngate/yarngate/internal/memnet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var dialects = []Dialect{IPC7, IPC8, IPC9Beta, IPC9}

// memory is the network of all tests here. They share no listener, and so no channel.
var memory = memnet.New()

func eachDialect(t *testing.T, test func(*testing.T, Dialect)) {
	for _, d := range dialects {
		t.Run(d.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, d) })
		})
	}
}

func echo(peer Peer, _ net.Addr) Handler {
	return func(_ context.Context, call *Call) ([]byte, error) {
		switch call.Method {
		case "who":
			return fmt.Appendf(nil, "%s %s %s %s", peer.Dialect, peer.User, peer.RealUser, call.Protocol), nil
		case "throw":
			return nil, &Error{Class: "a.b.Oops", Message: "why\n\tat here"}
		}
		return call.Body, nil
	}
}

func listen(t testing.TB, serve func(net.Conn)) string {
	listener, err := memory.Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { serve(conn) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		serving.Wait()
	})
	return listener.Addr().String()
}

func serve(t testing.TB, s *Server) string {
	if s.Accept == nil {
		s.Accept = echo
	}
	return listen(t, func(conn net.Conn) { _ = s.ServeConn(t.Context(), conn) })
}

func dial(t testing.TB, address string, d Dialect) *Client {
	peer := Peer{Dialect: d, Protocol: "P", User: "alice", RealUser: "oozie"}
	client, err := Dial(memory.Context(t.Context()), address, peer)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

// raw sends bytes, and returns the stream to read the answers from.
func raw(t testing.TB, address string, parts ...[]byte) *stream {
	conn, err := memory.Dial(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	if _, err := conn.Write(bytes.Join(parts, nil)); err != nil {
		t.Fatal(err)
	}
	return new(newStream(conn, 4096, 20*time.Second))
}

func hello(d Dialect) []byte {
	return handshakeOf(Peer{Dialect: d, Protocol: "P", User: "alice"}, nil)
}

func callFrame(d Dialect, id int32, body string) []byte {
	call := &Call{Protocol: "P", Version: 1, Method: "echo", Body: []byte(body)}
	return appendCall(nil, d, &requestHeader{callID: id}, call)
}

func length(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }

func wantEcho(t *testing.T, s *stream, d Dialect, id int32, body string) {
	t.Helper()
	if r, err := s.readResponse(d, nil); err != nil || r.callID != id || string(r.body) != body || r.failure != nil {
		t.Fatalf("got %+v, %v; want call %d to echo %q", r, err, id, body)
	}
}

func wantRefusal(t *testing.T, s *stream, d Dialect, text string) {
	t.Helper()
	r, err := s.readResponse(d, nil)
	if err != nil || r.failure == nil || !r.failure.Fatal || !strings.Contains(r.failure.Message, text) {
		t.Fatalf("got %+v, %v; want a refusal with %q", r.failure, err, text)
	}
	if _, err := s.read(1, nil); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("after the refusal: %v, want a clean close", err)
	}
}

func TestCallsAndExceptions(t *testing.T) {
	eachDialect(t, func(t *testing.T, d Dialect) {
		client := dial(t, serve(t, &Server{}), d)
		reply, err := client.Call(t.Context(), "who", nil)
		if err != nil || string(reply) != d.String()+" alice oozie P" {
			t.Errorf("who: %q, %v", reply, err)
		}
		_, err = client.Call(t.Context(), "throw", nil)
		thrown, _ := errors.AsType[*Error](err)
		if thrown == nil || thrown.Class != "a.b.Oops" || thrown.Fatal || err.Error() != "Oops: why" {
			t.Errorf("throw: %#v", err)
		}
		for _, size := range []int{0, 1, 127, 128, smallFrame, 3<<20 + 1} {
			body := bytes.Repeat([]byte{0xab}, size)
			if reply, err := client.Call(t.Context(), "echo", body); err != nil || !bytes.Equal(reply, body) {
				t.Errorf("%d bytes came back as %d: %v", size, len(reply), err)
			}
		}
	})
}

func TestRepliesComeInAnyOrder(t *testing.T) {
	const calls = 200
	eachDialect(t, func(t *testing.T, d Dialect) {
		// Each call can finish only after the next one has been answered.
		var answered [calls + 1]chan struct{}
		for i := range answered {
			answered[i] = make(chan struct{})
		}
		close(answered[calls])
		client := dial(t, serve(t, &Server{Accept: func(Peer, net.Addr) Handler {
			return func(_ context.Context, call *Call) ([]byte, error) {
				<-answered[int(call.Body[0])+1]
				return call.Body, nil
			}
		}}), d)
		var callers sync.WaitGroup
		for i := range calls {
			callers.Go(func() {
				defer close(answered[i])
				reply, err := client.Call(t.Context(), "echo", []byte{byte(i)})
				if err != nil || reply[0] != byte(i) {
					t.Errorf("call %d: %v, %v", i, reply, err)
				}
			})
		}
		callers.Wait()
	})
}

// The call ids are as captured from real clients.
func TestPingsAndContextIDs(t *testing.T) {
	pings := map[Dialect]string{
		IPC7: "\xff\xff\xff\xff", IPC8: "\xff\xff\xff\xff",
		IPC9Beta: "\x00\x00\x00\x0d\x0c\x08\x02\x10\x00\x18\xfc\xff\xff\xff\x0f\x22\x00",
		IPC9:     "\x00\x00\x00\x09\x08\x08\x02\x10\x00\x18\x07\x22\x00",
	}
	openings := map[Dialect][]string{
		IPC7: {"hrpc\x07\x50\x00"}, IPC8: {"hrpc\x08\x50\x00"},
		IPC9Beta: {"hrpc\x09\x00\x00", "\x18\xfd\xff\xff\xff\x0f"}, IPC9: {"hrpc\x09\x00\x00", "\x18\x05"},
	}
	eachDialect(t, func(t *testing.T, d Dialect) {
		for _, part := range openings[d] {
			if !bytes.Contains(hello(d), []byte(part)) {
				t.Errorf("the handshake %x lacks %x", hello(d), part)
			}
		}
		ping := []byte(pings[d])
		wantEcho(t, raw(t, serve(t, &Server{}), hello(d), ping, ping, callFrame(d, 7, "x")), d, 7, "x")
	})
}

func TestAlphaSASLIsSwitchedToSimple(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opening := []byte("hrpc\x08\x52\x00")
		s := raw(t, serve(t, &Server{}), opening, length(0), hello(IPC8)[7:], callFrame(IPC8, 0, "x"))
		if reply, err := s.read(8, nil); err != nil || string(reply) != "\x00\x00\x00\x00\xff\xff\xff\xa8" {
			t.Fatalf("got %x, %v; want status 0 and length -88", reply, err)
		}
		wantEcho(t, s, IPC8, 0, "x")
	})
}

func TestBadInputIsRefusedInTheCallersFraming(t *testing.T) {
	eachDialect(t, func(t *testing.T, d Dialect) {
		address := serve(t, &Server{MaxFrame: 1 << 20, Transfer: 100 * time.Millisecond})
		noMethod := appendCall(nil, d, &requestHeader{}, &Call{Protocol: "P"})
		for text, input := range map[string][]byte{
			"1048577 bytes is over the limit of 1048576": length(1<<20 + 1),
			"2147483648 bytes is over the limit":         length(1 << 31),
			"header cannot be read: malformed":           appendSized(nil, "\x05\xff\xff\xff\xff\xff"),
			"it has no call id":                          appendSized(nil, "\x00"),
			"names no method":                            noMethod,
			"Unknown out of band call #-3":               callFrame(d, contextCallID, ""),
			"RPC kind 0":                                 appendSized(nil, "\x02\x18\x02"),
			"did not arrive within 100ms":                callFrame(d, 1, "slow")[:9],
		} {
			wantRefusal(t, raw(t, address, hello(d), input), d, text)
		}
		cutShort := raw(t, address, hello(d), callFrame(d, 1, "cut")[:9])
		_ = cutShort.conn.(interface{ CloseWrite() error }).CloseWrite()
		wantRefusal(t, cutShort, d, "ended inside a frame")
		wantRefusal(t, raw(t, address, handshakeOf(Peer{Dialect: d}, nil)), d, "names no user")
		wantRefusal(t, raw(t, address, hello(d)[:7], length(smallFrame+1)), d, "handshake frame of 65537 bytes")
		if d == IPC9 {
			wantRefusal(t, raw(t, address, hello(d)[:7], callFrame(d, 0, "")), d, "context not established")
			wantRefusal(t, raw(t, address, []byte("hrpc\x0a\x00\x00")), d, "client version 10")
		}
	})
}

func TestOldClientsAreToldTheirJarsAreTooOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		address := serve(t, &Server{})
		for version := range byte(4) {
			err := raw(t, address, []byte{'h', 'r', 'p', 'c', 3 + version}).checkFirstReply(IPC9)
			thrown, _ := errors.AsType[*Error](err)
			if thrown == nil || thrown.Class != VersionMismatch || !strings.Contains(thrown.Message, "too old") {
				t.Errorf("IPC %d: %v", 3+version, err)
			}
		}
	})
}

func TestALengthPrefixTakesNoMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		address := serve(t, &Server{Transfer: 50 * time.Millisecond})
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		wantRefusal(t, raw(t, address, hello(IPC9), length(64<<20), []byte("a few bytes")), IPC9, "did not arrive")
		runtime.ReadMemStats(&after)
		if taken := after.TotalAlloc - before.TotalAlloc; taken > 1<<20 {
			t.Errorf("announcing 64 MiB took %d bytes", taken)
		}
	})
}

func TestLargeRequestsShareOneBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &Server{Memory: budget.New(4 << 20)}
		address := serve(t, server)
		client := dial(t, address, IPC9)
		call := func(size int) error {
			_, err := client.Call(t.Context(), "echo", make([]byte, size))
			// A share is kept until the write of its reply returns, which may be after the client has read it.
			synctest.Wait()
			if reserved := server.Memory.Used(); reserved != 0 {
				t.Fatalf("%d bytes stay reserved", reserved)
			}
			return err
		}
		for range 5 {
			if err := call(400 << 10); err != nil {
				t.Fatal(err)
			}
		}
		if err := call(3 << 20); err != nil {
			t.Errorf("alone, a call of any size: %v", err)
		}
		taken := server.Memory.Requests.Lease("another")
		_ = taken.Resize(9 << 20)
		if _, err := client.Call(t.Context(), "echo", make([]byte, 3<<20)); !strings.Contains(fmt.Sprint(err), "busy") {
			t.Errorf("over the budget: %v", err)
		}
		time.AfterFunc(10*time.Second, taken.Release)
		if err := call(3 << 20); err != nil {
			t.Errorf("a call that has waited for room: %v", err)
		}
		if err := call(400 << 10); err != nil {
			t.Errorf("the next call: %v", err)
		}
	})
}

func TestSilentPeersAreDroppedButWaitingOnesAreNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		accept := func(Peer, net.Addr) Handler {
			return func(_ context.Context, call *Call) ([]byte, error) {
				<-release
				return call.Body, nil
			}
		}
		address := serve(t, &Server{Idle: 30 * time.Millisecond, Transfer: 200 * time.Millisecond, Accept: accept})
		waiting := raw(t, address, hello(IPC9), callFrame(IPC9, 1, "late"))
		for _, silent := range []*stream{raw(t, address), raw(t, address, hello(IPC9))} {
			if _, err := silent.read(1, nil); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("a silent peer: %v", err)
			}
		}
		close(release)
		wantEcho(t, waiting, IPC9, 1, "late")
	})
}

func TestAPeerThatNeverReadsIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ended := make(chan error, 1)
		server := &Server{Transfer: 100 * time.Millisecond, Accept: func(Peer, net.Addr) Handler {
			return func(context.Context, *Call) ([]byte, error) { return make([]byte, 32<<20), nil }
		}}
		address := listen(t, func(conn net.Conn) { ended <- server.ServeConn(t.Context(), conn) })
		raw(t, address, hello(IPC9), callFrame(IPC9, 1, ""))
		if err := <-ended; !errors.Is(err, net.ErrClosed) {
			t.Errorf("ended with %v", err)
		}
	})
}

func TestUnreadRepliesDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls, size = 20, 16 << 20
		reply := make([]byte, size)
		var busy atomic.Int64
		allAnswered := make(chan struct{})
		address := serve(t, &Server{
			Memory: budget.New(4 * size),
			Accept: func(Peer, net.Addr) Handler {
				return func(context.Context, *Call) ([]byte, error) { return reply, nil }
			},
			Exception: func(_ Dialect, err error) *Error {
				if errors.Is(err, ErrBusy) && busy.Add(1) == calls-1 {
					close(allAnswered)
				}
				return &Error{Message: err.Error()}
			},
		})
		raw(t, address, hello(IPC9), bytes.Repeat(callFrame(IPC9, 1, ""), calls))
		<-allAnswered
		synctest.Wait()
		other, _ := Dial(memory.Context(t.Context()), address, Peer{Dialect: IPC9, Protocol: "p", User: "another"})
		defer other.Close()
		if got, err := other.Call(t.Context(), "m", nil); len(got) != size {
			t.Errorf("another user: %v", err)
		}
	})
}

func TestCallsEndWhenTheClientLeavesAndFinishOnShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started := make(chan struct{})
		cancelled := make(chan struct{})
		release := make(chan struct{})
		server := &Server{Accept: func(Peer, net.Addr) Handler {
			return func(ctx context.Context, call *Call) ([]byte, error) {
				started <- struct{}{}
				select {
				case <-ctx.Done():
					close(cancelled)
				case <-release:
				}
				return call.Body, nil
			}
		}}
		ctx, shutDown := context.WithCancel(t.Context())
		defer shutDown()
		address := listen(t, func(conn net.Conn) { _ = server.ServeConn(ctx, conn) })
		leaving := raw(t, address, hello(IPC9), callFrame(IPC9, 1, ""))
		<-started
		leaving.conn.Close()
		<-cancelled

		staying := raw(t, address, hello(IPC9), callFrame(IPC9, 2, "open"))
		<-started
		shutDown()
		close(release)
		wantEcho(t, staying, IPC9, 2, "open")
	})
}

func TestCallerContextIsPassedOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		backend := dial(t, serve(t, &Server{Accept: func(Peer, net.Addr) Handler {
			return func(ctx context.Context, _ *Call) ([]byte, error) {
				given, _ := ctx.Value(callerContextKey{}).([]byte)
				return given, nil
			}
		}}), IPC9)
		front := serve(t, &Server{Accept: func(Peer, net.Addr) Handler {
			return func(ctx context.Context, _ *Call) ([]byte, error) { return backend.Call(ctx, "m", nil) }
		}})
		for given, passedOn := range map[string]string{"\x0a\x04hive": "\x0a\x04hive", "\x0a\x04h": ""} {
			header := requestHeader{callID: 1, callerContext: []byte(given)}
			frame := appendCall(nil, IPC9, &header, &Call{Protocol: "P", Version: 1, Method: "m"})
			wantEcho(t, raw(t, front, hello(IPC9), frame), IPC9, 1, passedOn)
		}
	})
}

func TestOtherServersAreNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for answer, name := range map[string]string{
			"HTTP/1.1 400 Bad Request\r\n\r\n": "an HTTP server", "SSH-2.0-x\r\n": "an SSH server",
			"\x15\x03\x03\x00\x02\x02\x50": "a TLS server", "-ERR unknown command\r\n": `answered "-ERR unknown`,
		} {
			address := listen(t, func(conn net.Conn) {
				defer conn.Close()
				_, _ = io.WriteString(conn, answer)
				_, _ = io.Copy(io.Discard, conn)
			})
			for _, d := range dialects {
				_, err := dial(t, address, d).Call(t.Context(), "m", nil)
				if !errors.Is(err, ErrNotHadoop) || !strings.Contains(err.Error(), name) {
					t.Errorf("%s, %s: %v", name, d, err)
				}
			}
		}
	})
}

func TestAClientThatMakesNoCallStillShakesHands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		greeted := make(chan Peer, len(dialects))
		address := serve(t, &Server{Accept: func(peer Peer, _ net.Addr) Handler {
			greeted <- peer
			return nil
		}})
		for _, d := range dialects {
			dial(t, address, d)
		}
		for range dialects {
			select {
			case peer := <-greeted:
				if peer.User != "alice" {
					t.Errorf("the peer is %+v", peer)
				}
			case <-time.After(defaultTransfer):
				t.Fatal("no handshake came before the server gave up")
			}
		}
	})
}

func TestOnlyAnUnsentCallSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := dial(t, listen(t, func(conn net.Conn) {
			_, _ = conn.Read(make([]byte, 1))
			conn.Close()
		}), IPC9)
		if _, err := client.Call(t.Context(), "m", nil); err == nil || errors.Is(err, ErrNotSent) {
			t.Errorf("a lost reply: %v", err)
		}
		if _, err := client.Call(t.Context(), "m", nil); !errors.Is(err, ErrNotSent) {
			t.Errorf("on a closed connection: %v", err)
		}
	})
}
