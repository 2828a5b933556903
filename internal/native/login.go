package native

import (
	"cmp"
	"context"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/kdctest"
	"github.com/yarngate/yarngate/internal/kerberos"
)

// A Ticket is a principal's way in to a server.
type Ticket struct {
	KDC               *kdctest.KDC
	Principal, Server string
	For               string          // whom it acts for, if not itself
	Levels            hrpc.Protection // any
	Protocol          string          // the client protocol
}

// Dial is [Dial] with Kerberos.
func (t Ticket) Dial(ctx context.Context, address, release string) (*Client, error) {
	id, err := kerberos.Load(t.Principal, t.KDC.Keytab(t.Principal), t.KDC.Conf)
	if err != nil {
		return nil, err
	}
	defer id.Close()
	server, err := kerberos.ParsePrincipal(t.Server)
	if err != nil {
		return nil, err
	}
	peer := hrpc.Peer{
		Dialect:  Dialect(release),
		Protocol: cmp.Or(t.Protocol, Release(release).ClientProtocol()),
		User:     cmp.Or(t.For, id.String()),
	}
	conn, err := kdctest.Patiently(func() (*hrpc.Client, error) {
		return id.Login(ctx, server, address, cmp.Or(t.Levels, hrpc.AnyProtection)).Dial(ctx, address, peer)
	})
	return &Client{conn, Release(release)}, err
}
