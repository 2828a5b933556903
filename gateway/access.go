package gateway

import (
	"context"
	"errors"
	"net"

	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/kerberos"
)

// rpcServer takes only tickets and tokens if Kerberos is required.
func (s *server) rpcServer(ctx context.Context) *hrpc.Server {
	server := &hrpc.Server{
		Exception: s.exception,
		Memory:    s.memory,
		Admit: func(peer hrpc.Peer, conn net.Conn) (hrpc.Handler, error) {
			return s.admit(ctx, peer, conn.(halfCloser).counted())
		},
	}
	if !s.current().config.Kerberos.Required() {
		return server
	}
	lookUpToken := func(identifier []byte) ([]byte, string, string, error) {
		return s.current().tokens.Login(ctx, identifier)
	}
	identity := func() *kerberos.Identity { return s.current().config.Kerberos.Identity }
	server.Offers = []hrpc.Offer{
		s.atClustersLevels(func(levels hrpc.Protection) hrpc.Offer { return hrpc.TokenOffer(levels, lookUpToken) }),
		s.atClustersLevels(func(levels hrpc.Protection) hrpc.Offer { return kerberos.Offer(identity, levels) }),
	}
	return server
}

// atClustersLevels offers each client the levels of protection that the clusters take when it connects.
func (s *server) atClustersLevels(offerAt func(hrpc.Protection) hrpc.Offer) hrpc.Offer {
	offer := offerAt(hrpc.AnyProtection)
	offer.Start = func() hrpc.Mechanism { return offerAt(s.current().members.Protections()).Start() }
	return offer
}

// admit ends the connection of a client that every cluster refuses, as their RMs would.
func (s *server) admit(ctx context.Context, peer hrpc.Peer, socket *countedConn) (_ hrpc.Handler, err error) {
	address := socket.RemoteAddr()
	socket.identify(peer.User, address)
	conn := &connection{server: s, socket: socket, login: peer.Method, dialect: peer.Dialect, address: address.String()}
	conn.client = auth.User{
		Name:          peer.User,
		Real:          peer.RealUser,
		Authenticated: peer.Method != "",
		Protection:    peer.Level,
	}.At(conn.address)
	if peer.Method == hrpc.Token && peer.RealUser != "" {
		if conn.client.ProxyFrom, err = s.current().tokens.ProxyFrom(ctx, []byte(peer.Token)); err != nil {
			return nil, err
		}
	}
	admission := conn.admit(ctx)
	if auth.IsRefusal(admission.Refusal) {
		return nil, refusedClient{admission.Refusal, admission.User}
	}
	if peer.RealUser != "" {
		s.log.Info("a proxy user connected", "user", peer.User, "real_user", peer.RealUser, "client", conn.address)
	}
	s.oldClients.Saw(admission.User.Short(), peer.Dialect)
	conn.adapter.Store(s.current().clients[peer.Dialect]())
	return conn.serve, nil
}

// admit judges the client by the rules as they are now, since a connection may outlast them.
func (conn *connection) admit(ctx context.Context) *fleet.Admission {
	earlier := conn.admission.Load()
	admission := conn.server.current().members.Admit(ctx, conn.client, earlier)
	if admission != earlier {
		conn.admission.Store(admission)
	}
	return admission
}

// A refusedClient is the error that has ended a connection, and whose that was.
type refusedClient struct {
	error
	user auth.User
}

func (r refusedClient) Unwrap() error { return r.error }

// logDropped audits a connection that was refused, and only logs one that broke.
func (s *server) logDropped(ctx context.Context, address net.Addr, err error) {
	if refused, ok := errors.AsType[refusedClient](err); ok {
		s.audit.Record(ctx, "login", err, describeCaller(refused.user, address.String())...)
	} else if _, refused := errors.AsType[*hrpc.Error](err); refused && s.current().config.Kerberos.Required() {
		s.auditPeer(ctx, address, err)
	} else {
		s.log.Info("dropped a connection", "client", address.String(), "cause", err)
	}
}

// describeCaller gives the audit log's keys and values for a client.
func describeCaller(user auth.User, address string) []any {
	details := []any{"user", user.Name, "client", address}
	if user.Principal != "" {
		details = append(details, "principal", user.Principal)
	}
	if user.Real != "" {
		details = append(details, "real_user", auth.User{Name: user.Real}.Short())
	}
	return details
}
