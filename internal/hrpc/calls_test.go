package hrpc

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// The first call is answered by the reader, so the others are read only if another reader takes over.
func TestCallsInFlightAreBoundedAndASlowOneHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 3
		var open atomic.Int32
		begun, goOn := make(chan struct{}), make(chan struct{})
		s := raw(t, serve(t, &Server{MaxCalls: limit, Accept: func(Peer, net.Addr) Handler {
			return func(context.Context, *Call) ([]byte, error) {
				if open.Add(1) > limit {
					t.Error("a call over the limit was begun")
				}
				defer open.Add(-1)
				begun <- struct{}{}
				<-goOn
				return nil, nil
			}
		}}), hello(IPC9), callFrame(IPC9, 0, ""))
		<-begun
		for id := range int32(9) {
			if err := s.write(callFrame(IPC9, id+1, "")); err != nil {
				t.Fatal(err)
			}
		}
		for call := 1; call < 10+limit; call++ {
			if call >= limit {
				goOn <- struct{}{}
				if _, err := s.readResponse(IPC9, nil); err != nil {
					t.Fatal(err)
				}
			}
			if call < 10 {
				<-begun
			}
		}
	})
}

func TestAHandshakeHasOneDeadlineAndFewSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opening := append([]byte(Magic), 9, 0, saslProtocol)
		negotiate := appendSASLRequest(nil, IPC9, saslMessage{state: saslNegotiate})
		for transfer, want := range map[time.Duration]string{
			time.Minute:            "the exchange does not end",
			200 * time.Millisecond: "did not arrive within",
		} {
			s := raw(t, serve(t, &Server{Transfer: transfer, Offers: []Offer{knowsAlice(AnyProtection)}}), opening)
			var r response
			for steps := 0; r.failure == nil; steps++ {
				if transfer < time.Second {
					time.Sleep(transfer / 3) // each step is in time, and the whole is not
				}
				if steps < maxSASLSteps {
					_ = s.write(negotiate) // the server may have hung up
				}
				var err error
				if r, err = s.readResponse(IPC9, nil); err != nil {
					t.Fatal(err)
				}
			}
			if !strings.Contains(r.failure.Message, want) {
				t.Errorf("got %v, want %q", r.failure, want)
			}
		}
	})
}

func TestOnlySpentCallsLoseTheirMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var bodies, contexts []func() string
		address := serve(t, &Server{Accept: func(Peer, net.Addr) Handler {
			return func(ctx context.Context, call *Call) ([]byte, error) {
				contexts = append(contexts, func() string { return CallerContext(ctx) })
				if call.IsSpent = len(contexts)%2 == 0; !call.IsSpent {
					bodies = append(bodies, func() string { return string(call.Body) })
				}
				return call.Body, nil
			}
		}})
		client := dial(t, address, IPC9)
		const letters = "abcdefghijklmnopqrstuvwxyz"
		for i := range letters {
			ctx := WithCallerContext(t.Context(), []byte{0x0a, 1, letters[i]})
			if reply, err := client.Call(ctx, "m", []byte{letters[i]}); err != nil || string(reply) != letters[i:i+1] {
				t.Fatalf("call %d: %q, %v", i, reply, err)
			}
		}
		for i := range letters {
			if got := contexts[i](); got != letters[i:i+1] {
				t.Errorf("the context of call %d has become %q", i, got)
			}
			if got := bodies[i/2](); i%2 == 0 && got != letters[i:i+1] {
				t.Errorf("the body of call %d has become %q", i, got)
			}
		}
	})
}

// repeating answers with a call's body, and marks the replies of its repeater, which declines every third time.
func repeating(Peer, net.Addr) Handler {
	asked := 0
	return func(_ context.Context, call *Call) ([]byte, error) {
		body := string(call.Body)
		call.Repeater = func(_ context.Context, scratch []byte) []byte {
			if asked++; asked%3 == 0 {
				return nil
			}
			return append(scratch, body+" again"...)
		}
		return call.Body, nil
	}
}

func TestOnlyTheSameCallIsAnsweredByARepeater(t *testing.T) {
	eachDialect(t, func(t *testing.T, d Dialect) {
		client := dial(t, serve(t, &Server{Accept: repeating}), d)
		for i, c := range []struct{ method, body, want string }{
			{"m", "a", "a"},
			{"m", "a", "a again"},
			{"m", "a", "a again"},
			{"m", "a", "a"},
			{"m", "b", "b"},
			{"m", "b", "b again"},
			{"n", "b", "b"},
			{"m", "b", "b"},
		} {
			if reply, err := client.Call(t.Context(), c.method, []byte(c.body)); err != nil || string(reply) != c.want {
				t.Fatalf("call %d: %q, %v; want %q", i, reply, err, c.want)
			}
		}
	})
}

