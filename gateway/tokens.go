package gateway

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/writable"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// An RM issues, renews and cancels delegation tokens even with simple authentication, and Oozie and
// others ask for one regardless. These follow an RM's rules and default lifetimes.
const (
	tokenKind          = "RM_DELEGATION_TOKEN"
	tokenRenewInterval = 24 * time.Hour
	tokenMaxLifetime   = 7 * 24 * time.Hour
	maxRenewerBytes    = 1024
	maxJobTokens       = 10_000
	// passwordMark tells a dead token of the gateway's from another issuer's.
	passwordMark = "yarngate:"
)

type tokenNote struct {
	Owner    string    `json:"owner"`
	RealUser string    `json:"real_user,omitempty"`
	Renewer  string    `json:"renewer"`
	Password []byte    `json:"password"`
	MaxDate  time.Time `json:"max_date"`
	// Proven is false of one that was issued on a client's word, which is no way to log in.
	Proven bool `json:"proven,omitempty"`
	// Application is set on a cluster's token that was swapped into a job. It ends with that job.
	Application string `json:"application,omitempty"`
	Original    string `json:"original,omitempty"` // the key of the token that it stands for
}

func tokenKey(identifier []byte) string {
	digest := sha256.Sum256(identifier)
	return "token/" + hex.EncodeToString(digest[:])
}

// cancelled opens the key of a note of its own, so that a renewal at the same moment cannot undo a cancel.
const cancelled = "cancelled/"

var errNoToken = errors.New("the delegation token has expired, was cancelled, or was not issued here")

// tokenOf also returns the note of a token that has ended with its job.
func (g *gateway) tokenOf(ctx context.Context, identifier []byte) (*tokenNote, error) {
	note := &tokenNote{}
	if found, err := g.journal.GetValue(ctx, tokenKey(identifier), note); !found || err != nil {
		return nil, cmp.Or(err, errNoToken)
	}
	for _, key := range []string{tokenKey(identifier), note.Original} {
		if found, err := g.journal.GetValue(ctx, cancelled+key, new(bool)); found || err != nil {
			return nil, cmp.Or(err, errNoToken)
		}
	}
	if id, err := yarn.ParseID(note.Application); err == nil {
		if record, err := g.journal.Get(ctx, id); record == nil || !record.Unfinished() {
			return note, cmp.Or(err, errNoToken)
		}
	}
	return note, nil
}

// findToken is tokenOf for one who must have the password too.
func (g *gateway) findToken(ctx context.Context, token *yarnpb.Token) (*tokenNote, error) {
	note, err := g.tokenOf(ctx, token.GetIdentifier())
	if note != nil && !hmac.Equal(note.Password, token.GetPassword()) {
		return nil, errNoToken
	}
	return note, err
}

func (s *server) tokenLogin(ctx context.Context, identifier []byte) (password []byte, user, realUser string, err error) {
	switch note, err := s.now().tokenOf(ctx, identifier); {
	case yarn.IsRetriable(err):
		return nil, "", "", yarn.Throw(hrpc.RetriableException, "%s", err.Error())
	case err != nil || !note.Proven:
		return nil, "", "", yarn.Throw(hrpc.InvalidTokenException, "token can't be found in cache: %v", errNoToken)
	default:
		return note.Password, note.Owner, note.RealUser, nil
	}
}

// errByToken keeps a token from prolonging itself.
var errByToken = yarn.Throw(hrpc.AccessControlException, "Delegation Token can be issued, renewed or cancelled only with kerberos authentication")

