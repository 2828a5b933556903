package hadoop

import (
	"context"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wire"
)

// Activate makes one RM of an HA pair the active one, as `yarn rmadmin -transitionToActive` does.
// The other must be dead or standing by.
func (c *Cluster) Activate(ctx context.Context, index int) error {
	rm := c.RMs[index]
	if err := rm.transition(ctx, "transitionToActive"); err != nil {
		return err
	}
	return rm.await(ctx)
}

// StandBy makes an RM of an HA pair the standby.
func (r *RM) StandBy(ctx context.Context) error { return r.transition(ctx, "transitionToStandby") }

func (r *RM) transition(ctx context.Context, method string) error {
	return r.Process.Await(ctx, method, func() error {
		admin, err := hrpc.Dial(ctx, r.Admin, hrpc.Peer{
			Dialect:  hrpc.IPC9,
			Protocol: "org.apache.hadoop.ha.HAServiceProtocol",
			User:     "yarn",
		})
		if err != nil {
			return err
		}
		defer admin.Close()
		const requestByUser = 0
		_, err = admin.Call(ctx, method, wire.AppendBytes(nil, 1, wire.AppendInt(nil, 1, requestByUser)))
		return err
	})
}
