package cluster_test

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/gatewaytest"
	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/memnet"
	"github.com/yarngate/yarngate/internal/network"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A countingNetwork lets only so many connections through, and counts those that have brought a reply.
type countingNetwork struct {
	network.Network
	allowed                int64
	dialled, served, ended atomic.Int64
}

type countedConn struct {
	net.Conn
	network       *countingNetwork
	served, ended sync.Once
}

func (n *countingNetwork) Dial(ctx context.Context, address string) (net.Conn, error) {
	if n.dialled.Add(1) > n.allowed {
		return nil, syscall.ECONNREFUSED
	}
	conn, err := n.Network.Dial(ctx, address)
	return &countedConn{Conn: conn, network: n}, err
}

func (c *countedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.served.Do(func() { c.network.served.Add(1) })
	}
	return n, err
}

func (c *countedConn) Close() error {
	c.ended.Do(func() { c.network.ended.Add(1) })
	return c.Conn.Close()
}

func keepCalling(t *testing.T, call func() error, callers int, lasts time.Duration) {
	var calls sync.WaitGroup
	for range callers {
		calls.Go(func() {
			for began := time.Now(); time.Since(began) < lasts; {
				if err := call(); !yarn.IsNotFound(err) {
					t.Error(err)
					return
				}
			}
		})
	}
	calls.Wait()
}

func TestAUserHasFurtherConnectionsOnlyWhileBusy(t *testing.T) {
	for name, test := range map[string]struct {
		callers, allowed, dialled, served, ended int64
		areTheQueues                             bool
	}{
		"few calls":            {callers: 4, allowed: 10, dialled: 1, served: 1, ended: 0},
		"many calls":           {callers: 64, allowed: 10, dialled: 4, served: 4, ended: 3},
		"the queue's calls":    {callers: 64, allowed: 10, dialled: 1, served: 1, ended: 0, areTheQueues: true},
		"the RM takes no more": {callers: 64, allowed: 1, dialled: 4, served: 1, ended: 0},
	} {
		t.Run(name, func(t *testing.T) {
			gatewaytest.Run(t, func(t *testing.T, site *gatewaytest.Site) {
				rm := site.StartRM("3.4.2")
				rm.Intercept(yarn.GetApplicationReport, fakerm.Delay(200*time.Millisecond))
				session := connect(t, site, rm).ResponsiveOrNil()
				counts := &countingNetwork{Network: memnet.From(site.Ctx), allowed: test.allowed}
				ctx := network.With(site.Ctx, counts)
				id := yarn.AppID{Timestamp: 1}
				request := yarn.Encode(&yarnpb.GetApplicationReportRequest{ApplicationId: id.Proto()})
				call := func() (err error) {
					if test.areTheQueues {
						_, err = session.Report(ctx, ann, id)
					} else {
						_, err = session.Poll(ctx, ann, request, nil)
					}
					return err
				}
				keepCalling(t, call, 1, time.Second)
				keepCalling(t, call, int(test.callers), 3*time.Second)
				keepCalling(t, call, 1, 15*time.Second)
				got := [3]int64{counts.dialled.Load(), counts.served.Load(), counts.ended.Load()}
				if want := [3]int64{test.dialled, test.served, test.ended}; got != want {
					t.Errorf("the connections dialled, served and ended are %v, want %v", got, want)
				}
			})
		})
	}
}
