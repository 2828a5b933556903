package gateway

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/internal/credentials"
	"github.com/yarngate/yarngate/internal/writable"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A carried token is one of the gateway's, in a job's credentials.
type carried struct {
	*credentials.Entry
	note *tokenNote
}

// readTokens fails for a job whose tokens have died, as they may while it is queued. Without Kerberos, RMs ignore them.
func (g *gateway) readTokens(ctx context.Context, am *yarnpb.ContainerLaunchContext) (held *credentials.Credentials, own []carried, err error) {
	if g.config.Kerberos.Identity == nil {
		return nil, nil, nil
	}
	if held, err = credentials.Parse(am.GetTokens()); err != nil {
		return nil, nil, fmt.Errorf("the job's credentials cannot be read: %w", err)
	}
	if len(held.Tokens) > maxJobTokens {
		return nil, nil, fmt.Errorf("the job carries %d tokens, over the limit of %d", len(held.Tokens), maxJobTokens)
	}
	for i, entry := range held.Tokens {
		token := entry.Token
		if last, known := maxDateOf(token); known && time.Now().After(last) {
			return nil, nil, fmt.Errorf("the job's %s expired at %s; submit it again with a new one", token.GetKind(), last.UTC().Format(time.RFC3339))
		} else if token.GetKind() != tokenKind {
			continue
		}
		note, err := g.findToken(ctx, token)
		switch {
		case err == nil:
			own = append(own, carried{&held.Tokens[i], note})
		case mayPass(err):
			return nil, nil, err
		case note != nil || bytes.HasPrefix(token.GetPassword(), []byte(passwordMark)): // any other is some cluster's own
			return nil, nil, fmt.Errorf("the job's %s has expired or was cancelled; submit it again with a new one", tokenKind)
		}
	}
	return held, own, nil
}

// maxDateOf reads the end of an HDFS token's life. The NameNode alone knows whether it was renewed until then.
//
//	0 | owner | renewer | real user | issue date | max date
func maxDateOf(token *yarnpb.Token) (last time.Time, known bool) {
	rest, known := bytes.CutPrefix(token.GetIdentifier(), []byte{0})
	known = known && strings.HasPrefix(token.GetKind(), "HDFS_DELEGATION")
	for i := 0; i < 3 && known; i++ {
		_, rest, known = writable.CutText(rest)
	}
	var date uint64
	for i := 0; i < 2 && known; i++ {
		date, rest, known = writable.CutVLong(rest)
	}
	return time.UnixMilli(int64(date)), known
}

// swapTokens replaces the gateway's tokens, which a Kerberized RM would fail to renew, with that RM's own for the same owners.
// The job can log in with those at the gateway too.
func (g *gateway) swapTokens(ctx context.Context, id yarn.AppID, am *yarnpb.ContainerLaunchContext, session *cluster.Session) error {
	held, own, err := g.readTokens(ctx, am)
	// An RM from before 2.4 renews a token at the address in it, so it takes the gateway's as it is.
	if err != nil || len(own) == 0 || !g.byName[session.Name()].UsesKerberos() || !session.Profile().Adapter.Release().Has(schemas.RenewsTokensItself) {
		return err
	}
	for _, c := range own {
		if !c.note.Proven && !g.byName[session.Name()].TrustsSimpleClients() {
			return fmt.Errorf("the job's %s was issued without Kerberos; submit it again with a new one", tokenKind)
		}
		reply, err := askFor[yarnpb.GetDelegationTokenResponse](ctx, session, cluster.User{Name: c.note.Owner}, yarn.GetDelegationToken,
			&yarnpb.GetDelegationTokenRequest{Renewer: &c.note.Renewer})
		if err != nil {
			return err
		}
		token, note := reply.GetToken(), *c.note
		if token == nil {
			return fmt.Errorf("cluster %q has issued no token for the job", session.Name())
		}
		token.Service = new(c.Token.GetService() + "," + session.TokenService(ctx))
		note.Password, note.Application, note.MaxDate = token.GetPassword(), id.String(), time.Now().Add(tokenMaxLifetime)
		if err := g.journal.PutNote(ctx, tokenKey(token.GetIdentifier()), note, note.MaxDate); err != nil {
			return err
		}
		c.Token = token
	}
	am.Tokens = held.Encode()
	return nil
}
