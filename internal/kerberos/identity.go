// Package kerberos is both sides of Kerberos, for Hadoop RPC and for HTTP. gokrb5 talks to the KDC and has the ciphers;
// the GSS-API context, its wrap tokens and the SASL exchange are here.
package kerberos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// An Identity is a principal with its keys. It logs in when it first needs a ticket, and again whenever that runs out.
type Identity struct {
	Principal
	conf    *config.Config
	path    string
	kdcLock chan struct{} // gokrb5 cannot log in twice at once

	mu          sync.Mutex
	file        []byte // what keys was read from
	keys        *keytab.Keytab
	client      *client.Client
	invalidated time.Time // when InvalidateTickets last acted
	closed      bool
}

// Load reads a keytab that must hold the principal, and asks no KDC. An empty krb5Conf is the system's.
func Load(principal, keytabPath, krb5Conf string) (*Identity, error) {
	conf, err := readConf(krb5Conf)
	if err != nil {
		return nil, err
	}
	id := &Identity{conf: conf, path: keytabPath, kdcLock: make(chan struct{}, 1)}
	if id.Principal, err = ParsePrincipal(principal); err != nil {
		return nil, err
	}
	if id.Realm == "" {
		id.Realm = conf.LibDefaults.DefaultRealm
	}
	if id.Host == anyHost {
		own, _ := os.Hostname() // with none, the keytab's error says what was looked for
		id.Host = hostNames(context.Background(), own)[0]
	}
	if err := id.readKeys(); err != nil {
		return nil, err
	}
	return id, nil
}

// FromTicketCache is the identity that `kinit` has left in a file.
func FromTicketCache(krb5Conf string) (_ *Identity, err error) {
	defer recoverMalformed(&err)
	conf, err := readConf(krb5Conf)
	if err != nil {
		return nil, err
	}
	path := strings.TrimPrefix(os.Getenv("KRB5CCNAME"), "FILE:")
	if path == "" {
		path = fmt.Sprint("/tmp/krb5cc_", os.Getuid())
	}
	cache, err := credentials.LoadCCache(path)
	if err != nil {
		return nil, fmt.Errorf("no ticket in a file: %w", err)
	}
	id := &Identity{conf: conf, kdcLock: make(chan struct{}, 1)}
	id.client, err = client.NewFromCCache(cache, conf, client.DisablePAFXFAST(true))
	return id, err
}

// DefaultRealm is that of krb5.conf, or else the identity's own.
func (id *Identity) DefaultRealm() string {
	if realm := id.conf.LibDefaults.DefaultRealm; realm != "" {
		return realm
	}
	return id.Realm
}

// readKeys notices a keytab that has been replaced. After an error, the keys from before still stand.
func (id *Identity) readKeys() (err error) {
	defer recoverMalformed(&err)
	file, err := os.ReadFile(id.path)
	if err != nil {
		return err
	}
	if id.keys != nil && bytes.Equal(file, id.file) {
		return nil
	}
	keys := keytab.New()
	if len(file) < 2 || keys.Unmarshal(file) != nil { // its error quotes the file's bytes
		return fmt.Errorf("%s is not a keytab", id.path)
	}
	if own := newestKeys(keys, id.Principal); len(own.Entries) == 0 {
		var principals []string
		for _, entry := range keys.Entries {
			principals = append(principals, entry.Principal.String())
		}
		slices.Sort(principals)
		return fmt.Errorf("the keytab %s has no AES key for %s; its principals are %s",
			id.path, id.Principal, strings.Join(slices.Compact(principals), ", "))
	}
	id.file = file
	id.keys = keys
	id.dropClient()
	return nil
}

// newestKeys keeps gokrb5 from logging in with an old key, or with a cipher that is refused here.
func newestKeys(all *keytab.Keytab, of Principal) *keytab.Keytab {
	own := keytab.New()
	for _, entry := range all.Entries {
		if entry.Principal.String() != of.String() || !slices.Contains(aesTypes, entry.Key.KeyType) {
			continue
		}
		switch {
		case len(own.Entries) == 0 || entry.KVNO > own.Entries[0].KVNO:
			own.Entries = append(own.Entries[:0], entry)
		case entry.KVNO == own.Entries[0].KVNO:
			own.Entries = append(own.Entries, entry)
		}
	}
	return own
}

func (id *Identity) currentKeys() *keytab.Keytab {
	id.mu.Lock()
	defer id.mu.Unlock()
	_ = id.readKeys() // the file may be half written, and the old keys then stay
	return id.keys
}

// Serves tells whether the keytab has a key for a service, such as HTTP.
func (id *Identity) Serves(service string) bool {
	for _, entry := range id.currentKeys().Entries {
		if names := entry.Principal.Components; len(names) > 0 && names[0] == service {
			return true
		}
	}
	return false
}

// Client returns the gokrb5 client, for libraries that take one.
func (id *Identity) Client() *client.Client {
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.path != "" {
		_ = id.readKeys() // the file may be half written, and the old keys then stay
	}
	if id.client == nil {
		id.client = id.newClient()
	}
	if id.closed { // a call that began before Close gets a client, which must not be kept
		defer id.dropClient()
	}
	return id.client
}

