package clientrm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/scheduler"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
)

// These apply each cluster's rules to a job that the gateway answers for itself. A job that may yet go to several
// clusters must be open to the caller on each of them.

// rightsLast is how old a user's rights in queues may be for a read. For a change, the RM is asked afresh.
const rightsLast = 30 * time.Second

// judgesOf returns the clusters whose rules apply to a job: its own, or all if it has none in the config.
func (s *Service) judgesOf(record *journal.Application) (judges []*fleet.Member) {
	for _, name := range slices.Concat(record.Homes(), record.MeantFor) {
		if member := s.Members.Get(name); member != nil {
			judges = append(judges, member)
		}
	}
	if judges == nil {
		return s.Members.All()
	}
	return judges
}

// checkAdmitted returns nil if one of a job's clusters would take a call from the user. Whoever has been told that a
// job is queued may follow it while that cannot be decided.
func (s *Service) checkAdmitted(ctx context.Context, user auth.User, record *journal.Application) (refusal error) {
	for _, judge := range s.judgesOf(record) {
		_, err := judge.Rules().Admit(ctx, user)
		isOwnWaiting := onlyOnRecord(record) && record.Digest != nil && user.Given() == record.Owner().Given()
		if err == nil || !auth.IsRefusal(err) && isOwnWaiting && user.Real == "" {
			return nil
		}
		if refusal == nil || !auth.IsRefusal(err) {
			refusal = err
		}
	}
	return refusal
}

// checkAccess returns nil if a user has a job's right to view or to modify it. jobACL is the job's own for that.
// Any error but a denial means that it cannot be told now.
func (s *Service) checkAccess(
	ctx context.Context, user auth.User, record *journal.Application, jobACL string, maxAge time.Duration,
) (allowed bool, undecided error) {
	if slices.Contains(s.Config.Admins, user.Short()) {
		return true, nil
	}
	judges := s.judgesOf(record)
	if !slices.ContainsFunc(judges, func(m *fleet.Member) bool { return !m.Rules().IsOwner(user, record.Owner()) }) {
		return true, nil
	}
	for _, judge := range judges {
		allowed, err := s.hasAccessOn(ctx, judge, user, record, jobACL, maxAge)
		if !allowed && (err == nil || auth.IsRefusal(err)) {
			return false, nil
		}
		undecided = cmp.Or(undecided, err)
	}
	return undecided == nil, undecided
}

func (s *Service) hasAccessOn(
	ctx context.Context, judge *fleet.Member, user auth.User, record *journal.Application, jobACL string,
	maxAge time.Duration,
) (bool, error) {
	rules := judge.Rules()
	if _, err := rules.Admit(ctx, user); err != nil {
		return false, err
	}
	allowed, err := rules.MayAccess(ctx, user, record.Owner(), jobACL)
	if allowed || auth.IsRefusal(err) {
		return allowed, err
	}
	administers, queueErr := judge.Administers(ctx, user, queueOn(judge.Queues().Model, record), maxAge)
	if administers || !rules.Known() { // nothing is waited for from a cluster of which nothing is known
		return administers, nil
	}
	return false, cmp.Or(err, queueErr)
}

// queueOn returns a cluster's name for the queue that a job is in, or would be in there.
func queueOn(model *scheduler.Model, record *journal.Application) string {
	switch {
	case record.Pending != nil:
		return cmp.Or(model.Resolve(record.ForScheduler()).Path, model.Rename(record.Queue))
	case record.EndedByGateway && record.Queue == record.NamedQueue: // no RM has given its own name
		return model.Rename(record.Queue)
	}
	return record.Queue
}

// checkControl refuses a kill or a change with an RM's words.
func (s *Service) checkControl(ctx context.Context, user auth.User, record *journal.Application) error {
	for _, judge := range s.judgesOf(record) {
		if err := judge.Rules().CheckChange(user); err != nil {
			return err
		}
	}
	allowed, err := s.checkAccess(ctx, user, record, record.ModifyACL, 0)
	if allowed || err != nil {
		return err
	}
	return fmt.Errorf("%w: User %s cannot perform operation MODIFY_APP on %s; "+
		"only its owner, its ACL and admins can", yarn.ErrDenied, user.Short(), record.ID)
}

// MayKill tells whether a user is known to have the right to kill a job. The kill itself is judged afresh.
func (s *Service) MayKill(ctx context.Context, user auth.User, record *journal.Application) bool {
	refuses := func(judge *fleet.Member) bool { return judge.Rules().CheckChange(user) != nil }
	allowed, _ := s.checkAccess(ctx, user, record, record.ModifyACL, rightsLast)
	return allowed && !slices.ContainsFunc(s.judgesOf(record), refuses)
}

// checkMover refuses a move into a queue that the caller may not submit to, on the releases that do.
func (s *Service) checkMover(ctx context.Context, user auth.User, record *journal.Application, target string) error {
	if slices.Contains(s.Config.Admins, user.Short()) {
		return nil
	}
	for _, judge := range s.judgesOf(record) {
		view := judge.View()
		if view.Release == nil || !view.Release.Has(schemas.ChecksMover) || !judge.Rules().ChecksACLs() {
			continue
		}
		if view.MaySubmit = judge.ReadACLs(ctx, user); view.MaySubmit == nil {
			view.MaySubmit = judge.KnownACLs(ctx, user)
		}
		if queue := view.Queues.Find(view.Queues.Rename(target)); queue != nil && view.Denies(queue) {
			return fmt.Errorf("%w: User %s cannot submit applications to target queue %.100s while moving %s",
				yarn.ErrDenied, user.Short(), target, record.ID)
		}
	}
	return nil
}

// MayView tells whether a user is known to have the right to see a job's details.
func (s *Service) MayView(ctx context.Context, user auth.User, record *journal.Application) bool {
	allowed, _ := s.checkAccess(ctx, user, record, record.ViewACL, rightsLast)
	return allowed && s.checkAdmitted(ctx, user, record) == nil
}

// MayList tells whether a job belongs in a user's lists. With Kerberos, a cluster whose RM has not told its rules is
// taken to filter them.
func (s *Service) MayList(ctx context.Context, user auth.User, record *journal.Application) bool {
	filters := func(judge *fleet.Member) bool {
		rules := judge.Rules()
		return rules.FiltersLists() || !rules.Reading().FromPage() && s.Config.Kerberos.Required()
	}
	if slices.ContainsFunc(s.judgesOf(record), filters) {
		return s.MayView(ctx, user, record)
	}
	return s.checkAdmitted(ctx, user, record) == nil
}
