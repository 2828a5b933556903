package translators

import (
	"slices"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/schemas"
)

// CallInfo carries what some release's messages have and the newest schema has no place for.
// Reading a message may set its fields, and writing one may use them.
type CallInfo struct {
	User          string // an alpha submission names its user
	MinimumMemory int32  // alpha releases tell the smallest container
	MinimumVCores int32
	ReservationID []byte // a serialized ReservationId; up to 2.7 it comes in the reply to the submission
	// An alpha AM names its attempt in each call, and a container and its size when it starts it. All are serialized.
	AttemptID, ContainerID, ContainerSize []byte
}

// A prepare function edits a message before the plan's steps translate it.
type prepare func(message []byte, info *CallInfo) ([]byte, error)

// A complete function appends fields to dst, which ends with the translation of source.
type complete func(dst, source []byte, info *CallInfo) []byte

// A rule is restructuring that no table can express. It applies if when is true for any of an adapter's releases.
// Up is towards the newest schema, and down is towards the peer.
type rule struct {
	message    string
	when       func(*schemas.Release) bool
	beforeUp   prepare
	afterUp    complete
	beforeDown prepare
	afterDown  complete
}

// Where a rule's function takes a number, it is that of the field which the function reads or writes.
var rules = []rule{
	// Submissions.
	{message: "GetNewApplicationResponse", when: isAlpha, afterUp: readMinimum(2), afterDown: writeMinimum(2)},
	{message: "ApplicationSubmissionContext", when: isAlpha, afterDown: writeUser(3)},
	{message: "ContainerLaunchContext", when: isAlpha, afterDown: writeUser(2)},
	{
		message:    "ApplicationSubmissionContext",
		when:       lacks("ApplicationSubmissionContext", amRequests),
		beforeDown: amRequestAsSize,
	},
	{
		message:    "ApplicationSubmissionContext",
		when:       takesOneAMRequest,
		beforeUp:   amRequestOnAnyHost,
		beforeDown: oneAMRequest,
	},

	// An AM, its RM and NodeManagers.
	{message: "RegisterApplicationMasterRequest", when: isAlpha, afterDown: writeAttempt},
	{message: "AllocateRequest", when: isAlpha, afterDown: writeAttempt},
	{message: "FinishApplicationMasterRequest", when: isAlpha, afterDown: writeAttempt},
	{message: "RegisterApplicationMasterResponse", when: isAlpha, afterUp: readMinimum(1), afterDown: writeMinimum(1)},
	{
		message: "RegisterApplicationMasterResponse",
		when:    lacks("RegisterApplicationMasterResponse", "resource_types"),
		afterUp: fillResourceTypes,
	},
	{message: "AllocateResponse", when: isAlpha, afterUp: readReboot, afterDown: writeReboot},
	{
		message: "FinishApplicationMasterResponse",
		when:    lacks("FinishApplicationMasterResponse", "isUnregistered"),
		afterUp: fillUnregistered,
	},
	{message: "Container", when: isAlpha, afterDown: writeContainerState},
	{message: "ContainerLaunchContext", when: isAlpha, afterDown: writeContainer},
	{message: "StartContainersResponse", when: isAlpha, afterUp: fillSucceeded(2)},
	{message: "StopContainersResponse", when: isAlpha, afterUp: fillSucceeded(1)},

	// Applications.
	{message: "ApplicationReport", when: isAlpha, afterUp: completeAlphaReport},
	{message: "ApplicationReport", when: hasTextClientToken, afterUp: readClientToken, afterDown: writeClientToken},
	{message: "ApplicationAttemptReport", when: needsAMContainer, afterDown: fillAMContainer},

	// Nodes and queues.
	{message: "YarnClusterMetrics", when: lacks("YarnClusterMetrics", "num_active_nms"), afterUp: fillActiveNodes},
	{message: "GetClusterNodesRequest", when: isAlpha, afterUp: askForLiveNodes},
	{message: "GetClusterNodesRequest", when: hasSixNodeStates, beforeUp: askForAllNodes},
	{message: "NodeReport", when: isAlpha, afterDown: writeNodeHealth},
	{message: "QueueInfo", when: hasOldPreemptionFlag, afterDown: writeOldPreemptionFlag},
	{message: "GetClusterNodeLabelsResponse", when: anyRelease, beforeUp: fillLabelLists, beforeDown: fillLabelLists},

	// Reservations and tokens.
	{
		message:   "ReservationSubmissionResponse",
		when:      has("ReservationSubmissionResponse", "reservation_id"),
		afterUp:   readReservationID,
		afterDown: writeReservationID,
	},
	{message: "Token", when: isAlpha, afterUp: fillRequired(tokenFields...)},
	{message: "GetDelegationTokenRequest", when: isAlpha, afterUp: fillRequired(1)},
}

func isAlpha(r *schemas.Release) bool  { return r.Alpha() }
func anyRelease(*schemas.Release) bool { return true }

func has(message string, field protoreflect.Name) func(*schemas.Release) bool {
	return func(r *schemas.Release) bool { return r.HasField(message, field) }
}

func lacks(message string, field protoreflect.Name) func(*schemas.Release) bool {
	return func(r *schemas.Release) bool { return !r.HasField(message, field) }
}

// fieldOf returns nil if the release lacks the message or the field.
func fieldOf(r *schemas.Release, message string, field protoreflect.Name) protoreflect.FieldDescriptor {
	if !r.HasField(message, field) {
		return nil
	}
	return r.Message(message).Fields().ByName(field)
}

// settledSince is the line from which every built-in release needs the same rules as the newest. Those releases need
// not be asked, which spares loading their schemas.
const settledSince = "2.10"

// needsRule tells whether the rule with this index applies to any of the adapter's releases.
func (a *Adapter) needsRule(index int) bool {
	return slices.ContainsFunc(a.releases, func(release *schemas.Release) bool {
		switch {
		case release.Imported():
			return rules[index].when(release)
		case !release.Predates(settledSince):
			return rules[index].when(schemas.Newest())
		case release == a.oldest() || release == a.latest():
			return rules[index].when(release)
		}
		return rulesOf(release)[index]
	})
}

// knownRules has what rulesOf has found, by release.
var knownRules sync.Map

// rulesOf tells which rules apply to a built-in release, and keeps none of its schema, which has most of a megabyte.
func rulesOf(release *schemas.Release) []bool {
	if known, found := knownRules.Load(release); found {
		return known.([]bool)
	}
	applies := make([]bool, len(rules))
	borrowed := release.Copy()
	for i, r := range rules {
		applies[i] = r.when(borrowed)
	}
	knownRules.Store(release, applies)
	return applies
}

func (p *planner) attachRules(planned *plan) {
	for i, r := range rules {
		if r.message != planned.name || !p.needsRule(i) {
			continue
		}
		before, after := r.beforeUp, r.afterUp
		if p.down {
			before, after = r.beforeDown, r.afterDown
		}
		if before != nil {
			planned.before = append(planned.before, before)
			planned.work = always
		}
		if after != nil {
			planned.after = append(planned.after, after)
			planned.work = always
		}
	}
}
