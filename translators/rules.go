package translators

import (
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/yarngate/yarngate/schemas"
)

// CallInfo is what some release's message holds and the newest schema has no place for.
// Reading a message may set a fact, and writing one may use it.
type CallInfo struct {
	User          string // an alpha submission names its user
	MinimumMemory int32  // alpha releases tell the smallest container
	MinimumVCores int32
	ReservationID []byte // a serialized ReservationId; up to 2.7 it comes in the reply to the submission
	// An alpha AM names its attempt in each call, and a container and its size when it starts it. All are serialized.
	AttemptID, ContainerID, ContainerSize []byte
}

// A prepare function edits a message before the tables translate it.
type prepare func(message []byte, facts *CallInfo) ([]byte, error)

// A complete function appends fields to the translation of source.
type complete func(dst, source []byte, facts *CallInfo) []byte

// A rule is restructuring that no table can express. It applies if any of an adapter's releases meets when.
type rule struct {
	message    string
	when       func(*schemas.Release) bool
	beforeUp   prepare
	afterUp    complete
	beforeDown prepare
	afterDown  complete
}

var rules = []rule{
	{message: "GetNewApplicationResponse", when: (*schemas.Release).Alpha, afterUp: readMinimum(2), afterDown: writeMinimum(2)},
	{message: "ApplicationSubmissionContext", when: (*schemas.Release).Alpha, afterDown: writeUser(3)},
	{message: "ContainerLaunchContext", when: (*schemas.Release).Alpha, afterDown: writeUser(2)},
	{message: "ApplicationSubmissionContext", when: lacks("ApplicationSubmissionContext", amRequests), beforeDown: amRequestAsSize},
	{message: "ApplicationSubmissionContext", when: takesOneAMRequest, beforeDown: oneAMRequest, beforeUp: amRequestOnAnyHost},

	{message: "RegisterApplicationMasterRequest", when: (*schemas.Release).Alpha, afterDown: writeAttempt},
	{message: "AllocateRequest", when: (*schemas.Release).Alpha, afterDown: writeAttempt},
	{message: "FinishApplicationMasterRequest", when: (*schemas.Release).Alpha, afterDown: writeAttempt},
	{message: "RegisterApplicationMasterResponse", when: (*schemas.Release).Alpha, afterUp: readMinimum(1), afterDown: writeMinimum(1)},
	{message: "RegisterApplicationMasterResponse", when: lacks("RegisterApplicationMasterResponse", "resource_types"), afterUp: fillResourceTypes},
	{message: "AllocateResponse", when: (*schemas.Release).Alpha, afterUp: readReboot, afterDown: writeReboot},
	{message: "FinishApplicationMasterResponse", when: lacks("FinishApplicationMasterResponse", "isUnregistered"), afterUp: fillUnregistered},
	{message: "Container", when: (*schemas.Release).Alpha, afterDown: writeContainerState},
	{message: "ContainerLaunchContext", when: (*schemas.Release).Alpha, afterDown: writeContainer},
	{message: "StartContainersResponse", when: (*schemas.Release).Alpha, afterUp: fillSucceeded(2)},
	{message: "StopContainersResponse", when: (*schemas.Release).Alpha, afterUp: fillSucceeded(1)},

	{message: "ApplicationReport", when: (*schemas.Release).Alpha, afterUp: completeAlphaReport},
	{message: "ApplicationReport", when: hasTextClientToken, afterUp: readClientToken, afterDown: writeClientToken},
	{message: "ApplicationAttemptReport", when: needsAMContainer, afterDown: fillAMContainer},

	{message: "YarnClusterMetrics", when: lacks("YarnClusterMetrics", "num_active_nms"), afterUp: fillActiveNodes},
	{message: "GetClusterNodesRequest", when: (*schemas.Release).Alpha, afterUp: askForLiveNodes},
	{message: "GetClusterNodesRequest", when: hasSixNodeStates, beforeUp: askForAllNodes},
	{message: "NodeReport", when: (*schemas.Release).Alpha, afterDown: writeNodeHealth},
	{message: "QueueInfo", when: hasOldPreemptionFlag, afterDown: writeOldPreemptionFlag},
	{message: "GetClusterNodeLabelsResponse", when: func(*schemas.Release) bool { return true }, beforeUp: fillLabelLists, beforeDown: fillLabelLists},

	{message: "ReservationSubmissionResponse", when: has("ReservationSubmissionResponse", "reservation_id"), afterUp: readReservationID, afterDown: writeReservationID},
	{message: "Token", when: (*schemas.Release).Alpha, afterUp: fillRequired(1, 2, 3, 4)},
	{message: "GetDelegationTokenRequest", when: (*schemas.Release).Alpha, afterUp: fillRequired(1)},
}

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

func (p *planner) attachRules(planned *plan) {
	for _, r := range rules {
		if r.message != planned.name || !slices.ContainsFunc(p.releases, r.when) {
			continue
		}
		before, after := r.beforeUp, r.afterUp
		if p.down {
			before, after = r.beforeDown, r.afterDown
		}
		if before != nil {
			planned.before, planned.work = append(planned.before, before), always
		}
		if after != nil {
			planned.after, planned.work = append(planned.after, after), always
		}
	}
}
