package gateway

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/yarngate/yarngate/gateway/hrpc"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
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
)

type tokenNote struct {
	Owner   string    `json:"owner"`
	Renewer string    `json:"renewer"`
	MaxDate time.Time `json:"max_date"`
}

// tokenKey finds a token only for one who has its password, and keeps that password out of the journal.
func tokenKey(token *yarnpb.Token) string {
	digest := sha256.Sum256(append(writable.AppendText(nil, token.GetIdentifier()), token.GetPassword()...))
	return "token/" + hex.EncodeToString(digest[:])
}

func (g *gateway) getToken(ctx context.Context, c *call) ([]byte, error) {
	renewer := cluster.User{Name: string(wire.Bytes(c.request, 1))}.Short()
	if len(renewer) > maxRenewerBytes {
		return nil, fmt.Errorf("the renewer's name is over the limit of %d bytes", maxRenewerBytes)
	}
	sequence, err := g.journal.NewID(ctx)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	note := tokenNote{Owner: c.user.Name, Renewer: renewer, MaxDate: now.Add(tokenMaxLifetime)}
	identifier := &yarnpb.YARNDelegationTokenIdentifier{
		Owner: &note.Owner, Renewer: &note.Renewer, RealUser: &c.user.Real, SequenceNumber: &sequence.Number,
		IssueDate: new(now.UnixMilli()), MaxDate: new(note.MaxDate.UnixMilli()), MasterKeyId: new(int32(1)),
	}
	token := &yarnpb.Token{Identifier: yarn.Encode(identifier), Password: []byte(rand.Text()), Kind: new(tokenKind), Service: new("")}
	// Identifiers are Writables up to 2.5, but clients decode them only to print them, and cope with either form.
	if c.dialect != hrpc.IPC9 {
		token.Identifier = writableIdentifier(identifier)
	}
	if err := g.journal.PutNote(ctx, tokenKey(token), note, now.Add(tokenRenewInterval)); err != nil {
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

// findToken reads the token in a renew or a cancel request.
func (g *gateway) findToken(ctx context.Context, c *call) (key string, note tokenNote, err error) {
	token, err := yarn.Decode[yarnpb.Token](wire.Message(c.request, 1))
	if err != nil {
		return "", note, err
	}
	key = tokenKey(token)
	found, err := g.journal.Note(ctx, key, &note)
	if err == nil && !found {
		err = errors.New("the delegation token has expired, was cancelled, or was not issued here")
	}
	return key, note, err
}

func (g *gateway) renewToken(ctx context.Context, c *call) ([]byte, error) {
	key, note, err := g.findToken(ctx, c)
	if err != nil {
		return nil, err
	}
	if c.user.Short() != note.Renewer {
		return nil, fmt.Errorf("%s tries to renew a token whose renewer is %q", c.user.Name, note.Renewer)
	}
	expires := min(time.Now().Add(tokenRenewInterval).UnixMilli(), note.MaxDate.UnixMilli())
	if err := g.journal.PutNote(ctx, key, note, time.UnixMilli(expires)); err != nil {
		return nil, err
	}
	return yarn.Encode(&yarnpb.RenewDelegationTokenResponse{NewExpiryTime: new(uint64(expires))}), nil
}

func (g *gateway) cancelToken(ctx context.Context, c *call) ([]byte, error) {
	key, note, err := g.findToken(ctx, c)
	if err != nil {
		return nil, err
	}
	if c.user.Name != note.Owner && c.user.Short() != note.Renewer {
		return nil, fmt.Errorf("%s is not authorized to cancel the token", c.user.Name)
	}
	return nil, g.journal.PutNote(ctx, key, note, time.Now())
}
