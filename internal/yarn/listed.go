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
	FinishTime int64
	Report     []byte
	// Reply is the report with its tag and length, which is just how getApplicationReport answers.
	Reply []byte
}

// ReadList reads the reply of getApplications. The list shares that reply's memory.
func ReadList(reply []byte) (list []Listed, err error) {
	reports := wire.Scan(reply)
	for reports.Next() {
		if !reports.Is(1, protowire.BytesType) {
			continue
		}
		app := Listed{Report: reports.Bytes, Reply: reports.Raw}
		for field := wire.Scan(app.Report); field.Next(); {
			switch {
			case field.Is(ReportID, protowire.BytesType):
				app.ID, _ = ReadID(field.Raw, ReportID)
			case field.Is(ReportState, protowire.VarintType):
				app.State = yarnpb.YarnApplicationState(field.Int)
			case field.Is(ReportFinishTime, protowire.VarintType):
				app.FinishTime = int64(field.Int)
			}
		}
		list = append(list, app)
	}
	return list, reports.Err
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
