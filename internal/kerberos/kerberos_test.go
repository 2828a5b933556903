package kerberos

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/kdctest"
	"github.com/yarngate/yarngate/internal/proc"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if (part == "") != (err == nil) || !strings.Contains(fmt.Sprint(err), part) {
		t.Errorf("got %v, want %q", err, part)
	}
}

// RFC 8009, appendix A. RFC 4121 and RFC 4752 publish no vectors, so those parts are tested against real Java peers.
func TestTheRFCsCiphers(t *testing.T) {
	bytesOf := func(text string) []byte { return must(hex.DecodeString(text)) }
	for _, v := range []struct {
		etype                 int32
		key, checksum, sealed string
	}{
		{
			etype:    19,
			key:      "3705D96080C17728A0E800EAB6E0D23C",
			checksum: "D78367186643D67B411CBA9139FC1DEE",
			sealed:   "84D7F30754ED987BAB0BF3506BEB09CFB55402CEF7E6877CE99E247E52D16ED4421DFDF8976C",
		},
		{
			etype:    20,
			key:      "6D404D37FAF79F9DF0D33568D320669800EB4836472EA8A026D16B7182460C52",
			checksum: "45EE791567EEFCA37F4AC1E0222DE80D43C3BFA06699672A",
			sealed:   "4ED7B37C2BCAC8F74F23C1CF07E62BC7B75FB3F637B9F559C7F664F69EAB7B6092237526EA0D1F61CB20D69D10F2",
		},
	} {
		c := must(newCipher(types.EncryptionKey{KeyType: v.etype, KeyValue: bytesOf(v.key)}, 2))
		sum := c.checksum(2, bytesOf("000102030405060708090A0B0C0D0E0F"), bytesOf("1011121314"))
		if !bytes.Equal(sum, bytesOf(v.checksum)) {
			t.Errorf("type %d: the checksum is %X", v.etype, sum)
		}
		if plain, err := c.open(bytesOf(v.sealed), 2); err != nil || !bytes.Equal(plain, bytesOf("000102030405")) {
			t.Errorf("type %d: opened %X, %v", v.etype, plain, err)
		}
	}
}

// A realm issues tickets without a KDC, so that they can be wrong in any way.
type realm struct {
	server *Identity
	keys   *keytab.Keytab
}

func newRealm() realm {
	keys := keytab.New()
	for _, etype := range append([]int32{23}, aesTypes...) {
		for _, name := range []string{"rm/gateway", "HTTP/gateway"} {
			_ = keys.AddEntry(name, "R", "secret", time.Now(), 1, etype)
		}
	}
	server := newIdentity(Principal{"rm", "gateway", "R"}, &krb5Conf{Config: config.New()})
	server.keytab = &keyFile{keys: keys}
	return realm{server, keys}
}

var sharedRealm = newRealm()

func (r realm) ticket(service string, etype int32, ends time.Duration, client ...string) *ticket {
	name, now := types.PrincipalName{NameType: 1, NameString: client}, time.Now().UTC()
	issued, key,
		err := messages.NewTicket(name, "R", types.NewPrincipalName(1, service), "R", types.NewKrbFlags(), r.keys,
		etype, 1, now, now.Add(-time.Hour), now.Add(ends), now)
	if err != nil {
		panic(err)
	}
	return &ticket{issued, key, credentials.NewFromPrincipalName(name, "R"), now.Add(ends)}
}

func (r realm) good() *ticket { return r.ticket("rm/gateway", 18, time.Hour, "alice") }

// exchange returns the client's tokens.
func exchange(client, server hrpc.Mechanism) (sent [][]byte, err error) {
	var theirs *hrpc.Outcome
	var token []byte
	for theirs == nil && err == nil {
		if token, _, err = client.Step(token); err == nil {
			sent = append(sent, slices.Clone(token))
			token, theirs, err = server.Step(token)
		}
	}
	return sent, err
}