func (g *gateway) getToken(ctx context.Context, c *call) ([]byte, error) {
	renewer := string(wire.Bytes(c.request, 1))
	if c.login == hrpc.Token {
		return nil, errByToken
	} else if len(renewer) > maxRenewerBytes {
		return nil, fmt.Errorf("the renewer's name is over the limit of %d bytes", maxRenewerBytes)
	}
	if renewer != "" && c.user.Authenticated {
		var err error
		if renewer, err = g.config.Kerberos.Policy.Names.Short(renewer); err != nil {
			return nil, fmt.Errorf("the renewer: %w", err)
		}
	}
	renewer = auth.User{Name: renewer}.Short()
	sequence, err := g.journal.NewID(ctx)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	note := tokenNote{
		Owner: c.user.Name, RealUser: c.user.Real, Renewer: renewer, Proven: c.user.Authenticated, Password: []byte(passwordMark + rand.Text()), MaxDate: now.Add(tokenMaxLifetime),
	}
	identifier := &yarnpb.YARNDelegationTokenIdentifier{
		Owner: &note.Owner, Renewer: &note.Renewer, RealUser: &c.user.Real, SequenceNumber: &sequence.Number,
		IssueDate: new(now.UnixMilli()), MaxDate: new(note.MaxDate.UnixMilli()), MasterKeyId: new(int32(1)),
	}
	token := &yarnpb.Token{Identifier: yarn.Encode(identifier), Password: note.Password, Kind: new(tokenKind), Service: new("")}
	// Identifiers are Writables up to 2.5, but clients decode them only to print them, and cope with either form.
	if c.dialect != hrpc.IPC9 {
		token.Identifier = writableIdentifier(identifier)
	}
	if err := g.journal.PutValue(ctx, tokenKey(token.GetIdentifier()), note, now.Add(tokenRenewInterval)); err != nil {
		return nil, err
	}
	return yarn.Encode(&yarnpb.GetDelegationTokenResponse{Token: token}), nil
}

func writableIdentifier(id *yarnpb.YARNDelegationTokenIdentifier) []byte {
	encoded := []byte{0} // the version
	for _, name := range []string{id.GetOwner(), id.GetRenewer(), id.GetRealUser()} {
		encoded = writable.AppendText(encoded, name)
	}
	for _, number := range []int64{id.GetIssueDate(), id.GetMaxDate(), int64(id.GetSequenceNumber()), int64(id.GetMasterKeyId())} {
		encoded = writable.AppendVLong(encoded, uint64(number))
	}
	return encoded
}

// namedToken reads the token in a renew or a cancel request.
func (g *gateway) namedToken(ctx context.Context, c *call) (key string, note *tokenNote, err error) {
	token, err := yarn.Decode[yarnpb.Token](wire.Message(c.request, 1))
	if c.login == hrpc.Token {
		err = errByToken
	}
	if err == nil {
		note, err = g.findToken(ctx, token)
	}
	return tokenKey(token.GetIdentifier()), note, err
}

// renews is also true of RMs, which share the gateway's short name.
func (g *gateway) renews(user auth.User, note *tokenNote) bool {
	return user.Short() == note.Renewer || user.Authenticated && user.Real == "" && user.Name == g.config.Kerberos.OwnName
}

func (g *gateway) renewToken(ctx context.Context, c *call) ([]byte, error) {
	key, note, err := g.namedToken(ctx, c)
	if err != nil {
		return nil, err
	}
	if !g.renews(c.user, note) {
		return nil, fmt.Errorf("%s tries to renew a token whose renewer is %q", c.user.Name, note.Renewer)
	}
	expires := note.MaxDate.UnixMilli()
	if note.Application == "" { // else its RM renews it
		expires = min(expires, time.Now().Add(tokenRenewInterval).UnixMilli())
	}
	if err := g.journal.PutValue(ctx, key, note, time.UnixMilli(expires)); err != nil {
		return nil, err
	}
	return yarn.Encode(&yarnpb.RenewDelegationTokenResponse{NewExpiryTime: new(uint64(expires))}), nil
}

func (g *gateway) cancelToken(ctx context.Context, c *call) ([]byte, error) {
	key, note, err := g.namedToken(ctx, c)
	if err != nil {
		return nil, err
	}
	if c.user.Name != note.Owner && !g.renews(c.user, note) {
		return nil, fmt.Errorf("%s is not authorized to cancel the token", c.user.Name)
	}
	return nil, g.journal.PutValue(ctx, cancelled+key, true, note.MaxDate)
}
