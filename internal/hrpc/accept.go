package hrpc

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
)

// An Offer is a method that a server accepts.
type Offer struct {
	Method Method
	// Protocol and ServerID are the first two parts of the server's principal, for Kerberos.
	Protocol, ServerID string
	Start              func() Mechanism
}

// switchToSimple is an alpha server's way to decline SASL.
const switchToSimple = -88

func (c *serverConn) offer(method Method) *Offer {
	if i := slices.IndexFunc(c.server.Offers, func(o Offer) bool { return o.Method == method }); i >= 0 {
		return &c.server.Offers[i]
	}
	return nil
}

// acceptsSimple tells whether this client may skip authentication.
func (c *serverConn) acceptsSimple() bool {
	if c.server.Simple == nil {
		return len(c.server.Offers) == 0
	}
	return c.server.Simple(c.peer.Dialect)
}

// notEnabled refuses a method in Hadoop's own words, which people search for.
func (c *serverConn) notEnabled(method Method) error {
	var available []string
	for _, offer := range c.server.Offers {
		available = append(available, string(offer.Method))
	}
	if c.acceptsSimple() {
		available = append(available, string(simple))
	}
	return accessDenied("%.20s authentication is not enabled.  Available:[%s]", method, strings.Join(available, ", "))
}

// step runs the server's side on a client's token. Once that succeeds, the client is known.
func (c *serverConn) step(method Method, mechanism Mechanism, token []byte) ([]byte, *Outcome, error) {
	answer, outcome, err := mechanism.Step(token)
	if thrown, ok := errors.AsType[*Error](err); ok {
		return nil, nil, &Error{Class: thrown.Class, Message: thrown.Message, Code: CodeUnauthorized, Fatal: true}
	} else if err != nil {
		return nil, nil, saslFailure("%v", err)
	}
	if outcome != nil {
		c.peer.Method = method
		c.peer.User = outcome.User
		c.peer.RealUser = outcome.RealUser
		c.peer.Level = outcome.Level
		c.peer.Token = outcome.Token
	}
	return answer, outcome, nil
}

func (c *serverConn) secure(outcome *Outcome) {
	c.piece = c.server.memory().Requests.Lease(outcome.User)
	c.secureServer(c.serving, outcome.Layer, c.peer.Dialect, c.server.maxFrame(), &c.piece)
}

// readAlphaContext authenticates by the method that the connection's header names, and returns the connection context.
//
//	client: int32 length | token      server: int32 status | int32 length | token
func (c *serverConn) readAlphaContext() ([]byte, error) {
	options, err := c.read(2, nil)
	if err != nil {
		return nil, err
	}
	if options[1] != 0 {
		return nil, refusal(codeSerialization, "serialization type %d is not supported, only protobuf", options[1])
	}
	method := Method("this") // an unknown code is refused as "this authentication is not enabled"
	for known, code := range alphaMethods {
		if code == options[0] {
			method = known
		}
	}
	if method == simple && c.acceptsSimple() {
		return c.readHandshakeFrame()
	}
	switch offer := c.offer(method); {
	case method == simple:
		return nil, c.notEnabled(method)
	case c.acceptsSimple():
		// The client's first SASL token is already on its way, and is dropped.
		decline := int32(switchToSimple)
		if err = c.write(binary.BigEndian.AppendUint32(make([]byte, 4), uint32(decline))); err == nil {
			_, err = c.readHandshakeFrame()
		}
	case offer == nil:
		err = c.refuseAlphaSASL(c.notEnabled(method))
	default:
		err = c.acceptAlphaSASL(offer)
	}
	if err != nil {
		return nil, err
	}
	return c.readHandshakeFrame()
}

func (c *serverConn) acceptAlphaSASL(offer *Offer) error {
	mechanism := offer.Start()
	for range maxSASLSteps {
		token, err := c.readHandshakeFrame()
		if err != nil {
			return c.refuseAlphaSASL(err)
		}
		answer, outcome, err := c.step(offer.Method, mechanism, token)
		if err != nil {
			return c.refuseAlphaSASL(err)
		}
		if answer != nil || c.peer.Dialect == IPC8 { // IPC 7 has no reply to a last token
			err = c.write(appendSized(make([]byte, 4), answer))
		}
		if outcome != nil {
			c.secure(outcome)
		}
		if outcome != nil || err != nil {
			return err
		}
	}
	return c.refuseAlphaSASL(saslFailure("the exchange does not end"))
}

