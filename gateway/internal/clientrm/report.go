package clientrm

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/yarngate/yarngate/gateway/internal/cluster"
	"github.com/yarngate/yarngate/gateway/internal/fleet"
	"github.com/yarngate/yarngate/gateway/internal/journal"
	"github.com/yarngate/yarngate/internal/auth"
	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// confirmedWithin is how soon the journal normally records that an RM has saved a job that was sent to it.
const confirmedWithin = time.Second

// recordWithin is how long a reply waits for the end in it to be recorded, though a read of PostgreSQL that has begun
// is not cut short. The RM's word is true all the same.
const recordWithin = 2 * time.Second

// report passes the home's reply on without decoding it.
func (s *Service) report(ctx context.Context, c *Call) ([]byte, error) {
	reply, err := s.findReport(ctx, c)
	if yarn.IsNotFound(err) && !c.Client.Release().Has(schemas.NotFoundException) {
		return nil, nil // an empty reply is how an RM of the client's release says so
	}
	return reply, err
}

func (s *Service) findReport(ctx context.Context, c *Call) ([]byte, error) {
	r, err := s.resolve(ctx, c, func(home *fleet.Member, record *journal.Application) ([]byte, error) {
		return s.reportAtHome(ctx, c, home, record)
	})
	if r.record == nil {
		return r.reply, err
	}
	if r.record.Unknown != nil && !mayBeSubmitting(c.User, r.record) {
		return nil, unknownEnd(r.record)
	}
	if reply := s.reportIfRunning(ctx, c, r.sentTo, r.record); reply != nil {
		return reply, nil
	}
	return s.replyFromRecord(ctx, r.record, c.User), nil
}

// mayBeSubmitting tells whether a user would take "not found" for a lost submission, and send the job again.
func mayBeSubmitting(user auth.User, record *journal.Application) bool {
	return user.Short() == record.User && time.Now().Before(record.Unknown.SubmitEnds)
}

// unknownEnd is what an RM says of a job that it has forgotten. Clients then turn to the history servers.
func unknownEnd(record *journal.Application) error {
	return yarn.Throw(yarn.ApplicationNotFoundException,
		"Application with id '%s' doesn't exist in RM. %s", record.ID, record.Last.Diagnostics)
}

func (s *Service) replyFromRecord(ctx context.Context, record *journal.Application, viewer auth.User) []byte {
	s.Replies.Forget(listsOf(viewer))
	return wire.AppendBytes(nil, 1, yarn.Encode(s.recordedReport(ctx, record, viewer)))
}

// reportAtHome gives up on a stalled RM, so that the record can answer.
func (s *Service) reportAtHome(
	ctx context.Context, c *Call, home *fleet.Member, record *journal.Application,
) ([]byte, error) {
	if failure := c.FirstFailure; failure != nil {
		c.FirstFailure = nil
		return nil, failure
	}
	session, err := home.AwaitResponsive(ctx)
	if err != nil {
		return nil, err
	}
	asked := time.Now()
	reply, err := session.Poll(ctx, c.User, c.Request, c.Scratch)
	if err != nil {
		return reply, err
	}
	s.noteForwarded(c, home, session, wire.Message(reply, 1), asked)
	return s.reconcile(ctx, c.User, reply, record, home, session), nil
}

// reconcile records what is news in an RM's reply, and returns the reply for the viewer. record may be nil.
func (s *Service) reconcile(
	ctx context.Context, viewer auth.User, reply []byte,
	record *journal.Application, home *fleet.Member, session *cluster.Session,
) []byte {
	report := wire.Message(reply, 1)
	state := stateOf(report)
	if record == nil { // it was sent straight to the cluster, and the watcher has not seen it yet
		if yarn.Ended(state) && string(wire.Bytes(report, yarn.ReportDiagnostics)) != yarn.NotAvailable {
			s.recordEnd(ctx, session, nil, report)
		}
		return reply
	}
	if yarn.Ended(state) && !record.HasEnd() {
		record = s.recordEnd(ctx, session, record, report)
	}
	if hasStarted(state, record) && string(wire.Bytes(report, yarn.ReportDiagnostics)) != yarn.NotAvailable {
		s.recordStart(ctx, session, report)
	}
	movedOn := record.Pending != nil && record.Cluster != home.Name
	if contradicts(state, record) || movedOn {
		return s.replyFromRecord(ctx, record, viewer)
	}
	return withRecord(reply, state, record, home, session)
}

// withRecord returns an RM's reply with what the gateway knows better, which is usually nothing. If it is something,
// the new reply is built in the spare capacity of the given one.
func withRecord(
	reply []byte, state yarnpb.YarnApplicationState,
	record *journal.Application, home *fleet.Member, session *cluster.Session,
) []byte {
	report := wire.Message(reply, 1)
	overrides := appendOverrides(make([]byte, 0, 1<<10), report, state, record, home, session)
	if overrides = withAlias(overrides, aliasIn(report, record, home.Queues().Model)); len(overrides) > 0 {
		return wire.AppendJoined(reply[len(reply):], 1, report, overrides)
	}
	return reply
}

