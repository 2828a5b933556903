package yarn

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/yarngate/yarngate/internal/hrpc"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// An RM gives no code for a rejection, so this file goes by Hadoop's texts where nothing else tells.

// noAttempt is the number of the attempt in the report of an application that has had none.
const noAttempt = -1

// rejection matches how each scheduler's refusals begin. Those of a job that ran begin otherwise, though they may
// quote one of these about another job.
var rejection = regexp.MustCompile(`^(` +
	`Application \S+ submitted by user .* to (unknown|non-leaf) queue|` +
	`(\S+AccessControlException: )?(Queue \S+ (already has|is STOPPED)|User \S+ cannot submit applications))`)

// Rejected tells whether an application failed before its first attempt, so that nothing of it ran. The report must
// be its owner's. Releases up to 2.2 make the attempt before they ask the scheduler.
func Rejected(report *yarnpb.ApplicationReport) bool {
	if report.GetYarnApplicationState() != yarnpb.YarnApplicationState_FAILED {
		return false
	}
	diagnostics := report.GetDiagnostics()
	hadNoAttempt := report.GetCurrentApplicationAttemptId().GetAttemptId() == noAttempt && diagnostics != NotAvailable
	return hadNoAttempt || rejection.MatchString(diagnostics)
}

// IsRejection tells whether an exception from a submit call is the RM's verdict on the job, and no fault of its own.
func IsRejection(thrown *hrpc.Error) bool {
	const prefix = "org.apache.hadoop.yarn.exceptions."
	return thrown.Class == Exception || strings.HasPrefix(thrown.Class, prefix+"Invalid")
}

var aboutQueue = regexp.MustCompile(`to (unknown |non-leaf |ambiguous |specified )?queue|is not a leaf queue|` +
	`rejected by (a mapping|placement|queue placement)`)

// IsAboutQueue tells whether a rejection says that the job's queue does not exist, or is not for its user.
func IsAboutQueue(text string) bool { return aboutQueue.MatchString(text) }

// An Obstacle is a state of a scheduler for which it rejects jobs, and which may pass.
type Obstacle struct {
	Queue        string // its path; empty if the obstacle is not one queue's
	Stopped      bool
	WholeCluster bool
	Count        int // the jobs that the queue has, or that the user has in it
	PerUser      bool
}

var queueObstacle = regexp.MustCompile(`Queue (\S+) (?:is STOPPED|already has (\d+) applications( from user)?)`)

// ObstacleIn reads the diagnostics of a job that was rejected.
func ObstacleIn(diagnostics string) (obstacle Obstacle, found bool) {
	if match := queueObstacle.FindStringSubmatch(diagnostics); match != nil {
		count, _ := strconv.Atoi(match[2])
		return Obstacle{Queue: match[1], Stopped: match[2] == "", Count: count, PerUser: match[3] != ""}, true
	}
	if strings.HasPrefix(diagnostics, "Maximum system application limit reached") {
		return Obstacle{WholeCluster: true}, true
	}
	return Obstacle{}, strings.Contains(diagnostics, "because it has zero amount of resource")
}

// interruption is what a call meets that an RM is still handling when it stops, or becomes the standby.
var interruption = regexp.MustCompile(`^([\w.$]+: )*java\.lang\.InterruptedException`)

// IsInterruption tells whether the text of an exception is that one, or only wraps it.
func IsInterruption(text string) bool { return interruption.MatchString(text) }

// WasInterrupted tells whether an application was rejected only because its RM was stopping.
func WasInterrupted(report *yarnpb.ApplicationReport) bool {
	return Rejected(report) && IsInterruption(report.GetDiagnostics())
}
