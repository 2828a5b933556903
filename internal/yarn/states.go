package yarn

import (
	"regexp"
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

// Interruption is what a call meets that an RM is still handling when it stops, or becomes the standby.
const Interruption = "java.lang.InterruptedException"

var interruption = regexp.MustCompile(`^([\w.$]+: )*` + regexp.QuoteMeta(Interruption))

// IsInterruption tells whether the text of an exception is that one, or only wraps it.
func IsInterruption(text string) bool { return interruption.MatchString(text) }

// WasInterrupted tells whether an application failed, before it had an attempt, because its RM was stopping.
func WasInterrupted(report *yarnpb.ApplicationReport) bool {
	return report.GetYarnApplicationState() == yarnpb.YarnApplicationState_FAILED &&
		report.GetCurrentApplicationAttemptId().GetAttemptId() <= 0 && IsInterruption(report.GetDiagnostics())
}

// TurnedDown tells whether an application failed without running, in a way after which it may go to another cluster.
func TurnedDown(report *yarnpb.ApplicationReport) bool {
	return QueueWasFull(report) || WasInterrupted(report)
}

// FinalStatusName spells a final status as the RM's pages do.
func FinalStatusName(status yarnpb.FinalApplicationStatus) string {
	return strings.TrimPrefix(status.String(), "APP_")
}
