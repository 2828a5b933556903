package clientrm

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"strconv"

	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
)

// A job never goes backwards for a client, although its reads come from the watch, the response cache or the RM:
//
//   - The watch answers only from a list that is newer than that client's last forwarded poll.
//   - A cached report is dropped when the watch gets a new list, when the job's record changes, and when its user is
//     shown a list.
//   - Only a user's latest list of jobs is cached. It is dropped when a poll may have shown that user a new state.

// cached makes a read's handler answer identical calls of one user once, for as long as cache.ttl.
func cached(read handler) handler {
	return func(s *Service, ctx context.Context, c *Call) ([]byte, error) {
		switch {
		case s.Config.Cache.TTL == 0:
			return read(s, ctx, c)
		case !showsJobs(c):
			return s.readCached(ctx, c, read)
		}
		latest := &s.latestLists[maphash.String(seed, c.User.Short())%uint64(len(s.latestLists))]
		if request := maphash.Bytes(seed, c.Request); latest.Swap(request) != request {
			s.Replies.Forget(listsOf(c.User))
		}
		return s.readCached(ctx, c, func(s *Service, ctx context.Context, c *Call) ([]byte, error) {
			defer s.Replies.Forget(reportsOf(c.User))
			return read(s, ctx, c)
		}, int64(s.Replies.Generation(listsOf(c.User))))
	}
}

var seed = maphash.MakeSeed()

func showsJobs(c *Call) bool {
	if c.Method == yarn.GetQueueInfo {
		includeApplications, _ := wire.Int(c.Request, 2)
		return includeApplications != 0
	}
	return c.Method == yarn.GetApplications
}

// listsOf and reportsOf name the generations of a user's cached replies of those kinds.
func listsOf(user auth.User) string   { return "lists of " + user.Short() }
func reportsOf(user auth.User) string { return "reports of " + user.Short() }

// readCached shares a reply only between calls whose versions are the same.
func (s *Service) readCached(ctx context.Context, c *Call, read handler, versions ...int64) ([]byte, error) {
	c.Scratch = nil // the reply is kept
	c.isShared = true
	// Alpha clients are told of an unknown id in their own way.
	kind := append(append(make([]byte, 0, 128), c.Method...), byte(c.Dialect))
	for _, version := range versions {
		kind = append(strconv.AppendInt(kind, version, 10), ' ')
	}
	fetch := func(ctx context.Context) (_ []byte, err error) {
		defer RecoverPanic(s.Log, c.Method, &err) // it may run on a goroutine of its own
		return read(s, ctx, c)
	}
	reply, err := s.Replies.Read(ctx, c.User.Short(), string(append(kind, c.scope...)), c.Request, fetch)
	if errors.Is(err, context.Canceled) { // the gateway is stopping, or the client has left
		err = fmt.Errorf("the gateway is %w", yarn.ErrUnavailable)
	}
	return reply, err
}
