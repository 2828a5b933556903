package clientrm

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/auth"
	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// Fields of an ApplicationReport.
const idField, stateField, diagnosticsField, typeField, tagsField = 1, 8, 10, 18, 20

// confirmedWithin is how soon the journal normally records that an RM has saved a job that was sent to it.
const confirmedWithin = time.Second

// report is the hot path: the home's reply is passed on without being decoded.
func (s *Service) report(ctx context.Context, c *Call) ([]byte, error) {
	r, err := s.resolve(ctx, c, func(home *fleet.Member, record *journal.Application) ([]byte, error) {
		return reportAtHome(ctx, c, home, record)
	})
	if yarn.IsNotFound(err) && !c.Client.Release().Has(schemas.NotFoundException) {
		return nil, nil // an empty reply is how an RM of the client's release says so
	}
	if r.record == nil {
		return r.reply, err
	}
	if reply := reportIfRunning(ctx, c, r.sentTo, r.record); reply != nil {
		return reply, nil
	}
	record := r.record
	if r.reason == homeForgotten {
		ended, _ := s.Queue.MarkLost(ctx, record) // if that fails, the record is stale for a little longer
		record = cmp.Or(ended, record)
	}
	return wire.AppendBytes(nil, 1, yarn.Encode(s.recordedReport(record, c.User))), nil
}