func TestBadTicketsAreRefused(t *testing.T) {
	r := sharedRealm
	server := func(levels hrpc.Protection) hrpc.Mechanism { return &acceptor{id: r.server, levels: levels} }
	otherRealm := r.good()
	otherRealm.holder = credentials.New("alice", "OTHER")
	otherName := r.good()
	otherName.holder = credentials.New("root", "R")
	stolen := r.good()
	stolen.key = freshKey(stolen.key)
	foreign := r.good()
	foreign.EncPart.Cipher[20] ^= 1
	for cause, bad := range map[string]*ticket{
		"Ticket expired":          r.ticket("rm/gateway", 18, -10*time.Minute, "alice"),
		"not this service's":      r.ticket("HTTP/gateway", 18, time.Hour, "alice"),
		"only AES":                r.ticket("rm/gateway", 23, time.Hour, "alice"),
		"Malformed Kerberos name": r.ticket("rm/gateway", 18, time.Hour, "root@R"),
		"another client or realm": otherRealm,
		"don't match":             otherName,
		"does not belong":         stolen,
		"Checksum failed":         foreign,
	} {
		_, err := exchange(&initiator{ticket: bad, levels: hrpc.AnyProtection}, server(hrpc.AnyProtection))
		wantError(t, err, cause)
	}

	sent, err := exchange(&initiator{ticket: r.good(), levels: hrpc.Authentication}, server(hrpc.AnyProtection))
	wantError(t, err, "")
	_, _, err = server(hrpc.AnyProtection).Step(sent[0])
	wantError(t, err, "Request is a replay")
	clear(replays.seen) // as on another replica
	replica := server(hrpc.AnyProtection)
	for _, token := range sent {
		_, _, err = replica.Step(token)
	}
	wantError(t, err, "belongs to another exchange")

	_, err = exchange(&initiator{ticket: r.good(), levels: hrpc.Integrity}, server(hrpc.Privacy))
	wantError(t, err, "hadoop.rpc.protection is privacy")
	// A client that chooses what was not offered.
	client, strict := &initiator{ticket: r.good()}, server(hrpc.Privacy)
	proof, _, _ := strict.Step(first(client.Step(nil)))
	_, _, _ = strict.Step(first(client.Step(proof)))
	_, _, err = strict.Step(client.layer.Wrap(levelsMessage(hrpc.Authentication)))
	wantError(t, err, "No common protection layer")
	// A server that answers with another exchange's proof.
	client = &initiator{ticket: r.good()}
	first(client.Step(nil))
	_, _, err = client.Step(proof)
	wantError(t, err, "has not proved")
}

func first(token []byte, _ *hrpc.Outcome, err error) []byte { return must(token, err) }

func layers(etype int32, level hrpc.Protection) (client, server *layer) {
	size := map[int32]int{17: 16, 18: 32, 19: 16, 20: 32}[etype]
	key := freshKey(types.EncryptionKey{KeyType: etype, KeyValue: make([]byte, size)})
	client, server = &layer{}, &layer{flags: sentByAcceptor}
	for _, l := range []*layer{client, server} {
		must(l.at(level), l.setKey(key))
	}
	return client, server
}

func TestWrapTokens(t *testing.T) {
	message := []byte("a message of more than one block")
	for _, etype := range aesTypes {
		for _, level := range []hrpc.Protection{hrpc.Integrity, hrpc.Privacy} {
			client, server := layers(etype, level)
			one, two := client.Wrap(message), client.Wrap(message)
			if bytes.Contains(one, message) != (level == hrpc.Integrity) {
				t.Errorf("type %d at %s: %q", etype, level, one)
			}
			weaker := *client
			weaker.flags, weaker.sent = weaker.flags^sealed, 0
			bad := [][]byte{two, new(*server).Wrap(message), weaker.Wrap(message)}
			for i := range one {
				altered := slices.Clone(one)
				altered[i] ^= 1
				bad = append(bad, altered, slices.Clone(one[:i]))
			}
			for _, token := range bad {
				if _, err := new(*server).Unwrap(token); err == nil {
					t.Errorf("type %d at %s took %x", etype, level, token)
				}
			}
			cut := len(two) - 28 // as Windows rotates it
			two = slices.Concat(two[:7], []byte{28}, two[8:16], two[cut:], two[16:cut])
			for _, token := range [][]byte{one, two} {
				if plain, err := server.Unwrap(token); !bytes.Equal(plain, message) {
					t.Errorf("type %d at %s: %q, %v", etype, level, plain, err)
				}
			}
		}
	}
}

func FuzzGSSAPI(f *testing.F) {
	request, _, _ := initiate(sharedRealm.good())
	client, server := layers(18, hrpc.Privacy)
	f.Add(request)
	f.Add(client.Wrap([]byte("plain")))
	f.Fuzz(func(t *testing.T, token []byte) {
		if accepted, err := sharedRealm.server.accept("rm", token); err == nil && accepted.client != "alice@R" {
			t.Errorf("it became %s", accepted.client)
		}
		if plain, err := new(*server).Unwrap(token); err == nil && string(plain) != "plain" {
			t.Errorf("it became %q", plain)
		}
	})
}

func TestKrb5ConfWithIncludes(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"main": "\ufeffincludedir " + dir + "/d/\r\n[logging]\r\n default = FILE:/x\r\n" +
			"[libdefaults]\r\n\tdefault_realm = A\r\n[realms]\r\n A = {\r\n  kdc = a\r\n }\r\n",
		"d/b.conf":  "[realms]\n B = {\n kdc = b\n }\n",
		"d/b.conf~": "include /no/such/file",
		"loop":      "include " + dir + "/loop",
	} {
		must(0, os.MkdirAll(dir+"/d", 0o700))
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	if conf := must(readConf(dir+"/main", "")); conf.LibDefaults.DefaultRealm != "A" || len(conf.Realms) != 2 {
		t.Errorf("got %+v", conf.Realms)
	}
	_, err := readConf(dir+"/loop", "")
	wantError(t, err, "more than 100")
}

