package gateway

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/kerberos"
)

const authorizationException = "org.apache.hadoop.security.authorize.AuthorizationException"

// rpcServer takes only tickets and tokens if Kerberos is required.
func (s *server) rpcServer(ctx context.Context) *hrpc.Server {
	server := &hrpc.Server{Accept: s.accept, Exception: s.exception}
	if settings := &s.now().config.Kerberos; settings.Required() {
		server.Authorize = s.authorize
		server.Offers = []hrpc.Offer{
			hrpc.TokenOffer(settings.Levels, func(identifier []byte) ([]byte, string, string, error) { return s.tokenLogin(ctx, identifier) }),
			kerberos.Offer(func() *kerberos.Identity { return s.now().config.Kerberos.Identity }, settings.Levels),
		}
	}
	return server
}

// authorize turns a client's principals into short names, which are all that the rest of the gateway sees.
func (s *server) authorize(peer hrpc.Peer, address net.Addr) (hrpc.Peer, error) {
	actor := peer.RealUser
	if peer.Method == hrpc.Token { // the proxy was checked when the token was issued
		actor = ""
	}
	user, err := s.now().admit(peer.User, actor, address.String())
	if err != nil {
		return peer, &hrpc.Error{Class: authorizationException, Message: err.Error(), Code: hrpc.CodeUnauthorized, Fatal: true}
	}
	if peer.User = user.Name; actor != "" {
		peer.RealUser = user.Real
	}
	return peer, nil
}

func (g *gateway) admit(effective, actor, address string) (user auth.User, err error) {
	from, _ := netip.ParseAddrPort(address) // it is a TCP peer's
	user.Name, user.Real, err = g.config.Kerberos.Policy.Admit(effective, actor, from.Addr().Unmap())
	user.Authenticated = err == nil
	return user, err
}

// noteDropped audits a connection that was refused, and only logs one that broke.
func (s *server) noteDropped(ctx context.Context, address net.Addr, err error) {
	if _, refused := errors.AsType[*hrpc.Error](err); refused && s.now().config.Kerberos.Required() {
		s.audit.record(ctx, "login", err, "client", address.String())
	} else {
		s.log.Info("dropped a connection", "client", address.String(), "cause", err)
	}
}

// mayControl and mayView are an RM's rules, for when no RM can be asked. Its own admins and its queues' are not known here.
func (g *gateway) mayControl(user auth.User, record *journal.Application) bool {
	return g.allowed(user.Short(), record, record.ModifyACL)
}

func (g *gateway) mayView(user auth.User, record *journal.Application) bool {
	return g.allowed(user.Short(), record, record.ViewACL)
}

func (g *gateway) allowed(user string, record *journal.Application, acl string) bool {
	return user == record.User || slices.Contains(g.config.Admins, user) || acl != "" && auth.ParseACL(acl).Allows(user, &g.config.Kerberos.Policy.Groups)
}

// mayList is stricter than most RMs, since one may hide others' jobs from its lists, and it may not be there to ask.
func (g *gateway) mayList(user auth.User, record *journal.Application) bool {
	return !g.config.Kerberos.Required() || g.mayView(user, record)
}
