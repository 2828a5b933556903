package clientrm

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"strconv"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/polls"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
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

// poll is the hot path: with many clients, it is a lookup.
func (s *Service) poll(ctx context.Context, c *Call) ([]byte, error) {
	if s.Config.Cache.TTL == 0 {
		return s.report(ctx, c)
	}
	id, given := c.Application()
	if !given {
		return s.report(ctx, c)
	}
	answer := s.askWatch(ctx, c.User, polls.Poll{ID: id, Viewer: c.scope, Scratch: c.Scratch, MayWait: true})
	if c.IsFromWatch = answer.Reply != nil; c.IsFromWatch {
		s.Replies.CountHit()
		return answer.Reply, nil
	}
	generation := int64(s.Replies.Generation(reportsOf(c.User)))
	return s.readCached(ctx, c, (*Service).report, answer.Serial, s.Journal.Version(id), generation)
}

// RepeatPoll returns the reply to a poll if the watch has it at hand, and otherwise nil.
func (s *Service) RepeatPoll(ctx context.Context, id yarn.AppID, admission *fleet.Admission, scratch []byte) []byte {
	if s.Config.Cache.TTL == 0 || admission.Refusal != nil {
		return nil
	}
	return s.askWatch(ctx, admission.User, polls.Poll{ID: id, Viewer: admission.Scope, Scratch: scratch}).Reply
}

// askWatch fills in the rest of the poll, and adds to the reply what the job's record knows better.
func (s *Service) askWatch(ctx context.Context, user auth.User, poll polls.Poll) polls.Answer {
	record := s.Journal.Known(poll.ID)
	home, session := s.watchedAt(record)
	if session == nil {
		return polls.Answer{Serial: -1}
	}
	poll.TTL = s.Config.Cache.TTL
	poll.State = record.Last.State
	answer := session.Watch().Answer(ctx, session.Stalled(), poll)
	if answer.IsNews {
		s.Replies.Forget(listsOf(user))
	}
	if answer.Reply != nil {
		unused := answer.Reply[len(answer.Reply):]
		answer.Reply = withRecord(unused, answer.Reply, poll.State, record, home, session)
	}
	return answer
}

// watchedAt returns no session unless the job is live on an RM that answers. record may be nil.
func (s *Service) watchedAt(record *journal.Application) (*fleet.Member, *cluster.Session) {
	if record == nil || record.Stage != journal.Saved {
		return nil, nil
	}
	home := s.Members.Get(record.Cluster)
	if home == nil {
		return nil, nil
	}
	return home, home.ResponsiveOrNil()
}

// noteForwarded tells the watch what an RM has shown a client.
func (s *Service) noteForwarded(c *Call, home *fleet.Member, session *cluster.Session, report []byte,
	took time.Duration) {
	if s.Config.Cache.TTL == 0 {
		return
	}
	id, _ := c.Application()
	name, _ := home.Rules().NameOf(c.User) // the call has succeeded under it
	if session.Watch().Forwarded(id, c.scope, name, report, took) {
		s.Replies.Forget(listsOf(c.User))
	}
}

// noteListed keeps the watch from showing a job as its record has it, once an RM's list has shown it otherwise.
// The record may be nil.
func noteListed(session *cluster.Session, record *journal.Application, state yarnpb.YarnApplicationState) {
	if record != nil && record.Last.State != state {
		session.Watch().Changed(record.ID)
	}
}

// forgetReport lets a client see at once what it has changed in a job.
func (s *Service) forgetReport(c *Call) {
	if id, given := c.Application(); given {
		if _, session := s.watchedAt(s.Journal.Known(id)); session != nil {
			session.Watch().Changed(id)
		}
	}
}
