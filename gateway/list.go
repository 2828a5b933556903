package gateway

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/merge"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// applications joins the clusters' lists and the gateway's own jobs. For a cluster that gives none, the records of its unfinished jobs
// stand in, because frameworks look for their jobs in lists and take absence for death.
func (g *gateway) applications(ctx context.Context, c *call) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.GetApplicationsRequest](c.request)
	if err != nil {
		return nil, err
	}
	g.journal.Refresh(ctx)
	// Read before the clusters are asked, so that a job which is saved meanwhile is in one list or the other.
	records := append(g.journal.Unfinished(func(a *journal.Application) bool { return a.Pending != nil }), g.journal.EndedByGateway()...)
	recorded := make(map[yarn.AppID]bool, len(records))
	for _, record := range records {
		recorded[record.ID] = true
	}
	wanted := merge.Filter{GetApplicationsRequest: request, User: c.user}
	answers := cluster.FanOutAll(ctx, g.clusters, func(ctx context.Context, s *cluster.Session) ([]listed, error) {
		return g.listOn(ctx, s, wanted, recorded)
	})
	var reports []listed
	var refusals []error
	for i, a := range answers {
		if reports = append(reports, a.Value...); a.Err == nil {
			continue
		}
		records = append(records, g.journal.Unfinished(func(record *journal.Application) bool { return record.Cluster == g.clusters[i].Name })...)
		if !yarn.IsRetriable(a.Err) {
			refusals = append(refusals, a.Err)
		}
	}
	if len(refusals) == len(answers) {
		return nil, refusals[0]
	}
	slices.SortFunc(records, func(a, b *journal.Application) int { return a.ID.Compare(b.ID) })
	for _, record := range records {
		if report := g.recordedReport(record, c.user); g.mayList(c.user, record) && wanted.Matches(report) &&
			(wanted.GetScope() == yarnpb.ApplicationsRequestScope_ALL || g.mayView(c.user, record)) {
			reports = append(reports, listed{record.ID, yarn.Encode(report)})
		}
	}
	reports = merge.Union(reports[:0], reports, func(l listed) yarn.AppID { return l.id }, nil)
	if request.Limit != nil {
		reports = reports[:min(max(request.GetLimit(), 0), int64(len(reports)))]
	}
	size := 0
	for _, l := range reports {
		size += len(l.report) + 6
	}
	reply := make([]byte, 0, size)
	for _, l := range reports {
		reply = wire.AppendBytes(reply, 1, l.report)
	}
	return reply, nil
}

type listed struct {
	id     yarn.AppID
	report []byte
}

// idAndState reads a report once, which tells in a long list.
func idAndState(report []byte) (id yarn.AppID, state yarnpb.YarnApplicationState) {
	for field := wire.Scan(report); field.Next(); {
		if field.Is(stateField, protowire.VarintType) {
			state = yarnpb.YarnApplicationState(field.Int)
		} else if field.Is(1, protowire.BytesType) {
			id, _ = yarn.ReadID(field.Raw, 1)
		}
	}
	return id, state
}

// listOn returns one cluster's matching reports, still serialized, less those that a record answers for.
// They are decoded only to apply a filter that the RM does not.
func (g *gateway) listOn(ctx context.Context, s *cluster.Session, wanted merge.Filter, recorded map[yarn.AppID]bool) ([]listed, error) {
	forRM, forGateway := wanted.Split(s.Profile().Adapter.Release())
	reply, err := s.Call(ctx, wanted.User, yarn.GetApplications, yarn.Encode(forRM), nil)
	if err == nil && wire.Check(reply) != nil {
		err = fmt.Errorf("the list from cluster %q cannot be read", s.Name())
	}
	if err != nil {
		return nil, err
	}
	all, tagsKept := wire.Repeated(reply, 1), keepsTags(s)
	reports := make([]listed, 0, len(all))
	for _, report := range all {
		id, state := idAndState(report)
		record := g.journal.Known(id)
		// A job that a full queue turned down may have moved on to another cluster.
		turnedDown := state == yarnpb.YarnApplicationState_FAILED && bytes.Contains(report, []byte(yarn.FullQueue))
		if record == nil && (turnedDown || !tagsKept) {
			record, _ = g.journal.Get(ctx, id)
		}
		if recorded[id] || turnedDown && record != nil && record.Cluster != s.Name() {
			continue
		}
		report = g.completed(report, record, s)
		if !wanted.MatchesState(stateOf(report)) {
			continue
		}
		if forGateway != nil {
			if decoded, err := yarn.Decode[yarnpb.ApplicationReport](report); err != nil || !forGateway.Matches(decoded) {
				continue
			}
		}
		reports = append(reports, listed{id, report})
	}
	return reports, nil
}
