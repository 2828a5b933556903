package clientrm

import (
	"context"
	"fmt"
	"time"

	"github.com/yarngate/yarngate/internal/budget"
	"github.com/yarngate/yarngate/internal/yarn"
)

const (
	// A list is in memory as its RM sent it, as it is translated, and as it is joined. Decoded, it takes twice that.
	listCopies, decodedCopies = 3, 6
	// unknownList is what a reply is expected to take while there has been none of its kind.
	unknownList = 4 << 20
)

// AwaitRoom takes room for work from the budget. Its error asks the client to try again.
func AwaitRoom(ctx context.Context, lease *budget.Lease, bytes int64, until time.Time) error {
	if err := lease.Await(ctx, bytes, until); err != nil {
		return fmt.Errorf("the gateway is %w: %w", yarn.ErrUnavailable, err)
	}
	return nil
}

// large makes the handler of a read whose reply may be long wait for the room to build it.
func large(read handler) handler {
	return func(s *Service, ctx context.Context, c *Call) ([]byte, error) {
		bytes := decodedCopies * s.sizes.Expected(c.Method, unknownList)
		if c.Method == yarn.GetApplications {
			bytes = listCopies * s.expectedList()
		}
		if err := AwaitRoom(ctx, c.Memory, bytes, c.Until); err != nil {
			return nil, err
		}
		reply, err := read(s, ctx, c)
		if err == nil {
			s.sizes.Saw(c.Method, len(reply))
		}
		return reply, err
	}
}

// expectedList goes by the jobs that the gateway knows of too, since they may have just come.
func (s *Service) expectedList() int64 {
	return max(s.sizes.Expected(yarn.GetApplications, unknownList), s.Queue.ListedBytes())
}

// AwaitRoomForList is for a request whose context carries its lease, and that decodes the clusters' lists.
func (s *Service) AwaitRoomForList(ctx context.Context, until time.Time) error {
	return AwaitRoom(ctx, budget.Of(ctx), decodedCopies*s.expectedList(), until)
}
