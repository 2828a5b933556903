package queue

import (
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// MayBeRejected tells whether a report may be of the copy that an RM keeps of a job which it has rejected. The job
// may have gone on to another cluster, so such a report counts only from the cluster that its record names.
// To one who may not view it, every failed job looks like that.
func MayBeRejected(report *yarnpb.ApplicationReport) bool {
	isHidden := report.GetDiagnostics() == yarn.NotAvailable
	return yarn.Rejected(report) || isHidden && report.GetYarnApplicationState() == failed
}