// hasStarted tells whether a job is running, and its record does not say so yet.
func hasStarted(state yarnpb.YarnApplicationState, record *journal.Application) bool {
	return state == yarnpb.YarnApplicationState_RUNNING && record.Stage == journal.Saved && record.Last.State < state
}

func (s *Service) recordStart(ctx context.Context, session *cluster.Session, encoded []byte) {
	if report, err := yarn.Decode[yarnpb.ApplicationReport](encoded); err == nil {
		ctx, cancel := context.WithTimeout(ctx, recordWithin)
		defer cancel()
		s.Queue.RecordStart(ctx, session, report)
	}
}

// contradicts is true if an RM crashed before it had saved an end, and now runs the job again or tells another end.
func contradicts(state yarnpb.YarnApplicationState, record *journal.Application) bool {
	return record.HasEnd() && state != record.Last.State
}

// recordEnd returns the job's record, which is the one before if the end cannot be stored now.
func (s *Service) recordEnd(
	ctx context.Context, session *cluster.Session, record *journal.Application, encoded []byte,
) *journal.Application {
	report, err := yarn.Decode[yarnpb.ApplicationReport](encoded)
	if err != nil {
		return record
	}
	ctx, cancel := context.WithTimeout(ctx, recordWithin)
	defer cancel()
	ended, _ := s.Queue.RecordEnd(ctx, session, report) // the watcher tries again
	return cmp.Or(ended, record)
}

// reportIfRunning returns the RM's reply for a sent job that has got further than its record says, or else nil.
func (s *Service) reportIfRunning(
	ctx context.Context, c *Call, home *fleet.Member, record *journal.Application,
) []byte {
	if home == nil || time.Since(record.Pending.SentAt) <= confirmedWithin {
		return nil
	}
	reply, _ := s.reportAtHome(ctx, c, home, record)
	report, _ := yarn.Decode[yarnpb.ApplicationReport](wire.Message(reply, 1))
	further := report.GetYarnApplicationState() > yarnpb.YarnApplicationState_ACCEPTED && !yarn.Rejected(report)
	if further && report.GetUser() == cmp.Or(record.Pending.SentAs, record.User) {
		return reply
	}
	return nil
}

func stateOf(report []byte) yarnpb.YarnApplicationState {
	state, _ := wire.Int(report, yarn.ReportState)
	return yarnpb.YarnApplicationState(state)
}

func keepsTags(session *cluster.Session) bool {
	return session.Profile().Adapter.Release().ReportsTags()
}

// withOverrides is [appendOverrides] to the report itself. A later value of a field overrides an earlier one.
func withOverrides(report []byte, record *journal.Application, home *fleet.Member, session *cluster.Session) []byte {
	if record == nil {
		return report
	}
	return appendOverrides(slices.Clip(report), report, stateOf(report), record, home, session)
}

// appendOverrides encodes what the gateway knows better than the RM, of a job that came through the gateway.
func appendOverrides(
	fields, report []byte, state yarnpb.YarnApplicationState,
	record *journal.Application, home *fleet.Member, session *cluster.Session,
) []byte {
	if record.Digest == nil {
		return fields
	}
	if yarn.Unsaved(state) { // as after a recovery; a client would go back to waiting in its submit
		state = yarnpb.YarnApplicationState_ACCEPTED
		fields = wire.AppendInt(fields, yarn.ReportState, state)
	}
	if extra := appendExtraDiagnostics(make([]byte, 0, 256), state, record, home); len(extra) > 0 {
		if given := wire.Bytes(report, yarn.ReportDiagnostics); string(given) != yarn.NotAvailable {
			if given = bytes.TrimLeft(given, " \t\r\n"); len(given) == 0 {
				extra = extra[1:] // its line break
			}
			fields = wire.AppendJoined(fields, yarn.ReportDiagnostics, given, extra)
		}
	}
	if keepsTags(session) {
		return fields
	}
	if !session.Profile().Adapter.Release().HasField("ApplicationReport", "applicationType") {
		fields = wire.AppendBytes(fields, yarn.ReportType, record.Type)
	}
	if wire.Bytes(report, yarn.ReportTags) == nil { // an RM that is newer than it was taken for has given them
		for _, tag := range record.Tags {
			fields = wire.AppendBytes(fields, yarn.ReportTags, tag)
		}
	}
	return fields
}

// appendExtraDiagnostics adds what a job's RM does not say: why the job cannot start, or what may go wrong with it.
func appendExtraDiagnostics(
	text []byte, state yarnpb.YarnApplicationState, record *journal.Application, home *fleet.Member,
) []byte {
	if inventory := home.Inventory(); inventory != nil && state == yarnpb.YarnApplicationState_ACCEPTED {
		if why := inventory.NoLiveNodeReason(record.Label); why != "" {
			text = appendDiagnostic(text, `waiting, because cluster "`, home.Name, `" `, why)
		}
	}
	if record.Warning != "" {
		text = appendDiagnostic(text, record.Warning)
	}
	return text
}

func appendDiagnostic(text []byte, parts ...string) []byte {
	text = append(text, "\n"+yarn.DiagnosticsPrefix...)
	for _, part := range parts {
		text = append(text, part...)
	}
	return append(text, '.')
}
