package hrpc

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yarngate/yarngate/internal/network"
)

// A Login is how a client authenticates.
type Login struct {
	Method Method
	// Start is given what a server of IPC 9 calls itself: for Kerberos, the first two parts of its principal.
	Start func(protocol, serverID string) (Mechanism, error)
}

// saslProtocol is the last byte of IPC 9's header when SASL follows: call id -33.
const saslProtocol = 0xdf

// Dial authenticates before it returns, so a refusal is its error. It never falls back to SIMPLE.
func (l Login) Dial(ctx context.Context, address string, peer Peer) (*Client, error) {
	conn, err := network.Dial(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stopClosing := context.AfterFunc(ctx, func() { _ = conn.Close() })
	peer.Method = l.Method
	s := newStream(conn, clientBuffer, defaultTransfer)
	exchange := l.exchange
	if peer.Dialect.alpha() {
		exchange = l.exchangeWithAlpha
	}
	outcome, err := exchange(&s, peer.Dialect)
	if !stopClosing() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	s.secureClient(outcome.Layer, peer.Dialect)
	return startClient(s, peer), nil
}

var errUnproven = errors.New("the server ended the SASL exchange before it had proved itself")

// exchange is the client's side of SASL in IPC 9. [serverConn.readContext] shows its steps.
func (l Login) exchange(s *stream, d Dialect) (outcome *Outcome, err error) {
	var mechanism Mechanism
	header := append([]byte(Magic), d.version(), 0, saslProtocol)
	out := appendSASLRequest(header, d, saslMessage{state: saslNegotiate})
	for step := range maxSASLSteps {
		if err = s.write(out); err == nil && step == 0 {
			err = s.checkFirstReply(d)
		}
		if err != nil {
			return nil, err
		}
		r, err := s.readResponse(d, nil)
		if err != nil {
			return nil, err
		} else if r.failure != nil {
			return nil, r.failure
		}
		m := parseSASL(r.body)
		answer := saslMessage{state: saslResponse}
		if step == 0 {
			i := slices.IndexFunc(m.auths, func(a saslAuth) bool { return a.method == l.Method })
			if i < 0 {
				return nil, accessDenied("the server does not offer %s authentication", l.Method)
			}
			auth := m.auths[i]
			m.token = auth.challenge
			auth.challenge = nil // it is not sent back
			answer = saslMessage{state: saslInitiate, auths: []saslAuth{auth}}
			if mechanism, err = l.Start(auth.protocol, auth.serverID); err != nil {
				return nil, err
			}
		}
		if outcome == nil {
			if answer.token, outcome, err = mechanism.Step(m.token); err != nil {
				return nil, err
			}
		}
		if step > 0 && m.state == saslSuccess {
			if outcome == nil {
				return nil, errUnproven
			}
			return outcome, nil
		}
		answer.token = append([]byte{}, answer.token...) // present, even if it is empty
		out = appendSASLRequest(nil, d, answer)
	}
	return nil, errUnproven
}

// exchangeWithAlpha is the client's side of SASL in IPC 7 and 8. A server of IPC 7 does not answer the last token.
func (l Login) exchangeWithAlpha(s *stream, d Dialect) (*Outcome, error) {
	mechanism, err := l.Start("null", digestRealm) // as their clients spell it
	if err != nil {
		return nil, err
	}
	var challenge []byte
	out := append([]byte(Magic), d.version(), alphaMethods[l.Method], 0)
	for range maxSASLSteps {
		answer, outcome, err := mechanism.Step(challenge)
		if err != nil || outcome != nil && answer == nil {
			return outcome, err
		}
		if err := s.write(appendSized(out, answer)); err != nil || outcome != nil && d == IPC7 {
			return outcome, err
		}
		if challenge, err = s.readAlphaChallenge(); err != nil || outcome != nil {
			return outcome, err
		}
		out = nil
	}
	return nil, errUnproven
}

func (s *stream) readAlphaChallenge() ([]byte, error) {
	status, err := s.readInt32()
	if err == nil && status == -1 { // the refusal of another IPC version
		_, err = s.readInt32()
	}
	if err != nil {
		return nil, err
	}
	if status != statusSuccess {
		failure := &Error{Code: CodeUnauthorized, Fatal: true}
		if err := s.readException(failure); err != nil {
			return nil, err
		}
		return nil, failure
	}
	size, err := s.readInt32()
	switch {
	case err != nil:
		return nil, err
	case size == switchToSimple:
		return nil, accessDenied("the server offers only SIMPLE authentication")
	case size < 0 || size > smallFrame:
		return nil, fmt.Errorf("a SASL token of %d bytes is over the limit of %d", uint32(size), smallFrame)
	}
	return s.read(size, nil)
}
