package yarn

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// Fields of an ApplicationReport, for the paths that do not decode one.
const (
	ReportID          = 1
	ReportUser        = 2
	ReportQueue       = 3
	ReportHost        = 5
	ReportRPCPort     = 6
	ReportClientToken = 7
	ReportState       = 8
	ReportTrackingURL = 9
	ReportDiagnostics = 10
	ReportStartTime   = 11
	ReportFinishTime  = 12
	ReportFinalStatus = 13
	ReportAttempt     = 16
	ReportType        = 18
	ReportAMToken     = 19
	ReportTags        = 20
	ReportUnmanaged   = 22
	ReportLaunchTime  = 27
)

// A Listed application has its report still encoded, which takes a fifth of the memory and little time.
type Listed struct {
	ID         AppID
	State      yarnpb.YarnApplicationState
	Attempt    int32
	FinishTime int64
	// IsWhole is false of a report that is blanked for one who may not view the job.
	IsWhole, IsUnmanaged       bool
	HasClientToken, HasAMToken bool

	Report []byte
	// Reply is the report with its tag and length, which is just how getApplicationReport answers.
	Reply []byte
}

// ReadList reads the reply of getApplications. The list shares that reply's memory, and overwrites spent, which may
// be nil.
func ReadList(reply []byte, spent []Listed) ([]Listed, error) {
	clear(spent) // or its end could keep an old reply in memory
	list := spent[:0]
	if spent == nil {
		count := 0
		reports := wire.Scan(reply)
		for reports.Next() {
			count++
		}
		list = make([]Listed, 0, count)
	}
	reports := wire.Scan(reply)
	for reports.Next() {
		if reports.Is(1, protowire.BytesType) {
			app := ReadListed(reports.Bytes)
			app.Reply = reports.Raw
			list = append(list, app)
		}
	}
	return list, reports.Err
}

// ReadListed reads one report. The result has no Reply.
func ReadListed(report []byte) Listed {
	app := Listed{Report: report}
	field := wire.Scan(report)
	for field.Next() {
		switch field.Number {
		case ReportID:
			app.ID, _ = ReadID(field.Raw, ReportID)
		case ReportState:
			app.State = yarnpb.YarnApplicationState(field.Int)
		case ReportFinishTime:
			app.FinishTime = int64(field.Int)
		case ReportDiagnostics:
			app.IsWhole = string(field.Bytes) != NotAvailable
		case ReportAttempt:
			attempt, _ := wire.Int(field.Bytes, 2)
			app.Attempt = int32(attempt)
		case ReportUnmanaged:
			app.IsUnmanaged = field.Int != 0
		case ReportClientToken:
			app.HasClientToken = true
		case ReportAMToken:
			app.HasAMToken = true
		}
	}
	return app
}

// Decode returns the whole report.
func (l Listed) Decode() (*yarnpb.ApplicationReport, error) {
	return Decode[yarnpb.ApplicationReport](l.Report)
}

// The states, as filters of lists take them. Nothing may change these.
var (
	UnstartedStates = statesFrom(yarnpb.YarnApplicationState_NEW, yarnpb.YarnApplicationState_ACCEPTED)
	LiveStates      = statesFrom(yarnpb.YarnApplicationState_NEW, yarnpb.YarnApplicationState_RUNNING)
	EndedStates     = statesFrom(yarnpb.YarnApplicationState_FINISHED, yarnpb.YarnApplicationState_KILLED)
)

func statesFrom(first, last yarnpb.YarnApplicationState) (states []yarnpb.YarnApplicationState) {
	for state := first; state <= last; state++ {
		states = append(states, state)
	}
	return states
}
