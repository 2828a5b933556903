package merge

import (
	"slices"

	"github.com/yarngate/yarngate/schemas/yarnpb"
)

type nodeKey struct {
	host string
	port int32
}

func keyOfNode(id *yarnpb.NodeId) nodeKey { return nodeKey{id.GetHost(), id.GetPort()} }

// Nodes lists each node in these states once. The RMs' own filtering is not enough: one that does not know a state
// drops it from the filter, and an empty filter means all nodes.
func Nodes(replies []*yarnpb.GetClusterNodesResponse, states []yarnpb.NodeState) []*yarnpb.NodeReport {
	var running, others []*yarnpb.NodeReport
	for _, reply := range replies {
		for _, node := range reply.GetNodeReports() {
			if len(states) > 0 && !slices.Contains(states, node.GetNodeState()) {
				continue
			}
			if node.GetNodeState() == yarnpb.NodeState_NS_RUNNING {
				running = append(running, node)
			} else {
				others = append(others, node)
			}
		}
	}
	// A node that has moved to another cluster is still listed by the old one, as lost. The live entry wins.
	return Union(nil, append(running, others...),
		func(n *yarnpb.NodeReport) nodeKey { return keyOfNode(n.GetNodeId()) }, nil)
}

// Labels lists each label once. The client's adapter makes the older list of bare names from that.
func Labels(all, reply *yarnpb.GetClusterNodeLabelsResponse) {
	all.NodeLabels = Union(all.GetNodeLabels(), reply.GetNodeLabels(), (*yarnpb.NodeLabel).GetName, nil)
}

// NodesToLabels lists each node once.
func NodesToLabels(all, reply *yarnpb.GetNodesToLabelsResponse) {
	all.NodeToLabels = Union(all.GetNodeToLabels(), reply.GetNodeToLabels(),
		func(n *yarnpb.NodeIdToLabels) nodeKey { return keyOfNode(n.GetNodeId()) }, nil)
}

// LabelsToNodes gives each label the nodes of all clusters.
func LabelsToNodes(all, reply *yarnpb.GetLabelsToNodesResponse) {
	all.LabelsToNodes = Union(all.GetLabelsToNodes(), reply.GetLabelsToNodes(), (*yarnpb.LabelsToNodeIds).GetNodeLabels,
		func(kept, other *yarnpb.LabelsToNodeIds) { kept.NodeId = append(kept.NodeId, other.GetNodeId()...) })
	for _, label := range all.GetLabelsToNodes() {
		label.NodeId = Union(nil, label.GetNodeId(), keyOfNode, nil)
	}
}

func keyOfAttribute(key *yarnpb.NodeAttributeKey) [2]string {
	return [2]string{key.GetAttributePrefix(), key.GetAttributeName()}
}

// Attributes lists each attribute once.
func Attributes(all, reply *yarnpb.GetClusterNodeAttributesResponse) {
	all.NodeAttributes = Union(all.GetNodeAttributes(), reply.GetNodeAttributes(),
		func(a *yarnpb.NodeAttributeInfo) [2]string { return keyOfAttribute(a.GetAttributeKey()) }, nil)
}

// AttributesToNodes gives each attribute the nodes of all clusters.
func AttributesToNodes(all, reply *yarnpb.GetAttributesToNodesResponse) {
	all.AttributesToNodes = Union(all.GetAttributesToNodes(), reply.GetAttributesToNodes(),
		func(a *yarnpb.AttributeToNodes) [2]string { return keyOfAttribute(a.GetNodeAttribute()) },
		func(kept, other *yarnpb.AttributeToNodes) {
			kept.NodeValueMap = Union(kept.GetNodeValueMap(), other.GetNodeValueMap(),
				(*yarnpb.NodeToAttributeValue).GetHostname, nil)
		})
}

// NodesToAttributes lists each node once.
func NodesToAttributes(all, reply *yarnpb.GetNodesToAttributesResponse) {
	all.NodesToAttributes = Union(all.GetNodesToAttributes(), reply.GetNodesToAttributes(),
		(*yarnpb.NodeToAttributes).GetNode, nil)
}