// refuseAlphaSASL sends an error in the form of the SASL exchange, and marks the client as told.
func (c *serverConn) refuseAlphaSASL(err error) error {
	failure := c.exception(err, true)
	reply := appendSized(appendSized([]byte{0, 0, 0, statusError}, failure.Class), failure.Message)
	_ = c.write(reply) // the connection ends either way
	c.refused = true
	return err
}

// An exchange is the state of SASL on a connection of IPC 9.
type exchange struct {
	method    Method
	mechanism Mechanism // for a token, it has begun with the offer
	initiated bool
}

// readContext authenticates a client of IPC 9, and returns the connection context. It also finds which variant of
// IPC 9 the client speaks.
//
//	client: NEGOTIATE         server: NEGOTIATE, with its methods
//	client: INITIATE          server: CHALLENGE, or SUCCESS. After SIMPLE, nothing
//	client: RESPONSE          server: the same
func (c *serverConn) readContext() ([]byte, error) {
	if _, err := c.read(2, nil); err != nil { // the service class, and whether SASL follows
		return nil, err
	}
	var sasl exchange
	for range maxSASLSteps {
		frame, err := c.readHandshakeFrame()
		if err != nil {
			return nil, err
		}
		// Only 2.1.0-beta writes a negative call id in two's complement.
		if header, _, _ := parseRequestHeader(frame, IPC9Beta); header.callID < 0 {
			c.peer.Dialect = IPC9Beta
		}
		header, message, err := parseSASLFrame(frame, c.peer.Dialect)
		switch {
		case err != nil:
			return nil, refusal(CodeInvalidHeader, "a handshake frame cannot be read: %v", err)
		case header.callID == contextCallID && c.peer.Method == "" && !c.acceptsSimple():
			return nil, c.notEnabled(simple)
		case header.callID == contextCallID:
			return message, nil
		case header.callID != saslCallID || c.peer.Method != "":
			return nil, refusal(CodeInvalidHeader, "Connection context not established")
		}
		if err := c.answerSASL(&sasl, parseSASL(message)); err != nil {
			return nil, err
		}
	}
	return nil, saslFailure("the exchange does not end")
}

func (c *serverConn) answerSASL(sasl *exchange, m saslMessage) error {
	switch {
	case m.state == saslNegotiate && !sasl.initiated:
		return c.negotiate(sasl)
	case m.state == saslInitiate && !sasl.initiated && len(m.auths) == 1:
		method := m.auths[0].method
		if method == simple && c.acceptsSimple() {
			return nil
		}
		offer := c.offer(method)
		if offer == nil {
			return c.notEnabled(method)
		}
		sasl.initiated = true
		if method != sasl.method {
			sasl.method = method
			sasl.mechanism = offer.Start()
		}
	case m.state != saslResponse || !sasl.initiated:
		return saslFailure("Client sent unsupported state %d", m.state)
	}
	answer, outcome, err := c.step(sasl.method, sasl.mechanism, m.token)
	if err != nil {
		return err
	} else if outcome == nil {
		return c.write(saslReply(c.peer.Dialect, saslMessage{state: saslChallenge, token: answer}))
	}
	defer c.secure(outcome) // the last reply of the exchange is not protected yet
	return c.write(saslReply(c.peer.Dialect, saslMessage{state: saslSuccess, token: answer}))
}

// negotiate sends a token's challenge with the offer, which saves the client a round trip.
func (c *serverConn) negotiate(sasl *exchange) (err error) {
	m := saslMessage{state: saslNegotiate}
	for _, offer := range c.server.Offers {
		auth := saslAuth{method: offer.Method, protocol: offer.Protocol, serverID: offer.ServerID}
		if offer.Method == Token {
			sasl.method = Token
			sasl.mechanism = offer.Start()
			auth.serverID = digestRealm
			if auth.challenge, _, err = c.step(Token, sasl.mechanism, nil); err != nil {
				return err
			}
		}
		m.auths = append(m.auths, auth)
	}
	if c.acceptsSimple() {
		m.auths = append(m.auths, saslAuth{method: simple})
	}
	return c.write(saslReply(c.peer.Dialect, m))
}
