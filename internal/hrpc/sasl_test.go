package hrpc

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/yarngate/yarngate/internal/budget"
)

func knowsAlice(levels Protection) Offer {
	return TokenOffer(levels, func(identifier []byte) ([]byte, string, string, error) {
		if string(identifier) != "id" {
			return nil, "", "", &Error{Class: InvalidTokenException, Message: "no such token"}
		}
		return []byte("secret"), "alice", "oozie", nil
	})
}

// The example of RFC 2831, section 4.
func TestTheRFCsDigest(t *testing.T) {
	c := &digestClient{
		levels: AnyProtection,
		digest: digest{name: "chris", secret: "secret", uri: "imap/elwood.innosoft.com", clientNonce: "OA6MHXh6VqTrRk"},
	}
	const challenge = `realm="elwood.innosoft.com",nonce="OA6MG9tEQGm2hh",qop="auth",algorithm=md5-sess,charset=utf-8`
	response, _, err := c.Step([]byte(challenge))
	if err != nil || !strings.Contains(string(response), "response=d388dad90d4bbd760a152321f2143af7,") {
		t.Errorf("got %s, %v", response, err)
	}
	if _, outcome, err := c.Step([]byte("rspauth=ea40f60335c427b5527b84dbabcdfffd")); outcome == nil {
		t.Error(err)
	}
	if _, outcome, _ := c.Step([]byte("rspauth=ea40f60335c427b5527b84dbabcdfffe")); outcome != nil {
		t.Error("a wrong proof was taken")
	}
}

