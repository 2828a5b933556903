package cluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/yarngate/yarngate/internal/hrpc"
)

// UsesKerberos tells whether the gateway logs in to the cluster.
func (c *Cluster) UsesKerberos() bool { return c.settings.Load().Kerberos.Principal != "" }

// TrustsSimpleClients tells whether the operator lets users who have not authenticated use it all the same.
func (c *Cluster) TrustsSimpleClients() bool { return c.settings.Load().Kerberos.TrustSimpleClients }

// dial connects to the RM that the config calls name. With Kerberos the gateway is the real user of every connection.
func (c *Cluster) dial(ctx context.Context, name, address string, peer hrpc.Peer) (*hrpc.Client, error) {
	s := c.settings.Load()
	if s.Kerberos.Principal == "" {
		return hrpc.Dial(ctx, address, peer)
	}
	if peer.User == s.own.OwnName { // under its short name, it would be acting for someone
		peer.User = s.own.Identity.String()
	}
	client, err := s.own.Identity.Login(ctx, s.Kerberos.RM, name, s.Kerberos.Levels).Dial(ctx, address, peer)
	if refusal, ok := errors.AsType[*hrpc.Error](err); ok && !wrongDialect(err) {
		s.own.Identity.InvalidateTickets()
		// As text alone: it is the gateway that was refused, and its users' jobs must wait, not fail.
		return nil, fmt.Errorf("the gateway cannot log in: %s", refusal.Error())
	}
	return client, err
}

// TokenService is the text by which a client of this cluster picks a token: each RM's address, as Hadoop spells it.
// More addresses, at which the token is good too, come after those.
func (s *Session) TokenService(ctx context.Context, more ...string) string {
	var addresses []string
	for _, address := range append(s.cluster.settings.Load().rpcAddresses(), more...) {
		if host, port, _ := net.SplitHostPort(address); s.Profile().Setting("hadoop.security.token.service.use_ip") != "false" {
			if found, err := net.DefaultResolver.LookupIP(ctx, "ip4", host); err == nil {
				address = net.JoinHostPort(found[0].String(), port)
			}
		}
		addresses = append(addresses, address)
	}
	return strings.Join(addresses, ",")
}

// refusesGateway tells a refusal of every user, which an operator will mend, from that of one. Jobs must wait for the first, not fail.
func (s *Session) refusesGateway(thrown *hrpc.Error) bool {
	if !thrown.Fatal || !s.cluster.UsesKerberos() {
		return false
	}
	profile, limits := s.Profile(), ""
	for _, prefix := range []string{"hadoop.proxyuser.", "yarn.resourcemanager.proxyuser."} {
		key := prefix + s.cluster.settings.Load().own.OwnName
		limits += profile.Setting(key+".users") + profile.Setting(key+".groups")
	}
	return strings.Contains(thrown.Message, "Unauthorized connection for super-user") ||
		strings.Contains(thrown.Message, "is not allowed to impersonate") && profile.served != nil && limits == ""
}
