// Package fakerm is a ResourceManager in memory that speaks the real wire format of any reference release.
// It is for speed and for faults. The conformance test checks that it does what real RMs do.
package fakerm

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/network"
	"github.com/yarngate/yarngate/internal/wait"
	"github.com/yarngate/yarngate/internal/wire"
)

// ErrHangUp is for a hook to return. It closes the connection with no reply.
var ErrHangUp = errors.New("hang up")

// ErrTooBusy is for a hook to return. It is the back-off with which a FairCallQueue also closes the connection.
var ErrTooBusy = &hrpc.Error{Class: hrpc.RetriableException, Message: "Server too busy - disconnecting"}

// A Call is one request, as a hook sees it.
type Call struct {
	hrpc.Peer
	Method  string
	Request native.Doc // nil for a method that the release lacks
	Body    []byte
	Context string // the caller context
}

// A Hook stands in front of a method. It may call answer to have the RM act as usual.
type Hook func(ctx context.Context, call Call, answer func() (native.Doc, error)) (native.Doc, error)

// Start listens, as a new run of the RM. It does nothing if the RM is running.
func (rm *RM) Start() error {
	syscall.ForkLock.Lock()   // a child that is being started may still hold the last listener
	syscall.ForkLock.Unlock() //nolint:staticcheck // waiting is the work
	rm.mu.Lock()
	defer rm.mu.Unlock()
	if rm.stop != nil {
		return nil
	}
	listener, err := network.Listen(rm.ctx, rm.Address)
	if err != nil {
		return err
	}
	rm.boot()
	ctx, cancel := context.WithCancel(rm.ctx)
	var serving sync.WaitGroup
	rm.stop = func() {
		cancel()
		_ = listener.Close()
		serving.Wait()
	}
	serving.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { rm.serve(ctx, conn) })
		}
	})
	return nil
}

// Stop is a crash: connections break, and open calls get no reply.
func (rm *RM) Stop() {
	rm.mu.Lock()
	stop := rm.stop
	rm.stop = nil
	rm.mu.Unlock()
	if stop != nil {
		stop()
	}
}

// Intercept sets the hook of a method, or of all others for "*". A nil hook removes it.
func (rm *RM) Intercept(method string, hook Hook) {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	rm.hooks[method] = hook
}

// Reply makes a hook that gives a fixed answer.
func Reply(doc native.Doc) Hook {
	return func(context.Context, Call, func() (native.Doc, error)) (native.Doc, error) { return doc, nil }
}

// Hang is a hook that never answers.
func Hang(ctx context.Context, _ Call, _ func() (native.Doc, error)) (native.Doc, error) {
	<-ctx.Done()
	return nil, ErrHangUp
}

// Delay makes a hook that takes so long to answer.
func Delay(pause time.Duration) Hook {
	return func(ctx context.Context, _ Call, answer func() (native.Doc, error)) (native.Doc, error) {
		wait.For(ctx, pause)
		return answer()
	}
}

type sniffed struct {
	net.Conn
	in *bufio.Reader
}

func (c sniffed) Read(p []byte) (int, error) { return c.in.Read(p) }

// Write makes the reply of ErrTooBusy a fatal one, which no handler of an [hrpc.Server] can.
func (c sniffed) Write(p []byte) (int, error) {
	if !bytes.Contains(p, []byte(ErrTooBusy.Message)) {
		return c.Conn.Write(p)
	}
	defer c.Close()
	const status, failed, fatal = 2, 1, 2
	return c.Conn.Write(bytes.Replace(p, wire.AppendInt(nil, status, failed), wire.AppendInt(nil, status, fatal), 1))
}

func (rm *RM) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	in := bufio.NewReader(conn)
	if refusal := rm.refuseDialect(in); refusal != nil {
		_, _ = conn.Write(refusal)
		_ = conn.(interface{ CloseWrite() error }).CloseWrite()
		_, _ = io.Copy(io.Discard, in)
		return
	}
	server := hrpc.Server{Accept: func(peer hrpc.Peer, _ net.Addr) hrpc.Handler {
		return func(ctx context.Context, call *hrpc.Call) ([]byte, error) {
			reply, err := rm.handle(ctx, peer, call)
			if errors.Is(err, ErrHangUp) {
				_ = conn.Close()
			}
			return reply, err
		}
	}}
	_ = server.ServeConn(context.WithoutCancel(ctx), sniffed{conn, in})
}

// refuseDialect returns what a real RM sends to a client of another framing, or nil.
func (rm *RM) refuseDialect(in *bufio.Reader) []byte {
	opening, err := in.Peek(22)
	if err != nil {
		return []byte{}
	}
	own := native.Dialect(rm.Release())
	if version := min(byte(own)+6, 9); opening[4] != version {
		text := fmt.Sprintf("Server IPC version %d cannot communicate with client version %d", version, opening[4])
		return sized(sized(bytes.Repeat([]byte{0xff}, 8), hrpc.VersionMismatch), text)
	}
	// The beta and later releases have the same IPC version, and differ in how they encode the first call id.
	beta := bytes.Contains(opening, []byte("\x18\xfd\xff\xff\xff\x0f"))
	if own < hrpc.IPC9Beta || beta == (own == hrpc.IPC9Beta) {
		return nil
	}
	const fatal = 2
	header := wire.AppendBytes(wire.AppendInt(wire.AppendInt(nil, 1, 0), 2, fatal), 4, hrpc.ServerException)
	header = wire.AppendInt(wire.AppendBytes(header, 5, "Unknown out of band call"), 6, hrpc.CodeInvalidHeader)
	return sized(nil, string(wire.Delimit(header, 0)))
}

func sized(dst []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(text))), text...)
}

func (rm *RM) handle(ctx context.Context, peer hrpc.Peer, rpc *hrpc.Call) ([]byte, error) {
	if peer.Protocol != native.Release(rm.Release()).ClientProtocol() {
		return rm.handleOther(rpc)
	}
	rm.mu.Lock()
	schema := rm.schema
	method := strings.Replace(rpc.Method, "getAllApplications", "getApplications", 1)
	call := Call{Peer: peer, Method: method, Body: rpc.Body, Context: hrpc.CallerContext(ctx)}
	rm.calls[call.Method]++
	hook := rm.hooks[call.Method]
	if hook == nil {
		hook = rm.hooks["*"]
	}
	rm.mu.Unlock()

	declared := schema.ClientService().Methods().ByName(protoreflect.Name(rpc.Method))
	answer := func() (native.Doc, error) {
		if declared != nil {
			return rm.answer(call)
		}
		failure := &hrpc.Error{
			Class:   hrpc.NoSuchMethodException,
			Code:    hrpc.CodeNoSuchMethod,
			Message: "Unknown method " + rpc.Method,
		}
		if schema.Alpha() {
			failure.Class = hrpc.ServerException
		}
		return nil, failure
	}
	var reply native.Doc
	var err error
	if declared != nil {
		if call.Request, err = native.Decode(declared.Input(), rpc.Body); err != nil {
			protobuf := "org.apache.hadoop.thirdparty.protobuf"
			if schema.Predates("3.3") {
				protobuf = "com.google.protobuf"
			}
			return nil, &hrpc.Error{Class: protobuf + ".InvalidProtocolBufferException", Message: err.Error()}
		}
	}
	if hook != nil {
		reply, err = hook(ctx, call, answer)
	} else {
		reply, err = answer()
	}
	if raw, given := reply["raw"].([]byte); given || err != nil {
		return raw, err
	}
	return native.Encode(declared.Output(), reply)
}
