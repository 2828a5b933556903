package gateway

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/gateway/internal/web"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// report is the hot path: the home's reply is passed on without being decoded.
// Where the job has no home yet, or that is down or has forgotten it, the record answers.
func (g *gateway) report(ctx context.Context, c *call) ([]byte, error) {
	t, err := g.locate(ctx, c)
	if err == nil && !t.recordAnswers() {
		var reply []byte
		if reply, err = g.reportAtHome(ctx, c, t); err == nil {
			return reply, nil
		}
	}
	if sent, ok := g.sentTo(t); ok && time.Since(t.record.Pending.SentAt) > time.Second {
		reply, _ := g.reportAtHome(ctx, c, sent)
		report, _ := yarn.Decode[yarnpb.ApplicationReport](wire.Message(reply, 1))
		if report.GetYarnApplicationState() > yarnpb.YarnApplicationState_ACCEPTED && report.GetUser() == t.record.User && !yarn.QueueWasFull(report) {
			return reply, nil
		}
	}
	record := t.record
	switch {
	case record == nil && yarn.IsNotFound(err) && !c.client.Release().Has(schemas.NotFoundException):
		return nil, nil // as its own RM would say it
	case record == nil || err != nil && !yarn.IsNotFound(err) && !yarn.IsRetriable(err):
		return nil, err
	case yarn.IsNotFound(err):
		if ended, _ := g.queue.MarkLost(ctx, record); ended != nil { // else the record is stale for a little longer
			record = ended
		}
	}
	return wire.AppendBytes(nil, 1, yarn.Encode(g.recordedReport(record, c.user))), nil
}

func (g *gateway) reportAtHome(ctx context.Context, c *call, t target) ([]byte, error) {
	reply, session, err := t.forward(ctx, c)
	if err != nil {
		return nil, err
	}
	report := wire.Message(reply, 1)
	if more := g.additions(report, t.record, session); more != nil {
		return wire.AppendJoined(nil, 1, report, more), nil
	}
	return reply, nil
}

// Fields of a report.
const stateField, diagnosticsField, typeField, tagsField = 8, 10, 18, 20

func stateOf(report []byte) yarnpb.YarnApplicationState {
	state, _ := wire.Int(report, stateField)
	return yarnpb.YarnApplicationState(state)
}

func keepsTags(s *cluster.Session) bool { return s.Profile().Adapter.Release().ReportsTags() }

// completed appends what the record knows better than the RM. A later value of a field overrides an earlier one.
func (g *gateway) completed(report []byte, record *journal.Application, s *cluster.Session) []byte {
	return append(slices.Clip(report), g.additions(report, record, s)...)
}

func (g *gateway) additions(report []byte, record *journal.Application, s *cluster.Session) (more []byte) {
	if record == nil || record.Digest == nil {
		return nil
	}
	state := stateOf(report)
	if yarn.Unsaved(state) { // as after a recovery; a client would go back to waiting in its submit
		state = yarnpb.YarnApplicationState_ACCEPTED
		more = wire.AppendInt(more, stateField, state)
	}
	if notes := g.notes(state, record, s.Name()); notes != "" {
		if given := wire.Bytes(report, diagnosticsField); string(given) != yarn.NotAvailable {
			more = wire.AppendBytes(more, diagnosticsField, bytes.TrimSpace(append(slices.Clip(given), notes...)))
		}
	}
	if keepsTags(s) {
		return more
	}
	if !s.Profile().Adapter.Release().HasField("ApplicationReport", "applicationType") {
		more = wire.AppendBytes(more, typeField, record.Type)
	}
	if wire.Bytes(report, tagsField) == nil { // an RM that is newer than it was taken for has given them
		for _, tag := range record.Tags {
			more = wire.AppendBytes(more, tagsField, tag)
		}
	}
	return more
}

// notes add to a job's diagnostics what its RM does not say: why it cannot start, or what may go wrong with it.
func (g *gateway) notes(state yarnpb.YarnApplicationState, record *journal.Application, home string) (notes string) {
	if site := g.surveyors[home].site(); site != nil && state == yarnpb.YarnApplicationState_ACCEPTED {
		if why := site.NoLiveNodeReason(record.Label); why != "" {
			notes = "\n" + yarn.DiagnosticsPrefix + `waiting, because cluster "` + home + `" ` + why + "."
		}
	}
	if record.Warning != "" {
		notes += "\n" + yarn.DiagnosticsPrefix + record.Warning + "."
	}
	return notes
}

// recordedReport has every field that clients dereference. One who may not view
// the job gets only what an RM shows to all.
func (g *gateway) recordedReport(record *journal.Application, viewer auth.User) *yarnpb.ApplicationReport {
	last := record.Last
	if record.Pending != nil {
		last.Diagnostics = yarn.DiagnosticsPrefix + g.queue.Why(record) + "."
	} else if record.Unfinished() {
		last.Diagnostics = fmt.Sprintf("%sstale. Cluster %q does not answer, so this is the last known state.", yarn.DiagnosticsPrefix, record.Cluster)
	}
	visible := g.mayView(viewer, record)
	if !visible {
		last.Host, last.TrackingURL = "", ""
		if g.config.Kerberos.Required() || !strings.HasPrefix(last.Diagnostics, yarn.DiagnosticsPrefix) {
			last.Diagnostics = yarn.NotAvailable
		}
	}
	if last.Host == "" {
		last.Host, last.RPCPort = yarn.NotAvailable, -1
	}
	if last.TrackingURL == "" {
		last.TrackingURL = yarn.NotAvailable
	}
	if record.Pending != nil && visible { // some clients print it only once, so it follows the job
		last.TrackingURL = g.address + web.ApplicationPage + record.ID.String()
	}
	none := &yarnpb.Resource{Memory: new(int64(0)), VirtualCores: new(int32(0))}
	return &yarnpb.ApplicationReport{
		ApplicationId: record.ID.Proto(), User: &record.User, Queue: &record.Queue, Name: &record.Name,
		ApplicationType: &record.Type, ApplicationTags: record.Tags,
		YarnApplicationState: &last.State, FinalApplicationStatus: &last.FinalStatus, Diagnostics: &last.Diagnostics,
		Host: &last.Host, RpcPort: &last.RPCPort, TrackingUrl: &last.TrackingURL, OriginalTrackingUrl: new(yarn.NotAvailable),
		StartTime: &last.StartTime, FinishTime: &last.FinishTime,
		CurrentApplicationAttemptId: &yarnpb.ApplicationAttemptId{ApplicationId: record.ID.Proto(), AttemptId: &last.Attempt},
		AppResource_Usage:           &yarnpb.ApplicationResourceUsageReport{UsedResources: none, ReservedResources: none, NeededResources: none},
	}
}