func (id *Identity) newClient() *client.Client {
	keys := newestKeys(id.keys, id.Principal)
	conf := *id.conf
	conf.LibDefaults.DefaultTktEnctypeIDs = nil
	for _, entry := range keys.Entries {
		conf.LibDefaults.DefaultTktEnctypeIDs = append(conf.LibDefaults.DefaultTktEnctypeIDs, entry.Key.KeyType)
	}
	return client.NewWithKeytab(id.name(), id.Realm, keys, &conf, client.DisablePAFXFAST(true))
}

// Is tells whether two identities were loaded alike. It accepts nil.
func (id *Identity) Is(other *Identity) bool {
	if id == nil || other == nil {
		return false
	}
	return id.Principal == other.Principal && id.path == other.path && reflect.DeepEqual(id.conf, other.conf)
}

// dropClient forgets the client, and destroys it once the calls that use it have had time to finish.
func (id *Identity) dropClient() {
	if id.client != nil {
		time.AfterFunc(time.Minute, id.client.Destroy)
		id.client = nil
	}
}

// Close forgets the tickets, and ends their renewal. It accepts nil.
func (id *Identity) Close() {
	if id != nil {
		id.mu.Lock()
		defer id.mu.Unlock()
		id.closed = true
		id.dropClient()
	}
}

// InvalidateTickets is for when a server has refused a ticket, since its key may have changed. The tickets are
// dropped only once the KDC has shown that it can give others. It accepts nil.
func (id *Identity) InvalidateTickets() {
	if id == nil {
		return
	}
	id.mu.Lock()
	defer id.mu.Unlock()
	if id.path == "" || time.Since(id.invalidated) < 10*time.Second {
		return
	}
	id.invalidated = time.Now()
	go func(fresh *client.Client) {
		defer recoverMalformed(new(error))
		if fresh.Login() == nil {
			fresh.Destroy()
			id.mu.Lock()
			defer id.mu.Unlock()
			id.dropClient()
		}
	}(id.newClient())
}

// withKDC returns when ctx ends, though gokrb5 goes on until its own timeout.
func (id *Identity) withKDC(ctx context.Context, ask func(*client.Client) error) error {
	select {
	case id.kdcLock <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("the KDC does not answer: %w", ctx.Err())
	}
	done := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			<-id.kdcLock
			done <- err
		}()
		defer recoverMalformed(&err)
		err = ask(id.Client())
	}()
	select {
	case err := <-done:
		return id.explain(err)
	case <-ctx.Done():
		return fmt.Errorf("the KDC does not answer: %w", ctx.Err())
	}
}

// LogIn proves that the KDC takes the keytab.
func (id *Identity) LogIn(ctx context.Context) error {
	return id.withKDC(ctx, (*client.Client).Login)
}

type ticket struct {
	messages.Ticket
	key    types.EncryptionKey
	holder *credentials.Credentials
}

var errUnknownService = errors.New("the KDC does not know the principal")

// ticketFor takes the first of a host's names that the KDC knows.
func (id *Identity) ticketFor(ctx context.Context, service string, hosts []string) (_ *ticket, err error) {
	for _, host := range hosts {
		name := Principal{Service: service, Host: host}.name()
		current := id.Client()
		if cached, key, found := current.GetCachedTicket(name); found {
			return &ticket{cached, key, current.Credentials}, nil
		}
		t := &ticket{}
		err = id.withKDC(ctx, func(c *client.Client) (err error) {
			t.holder = c.Credentials
			t.Ticket, t.key, err = c.GetServiceTicket(name)
			return err
		})
		if err == nil {
			return t, nil
		} else if !errors.Is(err, errUnknownService) {
			return nil, err
		}
		err = fmt.Errorf("%w %s", err, Principal{Service: service, Host: strings.Join(hosts, " or ")}.name())
	}
	return nil, err
}

// explain puts the KDC's errors in an operator's terms. It must match gokrb5's text, because gokrb5 keeps the KDC's
// error code in no other form.
func (id *Identity) explain(err error) error {
	if err == nil {
		return nil
	}
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(err.Error(), part) })
	}
	switch {
	case has("KRB_AP_ERR_SKEW", "clock skew"):
		return errors.New("this host's clock and the KDC's are too far apart")
	case has("KDC_ERR_S_PRINCIPAL_UNKNOWN"):
		return errUnknownService
	case has("KDC_ERR_C_PRINCIPAL_UNKNOWN"):
		return fmt.Errorf("the KDC does not know the principal %s", id.Principal)
	case has("KDC_ERR_PREAUTH_FAILED", "password/keytab incorrect"):
		return fmt.Errorf("the KDC has another key for %s than the keytab %s; export it again", id.Principal, id.path)
	case has("Networking_Error"):
		text := err.Error()
		cause := text[strings.LastIndex(text, "Networking_Error")+len("Networking_Error: "):]
		return fmt.Errorf("no KDC can be reached: %s", cause)
	}
	return err
}

// recoverMalformed turns a panic into an error. gokrb5's parsers index past the end of a short input.
func recoverMalformed(err *error) {
	if recover() != nil {
		*err = errors.New("a Kerberos message or file is malformed")
	}
}
