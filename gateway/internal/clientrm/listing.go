package clientrm

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A Listing is the gateway's part in one list of applications, whether the clusters give theirs by RPC or by REST.
type Listing struct {
	s        *Service
	filter   merge.Filter
	recorded map[yarn.AppID]bool // the jobs that only their records answer for
	fetcher  *queue.EndFetcher

	mu      sync.Mutex
	records []*journal.Application
	ends    map[*cluster.Session][]*journal.Application // the records whose ends a REST list is about to show
}

// NewListing is called before the clusters are asked, so that a job which is saved meanwhile is in one list or the
// other.
func (s *Service) NewListing(ctx context.Context, filter merge.Filter) *Listing {
	s.Journal.Refresh(ctx)
	isUnknown := func(a *journal.Application) bool { return a.Unknown != nil }
	records := append(s.Waiting(), slices.DeleteFunc(s.Journal.EndedByGateway(), isUnknown)...)
	l := &Listing{
		s:        s,
		filter:   filter,
		recorded: make(map[yarn.AppID]bool, len(records)),
		fetcher:  s.Queue.NewEndFetcher(recordWithin),
		records:  records,
	}
	for _, record := range records {
		l.recorded[record.ID] = true
	}
	return l
}

// Waiting returns the jobs that no RM has saved yet.
func (s *Service) Waiting() []*journal.Application {
	return s.Journal.Unfinished(func(a *journal.Application) bool { return a.Pending != nil })
}

func (l *Listing) add(records ...*journal.Application) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, records...)
}

// StandIn lets the records answer for all that a cluster would have listed when it last answered. Frameworks look for
// their jobs in lists, and take a missing one for dead.
func (l *Listing) StandIn(ctx context.Context, name string) error {
	l.add(l.s.Journal.Unfinished(func(a *journal.Application) bool { return a.Cluster == name })...)
	if states := l.filter.GetApplicationStates(); len(states) > 0 && !slices.ContainsFunc(states, yarn.Ended) {
		return nil
	}
	ended, err := l.s.Queue.RecentEnds(ctx, name)
	l.add(ended...)
	return err
}

// FromRPC returns one cluster's part, still encoded.
func (l *Listing) FromRPC(ctx context.Context, session *cluster.Session) ([][]byte, error) {
	apps, err := l.s.listOn(ctx, session, l.filter, l.recorded)
	reports := make([][]byte, len(apps))
	for i, app := range apps {
		reports[i] = app.report
	}
	return reports, err
}

// FromRecords returns the gateway's part, once the clusters have given theirs. With a cluster's name, it has only
// the jobs that are or may be on that one.
func (l *Listing) FromRecords(ctx context.Context, only string) iter.Seq[*yarnpb.ApplicationReport] {
	records := slices.DeleteFunc(l.records, func(a *journal.Application) bool {
		return only != "" && !slices.Contains(a.Homes(), only) && !slices.Contains(a.MeantFor, only)
	})
	return l.s.reportsOf(ctx, records, l.filter)
}

// A Sighting is an application as an RM's REST API shows it.
type Sighting struct {
	ID    yarn.AppID
	State yarnpb.YarnApplicationState
	// HadAM is asked only of a job that may have been rejected.
	HadAM func() bool
	// Queue is asked only if the cluster maps queues.
	Queue func() string
}

// An Amendment is what the gateway knows better than the RM. Its zero value changes nothing.
type Amendment struct {
	Overruled   bool // the job's record answers in its place
	Accepted    bool // the job has been acknowledged, whatever earlier state the RM is in
	Diagnostics string
	Queue       string // the client's name for the job's queue
	// Submitted is the job's record if its RM keeps no tags, and perhaps no type.
	Submitted *journal.Application
}

// Amend is [Service.Amend] for a job in the list.
func (l *Listing) Amend(ctx context.Context, session *cluster.Session, seen Sighting) Amendment {
	if l.recorded[seen.ID] {
		return Amendment{Overruled: true}
	}
	amendment, record := l.s.amend(ctx, session, l.filter.User, seen, true)
	if amendment.Overruled && l.s.endsOn(record, session.Name()) {
		l.add(record)
	}
	if !amendment.Overruled && isNewEnd(seen.State, record) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.ends == nil {
			l.ends = map[*cluster.Session][]*journal.Application{}
		}
		l.ends[session] = append(l.ends[session], record)
	}
	return amendment
}

// RecordEnds records the ends that [Listing.Amend] has found to be news. One goroutine at a time calls it, before any
// more of the list goes to the client, who is thus never told otherwise.
func (l *Listing) RecordEnds(ctx context.Context) {
	l.mu.Lock()
	ends := l.ends
	l.ends = nil
	l.mu.Unlock()
	for session, records := range ends {
		l.fetcher.Record(ctx, session, records)
	}
}

// isNewEnd takes a listed job's state, and its record or nil.
func isNewEnd(state yarnpb.YarnApplicationState, record *journal.Application) bool {
	return yarn.Ended(state) && record != nil && record.Unfinished()
}

// Amend checks what an RM shows of one job. An end that is news is recorded first, so that it is never told otherwise.
func (s *Service) Amend(ctx context.Context, session *cluster.Session, viewer auth.User, seen Sighting) Amendment {
	amendment, record := s.amend(ctx, session, viewer, seen, false)
	if !amendment.Overruled && isNewEnd(seen.State, record) {
		s.Queue.NewEndFetcher(recordWithin).Record(ctx, session, []*journal.Application{record})
	}
	return amendment
}

func (s *Service) amend(
	ctx context.Context, session *cluster.Session, viewer auth.User, seen Sighting, inList bool,
) (a Amendment, record *journal.Application) {
	s.Replies.Forget(reportsOf(viewer))
	home := s.Members.Get(session.Name())
	mayBeCopy := func() bool { return seen.State == yarnpb.YarnApplicationState_FAILED && !seen.HadAM() }
	model := home.Queues().Model
	needsRecord := !inList || !keepsTags(session) || model.HasMap()
	record, a.Overruled = s.recordOfListed(ctx, home.Name, seen.ID, seen.State, mayBeCopy, needsRecord)
	if record == nil || a.Overruled {
		return a, record
	}
	noteListed(session, record, seen.State)
	if record.Digest == nil {
		return a, record
	}
	if a.Accepted = yarn.Unsaved(seen.State); a.Accepted {
		seen.State = yarnpb.YarnApplicationState_ACCEPTED
	}
	extra := string(appendExtraDiagnostics(nil, seen.State, record, home))
	if extra != "" && s.MayView(ctx, viewer, record) {
		a.Diagnostics = extra
	}
	if model.IsMapped(record.NamedQueue) {
		a.Queue = model.Alias(record.NamedQueue, seen.Queue())
	}
	if !keepsTags(session) {
		a.Submitted = record
	}
	return a, record
}
