package clientrm

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/yarngate/yarngate/internal/budget"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

const (
	// A list is in memory as its RM sent it, as it is translated, and as it is joined. Decoded, it takes twice that.
	listCopies, decodedCopies = 3, 6
	// unknownList is what a reply is expected to take while there has been none of its kind.
	unknownList = 4 << 20
)

// awaitRoom takes room from the budget. Its error asks the client to try again.
func awaitRoom(ctx context.Context, lease *budget.Lease, bytes int64, until time.Time) error {
	if err := lease.Await(ctx, bytes, until); err != nil {
		return fmt.Errorf("the gateway is %w: %w", yarn.ErrUnavailable, err)
	}
	return nil
}

// AwaitRoom takes room for an HTTP request, whose client waits less long. Its error asks that client to try again.
func AwaitRoom(ctx context.Context, lease *budget.Lease, bytes int64) error {
	return awaitRoom(ctx, lease, bytes, time.Now().Add(10*time.Second))
}

// AwaitRoomForList is for an HTTP request whose context carries its lease, and that decodes the clusters' lists.
func (s *Service) AwaitRoomForList(ctx context.Context) error {
	return AwaitRoom(ctx, budget.Of(ctx), decodedCopies*s.expectedList())
}

// large makes the handler of a read whose reply may be long wait for the room to build it.
func large(read handler) handler {
	return func(s *Service, ctx context.Context, c *Call) (reply []byte, err error) {
		kind, bytes := s.roomFor(c)
		if err := awaitRoom(ctx, c.Memory, bytes, c.Until); err != nil {
			return nil, err
		}
		// A read that others may share goes on if this client leaves. The room then stays taken until it ends.
		var shared struct {
			reply []byte
			err   error
		}
		done := make(chan struct{})
		go func() {
			defer close(done)
			defer RecoverPanic(s.Log, c.Method, &shared.err)
			shared.reply, shared.err = read(s, context.WithoutCancel(ctx), c)
		}()
		select {
		case <-done:
		case <-ctx.Done():
			c.Memory.ReleaseAfter(done)
			return nil, fmt.Errorf("the gateway is %w", yarn.ErrUnavailable)
		}
		if shared.err == nil {
			s.sizes.Saw(kind, len(shared.reply))
		}
		return shared.reply, shared.err
	}
}

// roomFor returns what a read is expected to take, and the kind of reply that it goes by. It goes by the jobs that the
// gateway knows of too, since they may have just come.
func (s *Service) roomFor(c *Call) (kind string, bytes int64) {
	const liveJobs = "live jobs"
	expectedLive := func() int64 { return max(s.sizes.Expected(liveJobs, unknownList), s.Queue.UnfinishedBytes()) }
	switch {
	case !showsJobs(c):
		return c.Method, decodedCopies * s.sizes.Expected(c.Method, unknownList)
	case c.Method == yarn.GetQueueInfo:
		return liveJobs, decodedCopies * expectedLive()
	}
	request, _ := yarn.Decode[yarnpb.GetApplicationsRequest](c.Request) // the handler reports a bad one
	if states := request.GetApplicationStates(); len(states) > 0 && !slices.ContainsFunc(states, yarn.Ended) {
		return liveJobs, listCopies * expectedLive()
	}
	return c.Method, listCopies * s.expectedList()
}

func (s *Service) expectedList() int64 {
	return max(s.sizes.Expected(yarn.GetApplications, unknownList), s.Queue.ListedBytes())
}