func TestWithARealKDC(t *testing.T) {
	kdctest.Need(t)
	kdc := must(kdctest.Start(t.Context(), t.TempDir(), "rm/localhost", "HTTP/localhost", "alice", "brief"))
	t.Cleanup(kdc.Stop)
	load := func(name string) *Identity { return must(Load(name, kdc.Keytab(name), kdc.Conf)) }
	rm, alice := load("rm/localhost"), load("alice")
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	offers := []hrpc.Offer{Offer(func() *Identity { return rm }, hrpc.AnyProtection)}
	server := &hrpc.Server{Offers: offers, Accept: func(peer hrpc.Peer, _ net.Addr) hrpc.Handler {
		return func(_ context.Context, call *hrpc.Call) ([]byte, error) { return append(call.Body, peer.User...), nil }
	}}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _ = server.ServeConn(t.Context(), conn) }()
		}
	}()
	call := func(id *Identity, principal string, dialect hrpc.Dialect, level hrpc.Protection) error {
		address, body := listener.Addr().String(), bytes.Repeat([]byte("x"), 1<<20+5)
		login := id.Login(t.Context(), must(ParsePrincipal(principal)), address, level)
		client, err := login.Dial(t.Context(), address, hrpc.Peer{Dialect: dialect, Protocol: "P"})
		if err != nil {
			return err
		}
		defer client.Close()
		reply, err := client.Call(t.Context(), "m", body)
		if err == nil && string(reply) != string(body)+id.String() {
			err = fmt.Errorf("the reply ends %q", reply[len(reply)-20:])
		}
		return err
	}
	works := func(id *Identity) error { return call(id, "rm/_HOST", hrpc.IPC9, hrpc.Authentication) }
	for dialect := hrpc.IPC7; dialect <= hrpc.IPC9; dialect++ {
		for level := hrpc.Authentication; level <= hrpc.Privacy; level <<= 1 {
			wantError(t, call(alice, "rm/_HOST@"+kdctest.Realm, dialect, level), "")
		}
	}
	wantError(t, call(alice, "yarn/_HOST", hrpc.IPC9, hrpc.Privacy), "invalid Kerberos principal")
	wantError(t, call(alice, "yarn/_HOST", hrpc.IPC8, hrpc.Privacy), "does not know the principal yarn/localhost")
	wantError(t, call(alice, "rm/_HOST@OTHER", hrpc.IPC9, hrpc.Privacy), "does not know the principal krbtgt/OTHER@")

	t.Run("SPNEGO from a ticket cache", func(t *testing.T) {
		web := load("HTTP/localhost")
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			token := strings.TrimPrefix(r.Header.Get("Authorization"), Negotiate)
			if client, _, _ := web.AcceptHTTP(token); client != alice.String() {
				w.Header().Set("WWW-Authenticate", Negotiate)
				w.WriteHeader(http.StatusUnauthorized)
			}
		}))
		defer site.Close()
		t.Setenv("KRB5CCNAME", "FILE:"+filepath.Join(t.TempDir(), "cache"))
		must(kdc.Command("kinit", "-k", "-t", kdc.Keytab("alice"), "alice").Output())
		client := &http.Client{Transport: must(fromTicketCache(kdc.Conf)).Transport(http.DefaultTransport)}
		response, err := client.Post(site.URL, "", strings.NewReader("body"))
		must(0, err)
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			t.Error(response.Status)
		}
	})
	t.Run("replaced keytabs", func(t *testing.T) {
		must(0, kdc.Admin("ktadd -k "+kdc.Keytab("next")+" alice"))
		wantError(t, load("alice").LogIn(t.Context()), "export it again")
		must(0, kdc.Admin("ktadd -k "+kdc.Keytab("rm/localhost")+" rm/localhost"))
		must(0, os.Rename(kdc.Keytab("next"), kdc.Keytab("alice")))
		wantError(t, alice.LogIn(t.Context()), "")
		wantError(t, works(alice), "")
		_, err := Load("bob", kdc.Keytab("alice"), kdc.Conf)
		wantError(t, err, "its principals are alice@")
		_, err = Load("bob", kdc.Conf, kdc.Conf)
		wantError(t, err, "is not a keytab")
	})
	t.Run("tickets that run out", func(t *testing.T) {
		must(0, kdc.Admin("modprinc -maxlife 2s brief"))
		brief := load("brief")
		wantError(t, proc.Until(t.Context(), "a third ticket", func() error {
			wantError(t, works(brief), "")
			if strings.Count(kdc.Output(), "brief@"+kdctest.Realm+" for rm/") < 3 && !t.Failed() {
				return os.ErrNotExist
			}
			return nil
		}), "")
	})
}
