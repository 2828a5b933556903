package journal

import (
	"time"

	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// A Stage is how far an application has come.
type Stage string

// The stages, in their order.
const (
	Sent      Stage = "sent"      // its home is fixed; the RM may or may not have it
	Saved     Stage = "saved"     // the RM has it
	Ended     Stage = "ended"     // it will not run again
	Withdrawn Stage = "withdrawn" // it was refused before anyone was told otherwise, and its id is free
)

// An Application is the record of one job. A record that the journal has returned is never changed.
// The JSON form is the stored one.
type Application struct {
	ID      yarn.AppID `json:"-"`
	Stage   Stage      `json:"stage"`
	Cluster string     `json:"cluster,omitempty"`
	Changed time.Time  `json:"changed"`
	// Digest identifies the submission. It is empty for a job that was sent straight to its cluster.
	Digest []byte `json:"digest,omitempty"`

	User  string   `json:"user"`
	Name  string   `json:"name"`
	Queue string   `json:"queue"`
	Type  string   `json:"type"`
	Tags  []string `json:"tags,omitempty"`

	Last Status `json:"last"`
}

// Status is what the home last reported. It holds no tokens.
type Status struct {
	State       yarnpb.YarnApplicationState   `json:"state"`
	FinalStatus yarnpb.FinalApplicationStatus `json:"final_status,omitempty"`
	Diagnostics string                        `json:"diagnostics,omitempty"`
	Attempt     int32                         `json:"attempt,omitempty"`
	Host        string                        `json:"host,omitempty"`
	RPCPort     int32                         `json:"rpc_port,omitempty"`
	TrackingURL string                        `json:"tracking_url,omitempty"`
	StartTime   int64                         `json:"start_time"`
	FinishTime  int64                         `json:"finish_time,omitempty"`
}

// Unfinished tells whether the job may yet run.
func (a *Application) Unfinished() bool { return a.Stage != Ended && a.Stage != Withdrawn }
