package cluster

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/internal/wait"
)

// A control is the connection that a session lasts as long as. An RM that is too busy may hang up on it, and is then
// dialled again at once: no other RM can have taken its place in that moment.
type control struct {
	dial func(context.Context) (*hrpc.Client, error)

	dialling sync.Mutex
	client   atomic.Pointer[hrpc.Client]
	closed   atomic.Bool
}

// isBusy tells whether an RM has turned a call away, or hung up, only because it has too many.
func isBusy(err error) bool {
	thrown, answered := errors.AsType[*hrpc.Error](err)
	return answered && thrown.BacksOff() || errors.Is(err, hrpc.ErrBusy)
}

// current returns the connection, which has ended only if the session must.
func (c *control) current(ctx context.Context) (*hrpc.Client, error) {
	c.dialling.Lock()
	defer c.dialling.Unlock()
	client := c.client.Load()
	if !isBusy(client.Err()) {
		return client, client.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	client, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	c.client.Store(client)
	if c.closed.Load() {
		client.Close()
	}
	return client, client.Err()
}

func (c *control) callOnce(ctx context.Context, method string, body []byte) ([]byte, error) {
	client, err := c.current(ctx)
	if err != nil {
		return nil, err
	}
	return client.Call(ctx, method, body)
}

// Call tries again for as long as the RM is too busy.
func (c *control) Call(ctx context.Context, method string, body []byte) ([]byte, error) {
	backoff := wait.Backoff{First: reconnectPause / 4, Max: heartbeatEvery}
	for {
		reply, err := c.callOnce(ctx, method, body)
		if !isBusy(err) || !backoff.Wait(ctx) {
			return reply, err
		}
	}
}

func (c *control) RemoteAddr() string { return c.client.Load().RemoteAddr() }

// Ended tells whether the RM is gone, or has been given up.
func (c *control) Ended() bool {
	err := c.client.Load().Err()
	return c.closed.Load() || err != nil && !isBusy(err)
}

func (c *control) Close() {
	c.closed.Store(true)
	c.client.Load().Close()
}
