package hrpc

import (
	"context"
	"net"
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
				if _, err := s.readResponse(IPC9); err != nil {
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
				if r, err = s.readResponse(IPC9); err != nil {
					t.Fatal(err)
				}
			}
			if !strings.Contains(r.failure.Message, want) {
				t.Errorf("got %v, want %q", r.failure, want)
			}
		}
	})
}
