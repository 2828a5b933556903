package gateway

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/credentials"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/writable"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// maxOwnTokens is low, since each costs a call on the RM. Jobs carry one.
const maxOwnTokens = 20

// A carried token is one of the gateway's, in a job's credentials.
type carried struct {
	*credentials.Entry
	note *tokenNote
}

// readTokens fails for a job whose tokens have died, as they may while it is queued. Without Kerberos, RMs ignore them.
func (g *gateway) readTokens(ctx context.Context, request *queue.Request, am *yarnpb.ContainerLaunchContext) (held *credentials.Credentials, own []carried, err error) {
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
		case yarn.IsRetriable(err):
			return nil, nil, err
		case err == nil || note != nil && !request.Accepted.IsZero(): // a launcher may end while the job that it submitted is queued
			if own = append(own, carried{&held.Tokens[i], note}); len(own) > maxOwnTokens {
				return nil, nil, fmt.Errorf("the job carries more than %d of the gateway's tokens", maxOwnTokens)
			}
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
// A cluster without Kerberos gets none that is a login: anyone could read it there.
func (g *gateway) swapTokens(ctx context.Context, request *queue.Request, am *yarnpb.ContainerLaunchContext, session *cluster.Session) (warning string, err error) {
	held, own, err := g.readTokens(ctx, request, am)
	if err != nil || len(own) == 0 {
		return "", err
	}
	for _, c := range own {
		switch home := g.byName[session.Name()]; {
		case !home.UsesKerberos() && c.note.Proven:
			c.Token, warning = nil, fmt.Sprintf("its %s was taken out, since cluster %q has no Kerberos", tokenKind, home.Name)
		case !home.UsesKerberos():
		case !c.note.Proven && home.NeedsAuthentication():
			return "", fmt.Errorf("the job's %s was issued without Kerberos; submit it again with a new one", tokenKind)
		case session.Profile().Adapter.Release().Has(schemas.RenewsTokensItself): // an earlier RM renews it at the gateway
			if c.Token, err = g.tokenAt(ctx, session, request.ID, c); err != nil {
				return "", err
			}
		}
	}
	held.Tokens = slices.DeleteFunc(held.Tokens, func(e credentials.Entry) bool { return e.Token == nil })
	am.Tokens = held.Encode()
	return warning, nil
}

// tokenAt gets a cluster's token, with which the job can log in at the gateway too, for no longer than with the one that it carried.
func (g *gateway) tokenAt(ctx context.Context, session *cluster.Session, id yarn.AppID, c carried) (*yarnpb.Token, error) {
	ctx, cancel := context.WithTimeout(ctx, cluster.CallTimeout)
	defer cancel()
	reply, err := cluster.CallTyped[yarnpb.GetDelegationTokenResponse](ctx, session, auth.User{Name: c.note.Owner}, yarn.GetDelegationToken,
		&yarnpb.GetDelegationTokenRequest{Renewer: &c.note.Renewer})
	token, note := reply.GetToken(), *c.note
	switch {
	case yarn.Threw(err, hrpc.RetriableException):
		return nil, fmt.Errorf("cluster %q is %w: it is too busy to issue a token", session.Name(), yarn.ErrUnavailable)
	case err != nil:
		return nil, err
	case token == nil:
		return nil, fmt.Errorf("cluster %q has issued no token for the job", session.Name())
	}
	token.Service = new(c.Token.GetService() + "," + session.TokenService(ctx, g.advertised))
	note.Password, note.Application, note.Original = token.GetPassword(), id.String(), cmp.Or(note.Original, tokenKey(c.Token.GetIdentifier()))
	return token, g.journal.PutValue(ctx, tokenKey(token.GetIdentifier()), note, note.MaxDate)
}
