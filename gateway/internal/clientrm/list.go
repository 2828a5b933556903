package clientrm

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/gateway/internal/queue"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A listed application has its report still encoded.
type listed struct {
	id     yarn.AppID
	report []byte
}

// applications joins the clusters' lists and the gateway's own jobs.
func (s *Service) applications(ctx context.Context, c *Call) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.GetApplicationsRequest](c.Request)
	if err != nil {
		return nil, err
	}
	filter := merge.Filter{GetApplicationsRequest: request, User: c.User}
	listing := s.NewListing(ctx, filter)
	list := func(ctx context.Context, session *cluster.Session) ([]listed, error) {
		return s.listOn(ctx, session, filter, listing.recorded)
	}
	answers, err := askAll(ctx, s.Members.Clusters(), c, list)
	if err != nil {
		return nil, err
	}
	var reports []listed
	var refusals []error
	for _, answer := range answers {
		if answer.Err == nil {
			reports = append(reports, answer.Value...)
			continue
		}
		if err := listing.StandIn(ctx, answer.Cluster.Name); err != nil {
			return nil, err
		}
		if !yarn.IsRetriable(answer.Err) || errors.Is(answer.Err, auth.ErrUndecided) {
			refusals = append(refusals, answer.Err)
		}
	}
	if len(refusals) == len(answers) {
		return nil, refusals[0]
	}
	reports = append(reports, s.listRecords(ctx, listing.records, filter)...)
	reports = merge.Union(reports[:0], reports, func(l listed) yarn.AppID { return l.id }, nil)
	if request.Limit != nil {
		reports = reports[:min(max(request.GetLimit(), 0), int64(len(reports)))]
	}
	return encodeList(reports), nil
}

func (s *Service) listRecords(
	ctx context.Context, records []*journal.Application, filter merge.Filter,
) (reports []listed) {
	for report := range s.reportsOf(ctx, records, filter) {
		if filter.Limit != nil && int64(len(reports)) >= filter.GetLimit() {
			break
		}
		reports = append(reports, listed{yarn.IDOf(report.GetApplicationId()), yarn.Encode(report)})
	}
	return reports
}

// reportsOf builds one report at a time, and only of the records that pass the filter as far as a sketch tells.
func (s *Service) reportsOf(
	ctx context.Context, records []*journal.Application, filter merge.Filter,
) iter.Seq[*yarnpb.ApplicationReport] {
	return func(yield func(*yarnpb.ApplicationReport) bool) {
		records := slices.DeleteFunc(records, s.cannotMatch(filter))
		slices.SortStableFunc(records, func(a, b *journal.Application) int { return a.ID.Compare(b.ID) })
		records = slices.CompactFunc(records, func(a, b *journal.Application) bool { return a.ID == b.ID })
		for _, record := range records {
			inScope := filter.GetScope() == yarnpb.ApplicationsRequestScope_ALL || s.MayView(ctx, filter.User, record)
			if !inScope || !s.MayList(ctx, filter.User, record) {
				continue
			}
			report := s.recordedReport(ctx, record, filter.User)
			if s.matchesRecord(filter, record, report) && !yield(report) {
				return
			}
		}
	}
}

// cannotMatch returns a test that needs no report. It leaves out no record whose report would match.
func (s *Service) cannotMatch(filter merge.Filter) func(*journal.Application) bool {
	var user string
	sketch := &yarnpb.ApplicationReport{User: &user}
	needsUser := len(filter.GetUsers()) > 0 || filter.GetScope() == yarnpb.ApplicationsRequestScope_OWN
	return func(a *journal.Application) bool {
		if needsUser {
			user = s.ownerName(a)
		}
		sketch.Name = &a.Name
		sketch.ApplicationType = &a.Type
		sketch.ApplicationTags = a.Tags
		sketch.YarnApplicationState = &a.Last.State
		sketch.StartTime = &a.Last.StartTime
		sketch.FinishTime = &a.Last.FinishTime
		return a.Unknown == nil && !s.matchesRecord(filter, a, sketch)
	}
}

