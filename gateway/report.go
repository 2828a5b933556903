package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// hidden is what an RM reports in place of a detail that the caller may not see, or that does not exist.
const hidden = "N/A"

// report is the hot path: the home's reply is passed on without being decoded.
// Where the home is down or has forgotten the job, the record answers.
func (g *gateway) report(ctx context.Context, c *call) ([]byte, error) {
	t, err := g.locate(ctx, c, 1)
	var reply []byte
	if err == nil {
		reply, err = reportAtHome(ctx, c, t)
	}
	switch {
	case err == nil:
		return reply, nil
	case t.record != nil && t.record.Stage != journal.Sent && notFound(err):
		record, err := g.forgotten(ctx, t.record)
		if err != nil {
			return nil, err
		}
		return wire.AppendBytes(nil, 1, yarn.Encode(recordedReport(record, c.user))), nil
	case t.record != nil && t.record.Stage != journal.Sent && mayPass(err):
		return wire.AppendBytes(nil, 1, yarn.Encode(staleReport(t.record, c.user))), nil
	case notFound(err) && !c.client.Release().Has(schemas.NotFoundException):
		return nil, nil // as its own RM would say it
	}
	return nil, err
}

func reportAtHome(ctx context.Context, c *call, t target) ([]byte, error) {
	session, err := t.home.Responsive(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := session.Call(ctx, c.user, c.method, c.request, nil)
	if err != nil || t.record == nil || keepsTags(session) {
		return reply, err
	}
	return wire.AppendBytes(nil, 1, withTypeAndTags(wire.Message(reply, 1), t.record, session)), nil
}

func keepsTags(s *cluster.Session) bool {
	return s.Profile().Adapter.Release().HasField("ApplicationReport", "applicationTags")
}

// withTypeAndTags gives a report from a release with no tags what the job was submitted with.
func withTypeAndTags(report []byte, record *journal.Application, s *cluster.Session) []byte {
	const typeField, tagsField = 18, 20
	report = slices.Clip(report)
	if !s.Profile().Adapter.Release().HasField("ApplicationReport", "applicationType") {
		report = wire.AppendBytes(report, typeField, record.Type)
	}
	if wire.Bytes(report, tagsField) == nil { // an RM that is newer than it was taken for has given them
		for _, tag := range record.Tags {
			report = wire.AppendBytes(report, tagsField, tag)
		}
	}
	return report
}

func reportOf(ctx context.Context, s *cluster.Session, user cluster.User, id yarn.AppID) (*yarnpb.ApplicationReport, error) {
	reply, err := s.Call(ctx, user, yarn.GetApplicationReport, reportRequest(id), nil)
	if err != nil {
		return nil, err
	}
	return yarn.Decode[yarnpb.ApplicationReport](wire.Message(reply, 1))
}

// forgotten ends the record of a live job that its home no longer knows. "Not found" would make clients submit it again.
func (g *gateway) forgotten(ctx context.Context, record *journal.Application) (*journal.Application, error) {
	if !record.Unfinished() {
		return record, nil
	}
	ended, err := g.journal.Update(ctx, record.ID, func(a *journal.Application) bool {
		if a.Stage != journal.Saved {
			return false
		}
		a.Stage, a.Last.FinishTime = journal.Ended, time.Now().UnixMilli()
		a.Last.Diagnostics = fmt.Sprintf("yarngate: outcome unknown. Cluster %q no longer knows this application, which was last seen as %s. "+
			"Its ResourceManager may have restarted without recovery.", a.Cluster, a.Last.State)
		a.Last.State, a.Last.FinalStatus = yarnpb.YarnApplicationState_FAILED, yarnpb.FinalApplicationStatus_APP_FAILED
		return true
	})
	if ended == nil && err == nil {
		err = cluster.NotFound(record.ID)
	}
	return ended, err
}

// staleReport is for a job whose home cannot be asked.
func staleReport(record *journal.Application, viewer cluster.User) *yarnpb.ApplicationReport {
	report := recordedReport(record, viewer)
	if record.Unfinished() {
		note := fmt.Sprintf("yarngate: stale. Cluster %q does not answer, so this is the last known state. ", record.Cluster)
		report.Diagnostics = new(strings.TrimSpace(note + strings.TrimPrefix(report.GetDiagnostics(), hidden)))
	}
	return report
}

// recordedReport has every field that clients dereference. The job's ACLs are its RM's to judge,
// so anyone but its owner gets only what an RM shows to all.
func recordedReport(record *journal.Application, viewer cluster.User) *yarnpb.ApplicationReport {
	last := record.Last
	if viewer.Short() != record.User {
		last.Host, last.TrackingURL = "", ""
		if !strings.HasPrefix(last.Diagnostics, "yarngate: ") {
			last.Diagnostics = hidden
		}
	}
	if last.Host == "" {
		last.Host, last.RPCPort = hidden, -1
	}
	if last.TrackingURL == "" {
		last.TrackingURL = hidden
	}
	none := &yarnpb.Resource{Memory: new(int64(0)), VirtualCores: new(int32(0))}
	return &yarnpb.ApplicationReport{
		ApplicationId: record.ID.Proto(), User: &record.User, Queue: &record.Queue, Name: &record.Name,
		ApplicationType: &record.Type, ApplicationTags: record.Tags,
		YarnApplicationState: &last.State, FinalApplicationStatus: &last.FinalStatus, Diagnostics: &last.Diagnostics,
		Host: &last.Host, RpcPort: &last.RPCPort, TrackingUrl: &last.TrackingURL, OriginalTrackingUrl: new(hidden),
		StartTime: &last.StartTime, FinishTime: &last.FinishTime,
		CurrentApplicationAttemptId: &yarnpb.ApplicationAttemptId{ApplicationId: record.ID.Proto(), AttemptId: &last.Attempt},
		AppResource_Usage:           &yarnpb.ApplicationResourceUsageReport{UsedResources: none, ReservedResources: none, NeededResources: none},
	}
}
