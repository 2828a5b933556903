package clientrm

import (
	"context"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// errByToken keeps a token from prolonging itself.
var errByToken = yarn.Throw(hrpc.AccessControlException,
	"Delegation Token can be issued, renewed or cancelled only with kerberos authentication")

func (s *Service) getToken(ctx context.Context, c *Call) ([]byte, error) {
	if c.Login == hrpc.Token {
		return nil, errByToken
	}
	renewer := string(wire.Bytes(c.Request, 1))
	token, err := s.Tokens.Issue(ctx, c.User, renewer, c.Dialect)
	if err != nil {
		return nil, err
	}
	return yarn.Encode(&yarnpb.GetDelegationTokenResponse{Token: token}), nil
}

// namedToken reads the token in a renew or a cancel request.
func namedToken(c *Call) (*yarnpb.Token, error) {
	if c.Login == hrpc.Token {
		return nil, errByToken
	}
	return yarn.Decode[yarnpb.Token](wire.Message(c.Request, 1))
}

func (s *Service) renewToken(ctx context.Context, c *Call) ([]byte, error) {
	token, err := namedToken(c)
	if err != nil {
		return nil, err
	}
	expires, err := s.Tokens.Renew(ctx, c.User, token)
	if err != nil {
		return nil, err
	}
	return yarn.Encode(&yarnpb.RenewDelegationTokenResponse{NewExpiryTime: new(uint64(expires.UnixMilli()))}), nil
}

func (s *Service) cancelToken(ctx context.Context, c *Call) ([]byte, error) {
	token, err := namedToken(c)
	if err != nil {
		return nil, err
	}
	return nil, s.Tokens.Cancel(ctx, c.User, token)
}