func TestTokenLogins(t *testing.T) {
	eachDialect(t, func(t *testing.T, d Dialect) {
		login := func(server, client Protection, identifier, password string) (*Client, error) {
			address := serve(t, &Server{Offers: []Offer{knowsAlice(server)}})
			peer := Peer{Dialect: d, Protocol: "P", User: "mallory"}
			token := TokenLogin([]byte(identifier), []byte(password), client)
			c, err := token.Dial(memory.Context(t.Context()), address, peer)
			if err == nil {
				t.Cleanup(c.Close)
			}
			return c, err
		}
		large := bytes.Repeat([]byte("0123456789"), 300_000)
		if testing.Short() {
			large = large[:transferStep+1] // still more than one protected piece
		}
		for _, level := range []Protection{Authentication, Integrity, Privacy} {
			c, err := login(level, AnyProtection, "id", "secret")
			if err != nil {
				t.Fatal(err)
			}
			if who, err := c.Call(t.Context(), "who", nil); string(who) != d.String()+" alice oozie P" {
				t.Errorf("%s: got %s, %v", level, who, err)
			}
			if reply, err := c.Call(t.Context(), "echo", large); !bytes.Equal(reply, large) {
				t.Errorf("%s: got %d bytes, %v", level, len(reply), err)
			}
		}
		simpleClient := dial(t, serve(t, &Server{Offers: []Offer{knowsAlice(Privacy)}}), d)
		simpleServer := serve(t, &Server{})
		anyToken := TokenLogin(nil, nil, AnyProtection)
		_, noOffer := anyToken.Dial(memory.Context(t.Context()), simpleServer, Peer{Dialect: d})
		for want, err := range map[string]error{
			"Mismatched response":         second(login(Integrity, Integrity, "id", "wrong")),
			"InvalidToken: no such token": second(login(Integrity, Integrity, "other", "secret")),
			`the server offers "privacy"`: second(login(Privacy, Authentication, "id", "secret")),
			"Available:[TOKEN]":           second(simpleClient.Call(t.Context(), "who", nil)),
			"offer":                       noOffer,
		} {
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
	})
}

func second[T any](_ T, err error) error { return err }

// protected returns a connection on which alice has logged in, and the stream over its layer.
func protected(t *testing.T, address string, d Dialect, level Protection) (net.Conn, *stream) {
	conn, err := memory.Dial(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	s, login := newStream(conn, 4096, defaultTransfer), TokenLogin([]byte("id"), []byte("secret"), level)
	exchange := login.exchange
	if d.alpha() {
		exchange = login.exchangeWithAlpha
	}
	outcome, err := exchange(&s, d)
	if err != nil {
		t.Fatal(err)
	}
	s.secureClient(outcome.Layer, d)
	if err := s.write(handshakeOf(Peer{Dialect: d, Protocol: "P", Method: Token}, nil)); err != nil {
		t.Fatal(err)
	}
	return conn, &s
}

func TestAProtectedFrameCannotBeReadAlteredOrRepeated(t *testing.T) {
	const secret = "the body of a call"
	eachDialect(t, func(t *testing.T, d Dialect) {
		for name, tamper := range map[string]func([]byte) []byte{
			"altered": func(frame []byte) []byte {
				return slices.Concat(frame[:len(frame)-20], []byte{frame[len(frame)-20] ^ 1}, frame[len(frame)-19:])
			},
			"repeated": func(frame []byte) []byte { return slices.Concat(frame, frame) },
			"bare":     func([]byte) []byte { return callFrame(d, 1, "more than sixteen bytes") },
		} {
			conn, s := protected(t, serve(t, &Server{Offers: []Offer{knowsAlice(Privacy)}}), d, Privacy)
			frame := s.wrap(callFrame(d, 1, secret))
			if _, err := conn.Write(tamper(frame)); err != nil || bytes.Contains(frame, []byte(secret)) {
				t.Fatalf("%v, %q", err, frame)
			}
			echoes, refusal := 0, ""
			for r, err := s.readResponse(d, nil); err == nil; r, err = s.readResponse(d, nil) {
				if r.failure != nil {
					refusal = r.failure.Class
				} else {
					echoes++
				}
			}
			if refusal != saslException || echoes > strings.Count(name, "repeated") {
				t.Errorf("%s: %d echoes, and the refusal %q", name, echoes, refusal)
			}
		}
	})
}

func TestAProtectedPieceHasTheLimitsOfARequest(t *testing.T) {
	eachDialect(t, func(t *testing.T, d Dialect) {
		for _, c := range []struct {
			size int
			want string
		}{{200 << 10, ""}, {2 << 20, ErrBusy.Error()}, {5 << 20, "over the limit of 4194304"}} {
			offers := []Offer{knowsAlice(Integrity)}
			server := &Server{Offers: offers, Accept: echo, MaxFrame: 4 << 20, Memory: budget.New(4 << 20)}
			taken := server.Memory.Requests.Lease("another")
			_ = taken.Resize(9 << 20)
			ended := make(chan struct{})
			conn, s := protected(t, listen(t, func(conn net.Conn) {
				defer close(ended)
				_ = server.ServeConn(t.Context(), conn)
			}), d, Integrity)
			// The piece is never finished unless it fits, so only its own limits can refuse it.
			piece := s.wrap(callFrame(d, 1, strings.Repeat("x", c.size)))
			if c.want != "" {
				piece = piece[:len(piece)-1]
			}
			go func() { _, _ = conn.Write(piece) }()
			r, err := s.readResponse(d, nil)
			echoed := c.want == "" && len(r.body) == c.size
			refused := c.want != "" && strings.Contains(fmt.Sprint(r.failure), c.want)
			if err != nil || !echoed && !refused {
				t.Errorf("%d bytes: got %d, %v, %v", c.size, len(r.body), r.failure, err)
			}
			conn.Close()
			<-ended
			if taken.Release(); server.Memory.Used() != 0 {
				t.Errorf("%d bytes: %d stay reserved", c.size, server.Memory.Used())
			}
		}
	})
}

// Nobody gets in without the password, whatever they send. The nonce is fresh, so no input can hold the proof.
func FuzzSASL(f *testing.F) {
	response := []byte(`username="aWQ=",cnonce="a",digest-uri="/default",response=00,qop=auth-conf,cipher="rc4"`)
	negotiate := appendSASLRequest([]byte("hrpc\x09\x00\xdf"), IPC9, saslMessage{state: saslNegotiate})
	initiate := saslMessage{state: saslInitiate, token: response, auths: []saslAuth{{method: Token}}}
	f.Add(appendSASLRequest(negotiate, IPC9, initiate))
	f.Add(appendSized(appendSized([]byte("hrpc\x08\x52\x00"), ""), response))
	f.Add(hello(IPC9))
	f.Fuzz(func(t *testing.T, input []byte) {
		server := &Server{Offers: []Offer{knowsAlice(AnyProtection)}, Accept: func(peer Peer, _ net.Addr) Handler {
			t.Fatalf("%+v got in", peer)
			return nil
		}}
		if err := server.ServeConn(t.Context(), &script{in: bytes.NewReader(input)}); err == nil {
			t.Fatal("no refusal")
		}
		login := TokenLogin(nil, nil, AnyProtection)
		for _, exchange := range []func(*stream, Dialect) (*Outcome, error){login.exchange, login.exchangeWithAlpha} {
			s := newStream(&script{in: bytes.NewReader(input)}, 4096, defaultTransfer)
			if outcome, _ := exchange(&s, IPC9); outcome != nil {
				t.Fatal("a server was believed")
			}
		}
	})
}
