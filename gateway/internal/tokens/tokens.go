// Package tokens issues the gateway's delegation tokens, and swaps them for a cluster's own when a job is sent.
//
// An RM issues, renews and cancels tokens even with simple authentication, and Oozie and others ask for one
// regardless. The gateway follows an RM's rules, and its clusters' lifetimes.
package tokens

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/config"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/writable"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	tokenKind = "RM_DELEGATION_TOKEN"
	// defaultRenewal is the renewal interval of a token that was stored without one.
	defaultRenewal  = 24 * time.Hour
	maxRenewerBytes = 1024
	// passwordMark tells a dead token of the gateway's from another issuer's.
	passwordMark = "yarngate:"
)

var errNoToken = errors.New("the delegation token has expired, was cancelled, or was not issued here")

// A Store keeps tokens in the journal, so that every replica knows them.
type Store struct {
	journal  *journal.Journal
	kerberos *config.Kerberos
	clusters Clusters
}

// Clusters are the rules that tokens follow. [fleet.Set] describes the methods.
type Clusters interface {
	NameOf(auth.User) string
	IsRenewingRM(auth.User) bool
	TokenLifetimes(context.Context, auth.User) (maximum, renewal time.Duration)
}

// NewStore returns the store under one version of the settings.
func NewStore(j *journal.Journal, kerberos *config.Kerberos, clusters Clusters) *Store {
	return &Store{journal: j, kerberos: kerberos, clusters: clusters}
}

// lookUp fails for a token that is dead. If that is only because its jobs have ended, it returns the token as well.
func (s *Store) lookUp(ctx context.Context, identifier []byte) (*journal.Token, error) {
	key := journal.KeyOfToken(identifier)
	stored, found, err := s.journal.Token(key).Get(ctx)
	if !found || err != nil {
		return nil, cmp.Or(err, errNoToken)
	}
	for _, key := range []journal.TokenKey{key, stored.Original} {
		if _, cancelled, err := s.journal.TokenCancelled(key).Get(ctx); cancelled || err != nil {
			return nil, cmp.Or(err, errNoToken)
		}
	}
	if id, err := yarn.ParseID(stored.Application); err == nil {
		if record, err := s.journal.Get(ctx, id); record == nil || !record.Unfinished() {
			return &stored, cmp.Or(err, errNoToken)
		}
	}
	return &stored, s.checkCarriers(ctx, key)
}

// verify is lookUp for a caller that must have the password too.
func (s *Store) verify(ctx context.Context, token *yarnpb.Token) (*journal.Token, error) {
	stored, err := s.lookUp(ctx, token.GetIdentifier())
	if stored != nil && !hmac.Equal(stored.Password, token.GetPassword()) {
		return nil, errNoToken
	}
	return stored, err
}

// Login returns the password that a client must prove to know, and whom the token stands for.
func (s *Store) Login(ctx context.Context, identifier []byte) (password []byte, user, realUser string, err error) {
	stored, err := s.lookUp(ctx, identifier)
	if yarn.IsRetriable(err) {
		return nil, "", "", yarn.Throw(hrpc.RetriableException, "%s", err.Error())
	}
	if err != nil || !stored.Authenticated {
		return nil, "", "", yarn.Throw(hrpc.InvalidTokenException, "token can't be found in cache: %v", errNoToken)
	}
	return stored.Password, stored.Owner, stored.RealUser, nil
}

// Bearer returns whom a whole token stands for, when a client shows it over HTTP.
func (s *Store) Bearer(ctx context.Context, token *yarnpb.Token, address string) (auth.User, error) {
	stored, err := s.verify(ctx, token)
	if err != nil || !stored.Authenticated {
		return auth.User{}, cmp.Or(err, errNoToken)
	}
	user := auth.User{Name: stored.Owner, Real: stored.RealUser, Authenticated: true}.At(address)
	user.ProxyFrom = stored.ProxyFrom
	return user, nil
}

// ProxyFrom returns the address from which a proxy user has asked for a token.
func (s *Store) ProxyFrom(ctx context.Context, identifier []byte) (netip.Addr, error) {
	stored, _, err := s.journal.Token(journal.KeyOfToken(identifier)).Get(ctx)
	return stored.ProxyFrom, err
}

