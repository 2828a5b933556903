package gateway

import (
	"context"
	"fmt"
	"slices"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// applications joins the clusters' lists. For a cluster that gives none, the records of its unfinished jobs
// stand in, because frameworks look for their jobs in lists and take absence for death.
func (g *gateway) applications(ctx context.Context, c *call) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.GetApplicationsRequest](c.request)
	if err != nil {
		return nil, err
	}
	wanted := filter{request, c.user}
	answers := askAll(ctx, g.clusters, func(ctx context.Context, s *cluster.Session) ([][]byte, error) {
		return g.listOn(ctx, s, wanted)
	})
	var reports [][]byte
	var refusals []error
	for _, a := range answers {
		reports = append(reports, a.value...)
		if a.err != nil && !mayPass(a.err) {
			refusals = append(refusals, a.err)
		}
	}
	if len(refusals) == len(answers) {
		return nil, refusals[0]
	}
	for i, a := range answers {
		if a.err == nil {
			continue
		}
		for _, record := range g.journal.Unfinished(g.clusters[i].Name) {
			if report := staleReport(record, c.user); wanted.matchesRecord(report) {
				reports = append(reports, yarn.Encode(report))
			}
		}
	}
	reports = union(nil, reports, idOfReport, nil)
	if request.Limit != nil {
		reports = reports[:min(max(request.GetLimit(), 0), int64(len(reports)))]
	}
	size := 0
	for _, report := range reports {
		size += len(report) + 6
	}
	reply := make([]byte, 0, size)
	for _, report := range reports {
		reply = wire.AppendBytes(reply, 1, report)
	}
	return reply, nil
}

func idOfReport(report []byte) yarn.AppID {
	id, _ := yarn.ReadID(report, 1)
	return id
}

// listOn returns one cluster's matching reports, still serialized. They are decoded only to apply a filter
// that the RM does not.
func (g *gateway) listOn(ctx context.Context, s *cluster.Session, wanted filter) ([][]byte, error) {
	forRM, forGateway := wanted.split(s.Profile().Adapter.Release())
	reply, err := s.Call(ctx, wanted.user, yarn.GetApplications, yarn.Encode(forRM), nil)
	if err == nil && wire.Check(reply) != nil {
		err = fmt.Errorf("the list from cluster %q cannot be read", s.Name())
	}
	if err != nil {
		return nil, err
	}
	reports := wire.Repeated(reply, 1)
	if !keepsTags(s) {
		for i, report := range reports {
			if record, _ := g.journal.Get(ctx, idOfReport(report)); record != nil {
				reports[i] = withTypeAndTags(report, record, s)
			}
		}
	}
	if forGateway == nil {
		return reports, nil
	}
	return slices.DeleteFunc(reports, func(encoded []byte) bool {
		report, err := yarn.Decode[yarnpb.ApplicationReport](encoded)
		return err != nil || !forGateway.matches(report)
	}), nil
}
