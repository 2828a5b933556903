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

// FinalStatusName spells a final status as the RM's pages do.
func FinalStatusName(status yarnpb.FinalApplicationStatus) string {
	return strings.TrimPrefix(status.String(), "APP_")
}