func TestARepeatedCallMayComeInPiecesOrWithOthers(t *testing.T) {
	eachDialect(t, func(t *testing.T, d Dialect) {
		const idle = time.Minute
		s := raw(t, serve(t, &Server{Accept: repeating, Idle: idle}), hello(d), callFrame(d, 0, "a"))
		send := func(data []byte) {
			if err := s.write(data); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		wantEcho(t, s, d, 0, "a")
		for id := int32(1); id <= 2; id++ { // they keep the connection open
			time.Sleep(idle * 3 / 4)
			send(callFrame(d, id, "a"))
			wantEcho(t, s, d, id, "a again")
		}
		frame := callFrame(d, 3, "a")
		send(frame[:len(frame)-1])
		send(frame[len(frame)-1:])
		wantEcho(t, s, d, 3, "a")
		send(append(callFrame(d, 4, "a"), callFrame(d, 5, "a")...))
		answered := map[int32]bool{}
		for range 2 {
			r, err := s.readResponse(d, nil)
			answered[r.callID] = err == nil && string(r.body) == "a"
		}
		if !answered[4] || !answered[5] {
			t.Errorf("of two calls in one write, these were answered: %v", answered)
		}
	})
}

func TestARecycledReplyServesOneOfAboutItsSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		eachSize := map[int]bool{1 << 20: true, 1<<20 + 1000: true, 1 << 21: false, 1 << 17: false}
		for size, isReused := range eachSize {
			client := dial(t, serve(t, &Server{Accept: func(Peer, net.Addr) Handler {
				return func(_ context.Context, call *Call) ([]byte, error) { return call.Body, nil }
			}}), IPC9)
			spent, _ := client.Call(t.Context(), "m", make([]byte, 1<<20))
			client.Recycle(spent)
			sent := bytes.Repeat([]byte{'x'}, size)
			reply, err := client.Call(t.Context(), "m", sent)
			if err != nil || !bytes.Equal(reply, sent) || (spent[1000] == 'x') != isReused {
				t.Errorf("%d bytes: %d came back, %v; the spent reply has %q", size, len(reply), err, spent[1000])
			}
		}
	})
}

func TestRepliesShareNoMemoryButTheirCallersScratch(t *testing.T) {
	eachDialect(t, func(t *testing.T, d Dialect) {
		client := dial(t, serve(t, &Server{}), d)
		var sent, replies [][]byte
		for i, size := range []int{10, 10, 100, 100, firstBuffer - 40, firstBuffer, 3 * firstBuffer, 10} {
			var options CallOptions
			if i%2 == 0 {
				options.Scratch = make([]byte, 0, 64)
			}
			sent = append(sent, bytes.Repeat([]byte{byte(i)}, size))
			reply, err := client.CallWith(t.Context(), "echo", sent[i], options)
			if err != nil {
				t.Fatal(err)
			}
			replies = append(replies, reply)
			if fits := size <= cap(options.Scratch); fits && !d.alpha() && &reply[0] != &options.Scratch[:1][0] {
				t.Errorf("reply %d is not in its scratch", i)
			}
		}
		if !slices.EqualFunc(replies, sent, bytes.Equal) {
			t.Error("a reply was overwritten")
		}
	})
}

func TestACallerThatGivesUpHasItsScratchBack(t *testing.T) {
	giveUp, late := make(chan struct{}), make(chan struct{})
	client := dial(t, serve(t, &Server{MaxCalls: 1, Accept: func(Peer, net.Addr) Handler {
		return func(_ context.Context, call *Call) ([]byte, error) {
			if call.Method == "slow" {
				close(giveUp)
				<-late
			}
			return call.Body, nil
		}
	}}), IPC9)
	scratch := make([]byte, 4)
	_, err := client.CallWith(t.Context(), "slow", []byte("late"), CallOptions{GiveUp: giveUp, Scratch: scratch[:0]})
	close(late)
	_, nextErr := client.Call(t.Context(), "echo", nil) // its reply follows the late one
	if !errors.Is(err, context.Canceled) || nextErr != nil || string(scratch) == "late" {
		t.Errorf("the calls gave %v and %v, and the scratch has %q", err, nextErr, scratch)
	}
}