// reportAtHome gives up on a stalled RM, so that the record can answer.
func reportAtHome(ctx context.Context, c *Call, home *fleet.Member, record *journal.Application) ([]byte, error) {
	session, err := home.AwaitResponsive(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := session.CallUnlessStalled(ctx, c.User, c.Method, c.Request)
	if err != nil {
		return nil, err
	}
	report := wire.Message(reply, 1)
	if overrides := overrideFields(report, record, home, session); overrides != nil {
		return wire.AppendJoined(nil, 1, report, overrides), nil
	}
	return reply, nil
}

// reportIfRunning returns the RM's reply for a sent job that has got further than its record says, or else nil.
func reportIfRunning(ctx context.Context, c *Call, home *fleet.Member, record *journal.Application) []byte {
	if home == nil || time.Since(record.Pending.SentAt) <= confirmedWithin {
		return nil
	}
	reply, _ := reportAtHome(ctx, c, home, record)
	report, _ := yarn.Decode[yarnpb.ApplicationReport](wire.Message(reply, 1))
	further := report.GetYarnApplicationState() > yarnpb.YarnApplicationState_ACCEPTED && !yarn.QueueWasFull(report)
	if further && report.GetUser() == record.User {
		return reply
	}
	return nil
}

func stateOf(report []byte) yarnpb.YarnApplicationState {
	state, _ := wire.Int(report, stateField)
	return yarnpb.YarnApplicationState(state)
}

func keepsTags(session *cluster.Session) bool {
	return session.Profile().Adapter.Release().ReportsTags()
}

// withOverrides appends [overrideFields] to a report. A later value of a field overrides an earlier one.
func withOverrides(report []byte, record *journal.Application, home *fleet.Member, session *cluster.Session) []byte {
	return append(slices.Clip(report), overrideFields(report, record, home, session)...)
}

// overrideFields encodes what the gateway knows better than the RM, of a job that came through the gateway.
func overrideFields(
	report []byte, record *journal.Application, home *fleet.Member, session *cluster.Session,
) (fields []byte) {
	if record == nil || record.Digest == nil {
		return nil
	}
	state := stateOf(report)
	if yarn.Unsaved(state) { // as after a recovery; a client would go back to waiting in its submit
		state = yarnpb.YarnApplicationState_ACCEPTED
		fields = wire.AppendInt(fields, stateField, state)
	}
	if extra := extraDiagnostics(state, record, home); extra != "" {
		if given := wire.Bytes(report, diagnosticsField); string(given) != yarn.NotAvailable {
			fields = wire.AppendBytes(fields, diagnosticsField, bytes.TrimSpace(append(slices.Clip(given), extra...)))
		}
	}
	if keepsTags(session) {
		return fields
	}
	if !session.Profile().Adapter.Release().HasField("ApplicationReport", "applicationType") {
		fields = wire.AppendBytes(fields, typeField, record.Type)
	}
	if wire.Bytes(report, tagsField) == nil { // an RM that is newer than it was taken for has given them
		for _, tag := range record.Tags {
			fields = wire.AppendBytes(fields, tagsField, tag)
		}
	}
	return fields
}

// extraDiagnostics has what a job's RM does not say: why the job cannot start, or what may go wrong with it.
func extraDiagnostics(state yarnpb.YarnApplicationState, record *journal.Application, home *fleet.Member) string {
	extra := ""
	if inventory := home.Inventory(); inventory != nil && state == yarnpb.YarnApplicationState_ACCEPTED {
		if why := inventory.NoLiveNodeReason(record.Label); why != "" {
			extra = "\n" + yarn.DiagnosticsPrefix + `waiting, because cluster "` + home.Name + `" ` + why + "."
		}
	}
	if record.Warning != "" {
		extra += "\n" + yarn.DiagnosticsPrefix + record.Warning + "."
	}
	return extra
}

// recordedReport is made from the journal. It has every field that clients dereference.
func (s *Service) recordedReport(record *journal.Application, viewer auth.User) *yarnpb.ApplicationReport {
	status := s.recordedStatus(record, viewer)
	none := &yarnpb.Resource{Memory: new(int64(0)), VirtualCores: new(int32(0))}
	return &yarnpb.ApplicationReport{
		ApplicationId:          record.ID.Proto(),
		User:                   &record.User,
		Queue:                  &record.Queue,
		Name:                   &record.Name,
		ApplicationType:        &record.Type,
		ApplicationTags:        record.Tags,
		YarnApplicationState:   &status.State,
		FinalApplicationStatus: &status.FinalStatus,
		Diagnostics:            &status.Diagnostics,
		Host:                   &status.Host,
		RpcPort:                &status.RPCPort,
		TrackingUrl:            &status.TrackingURL,
		OriginalTrackingUrl:    new(yarn.NotAvailable),
		StartTime:              &status.StartTime,
		FinishTime:             &status.FinishTime,
		CurrentApplicationAttemptId: &yarnpb.ApplicationAttemptId{
			ApplicationId: record.ID.Proto(),
			AttemptId:     &status.Attempt,
		},
		AppResource_Usage: &yarnpb.ApplicationResourceUsageReport{
			UsedResources:     none,
			ReservedResources: none,
			NeededResources:   none,
		},
	}
}

// recordedStatus gives one who may not view the job only what an RM shows to everyone.
func (s *Service) recordedStatus(record *journal.Application, viewer auth.User) journal.Status {
	status := record.Last
	if record.Pending != nil {
		status.Diagnostics = yarn.DiagnosticsPrefix + s.Queue.Why(record) + "."
		// Some clients print the tracking URL only once, so this one follows the job.
		status.TrackingURL = s.ApplicationPage + record.ID.String()
	} else if record.Unfinished() {
		status.Diagnostics = fmt.Sprintf("%sstale. Cluster %q does not answer, so this is the last known state.",
			yarn.DiagnosticsPrefix, record.Cluster)
	}
	if !s.MayView(viewer, record) {
		status.Host = ""
		status.TrackingURL = ""
		// The gateway's own reasons give nothing of the job away, so without Kerberos everyone may read them.
		if s.Config.Kerberos.Required() || !strings.HasPrefix(status.Diagnostics, yarn.DiagnosticsPrefix) {
			status.Diagnostics = yarn.NotAvailable
		}
	}
	if status.Host == "" {
		status.Host = yarn.NotAvailable
		status.RPCPort = -1
	}
	status.TrackingURL = cmp.Or(status.TrackingURL, yarn.NotAvailable)
	return status
}
