package clientrm

import (
	"context"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/polls"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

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

// ForwardPoll asks the RM of a live job, if the cache is off. It returns no reply and no error for any other poll.
func (s *Service) ForwardPoll(
	ctx context.Context, id yarn.AppID, admission *fleet.Admission, request, scratch []byte,
) ([]byte, error) {
	record := s.Journal.Known(id)
	home, session := s.watchedAt(record)
	if s.Config.Cache.TTL != 0 || admission.Refusal != nil || session == nil {
		return nil, nil
	}
	reply, err := session.Poll(ctx, admission.User, request, scratch)
	if err != nil {
		return nil, err
	}
	return s.reconcile(ctx, admission.User, reply, record, home, session), nil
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
		answer.Reply = withRecord(answer.Reply, poll.State, record, home, session)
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
func (s *Service) noteForwarded(c *Call, home *fleet.Member, session *cluster.Session, report []byte, asked time.Time) {
	if s.Config.Cache.TTL == 0 {
		return
	}
	id, _ := c.Application()
	name, _ := home.Rules().NameOf(c.User) // the call has succeeded under it
	if session.Watch().Forwarded(id, c.scope, name, report, time.Since(asked)) {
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