func encodeList(reports []listed) []byte {
	const maxFieldHeader = 6 // a tag and a length
	size := 0
	for _, l := range reports {
		size += maxFieldHeader + len(l.report)
	}
	reply := make([]byte, 0, size)
	for _, l := range reports {
		reply = wire.AppendBytes(reply, 1, l.report)
	}
	return reply
}

// listOn returns one cluster's matching reports, less those that a record answers for. A report is decoded only
// to apply a filter that the RM does not.
func (s *Service) listOn(
	ctx context.Context, session *cluster.Session, filter merge.Filter, recorded map[yarn.AppID]bool,
) ([]listed, error) {
	home := s.Members.Get(session.Name())
	filter.Model = home.Queues().Model
	forRM, forGateway := filter.Split(session.Profile().Adapter.Release())
	reply, err := session.Call(ctx, filter.User, yarn.GetApplications, yarn.Encode(forRM), nil)
	if err != nil {
		return nil, err
	}
	all, err := yarn.ReadList(reply, nil)
	if err != nil {
		return nil, fmt.Errorf("the list from cluster %q cannot be read", session.Name())
	}
	needsRecords := !keepsTags(session) || filter.Model.HasMap()
	if needsRecords {
		s.Queue.RecallAll(ctx, home.Name, all)
	}
	reports := make([]listed, 0, len(all))
	var ends []yarn.Listed // those that are news
	for _, app := range all {
		id, state, report := app.ID, app.State, app.Report
		if recorded[id] {
			continue
		}
		mayBeCopy := func() bool { return state == yarnpb.YarnApplicationState_FAILED && mayBeRejected(report) }
		record, overrules := s.recordOfListed(ctx, home.Name, id, state, mayBeCopy, needsRecords)
		if overrules {
			if s.endsOn(record, home.Name) {
				reports = append(reports, s.listRecords(ctx, []*journal.Application{record}, filter)...)
			}
			continue
		}
		if isNewEnd(state, record) {
			ends = append(ends, app)
		}
		noteListed(session, record, state)
		report = withOverrides(report, record, home, session)
		if alias := aliasIn(report, record, filter.Model); matchesEncoded(filter, forGateway, report, alias) {
			reports = append(reports, listed{id, withAlias(report, alias)})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, recordWithin)
	defer cancel()
	_ = s.Queue.RecordEnds(ctx, session, ends) // the watcher tries again
	return reports, nil
}

// recordOfListed returns a listed job's record, or nil, and tells whether that overrules the report: it has another
// end, or the job has gone on after a rejection. Unless the record is needed, the journal is read only for the latter.
func (s *Service) recordOfListed(
	ctx context.Context, home string, id yarn.AppID, state yarnpb.YarnApplicationState, mayBeCopy func() bool,
	needed bool,
) (record *journal.Application, overrules bool) {
	record = s.Queue.InMemory(home, id)
	if record == nil && needed {
		record = s.Queue.Recall(ctx, id)
	} else if record == nil && mayBeCopy() {
		record = s.Queue.RecallUnlessFailed(ctx, id, home)
	}
	switch {
	case record == nil:
		return nil, false
	case record.Cluster == home:
		return record, contradicts(state, record)
	}
	return record, mayBeCopy()
}

// endsOn tells whether a job's recorded end belongs in the list of a cluster whose report it has overruled.
func (s *Service) endsOn(record *journal.Application, home string) bool {
	return record.HasEnd() && (record.Cluster == home || s.Members.Get(record.Cluster) == nil)
}

func mayBeRejected(report []byte) bool {
	decoded, err := yarn.Decode[yarnpb.ApplicationReport](report)
	return err == nil && queue.MayBeRejected(decoded)
}

// matchesEncoded applies the filter's states, and the rest of it that the RM has not, if there is any.
func matchesEncoded(filter merge.Filter, rest *merge.Filter, report []byte, alias string) bool {
	if len(filter.GetApplicationStates()) > 0 && !filter.MatchesState(stateOf(report)) {
		return false
	}
	if rest == nil {
		return true
	}
	decoded, err := yarn.Decode[yarnpb.ApplicationReport](report)
	rest.Alias = alias
	return err == nil && rest.Matches(decoded)
}
