package gateway

import (
	"context"
	"errors"
	"fmt"

	"github.com/yarngate/yarngate/internal/yarn"
)

// shared makes a read's handler answer identical calls of one user once.
func shared(read handler) handler {
	return func(g *gateway, ctx context.Context, c *call) ([]byte, error) {
		if g.config.Cache.TTL == 0 {
			return read(g, ctx, c)
		}
		// An RM may judge a proxy's call otherwise, and alpha clients are told of an unknown id in their own way.
		kind := c.method + string(rune(c.dialect)) + c.user.Name + "\x00" + c.user.Real
		reply, err := g.replies.Read(ctx, c.user.Short(), kind, c.request, func(ctx context.Context) (_ []byte, err error) {
			defer g.contain(c.method, &err)
			return read(g, ctx, c)
		})
		if errors.Is(err, context.Canceled) { // the gateway is stopping, or nobody is listening
			err = fmt.Errorf("the gateway is %w", yarn.ErrUnavailable)
		}
		return reply, err
	}
}
