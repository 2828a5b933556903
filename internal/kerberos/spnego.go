package kerberos

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/jcmturner/gofork/encoding/asn1"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/spnego"
)

// Negotiate is HTTP's name for SPNEGO, RFC 4559.
const Negotiate = "Negotiate"

// WebService is the first part of every web server's principal.
const WebService = "HTTP"

// AcceptHTTP reads what follows "Negotiate" in a request. It returns the client, and the reply's WWW-Authenticate if
// there is one.
func (id *Identity) AcceptHTTP(encoded string) (client, reply string, err error) {
	defer recoverMalformed(&err)
	token, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if err != nil {
		return "", "", errors.New("the token is not base64")
	}
	// Hadoop's own client sends a bare Kerberos token.
	var outer spnego.SPNEGOToken
	wrapped := outer.Unmarshal(token) == nil && outer.Init && len(outer.NegTokenInit.MechTypes) > 0
	if wrapped {
		token = outer.NegTokenInit.MechTokenBytes
	}
	accepted, err := id.accept(WebService, token)
	if err != nil {
		return "", "", err
	}
	token = accepted.reply
	if wrapped {
		response := spnego.NegTokenResp{SupportedMech: outer.NegTokenInit.MechTypes[0], ResponseToken: token}
		token, err = response.Marshal()
	}
	if token != nil {
		reply = Negotiate + " " + base64.StdEncoding.EncodeToString(token)
	}
	return accepted.client, reply, err
}

// Transport repeats a request with a ticket where a server asks for one. A nil identity leaves the transport as it is.
func (id *Identity) Transport(under http.RoundTripper) http.RoundTripper {
	if id == nil {
		return under
	}
	return negotiator{func() (*Identity, error) { return id, nil }, under}
}

// UserTransport is [Identity.Transport] for the ticket cache of whoever runs the program. The cache is read when a
// server first asks for a ticket, so a fault in it or in krb5.conf is an error only then.
func UserTransport(krb5Conf string, under http.RoundTripper) http.RoundTripper {
	return negotiator{sync.OnceValues(func() (*Identity, error) { return fromTicketCache(krb5Conf) }), under}
}

// ErrNoTicket marks the error of a request whose server wants a ticket, when there is no identity to get one.
var ErrNoTicket = errors.New("it wants a Kerberos ticket")

type negotiator struct {
	identity func() (*Identity, error)
	under    http.RoundTripper
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] looks for.
func (n negotiator) CloseIdleConnections() { (&http.Client{Transport: n.under}).CloseIdleConnections() }

func asksForTicket(response *http.Response) bool {
	return response.StatusCode == http.StatusUnauthorized &&
		strings.Contains(strings.Join(response.Header.Values("Www-Authenticate"), ","), Negotiate)
}

func (n negotiator) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := n.under.RoundTrip(request)
	if err != nil || !asksForTicket(response) {
		return response, err
	}
	_ = response.Body.Close()
	id, err := n.identity()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoTicket, err)
	}
	hosts := hostNames(request.Context(), request.URL.Hostname())
	t, err := id.ticketFor(request.Context(), WebService, hosts, "")
	if err != nil {
		return nil, fmt.Errorf("it wants SPNEGO: %w", err)
	}
	token, _, err := initiate(t)
	if err == nil {
		offer := spnego.NegTokenInit{MechTypes: []asn1.ObjectIdentifier{gssapi.OIDKRB5.OID()}, MechTokenBytes: token}
		token, err = (&spnego.SPNEGOToken{Init: true, NegTokenInit: offer}).Marshal()
	}
	again := request.Clone(request.Context())
	if err == nil && request.GetBody != nil {
		again.Body, err = request.GetBody()
	}
	if err != nil {
		return nil, err
	}
	again.Header.Set("Authorization", Negotiate+" "+base64.StdEncoding.EncodeToString(token))
	response, err = n.under.RoundTrip(again)
	if err == nil && (response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden) {
		id.InvalidateTickets()
	}
	return response, err
}