// Issue makes a token for a client of a dialect.
func (s *Store) Issue(
	ctx context.Context, owner auth.User, renewer string, dialect hrpc.Dialect,
) (*yarnpb.Token, error) {
	renewer, err := s.shortRenewer(owner, renewer)
	if err != nil {
		return nil, err
	}
	sequence, err := s.journal.NewID(ctx)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	maxLifetime, renewal := s.clusters.TokenLifetimes(ctx, owner)
	stored := journal.Token{
		Owner:         owner.Given(),
		RealUser:      owner.Real,
		ProxyFrom:     owner.ProxyFrom,
		Renewal:       renewal,
		Renewer:       renewer,
		Authenticated: owner.Authenticated,
		Password:      []byte(passwordMark + rand.Text()),
		MaxDate:       now.Add(maxLifetime),
	}
	identifier := encodeIdentifier(dialect, &yarnpb.YARNDelegationTokenIdentifier{
		Owner:          &stored.Owner,
		Renewer:        &stored.Renewer,
		RealUser:       &stored.RealUser,
		SequenceNumber: &sequence.Number,
		IssueDate:      new(now.UnixMilli()),
		MaxDate:        new(stored.MaxDate.UnixMilli()),
		MasterKeyId:    new(int32(1)),
	})
	note := s.journal.Token(journal.KeyOfToken(identifier))
	if err := note.PutUntil(ctx, stored, now.Add(min(renewal, maxLifetime))); err != nil {
		return nil, err
	}
	return &yarnpb.Token{Identifier: identifier, Password: stored.Password, Kind: new(tokenKind), Service: new("")}, nil
}

func (s *Store) shortRenewer(owner auth.User, renewer string) (string, error) {
	if len(renewer) > maxRenewerBytes {
		return "", fmt.Errorf("the renewer's name is over the limit of %d bytes", maxRenewerBytes)
	}
	return s.clusters.NameOf(auth.User{Name: renewer, Authenticated: owner.Authenticated}), nil
}

// encodeIdentifier gives a Writable to the old dialects, and a protobuf to IPC 9. That dialect had Writables up to 2.5,
// but its clients decode an identifier only to print it, and cope with either form.
func encodeIdentifier(dialect hrpc.Dialect, id *yarnpb.YARNDelegationTokenIdentifier) []byte {
	if dialect == hrpc.IPC9 {
		return yarn.Encode(id)
	}
	encoded := []byte{0} // the version
	for _, name := range []string{id.GetOwner(), id.GetRenewer(), id.GetRealUser()} {
		encoded = writable.AppendText(encoded, name)
	}
	numbers := []int64{id.GetIssueDate(), id.GetMaxDate(), int64(id.GetSequenceNumber()), int64(id.GetMasterKeyId())}
	for _, number := range numbers {
		encoded = writable.AppendVLong(encoded, uint64(number))
	}
	return encoded
}

func (s *Store) mayRenew(user auth.User, stored *journal.Token) bool {
	return user.Short() == stored.Renewer || s.clusters.IsRenewingRM(user)
}

// Renew returns when the token now expires.
func (s *Store) Renew(ctx context.Context, user auth.User, token *yarnpb.Token) (time.Time, error) {
	stored, err := s.verify(ctx, token)
	if err != nil {
		return time.Time{}, err
	}
	if !s.mayRenew(user, stored) {
		return time.Time{}, fmt.Errorf("%w: %s tries to renew a token whose renewer is %q",
			yarn.ErrDenied, user.Name, stored.Renewer)
	}
	expires := stored.MaxDate
	// A token that was swapped into a job is renewed at its own RM, so here it lasts until its end.
	next := time.Now().Add(cmp.Or(stored.Renewal, defaultRenewal))
	if stored.Application == "" && next.Before(expires) {
		expires = next
	}
	return expires, s.journal.Token(journal.KeyOfToken(token.GetIdentifier())).PutUntil(ctx, *stored, expires)
}

// Cancel ends a token, and those that replaced it in jobs.
func (s *Store) Cancel(ctx context.Context, user auth.User, token *yarnpb.Token) error {
	stored, err := s.verify(ctx, token)
	if err != nil {
		return err
	}
	// A token that was stored with no renewal time has its owner's short name.
	isOwner := user.Given() == stored.Owner || stored.Renewal == 0 && user.Short() == stored.Owner
	if !isOwner && !s.mayRenew(user, stored) {
		return fmt.Errorf("%w: %s is not authorized to cancel the token", yarn.ErrDenied, user.Name)
	}
	return s.journal.TokenCancelled(journal.KeyOfToken(token.GetIdentifier())).PutUntil(ctx, true, stored.MaxDate)
}
