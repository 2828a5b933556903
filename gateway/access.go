package gateway

import (
	"context"
	"errors"
	"net"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/kerberos"
)

const authorizationException = "org.apache.hadoop.security.authorize.AuthorizationException"

// rpcServer takes only tickets and tokens if Kerberos is required.
func (s *server) rpcServer(ctx context.Context) *hrpc.Server {
	server := &hrpc.Server{Accept: s.accept, Exception: s.exception}
	settings := &s.current().config.Kerberos
	if !settings.Required() {
		return server
	}
	lookUpToken := func(identifier []byte) ([]byte, string, string, error) {
		return s.current().tokens.Login(ctx, identifier)
	}
	identity := func() *kerberos.Identity { return s.current().config.Kerberos.Identity }
	server.Authorize = s.authorize
	server.Offers = []hrpc.Offer{
		hrpc.TokenOffer(settings.Levels, lookUpToken),
		kerberos.Offer(identity, settings.Levels),
	}
	return server
}

// authorize turns a client's principals into short names, which are all that the rest of the gateway sees.
func (s *server) authorize(peer hrpc.Peer, address net.Addr) (hrpc.Peer, error) {
	actor := peer.RealUser
	if peer.Method == hrpc.Token { // the proxy was checked when the token was issued
		actor = ""
	}
	user, err := s.current().config.Kerberos.Policy.AdmitFrom(peer.User, actor, address.String())
	if err != nil {
		return peer, &hrpc.Error{
			Class:   authorizationException,
			Message: err.Error(),
			Code:    hrpc.CodeUnauthorized,
			Fatal:   true,
		}
	}
	peer.User = user.Name
	if actor != "" {
		peer.RealUser = user.Real
	}
	return peer, nil
}

// logDropped audits a connection that was refused, and only logs one that broke.
func (s *server) logDropped(ctx context.Context, address net.Addr, err error) {
	if _, refused := errors.AsType[*hrpc.Error](err); refused && s.current().config.Kerberos.Required() {
		s.audit.Record(ctx, "login", err, "client", address.String())
	} else {
		s.log.Info("dropped a connection", "client", address.String(), "cause", err)
	}
}
