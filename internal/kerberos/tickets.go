package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// This file gets and keeps the tickets for services.

const (
	maxTickets = 10_000 // there is one for each node whose web server has been asked
	// maxReferrals bounds the realms that KDCs may put between two that are known here.
	maxReferrals = 10
	// invalidationPause keeps a server that refuses every ticket from causing as many logins.
	invalidationPause = 10 * time.Second
)

type ticket struct {
	messages.Ticket
	key    types.EncryptionKey
	holder *credentials.Credentials
	ends   time.Time
}

// isValid accepts nil.
func (t *ticket) isValid() bool { return t != nil && time.Now().Before(t.ends) }

// grantsIn returns the realm at whose KDCs a TGT is good. For any other ticket it is empty.
func (t *ticket) grantsIn() string {
	if name := t.SName.NameString; len(name) == 2 && name[0] == ticketGranter {
		return name[1]
	}
	return ""
}

// ticketFor takes the first of a host's names that the KDC knows. Without a realm it goes by domain_realm, and
// failing that it asks the identity's own KDC, which may refer it to another.
func (id *Identity) ticketFor(ctx context.Context, service string, hosts []string, realm string) (*ticket, error) {
	wanted := make([]Principal, len(hosts))
	for i, host := range hosts {
		wanted[i] = Principal{service, host, cmp.Or(realm, id.conf.ResolveRealm(strings.ToLower(host)))}
		// A ticket under a later name shows that the earlier ones are unknown, and the KDC may not be there to say so.
		if kept := id.kept(wanted[i]); kept != nil {
			return kept, nil
		}
	}
	var unknown []string
	for _, server := range wanted {
		t, err := id.share(ctx, server.String(), func(ctx context.Context) (*ticket, error) {
			return id.fetch(ctx, server)
		})
		refusal, isUnknown := errors.AsType[*unknownServiceError](err)
		if !isUnknown {
			return t, err
		}
		unknown = append(unknown, refusal.names...)
	}
	return nil, &unknownServiceError{names: slices.Compact(unknown)}
}

func (id *Identity) fetch(ctx context.Context, server Principal) (*ticket, error) {
	tgt, err := id.validTGT(ctx)
	if err != nil {
		return nil, err
	}
	t, err := id.conf.walkTo(ctx, tgt, server)
	if _, refused := refusalCode(err); refused { // the KDC may have revoked the TGT, or changed its own key
		id.InvalidateTickets()
	}
	if err != nil {
		return nil, id.explain(err)
	}
	id.keep(server, t)
	return t, nil
}

// walkTo trades a TGT for that of each realm on the way to a server, and the last one for the server's ticket.
func (c *krb5Conf) walkTo(ctx context.Context, tgt *ticket, server Principal) (_ *ticket, err error) {
	name := types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, server.name())
	if server.Realm == "" && server.Host != "" {
		name.NameType = nametype.KRB_NT_SRV_HST
	}
	for _, realm := range slices.Concat(c.trustPaths[server.Realm], []string{server.Realm}) {
		if realm == "" || realm == tgt.grantsIn() {
			continue
		}
		if tgt, err = c.follow(ctx, tgt, granterOf(realm)); err != nil {
			return nil, err
		}
	}
	return c.follow(ctx, tgt, name)
}

// follow asks for a ticket at each realm to which it is referred, until one issues it.
func (c *krb5Conf) follow(ctx context.Context, t *ticket, name types.PrincipalName) (_ *ticket, err error) {
	for range maxReferrals + 1 {
		if t, err = c.askForTicket(ctx, t, name); err != nil {
			return nil, err
		}
		if t.grantsIn() == "" || sameName(t.SName.NameString, name.NameString) {
			return t, nil
		}
	}
	return nil, fmt.Errorf("the way to %s leads through more than %d realms", name.PrincipalNameString(), maxReferrals)
}

// filed is the name under which a server's ticket is kept.
func (id *Identity) filed(server Principal) Principal {
	server.Realm = cmp.Or(server.Realm, id.Realm)
	return server
}

func (id *Identity) kept(server Principal) *ticket {
	id.mu.Lock()
	defer id.mu.Unlock()
	if t := id.tickets[id.filed(server)]; t.isValid() {
		return t
	}
	return nil
}

func (id *Identity) keep(server Principal, t *ticket) {
	id.mu.Lock()
	defer id.mu.Unlock()
	if len(id.tickets) >= maxTickets {
		maps.DeleteFunc(id.tickets, func(_ Principal, t *ticket) bool { return !t.isValid() })
	}
	if len(id.tickets) < maxTickets {
		id.tickets[id.filed(server)] = t
	}
}

// InvalidateTickets is for when a server has refused a ticket, since its key may have changed. The tickets are
// dropped only once the KDC has shown that it can give others. It accepts nil.
func (id *Identity) InvalidateTickets() {
	if id == nil || id.keytab == nil {
		return
	}
	id.mu.Lock()
	defer id.mu.Unlock()
	if time.Since(id.invalidated) < invalidationPause {
		return
	}
	id.invalidated = time.Now()
	go func() {
		if _, err := id.logInSparingly(context.Background()); err == nil {
			id.mu.Lock()
			defer id.mu.Unlock()
			clear(id.tickets)
		}
	}()
}
