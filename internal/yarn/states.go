package yarn

import (
	"strings"

	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// Ended tells whether an application in this state will never run again.
func Ended(state yarnpb.YarnApplicationState) bool {
	return state == yarnpb.YarnApplicationState_FINISHED ||
		state == yarnpb.YarnApplicationState_FAILED ||
		state == yarnpb.YarnApplicationState_KILLED
}

// Unsaved tells whether an application in this state has yet to be saved and taken by the scheduler.
// Clients wait in submitApplication while they read one of these.
func Unsaved(state yarnpb.YarnApplicationState) bool {
	return state == yarnpb.YarnApplicationState_NEW ||
		state == yarnpb.YarnApplicationState_NEW_SAVING ||
		state == yarnpb.YarnApplicationState_SUBMITTED
}

// FullQueue is in the text with which every CapacityScheduler turns a job down, but for its first letter's case.
const FullQueue = "annot accept submission of application: "

// QueueWasFull tells whether an application failed because its queue would not take it. Its own id must follow
// the text, for a job that did run can quote it about another.
func QueueWasFull(report *yarnpb.ApplicationReport) bool {
	return report.GetYarnApplicationState() == yarnpb.YarnApplicationState_FAILED &&
		strings.Contains(report.GetDiagnostics(), FullQueue+IDOf(report.GetApplicationId()).String())
}

// FinalStatusName spells a final status as the RM's pages do.
func FinalStatusName(status yarnpb.FinalApplicationStatus) string {
	return strings.TrimPrefix(status.String(), "APP_")
}
