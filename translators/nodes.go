package translators

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/yarngate/yarngate/internal/wire"
	"github.com/yarngate/yarngate/internal/yarn"
	"github.com/yarngate/yarngate/schemas"
	"github.com/yarngate/yarngate/schemas/yarnpb"
)

// fillActiveNodes takes all nodes to be active, for an RM that reports only how many it has.
func fillActiveNodes(dst, source []byte, _ *CallInfo) []byte {
	const nodeManagers, active = 1, 3
	if _, told := wire.Int(source, active); told {
		return dst
	}
	count, _ := wire.Int(source, nodeManagers)
	return wire.AppendInt(dst, active, count)
}

// askForLiveNodes spells out what an alpha client means: its own RM never lists nodes that have left.
func askForLiveNodes(dst, _ []byte, _ *CallInfo) []byte {
	const nodeStates = 1
	for _, state := range []yarnpb.NodeState{
		yarnpb.NodeState_NS_NEW,
		yarnpb.NodeState_NS_RUNNING,
		yarnpb.NodeState_NS_UNHEALTHY,
		yarnpb.NodeState_NS_DECOMMISSIONING,
	} {
		dst = wire.AppendInt(dst, nodeStates, state)
	}
	return dst
}

// oldNodeStates is how many states a node could have up to 2.7, of which NS_REBOOTED is the last.
const oldNodeStates = 6

func hasSixNodeStates(r *schemas.Release) bool {
	field := fieldOf(r, "GetClusterNodesRequest", "nodeStates")
	return field != nil && field.Enum() != nil && field.Enum().Values().Len() == oldNodeStates
}

// askForAllNodes reads a list of all the states that a client knows as "all", so that it misses no node.
func askForAllNodes(message []byte, _ *CallInfo) ([]byte, error) {
	request, err := yarn.Decode[yarnpb.GetClusterNodesRequest](message)
	if err != nil {
		return nil, err
	}
	states := slices.Compact(slices.Sorted(slices.Values(request.GetNodeStates())))
	if len(states) == oldNodeStates && states[oldNodeStates-1] == yarnpb.NodeState_NS_REBOOTED {
		request.NodeStates = nil
	}
	return yarn.Encode(request), nil
}

// writeNodeHealth sets is_node_healthy in an alpha report's node_health_status, which `yarn node` dereferences.
func writeNodeHealth(dst, source []byte, _ *CallInfo) []byte {
	const nodeState, alphaHealthStatus = 7, 8 // of a NodeReport
	const isNodeHealthy = 1                   // of a NodeHealthStatus
	state, _ := wire.Int(source, nodeState)
	healthy := yarnpb.NodeState(state) != yarnpb.NodeState_NS_UNHEALTHY
	status := wire.AppendInt(nil, isNodeHealthy, protowire.EncodeBool(healthy))
	return wire.AppendBytes(dst, alphaHealthStatus, status)
}

// QueueInfo.intraQueuePreemptionDisabled has had two numbers.
const (
	oldPreemptionFlag = 12
	preemptionFlag    = 13
)

func hasOldPreemptionFlag(r *schemas.Release) bool {
	field := fieldOf(r, "QueueInfo", "intraQueuePreemptionDisabled")
	return field != nil && field.Number() == oldPreemptionFlag
}

// writeOldPreemptionFlag repeats the flag under the number it has in 2.8. Later releases have a message
// there, and skip a field whose wire type is not the one they expect.
func writeOldPreemptionFlag(dst, source []byte, _ *CallInfo) []byte {
	if flag, set := wire.Int(source, preemptionFlag); set {
		return wire.AppendInt(dst, oldPreemptionFlag, flag)
	}
	return dst
}

// fillLabelLists gives labels in both forms: up to 2.7 only the names are read, and later only the messages.
func fillLabelLists(message []byte, _ *CallInfo) ([]byte, error) {
	reply, err := yarn.Decode[yarnpb.GetClusterNodeLabelsResponse](message)
	if err != nil {
		return nil, err
	}
	if len(reply.GetNodeLabels()) == 0 {
		for _, name := range reply.GetDeprecatedNodeLabels() {
			reply.NodeLabels = append(reply.NodeLabels, &yarnpb.NodeLabel{Name: &name})
		}
	}
	reply.DeprecatedNodeLabels = nil
	for _, label := range reply.GetNodeLabels() {
		reply.DeprecatedNodeLabels = append(reply.DeprecatedNodeLabels, label.GetName())
	}
	return yarn.Encode(reply), nil
}
